"""What the engines need to know about a contract. A model binds a spec's `step` to calls on the wire."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias

from leaseproof_spec.calls import WAIT, Call, Operation, Outcome, Raised, Ref, Stopped, show_outcome
from leaseproof_spec.shapes import Shape
from leaseproof_spec.terms import Clause, Point, Reading, Sharing, State, Step, Terms
from leaseproof_spec.values import FALSE, TRUE, UNDEFINED, Record, first_difference, show

Way: TypeAlias = Step[State, Outcome]

LONG_TRACE = 2_000
"""A path keeps no earlier state than its last beyond this many steps: those of a burst would fill gigabytes."""


class UnfitTraceError(ValueError):
    """The trace asks for something that the contract does not define, or that this target does not offer."""


class UndefinedUseError(Exception):
    """Raised by `ways`: in this state, under this reading, the contract says nothing about the call or what follows."""


class Mismatch(NamedTuple):
    """A trace up to the first call whose outcome the spec does not allow."""

    calls: Sequence[Call]
    """With references resolved."""
    seen: Sequence[Outcome]
    reading: Reading
    path: Sequence[Way[Any]]
    """The spec's steps for every call but the last."""
    expected: Sequence[Way[Any]]
    """What the spec allows for the last."""


class Part(NamedTuple):
    """Calls of a history that can be judged without the others."""

    operations: Sequence[Operation]
    successors: Callable[[Reading, Any, Operation], Iterable[Any]]


class Model(ABC, Generic[State]):
    terms: ClassVar[Terms]
    returns: ClassVar[Clause]
    """The clause that a call breaks by hanging, dying or throwing."""
    synchronous: ClassVar[Clause | None] = None
    """The clause that a call breaks by returning a promise, if any does."""
    signatures: ClassVar[Mapping[str, tuple[Shape, ...]]]
    needs: ClassVar[Mapping[str, str]] = {}
    """The capability that an optional operation needs."""
    copying: ClassVar[tuple[Clause, ...]] = ()
    """The clauses that only scribbling can show."""
    bookkeeping: ClassVar[tuple[str, ...]] = ()
    """Fields of the state that serve the judging, and would mean nothing to a reader."""
    sharing: ClassVar[Sharing | None] = None
    """None if the contract's instances live and die with their process."""
    start: State

    def __init__(self, capabilities: Record) -> None:
        self.capabilities = capabilities

    def has(self, capability: str) -> bool:
        return self.capabilities.get(capability) is TRUE

    def offers(self, op: str) -> bool:
        return op not in self.needs or self.has(self.needs[op])

    def knows(self, op: str) -> bool:
        return op in self.signatures

    @abstractmethod
    def ways(self, reading: Reading, state: State, call: Call, seen: Outcome) -> Sequence[Way[State]]:
        """Every step that the spec allows, the plainest first.

        Where a target chooses freely among endless options, such as a rising seq, `seen` says which one to try.
        """

    def matching(self, reading: Reading, state: State, call: Call, seen: Outcome) -> list[Way[State]]:
        ways = self.ways(reading, state, call, seen)
        if len(ways) == 1 and ways[0].outcome == seen:
            return [ways[0]]
        viewed = self.view(call, seen)
        return [way for way in ways if way.outcome == viewed]

    def successors(self, reading: Reading, state: State, op: Operation) -> Iterable[State]:
        if op.is_unknown:
            return [way.state for way in self.ways(reading, state, op.call, None)]
        return [way.state for way in self.matching(reading, state, op.call, op.outcome)]

    def parts(self, history: Sequence[Operation]) -> Iterable[Part]:
        return [Part(history, self.successors)]

    def points(self) -> list[Point]:
        """The open points that this target can show."""
        return self.terms.points

    def unchecked(self, reading: Reading) -> dict[Clause, str]:
        """The clauses that do not apply to this target, each with the reason."""
        return {}

    def exempt(self, reading: Reading) -> dict[Clause, str]:
        blind = self.copying if self.capabilities.get("scribbles") is FALSE else ()
        reasons = self.unchecked(reading) | dict.fromkeys(blind, "the program does not declare that it scribbles")
        if self.synchronous and not self.has("promises"):
            reasons[self.synchronous] = "it binds JavaScript alone"
        return reasons

    def out_of_reach(self) -> dict[str, str]:
        """What else a pass says nothing about, each with the reason."""
        return {"power loss": "SIGKILL cannot reveal a missing fsync"} if self.has("durable") else {}

    def real_times(self, calls: Sequence[Call]) -> set[int]:
        """The durations that run on a real clock. Were they shrunk, a failure would depend on the machine's speed."""
        return {call.args[0] for call in calls if call.op == WAIT}

    def view(self, call: Call, seen: Outcome) -> Outcome:
        """An outcome without the parts that the contract leaves free."""
        return seen

    def symptom(self, mismatch: Mismatch) -> Clause:
        """The clause that the last call breaks, on the face of it."""
        threw = isinstance(mismatch.seen[-1], Raised) and not isinstance(mismatch.expected[0].outcome, Raised)
        return self.returns if threw or isinstance(mismatch.seen[-1], Stopped) else mismatch.expected[0].clause

    def blame(self, mismatch: Mismatch, explained_without: Callable[[int], bool]) -> Clause:
        """The clause at fault in a shrunk trace, where an earlier call may have done the harm that the last one shows.

        `explained_without(i)` says whether all would be well had call `i` never been made.
        """
        return self.symptom(mismatch)

    def expectation(self, mismatch: Mismatch) -> str:
        """What the last call should have given, in a few words."""
        allowed = list(dict.fromkeys(way.outcome for way in mismatch.expected))
        wanted, seen = allowed[0], self.view(mismatch.calls[-1], mismatch.seen[-1])
        if len(allowed) == 1 and isinstance(wanted, Record | tuple) and isinstance(seen, Record | tuple):
            path, ours, theirs = first_difference(wanted, seen)
            if path:
                ours_text, theirs_text = ("absent" if v is UNDEFINED else show(v) for v in (ours, theirs))
                return f"{path} to be {ours_text}, not {theirs_text}"
        return " or ".join(show_outcome(outcome).replace("throws", "an error", 1) for outcome in allowed)

    @staticmethod
    def tell(call: Call, outcome: Outcome) -> str:
        """An outcome, for a person."""
        return show_outcome(outcome)

    def admit(self, calls: Sequence[Call]) -> None:
        """Refuse a trace on which a verdict would mean nothing."""
        for index, call in enumerate(calls):
            if problem := self._misfit(index, call):
                raise UnfitTraceError(f"step {index + 1}: {problem}")

    def admits(self, calls: Sequence[Call]) -> bool:
        try:
            self.admit(calls)
        except UnfitTraceError:
            return False
        return True

    def _misfit(self, index: int, call: Call) -> str | None:
        shapes = self.signatures.get(call.op)
        if shapes is None:
            return f"{self.terms.contract} has no operation {show(call.op)}; it has {', '.join(self.signatures)}"
        if not self.offers(call.op):
            return f"{call.op} needs a target that exports {self.needs[call.op]}"
        if len(call.args) > len(shapes):
            return f"{call.op} takes at most {len(shapes)} arguments"
        for position, shape in enumerate(shapes):
            arg = call.args[position] if position < len(call.args) else UNDEFINED
            if isinstance(arg, Ref) and not 0 <= arg.index < index:
                return "a reference must name an earlier step"
            if not shape.fits(arg):
                return f"argument {position + 1} of {call.op} must be {shape.description}"
        return None
