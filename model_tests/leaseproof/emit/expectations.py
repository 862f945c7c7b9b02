"""What the contract binds about a trace's last call, under every reading, in a form that a test can assert."""

from collections.abc import Hashable, Iterator, Sequence
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_engines.oracle.readings import branches, permitted
from leaseproof_spec.core.calls import Call, Outcome, Raised, resolve
from leaseproof_spec.core.patterns import example_of, has_pattern
from leaseproof_spec.core.table import UNSEEN, nothing
from leaseproof_spec.core.terms import Reading, UndefinedUseError
from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Opaque, Record, Value

_GAP = 1_000
"""How far a number is moved, to learn whether the backend may choose it."""
_SHORT, _MOST_RUNS, _MOST_CHECKS = 8, 2_000, 12

Run: TypeAlias = tuple[Outcome, ...]


class Shape(Enum):
    RECORD = "a record"
    LIST = "a list"
    LENGTH = "as the end of a path"


class Result(NamedTuple):
    step: int


class Above(NamedTuple):
    floor: Result | int


class Check(NamedTuple):
    path: tuple[str | int | Shape, ...]
    options: Sequence["Value | Shape | Result | Above"]


class Expectations(NamedTuple):
    checks: Sequence[Check]
    codes: Sequence[str | None]
    """Those with which the last call may throw. None is any."""
    must_throw: bool
    refusable: set[int]
    """The earlier steps that this backend took, and that another may refuse."""

    @property
    def results(self) -> set[int]:
        options = [each.floor if isinstance(each, Above) else each for check in self.checks for each in check.options]
        return {each.step for each in options if isinstance(each, Result)}


class _Runs:
    """Every way that a conforming backend may answer, if it throws where this one did before the last call."""

    def __init__(self, oracle: Oracle, calls: Sequence[Call], seen: Sequence[Outcome]) -> None:
        self._model, self._calls, self._seen = oracle.model, calls, seen
        self._readings = permitted(oracle.model, strict=oracle.strict)
        self.chosen: set[int] = set()
        """The steps whose result is a number of the backend's choosing."""
        self.refusable: set[int] = set()

    def all(self, gaps: Sequence[int]) -> list[Run]:
        frontier: list[tuple[Any, Any]] = [(self._readings, [(self._model.contract.start, ())])]
        for step in range(len(self._calls)):
            frontier = [
                branch
                for readings, runs in frontier
                for branch in branches(readings, partial(self._after, step, runs, gaps))
            ]
            if sum(len(runs) for _, runs in frontier) > _MOST_RUNS:
                raise UndefinedUseError
        return [run for _, runs in frontier for _, run in runs]

    def _after(
        self, step: int, runs: Sequence[tuple[Any, Run]], gaps: Sequence[int], reading: Reading
    ) -> Iterator[Hashable]:
        model, is_last = self._model, step == len(self._calls) - 1
        threw = isinstance(self._seen[step], Raised) and not is_last
        for state, run in runs:
            call = resolve(self._calls[step], run)
            steps = model.successors(reading, state, call, self._seen[step] if threw else UNSEEN)
            number = steps[0].outcome
            moved = model.successors(reading, state, call, number + _GAP) if type(number) is int else []
            if any(each not in steps for each in moved):
                self.chosen.add(step)
                steps = steps if is_last else [each for gap in gaps for each in (moved if gap else steps)]
            if any(model.contract.limits(state, call)):
                self.refusable.add(step)
            for each in steps:
                if is_last or isinstance(each.outcome, Raised) == threw:
                    if has_pattern(each.outcome) and is_last and not isinstance(each.outcome, Raised):
                        raise UndefinedUseError("the contract leaves part of that answer open")
                    yield each.state, (*run, example_of(each.outcome))
                else:
                    self.refusable.add(step)


def expectations(oracle: Oracle, calls: Sequence[Call], seen: Sequence[Outcome]) -> Expectations | None:
    """Those that this backend fails, or all if it passes. None if they cannot be told, or would not catch it."""
    search, last = _Runs(oracle, calls, seen), len(calls) - 1
    try:
        runs = search.all([0, _GAP]) if len(calls) <= _SHORT else [*search.all([0]), *search.all([_GAP])]
    except UndefinedUseError:
        return None
    codes = list(dict.fromkeys(run[-1].code for run in runs if isinstance(run[-1], Raised)))
    codes = [None] if last in search.refusable or None in codes else codes
    runs = [run for run in runs if not isinstance(run[-1], Raised)]
    viewed, chosen = oracle.model.view(calls[-1], seen[-1]), sorted(search.chosen - {last}, reverse=True)
    if not runs or oracle.model.contract.operations[calls[-1].op].binding.view is nothing:
        found = []
    elif last in search.chosen:
        found = [_above(runs, chosen, seen)]
    else:
        found = list(_checks([(run[-1], run) for run in runs], viewed, (), chosen, seen))
    whole = Expectations([check for check, _ in found], codes, not runs, search.refusable - {last})
    if not oracle.breach(calls, seen):
        return whole._replace(checks=whole.checks[:_MOST_CHECKS])
    if isinstance(viewed, Raised):
        return None if None in codes or viewed.code in codes else whole._replace(checks=whole.checks[:_MOST_CHECKS])
    failed = [check for check, fails in found if fails]
    return whole._replace(checks=failed[:_MOST_CHECKS]) if failed or whole.must_throw else None


def _above(runs: Sequence[Any], chosen: Sequence[int], seen: Sequence[Any]) -> tuple[Check, bool]:
    earlier = next((step for step in chosen if all(run[step] == run[-1] - 1 for run in runs)), None)
    floor = min(run[-1] for run in runs) - 1 if earlier is None else seen[earlier]
    fails = seen[-1] is None or (type(seen[-1]) is int and seen[-1] <= floor)
    return Check((), [Above(floor if earlier is None else Result(earlier))]), fails


def _checks(
    allowed: Sequence[tuple[Any, Run]],
    value: Any,
    path: tuple[str | int | Shape, ...],
    chosen: Sequence[int],
    seen: Sequence[Outcome],
) -> Iterator[tuple[Check, bool]]:
    """Each comes with whether this backend's `value` fails it. A path goes on while all answers have one shape."""
    options = list(dict.fromkeys(_shape(each) for each, _ in allowed))
    if all(type(each) is int for each in options):
        options = _numbers(allowed, chosen)
    if options not in ([Shape.RECORD], [Shape.LIST]) or not (isinstance(value, Raised) or [_shape(value)] == options):
        given = [seen[each.step] if isinstance(each, Result) else each for each in options]
        # To Python, True is 1, and so is many a thing that is not a number.
        is_subtle = (value in (TRUE, FALSE) or isinstance(value, Opaque)) and any(type(each) is int for each in given)
        yield Check(path, options), _shape(value) not in given and not is_subtle
    elif options == [Shape.RECORD]:
        own = value if isinstance(value, Record) else Record()
        for key in dict.fromkeys([*(key for each, _ in allowed for key in each), *own]):
            parts = [(each.get(key, UNDEFINED), run) for each, run in allowed]
            yield from _checks(parts, own.get(key, UNDEFINED) if own is value else value, (*path, key), chosen, seen)
    else:
        lengths, length = sorted({len(each) for each, _ in allowed}), len(value) if type(value) is tuple else None
        yield Check((*path, Shape.LENGTH), lengths), length not in lengths
        for index in range(lengths[0] if length in (None, *lengths) else 0):
            parts = [(each[index], run) for each, run in allowed]
            yield from _checks(parts, value if length is None else value[index], (*path, index), chosen, seen)


def _shape(value: Any) -> Any:
    return Shape.RECORD if isinstance(value, Record) else Shape.LIST if type(value) is tuple else value


def _numbers(allowed: Sequence[tuple[Any, Run]], chosen: Sequence[int]) -> list[Any]:
    """A number that follows an earlier result, however that was chosen, is asserted to be that result."""
    if len({number for number, _ in allowed}) == 1:
        return [allowed[0][0]]
    if followed := [step for step in chosen if all(run[step] == number for number, run in allowed)]:
        return [Result(followed[0])]
    sources = [[Result(step) for step in chosen if run[step] == number] + [number] for number, run in allowed]
    moved = [number for number, _ in allowed if number <= _GAP]
    return list(dict.fromkeys([*(each for found in sources for each in found[:-1] or found), *moved]))
