"""Following a trace under every reading at once.

There are millions of readings, so a set of them is split only when a step asks about a point and the answer matters.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

from leaseproof_spec.core.calls import Call, Outcome
from leaseproof_spec.core.contract import UndefinedUseError
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Point, Reading
from leaseproof_spec.core.values import Frozen

Readings: TypeAlias = Frozen[Point, tuple[str, ...]]
"""A set of readings: every combination of the options listed."""

_States: TypeAlias = tuple[Hashable, ...]
_Narrowing: TypeAlias = tuple[tuple[Point, tuple[str, ...]], ...]
_ANYTHING_GOES: _States = (None,)


def permitted(model: AnyModel, *, strict: bool = False) -> Readings:
    """A point that the target cannot show keeps the reference's option."""
    open_points = () if strict else model.points()
    return Frozen(
        {point: point.options if point in open_points else point.options[:1] for point in model.contract.terms.points}
    )


def nearest(candidates: Iterable[Readings], preferred: Reading) -> Reading:
    """The reading among the candidates that departs least from the preferred one."""
    readings = (
        {point: preferred[point] if preferred[point] in options else options[0] for point, options in each.items()}
        for each in candidates
    )
    return min(readings, key=lambda reading: sum(reading[point] != preferred[point] for point in reading))


class Explanations:
    """The readings that explain a trace so far, each lot with the states that it can be in."""

    def __init__(self, model: AnyModel, candidates: Sequence[Readings]) -> None:
        self._model = model
        self._frontier: list[tuple[_Asking, _States]] = [
            (_Asking(each), (model.contract.start,)) for each in candidates
        ]

    @property
    def candidates(self) -> list[Readings]:
        return [asking.readings for asking, _ in self._frontier]

    def extend(self, call: Call, seen: Outcome) -> bool:
        """False, with nothing changed, if no reading explains this call too. Its references are resolved."""
        following = [
            (_Asking(Frozen(asking.readings | dict(narrowing))) if narrowing else asking, after)
            for asking, states in self._frontier
            for narrowing, after in _split(asking, partial(_after, self._model, states, call, seen))
        ]
        self._frontier = following or self._frontier
        return bool(following)


class _UndecidedError(Exception):
    pass


class _Asking(dict[Point, str]):
    """A reading that answers only the points that are down to one option."""

    def __init__(self, readings: Readings) -> None:
        super().__init__({point: options[0] for point, options in readings.items() if len(options) == 1})
        self.readings = readings

    def __missing__(self, point: Point) -> str:
        raise _UndecidedError(point)


def _after(model: AnyModel, states: _States, call: Call, seen: Outcome, reading: Reading) -> Iterable[Hashable]:
    try:
        if states != _ANYTHING_GOES:
            return [step.state for state in states for step in model.matching(reading, state, call, seen)]
    except UndefinedUseError:
        pass
    return _ANYTHING_GOES


def branches(readings: Readings, step: Callable[[Reading], Iterable[Hashable]]) -> list[tuple[Readings, _States]]:
    """The states that a step can lead to, each lot with the readings under which it does."""
    found = _split(_Asking(readings), step)
    return [(Frozen(readings | dict(narrowing)) if narrowing else readings, after) for narrowing, after in found]


def _split(asking: _Asking, step: Callable[[Reading], Iterable[Hashable]]) -> list[tuple[_Narrowing, _States]]:
    """The states that a step can lead to, for each way of narrowing the readings that leaves any."""
    try:
        after = list(step(asking))
    except _UndecidedError as undecided:
        point: Point = undecided.args[0]
    else:
        return [((), tuple(after if len(after) == 1 else dict.fromkeys(after)))] if after else []

    # Options that lead to the same place stay together. A list, since comparing states is cheaper than hashing them.
    groups: list[tuple[tuple[_Narrowing, _States], list[str]]] = []
    for option in asking.readings[point]:
        asking[point] = option
        for branch in _split(asking, step):
            options = next((options for known, options in groups if known == branch), None)
            if options is None:
                groups.append((branch, [option]))
            else:
                options.append(option)
    del asking[point]
    unchanged = list(asking.readings[point])
    return [
        (narrowing if options == unchanged else ((point, tuple(options)), *narrowing), reached)
        for (narrowing, reached), options in groups
    ]
