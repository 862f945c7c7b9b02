"""For each kind of fault, the traces that try it at every point. The most telling come first, as time may run out."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise, product, takewhile
from typing import NamedTuple

from leaseproof_fuzz.faults.dry_runs import CallSite, DryRuns, novel_first
from leaseproof_fuzz.faults.running import schedule
from leaseproof_fuzz.faults.scheduler import FaultPoint, FaultRun
from leaseproof_fuzz.generation import Scenario
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.shrink import joined, supported, without
from leaseproof_fuzz.walker import walk_number
from leaseproof_spec.core.calls import WAIT, Call, Fault
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.faults import (
    CHANGES,
    CLOSE,
    CUTS,
    ERRORS,
    KILL,
    MOMENT,
    OLD,
    PAUSE,
    POWER_CUTS,
    PROCESSES,
    REOPEN,
    RESTART,
    STRIKES,
)

_REOPEN = Call(REOPEN)
_BURSTS = (12, 32, 3)
_MOST_TURNS = 300
_FEW_ROUNDS, _MANY_ROUNDS = 4, 26
_WALKS = 40
_OPENINGS = 12
"""Nothing can pin a race between two first openings inside a server, so it takes many tries."""
_LOCKING = ("lock", "create", "mkdir", "link", "send", MOMENT)


class TracePlan(NamedTuple):
    """A trace that is made only when its turn comes, since the names in it depend on the traces before."""

    make: Callable[[], Sequence[Call]]
    is_alone: bool = False
    """It cannot share its folder with other plans."""
    follow: Callable[[Sequence[Call], FaultRun], Iterable["TracePlan"]] | None = None
    """What else to try, once its run is known."""


def by(name: str, calls: Iterable[Call]) -> list[Call]:
    return [call._replace(by=name) for call in calls]


def fault_at(kind: str, point: FaultPoint | None, *, lasting: bool = False) -> Fault:
    return Fault(kind, point.name, point.nth, lasting) if point else Fault(kind)


def _in_rounds(*lists: tuple[Sequence[TracePlan], int]) -> list[TracePlan]:
    """Each list comes with how many of its plans a round has."""
    rounds = range(max(len(plans) for plans, _ in lists))
    return [plan for nth in rounds for plans, size in lists for plan in plans[nth * size : (nth + 1) * size]]


def _interleaved(*lists: Sequence[TracePlan]) -> list[TracePlan]:
    return _in_rounds(*((plans, 1) for plans in lists))


def _struck(site: CallSite, fault: Fault, ending: Callable[[Scenario], Iterable[Call]]) -> TracePlan:
    def make() -> list[Call]:
        scene = site.scene()
        return [*scene.setup, scene.calls[0]._replace(fault=fault), *ending(scene)]

    return TracePlan(make, site.is_alone)


def _walks(runner: Runner, keeps: Callable[[str], bool]) -> Iterator[Sequence[Call]]:
    for number in range(_WALKS):
        calls = walk_number(runner.generators, runner.model, runner.oracle.reading, runner.options.seed, number).calls[
            :60
        ]
        unfit = (WAIT, *runner.contract.concurrency.unscheduled)
        yield without(calls, {index for index, call in enumerate(calls) if call.op in unfit or not keeps(call.op)})


# One instance.


def overlap(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    workload, start = dry_runs.workload, dry_runs.workload.singles[0][0]

    def together(start: str, moves: Sequence[str], delays: Sequence[int | str]) -> list[Call]:
        scene = workload.scene(start, *moves)
        rest = [call._replace(overlap=delay) for call, delay in zip(scene.calls[1:], delays, strict=False)]
        return [*scene.setup, scene.calls[0], *rest, *scene.look]

    def plan(start: str, moves: Sequence[str], *delays: int | str) -> TracePlan:
        return TracePlan(partial(together, start, moves, delays))

    pairs = dry_runs.pairs
    at_once = [plan(start, moves, 0) for start, *moves in pairs]
    singles = [single for single in dry_runs.singles if single[1] not in workload.unraced]
    bursts = [plan(start, [move] * size, *[0] * size) for size in _BURSTS for start, move in singles]
    handovers = [plan(start, [first, second, first], 0, "return") for start, first, second in pairs]
    # Each call starts as another returns, while a third is still waiting.
    handovers.insert(0, plan(start, [workload.singles[0][1]] * 6, 0, 0, *["return"] * 3))
    lengths = {}
    for start, move in {move: (start, move) for start, move, _ in pairs}.values():
        run = schedule(runner, supported(runner.model, together(start, [move, move], [_MOST_TURNS])))
        lengths[move] = min(run.turns.values(), default=12) if run else 0
    staggers = [
        (start, moves, turn) for start, *moves in pairs for turn in range(1, min(lengths[moves[0]], _MOST_TURNS) + 1)
    ]
    # A random order, in which two like moves tend to come first.
    staggers.sort(key=lambda each: draw.below(1000) * (1 if each[1][0] == each[1][1] else 4))
    staggered = [plan(*each) for each in staggers]
    return _interleaved(at_once, bursts, staggered[::2], handovers, staggered[1::2])


def leaks(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    """A few rounds show whether descriptors grow at all. Only many can tell a leak from a pool."""
    start, moves = dry_runs.workload.singles[0][0], list(dict.fromkeys(move for _, move in dry_runs.workload.singles))

    def calling(rounds: int) -> list[Call]:
        scene = dry_runs.workload.scene(start, *moves * rounds)
        return [*scene.setup, *scene.calls, Call(CLOSE)]

    def reopening(rounds: int) -> list[Call]:
        scene = dry_runs.workload.scene(start)
        return [*scene.setup, *[_REOPEN, scene.read] * rounds, Call(CLOSE)]

    def failing(point: str, rounds: int) -> list[Call]:
        scene = dry_runs.workload.scene(start, *moves[:1] * rounds)
        return [*scene.setup, *(call._replace(fault=Fault("EIO", point)) for call in scene.calls), Call(CLOSE)]

    def plan(make: Callable[[int], list[Call]]) -> TracePlan:
        def follow(calls: Sequence[Call], run: FaultRun) -> list[TracePlan]:
            has_grown = run.descriptors >= _FEW_ROUNDS - 1
            return [TracePlan(partial(make, _MANY_ROUNDS))] if has_grown else []

        return TracePlan(partial(make, _FEW_ROUNDS), is_alone=True, follow=follow)

    makers: list[Callable[[int], list[Call]]] = [calling]
    if runner.model.has("durable"):
        makers.append(reopening)
    if runner.model.has("durable") and dry_runs.has_files:
        makers += [partial(failing, name) for name in ("write", "read")]
    return list(map(plan, makers))


# Several processes.


def turns(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    def pair(start: str, first: str, second: str) -> list[Call]:
        scene = dry_runs.workload.scene(start, first, second)
        theirs = scene.read._replace(by="Q")
        return [*scene.setup, theirs, scene.calls[0], theirs, scene.read, *by("Q", scene.calls[1:]), *scene.look]

    def shared(calls: Sequence[Call]) -> list[Call]:
        return [call._replace(by=draw.pick("PQ")) for call in calls]

    def through(site: CallSite) -> list[Call]:
        """Q sleeps through a compaction."""
        scene = site.scene()
        return joined([by("Q", [scene.writes[0], scene.read]), [*scene.setup, scene.calls[0], *by("Q", scene.look)]])

    walks = [] if dry_runs.is_brief else _walks(runner, lambda op: op not in dry_runs.workload.unshared)
    pairs = sorted(dry_runs.pairs, key=lambda each: draw.below(1000))
    if dry_runs.is_brief:  # a store may also remember that there was nothing
        pairs += [each for each in dry_runs.workload.pairs() if each[0] == "new"]
    written = [TracePlan(partial(pair, *each)) for each in pairs]
    walked = [TracePlan(partial(shared, calls), is_alone=True) for calls in walks]
    return [
        *(TracePlan(partial(through, site), is_alone=True) for site in dry_runs.rare),
        *_interleaved(written[::2], written[1::2], walked),
    ]


def _pauses(site: CallSite) -> list[FaultPoint]:
    """Where a lock is taken come first, as a check may have been made before. A run of like points counts once."""
    points = [next(run) for _, run in groupby(site.points, lambda point: point.kind if point.where else point)]
    if len(points) > 2 and not any(point.where or point.name == MOMENT for point in points):
        # On a server, a call has read and locked the most just before its last write, which comes before its commit.
        return list(dict.fromkeys([points[-2], *points[1:]]))
    # What is opened after the last change may be read with the lock already let go.
    after = takewhile(lambda point: point.name not in (*_LOCKING, *CHANGES), reversed(points[1:]))
    late = [point for point in after if point.name == "open"][:1]
    return sorted(
        points[1:] or points,
        key=lambda point: (point not in late, point.name not in _LOCKING, point.name not in CHANGES),
    )


def races(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    workload = dry_runs.workload

    def race(site: CallSite, point: FaultPoint, move: str) -> list[Call]:
        scene = site.scene(move)
        paused = scene.calls[0]._replace(fault=fault_at(PAUSE, point))
        rival = scene.calls[1]._replace(by="Q", overlap=0)
        return [*scene.setup, *by("Q", [scene.read]), paused, rival, *scene.look]

    def overtaken(point: FaultPoint) -> list[Call]:
        """A rival's whole write, and then a read, may show the half that is done."""
        scene = dry_runs.plain.scene(write)
        paused = scene.calls[0]._replace(fault=fault_at(PAUSE, point))
        rival = scene.calls[1]._replace(by="Q", overlap=0)
        ready = [scene.read._replace(by=name) for name in "QR"]
        return [*scene.setup, *ready, paused, rival, scene.read._replace(by="R", overlap="return"), *scene.look]

    def joining(site: CallSite, point: FaultPoint) -> list[Call]:
        """One process opens, and another then writes, in the middle of the site's call."""
        scene = site.scene()
        paused, opening = scene.calls[0]._replace(fault=fault_at(PAUSE, point)), Call(REOPEN, by="Q", overlap=0)
        write = [] if site is dry_runs.first_opening else [scene.writes[0]._replace(by="R", overlap="return")]
        return [*scene.setup, paused, opening, *write, *by("Q", scene.writes[1:]), *scene.look]

    def opening(point: FaultPoint) -> list[Call]:
        scene = dry_runs.plain.scene()
        paused = Call(REOPEN, by="Q", fault=fault_at(PAUSE, point))
        return [*scene.setup, paused, scene.calls[0]._replace(overlap=0), *by("Q", scene.look)]

    def candidates() -> Iterator[tuple[Sequence[Hashable], TracePlan]]:
        """A call that goes by other points than the rest has code of its own, such as a check before its lock."""
        sites = [(dry_runs.site(start, first), second) for start, first, second in pairs]
        for rank in range(max(len(site.points) for site, _ in sites)):
            for site, move in sites:
                for point in _pauses(site)[rank : rank + 1]:
                    way = tuple(each.kind if each.where else site.op for each in site.points)
                    yield (way, (point, move), site.op), TracePlan(partial(race, site, point, move))

    pairs, write = (
        sorted(dry_runs.pairs, key=lambda pair: (pair[1] != pair[2], draw.below(1000))),
        workload.singles[0][1],
    )
    stampedes = [TracePlan(partial(stampede, workload.scene, start, moves)) for start, *moves in pairs]
    all_open = TracePlan(partial(_all_open, dry_runs), is_alone=True)
    if dry_runs.is_brief:
        # Most races show between two like writes.
        first = [TracePlan(partial(race, dry_runs.plain, point, write)) for point in _pauses(dry_runs.plain)]
        return [*first[:3], stampedes[0], all_open, all_open, *_interleaved(first[3:], novel_first(candidates()))]
    reopening = next((site for site in dry_runs.sites if site.op == REOPEN), dry_runs.first_opening)
    lone = _interleaved(
        *(
            [
                TracePlan(partial(race, site, point, write), is_alone=True)
                for point in site.points
                if point.name in CHANGES
            ]
            for site in dry_runs.rare
        ),
        *(
            [TracePlan(partial(joining, site, point), is_alone=True) for point in _pauses(site)[:12]]
            for site in (dry_runs.first_opening, dry_runs.plain)
        ),
        [TracePlan(partial(opening, point), is_alone=True) for point in _pauses(reopening)],
    )
    commits = [point for point in reversed(dry_runs.plain.points) if point.name in ("write", "rename")][:3]
    beside = _interleaved(
        [TracePlan(partial(overtaken, point)) for point in _pauses(dry_runs.plain)],
        [TracePlan(partial(race, dry_runs.plain, point, move)) for point in commits for move in workload.apart],
    )
    rounds = (novel_first(candidates()), 10), (beside, 2), (stampedes, 2), (lone, 3), ([all_open] * _OPENINGS, 1)
    return _in_rounds(*rounds)


def stampede(scene_of: Callable[..., Scenario], start: str, moves: Sequence[str]) -> list[Call]:
    """Four processes start at once. That reaches the races inside a server, where there is no point to pause at."""
    scene = scene_of(start, *moves, *moves)
    racers = [
        call._replace(by=name, overlap=None if name == "P" else 0)
        for name, call in zip(PROCESSES, scene.calls, strict=False)
    ]
    return [*scene.setup, *racers, *scene.look]


def _opening_together(names: Sequence[str]) -> list[Call]:
    return [Call(REOPEN, by=name, overlap=None if name == names[0] else 0) for name in names]


def _all_open(dry_runs: DryRuns) -> list[Call]:
    scene = dry_runs.workload.scene("new")
    return [*_opening_together(PROCESSES), *by("Q", scene.writes), *scene.look]


# Crashes.


def _after_crash(scene: Scenario) -> list[Call]:
    """A write comes first, since a read might mend what the write would trip over."""
    return [_REOPEN, scene.writes[0], _REOPEN, *scene.look]


def kills(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    known = {tuple(point.kind for point in site.points if point.name in CHANGES) for site in dry_runs.sites}

    def follow(site: CallSite, fault: Fault, calls: Sequence[Call], run: FaultRun) -> Iterator[TracePlan]:
        """Recovery shows as changes that no healthy call makes. It is then killed too, and raced."""
        killed = next(step for step, call in enumerate(calls) if call.fault)
        for offset in (0, 1):
            changes = [point for point in run.points.get(killed + 1 + offset, ()) if point.name in CHANGES]
            if changes and (kinds := tuple(point.kind for point in changes)) not in known:
                known.add(kinds)
                yield from (_struck(site, fault, each) for each in _in_recovery(runner, offset, changes))

    def plan(site: CallSite, point: FaultPoint | None) -> TracePlan:
        fault = fault_at(KILL, point)
        return _struck(site, fault, _after_crash)._replace(follow=partial(follow, site, fault))

    def candidates() -> Iterator[tuple[Sequence[Hashable], TracePlan]]:
        for site in dry_runs.sites:
            points = [each for each in site.contexts() if each[0].name in (*CHANGES, "send", MOMENT)]
            yield (None, site.signature, site.op), plan(site, None)
            for point, context in reversed(points):
                yield (point.kind, context, site.signature), plan(site, point)

    plans = novel_first(candidates())
    if dry_runs.workload.batch:  # its points look like a plain write's, but only it can show two parts in one commit
        site = dry_runs.site(*dry_runs.workload.batch)
        pairs = sorted(pairwise(site.points), key=lambda pair: pair[0].name != "rename")
        points = [after for before, after in pairs if before.name in ("rename", "link", "write")]
        plans = _interleaved([plan(site, point) for point in points[:12]], plans)
    if runner.model.has("crossProcessSafe"):
        last = next((point for point in dry_runs.plain.points[::-1] if point.name in ("write", "send", MOMENT)), None)
        crowd = _struck(dry_runs.plain, fault_at(KILL, last), lambda s: [*_opening_together("QRS"), *by("Q", s.look)])
        plans.insert(4, crowd)
    return [each._replace(is_alone=True) for each in plans]


def _in_recovery(
    runner: Runner, offset: int, changes: Sequence[FaultPoint]
) -> Iterator[Callable[[Scenario], list[Call]]]:
    """`offset` says whether recovery is done by the opening, 0, or by the first write, 1."""

    def killed(point: FaultPoint, scene: Scenario) -> list[Call]:
        steps = [_REOPEN, scene.writes[1]]
        return [*steps[:offset], steps[offset]._replace(fault=fault_at(KILL, point)), *_after_crash(scene)]

    def raced(first: FaultPoint, second: FaultPoint | None, scene: Scenario) -> list[Call]:
        """Both may break one stale lock, if the second is still at work when the first goes on."""
        if offset == 0:
            recovering = _REOPEN
            rival = [Call(REOPEN, by="R", overlap=0), *by("R", scene.writes)]
        else:
            recovering = scene.writes[0]
            rival = [scene.writes[1]._replace(by="R", overlap=0, fault=second and fault_at(PAUSE, second))]
        return [recovering._replace(by="Q", fault=fault_at(PAUSE, first)), *rival, *by("Q", scene.look)]

    if runner.model.has("crossProcessSafe"):
        removals = [point for point in changes if point.name in ("unlink", "rmdir", "rename", "truncate")][:2]
        writes: list[FaultPoint | None] = [point for point in changes if offset and point.name in ("write", "rename")]
        yield from (partial(raced, *pair) for pair in product(removals or changes[:2], writes[-2:] or [None]))
    yield from (partial(killed, point) for point in changes[1:8])


def power(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    """Most is at stake just before a flush, and just after the answer."""
    plans = novel_first(
        (
            ((kind, point.kind if point else context), context, site.signature),
            _struck(site, fault_at(kind, point), _after_crash),
        )
        for site in dry_runs.sites
        for point, context in [(None, site.op), *(each for each in site.contexts() if each[0].name == "sync")]
        for kind in POWER_CUTS
    )
    return [each._replace(is_alone=True) for each in plans]


# Errors.


def io_errors(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    def going_on(scene: Scenario) -> list[Call]:
        return [scene.writes[0], *scene.look, _REOPEN, *scene.look]

    def reopening(scene: Scenario) -> list[Call]:
        """The next write could put right what a call only claimed to have stored."""
        return [_REOPEN, *scene.look]

    def cutting_power(scene: Scenario) -> list[Call]:
        """Names are spared, since sound stores ignore an error in flushing a folder."""
        return [scene.read._replace(fault=Fault(POWER_CUTS[1])), *scene.look]

    def candidates() -> Iterator[tuple[Sequence[Hashable], TracePlan]]:
        for site in dry_runs.sites:
            points = [each for each in site.contexts() if each[0].where]
            for point, context in sorted(
                points, key=lambda each: (each[0].name != "write", each[0].name not in CHANGES)
            ):
                kinds = [kind for kind in reversed(ERRORS) if point.name in ERRORS[kind]]
                if not kinds:
                    continue
                # Each way is an error, whether it lasts, and what the trace does next.
                ways = [(kind, False, going_on) for kind in kinds] + [(kind, True, going_on) for kind in kinds]
                if point.name in (*CHANGES, "sync"):
                    ways[1:1] = [(kinds[-1], True, reopening), (kinds[0], False, reopening)]
                if point.name == "sync" and runner.model.has("powerSafe"):
                    ways.insert(1, ("EIO", False, cutting_power))
                for number, (kind, lasting, ending) in enumerate(ways):
                    traits = point.kind, min(number, 3), context, number, site.signature
                    yield traits, _struck(site, fault_at(kind, point, lasting=lasting), ending)

    return novel_first(candidates())


def connections(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    """A call's last request is most likely its commit."""
    sweeps = [
        [
            _struck(site, fault_at(kind, point), lambda scene: scene.look)
            for point in reversed(site.points)
            for kind in CUTS
            if point.name in STRIKES[kind]
        ]
        for site in dry_runs.sites
    ]
    idle = _struck(dry_runs.plain, Fault(CUTS[0]), lambda scene: scene.look)._replace(is_alone=True)
    return [idle, *_interleaved(*(sweep[:2] for sweep in sweeps)), *_interleaved(*(sweep[2:] for sweep in sweeps))]


def restarts(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    def make(start: str, move: str) -> list[Call]:
        scene = dry_runs.workload.scene(start, move)
        return [*scene.setup, *scene.calls, Call(RESTART), *scene.look]

    return [TracePlan(partial(make, *single), is_alone=True) for single in dry_runs.singles]


def upgrade(runner: Runner, dry_runs: DryRuns, draw: Draw) -> list[TracePlan]:
    """The two versions may read the contract differently, so the old one only writes and the new one only looks."""

    def written(site: CallSite, fault: Fault | None) -> list[Call]:
        scene = site.scene()
        return [*by(OLD, [*scene.setup, scene.calls[0]._replace(fault=fault)]), *scene.look, _REOPEN, *scene.look]

    def walked(calls: Sequence[Call]) -> list[Call]:
        return [*by(OLD, calls), *runner.walk(calls).calls[len(calls) :]]

    sites = [*(dry_runs.site(*single) for single in dry_runs.workload.singles), *dry_runs.rare]
    walks = [] if dry_runs.is_brief else list(filter(None, _walks(runner, lambda op: op in dry_runs.workload.storing)))
    makers = [partial(written, site, None) for site in sites] + [partial(written, dry_runs.plain, Fault(KILL))]
    return _in_rounds(
        ([TracePlan(make, is_alone=True) for make in makers], 4),
        ([TracePlan(partial(walked, each), is_alone=True) for each in walks], 1),
    )
