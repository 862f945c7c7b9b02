"""Dry runs, with no faults, that show where faults can strike: the points of each move, in each state that matters."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

from leaseproof_fuzz.faults.running import points_of, schedule
from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_fuzz.generation import Scenario, Workload
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.shrink import supported
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.faults import REOPEN

T = TypeVar("T")
_CYCLES = 60
_MOST_RARE_SITES = 3
_BRIEF_PAIRS = 2


class CallSite(NamedTuple):
    """One call in one state, with the system calls that it makes there."""

    scene: Callable[..., Scenario]
    """Its first call is the one whose points these are. Further moves may be given."""
    op: str
    points: Sequence[FaultPoint]
    is_alone: bool = False
    """Its points depend on the folder having seen nothing else."""

    @property
    def signature(self) -> Hashable:
        """Calls that touch the same files alike most likely share their code. A socket does not show that."""
        return frozenset(point.kind if point.where else self.op for point in self.points)

    def contexts(self) -> Iterator[tuple[FaultPoint, Hashable]]:
        """Each point, with what tells it from others: the point before, and whether the call has been there before."""
        seen: set[Hashable] = set()
        for before, point in pairwise([FaultPoint("", 0), *self.points]):
            context = (before.kind, point.kind) if point.where else (self.op, point)
            yield point, (context, context in seen)
            seen.add(context)


def novel_first(candidates: Iterable[tuple[Sequence[Hashable], T]]) -> list[T]:
    """Sorts the candidates so that each new trait is tried early. Each has its traits, from coarse to fine."""
    seen: Counter[Hashable] = Counter()
    ranked: list[tuple[int, T]] = []
    for traits, candidate in candidates:
        keys = [tuple(traits[: depth + 1]) for depth in range(len(traits))]
        familiar_traits = sum(key in seen for key in keys[:-1])
        ranked.append((familiar_traits + seen[keys[-1]], candidate))
        seen.update(keys)
    return [candidate for _, candidate in sorted(ranked, key=lambda each: each[0])]


class DryRuns:
    def __init__(self, runner: Runner) -> None:
        assert runner.generators.workload
        assert runner.target.scheduler
        self._runner = runner
        self.workload: Workload = runner.generators.workload(runner.model, runner.oracle.reading)
        self.why_blind = runner.target.scheduler.why_blind
        self._sites: dict[tuple[str, str], CallSite] = {}
        self.is_brief = True
        """For the first turns, it keeps to the plainest write, and to races of a call with its like."""

    @property
    def singles(self) -> Sequence[tuple[str, str]]:
        return self.workload.singles[: 1 if self.is_brief else None]

    @property
    def pairs(self) -> list[tuple[str, str, str]]:
        pairs = sorted(self.workload.pairs(), key=lambda pair: pair[1] != pair[2])
        return pairs[: _BRIEF_PAIRS if self.is_brief else None]

    def _site(self, scene: Callable[..., Scenario], *, is_alone: bool = False) -> CallSite:
        sample = scene()
        points = points_of(self._runner, [*sample.setup, sample.calls[0]]).get(len(sample.setup), [])
        return CallSite(scene, sample.calls[0].op, points, is_alone)

    def site(self, start: str, move: str) -> CallSite:
        if (start, move) not in self._sites:
            self._sites[start, move] = self._site(partial(self.workload.scene, start, move))
        return self._sites[start, move]

    @cached_property
    def plain(self) -> CallSite:
        return self.site(*self.workload.singles[0])

    @cached_property
    def has_files(self) -> bool:
        return any(point.where for point in self.plain.points)

    @cached_property
    def leaves_files(self) -> bool:
        """Whether a write leaves anything in the case's folder. This needs no view of system calls."""
        scene = self.plain.scene()
        run = schedule(self._runner, supported(self._runner.model, [*scene.setup, *scene.calls]))
        return run is None or run.leaves_files

    @cached_property
    def has_sockets(self) -> bool:
        return any(point.name == "send" for point in self.plain.points)

    @cached_property
    def first_opening(self) -> CallSite:
        return self._site(lambda: self.workload.scene("new")._replace(calls=[Call(REOPEN)]), is_alone=True)

    @property
    def sites(self) -> list[CallSite]:
        return [self.plain] if self.is_brief else [self.plain, *self.rare, *self._usual[1:]]

    @property
    def rare(self) -> list[CallSite]:
        return [] if self.is_brief else self._rare

    @cached_property
    def _usual(self) -> list[CallSite]:
        start, move = self.workload.singles[0]

        def reopened(*moves: str) -> Scenario:
            scene = self.workload.scene(start, move, *moves)
            return scene._replace(setup=[*scene.setup, Call(REOPEN)])

        found = [self.site(*single) for single in self.workload.singles]
        if self._runner.model.has("durable"):
            found.insert(1, self._site(reopened))
            found.append(self._site(lambda: self.workload.scene(start)._replace(calls=[Call(REOPEN)])))
            found.append(self.first_opening)
        return found

    @cached_property
    def _rare(self) -> list[CallSite]:
        """The calls of a long run that do something new to the folder, such as a compaction."""
        if not self.has_files:
            return []
        moves, usual = self.workload.cycle * _CYCLES, {site.signature for site in self._usual}

        def scene(index: int, *more: str) -> Scenario:
            whole = self.workload.scene("cycling", *moves[: index + 1], *more)
            return whole._replace(setup=[*whole.setup, *whole.calls[:index]], calls=whole.calls[index:])

        long = self.workload.scene("cycling", *moves)
        points = points_of(self._runner, [*long.setup, *long.calls])
        early, late = list[CallSite](), list[CallSite]()
        for index, call in enumerate(long.calls):
            site = CallSite(partial(scene, index), call.op, points.get(len(long.setup) + index, []), is_alone=True)
            if site.signature not in usual:
                if index < 2 * len(self.workload.cycle):
                    early.append(site)
                else:
                    late.append(site)
            usual.add(site.signature)
        return [*late, *early][:_MOST_RARE_SITES]
