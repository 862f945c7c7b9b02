"""Following a trace through the spec. Every tool that holds calls to a contract, one after another, does it here."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from leaseproof_engines.oracle.readings import PartialReading, Readings, split
from leaseproof_spec.core.aspects import Mismatch, Successor
from leaseproof_spec.core.calls import Call, Outcome, resolve
from leaseproof_spec.core.model import LONG_TRACE, AnyModel
from leaseproof_spec.core.terms import Reading, UndefinedUseError

AnyMismatch: TypeAlias = Mismatch[Any]
AnySuccessor: TypeAlias = Successor[Any]
_Trail: TypeAlias = "tuple[AnySuccessor, _Trail] | None"
"""The steps so far as a linked list, the latest first."""


class _Position:
    """A state that the spec may be in, and the plainest way there. Two with the same state are equal."""

    __slots__ = ("state", "trail", "undefined")

    def __init__(self, state: Hashable, trail: _Trail, undefined: str | None = None) -> None:
        self.state = state
        self.trail = trail
        self.undefined = undefined
        """Why the contract says nothing from here on, if it does not."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Position) and self.state == other.state

    def __hash__(self) -> int:
        return hash(self.state)


_ANYTHING_GOES = object()
_Branch: TypeAlias = tuple[Reading, tuple[_Position, ...]]


class Frontier:
    """Where the spec may be after some calls: the readings that explain them, each lot with its possible states.

    It has several states only while a free choice has yet to show. It is false if nothing explains the calls.
    """

    __slots__ = ("_branches", "_length", "model")

    def __init__(self, model: AnyModel, branches: Sequence[_Branch], length: int = 0) -> None:
        self.model = model
        self._branches = branches
        self._length = length

    @staticmethod
    def under(model: AnyModel, reading: Reading) -> Frontier:
        """At the start, under one reading."""
        return Frontier(model, [(reading, (_Position(model.contract.start, None),))])

    @staticmethod
    def among(model: AnyModel, candidates: Iterable[Readings]) -> Frontier:
        """At the start, under all of these readings at once."""
        start = (_Position(model.contract.start, None),)
        return Frontier(model, [(PartialReading(each), start) for each in candidates])

    def __bool__(self) -> bool:
        return bool(self._branches)

    def advance(self, call: Call, seen: Outcome) -> Frontier:
        """After one more call, whose references are resolved."""
        branches: list[_Branch] = []
        for reading, positions in self._branches:
            if type(reading) is PartialReading:
                branches += split(reading, partial(self._after, positions, call, seen))
            elif after := self._after(positions, call, seen, reading):
                branches.append((reading, tuple(after if len(after) == 1 else dict.fromkeys(after))))
        return Frontier(self.model, branches, self._length + 1)

    def _after(
        self, positions: Sequence[_Position], call: Call, seen: Outcome, reading: Reading
    ) -> Sequence[_Position]:
        if positions[0].undefined:
            return positions
        after = []
        for position in positions:
            trail = position.trail
            if trail and self._length >= LONG_TRACE:
                trail = trail[0]._replace(state=None), trail[1]
            try:
                steps = self.model.successors(reading, position.state, call, seen)
            except UndefinedUseError as error:
                return [_Position(_ANYTHING_GOES, positions[0].trail, f"step {self._length + 1}: {error}")]
            for step in steps:
                after.append(_Position(step.state, (step, trail)))
        return after

    @property
    def candidates(self) -> list[Readings]:
        """The readings that are left, if it began among several."""
        return [reading.readings for reading, _ in self._branches if isinstance(reading, PartialReading)]

    @property
    def undefined(self) -> str | None:
        """Why the rest of the trace cannot be judged under the first reading, if it cannot."""
        return self._branches[0][1][0].undefined

    @property
    def identity(self) -> Hashable:
        """Equal for two frontiers that would judge every later call alike."""
        states = [tuple([position.state for position in positions]) for _, positions in self._branches]
        return frozenset(zip(self.candidates, states, strict=True)) if self.candidates else states[0]

    def path(self) -> list[AnySuccessor]:
        """The spec's plainest steps for the calls so far."""
        steps, trail = [], self._branches[0][1][0].trail
        while trail is not None:
            step, trail = trail
            steps.append(step)
        return steps[::-1]

    def follow(self, calls: Iterable[Call], seen: Iterable[Outcome]) -> Followed:
        """Goes as far as the outcomes can be explained."""
        frontier, made, outcomes = self, list[Call](), list[Outcome]()
        for call, outcome in zip(calls, seen, strict=False):
            made.append(resolve(call, outcomes))
            outcomes.append(outcome)
            following = frontier.advance(made[-1], outcome)
            if not following:
                return Followed(frontier, made, outcomes, is_explained=False)
            frontier = following
        return Followed(frontier, made, outcomes, is_explained=True)

    def mismatch(self, calls: Sequence[Call], seen: Sequence[Outcome]) -> AnyMismatch:
        """For a frontier under one reading, which could not advance by the last of these calls."""
        (reading, positions), model = self._branches[0], self.model
        expected = [step for each in positions for step in model.candidates(reading, each.state, calls[-1], seen[-1])]
        return Mismatch(calls, seen, reading, self.path(), expected, model.view(calls[-1], seen[-1]))


class Followed(NamedTuple):
    frontier: Frontier
    """After the last call that could be explained."""
    calls: Sequence[Call]
    """With references resolved, up to the first that could not be."""
    seen: Sequence[Outcome]
    is_explained: bool

    @property
    def mismatch(self) -> AnyMismatch | None:
        return None if self.is_explained else self.frontier.mismatch(self.calls, self.seen)


def first_mismatch(
    model: AnyModel, reading: Reading, calls: Iterable[Call], seen: Iterable[Outcome]
) -> AnyMismatch | None:
    """The first call that this one reading does not explain. Another reading may."""
    return Frontier.under(model, reading).follow(calls, seen).mismatch
