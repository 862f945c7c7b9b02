"""A case is one thing to try, such as an error at one point of one site. Each kind of fault plans a list of them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple, TypeVar

from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_fuzz.faults.sites import Site, Survey
from leaseproof_fuzz.shrink import without
from leaseproof_fuzz.walker import walk_number
from leaseproof_spec.core.calls import WAIT, Call, Fault

T = TypeVar("T")
MIXED = "(mixed calls)"
"""In place of an operation, for a case that is about no one call."""
REQUIRED_WALKS = 6
_WALKS, _LONGEST_WALK = 40, 60


class Sighting(NamedTuple):
    """What a case that passed has shown, as far as that may call for further cases."""

    fault: Fault | None
    changes: Mapping[int, Sequence[FaultPoint]]
    """By step, the points at which the folder was changed."""
    descriptors: int
    """How many more were open at the end."""


class Case(NamedTuple):
    op: str
    """The operation that it is counted under."""
    plan: tuple[Call, ...]
    """A trace that may have blanks in it. See `endings.py`."""
    is_required: bool = True
    """A pass says that it was run. Any other case is run if there is time."""
    traits: frozenset[str] = frozenset()
    """What it has in common with the cases that would most likely fail for the same reason."""
    endings: tuple[tuple[Call, ...], ...] = ()
    """If there are any, the plan's last call is recorded, and each of its crash states is opened with each of these."""
    point: FaultPoint | None = None
    """Where its fault is aimed."""
    size: int = 1
    """How many points it covers."""
    may_be_undecided: bool = False
    """Its calls must return, but their answers may allow too many orders to judge."""
    follow: Callable[[Sighting], Iterable["Case"]] | None = None
    """What else to try, once it has passed."""


def by(name: str, *calls: Call) -> list[Call]:
    return [call._replace(by=name) for call in calls]


def fault_at(kind: str, point: FaultPoint | None, *, lasting: bool = False) -> Fault:
    return Fault(kind, point.name, point.nth, lasting) if point else Fault(kind)


def case_at(site: Site, steps: Iterable[Call], point: FaultPoint | None = None, *, is_required: bool = True) -> Case:
    """The site's setup, and then these steps."""
    traits = site.traits | {repr(point.kind)} if point and point.kind[1] else site.traits
    return Case(site.op, (*site.setup, *steps), is_required, traits, point=point)


def struck(site: Site, kind: str, point: FaultPoint | None, *ending: Call, lasting: bool = False) -> Case:
    return case_at(site, [site.call._replace(fault=fault_at(kind, point, lasting=lasting)), *ending], point)


class Firsts:
    """Tells whether a key is new, for requiring something once in each context and not at every point."""

    def __init__(self) -> None:
        self._seen: set[Hashable] = set()

    def __call__(self, *key: Hashable) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new


def interleaved(*lists: Iterable[T]) -> list[T]:
    return [each for each in chain.from_iterable(zip_longest(*lists)) if each is not None]


def novel_first(candidates: Iterable[tuple[Sequence[Hashable], Case]]) -> list[Case]:
    """Sorts the cases so that each new feature is tried early. Each comes with its features, from coarse to fine."""
    seen: Counter[Hashable] = Counter()
    ranked: list[tuple[int, Case]] = []
    for features, case in candidates:
        keys = [tuple(features[: depth + 1]) for depth in range(len(features))]
        ranked.append((sum(key in seen for key in keys[:-1]) + seen[keys[-1]], case))
        seen.update(keys)
    return [case for _, case in sorted(ranked, key=lambda each: each[0])]


def by_turns(cases: Iterable[Case]) -> list[Case]:
    """One case of every operation, before a second of any."""
    of_operation = defaultdict(list)
    for case in cases:
        of_operation[case.op].append(case)
    return interleaved(*of_operation.values())


def walks(survey: Survey, keeps: Callable[[str], bool]) -> Iterator[tuple[Call, ...]]:
    """The seed's first random walks, which have far more varied values than the transitions do."""
    runner = survey.runner
    if survey.is_brief or survey.alphabet.avoided or runner.results.sequential:
        return  # a walk cannot be steered round the steps that are known to fail
    unfit = (WAIT, *runner.contract.concurrency.unscheduled)
    for number in range(_WALKS):
        walk = walk_number(runner.generators, runner.model, runner.oracle.reading, runner.options.seed, number)
        calls = walk.calls[:_LONGEST_WALK]
        yield without(calls, {index for index, call in enumerate(calls) if call.op in unfit or not keeps(call.op)})
