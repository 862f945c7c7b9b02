"""`Failure`: what every check gives when a backend has done something that its contract does not permit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from leaseproof_engines.oracle.frontier import AnyMismatch
from leaseproof_fuzz.causes import FailureSignature
from leaseproof_spec.core.calls import WAIT, Call, Invocation
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Clause


class Severity(Enum):
    VIOLATION = auto()
    CAUTION = auto()
    """The backend has not promised this. It fails a run only under --fail-on-caution."""
    UNCONFIRMED = auto()
    """The set-up may be at fault, and not the backend. It makes a run inconclusive."""


class Diagnosis(NamedTuple):
    """Where a sequential trace left the spec. Overlapping calls have no single path through it, so they have none."""

    mismatch: AnyMismatch
    signature: FailureSignature
    follows_deviation: bool
    """An earlier call had already left the backend's usual readings, so the bug is probably in that call."""


@dataclass(frozen=True)
class Failure:
    """The evidence is always a history. If it can be had again by running a trace, the failure has that too.

    - A sequential trace or log gives a failure with a `trace` and a `diagnosis`.
    - A trace with faults gives one with a `trace` alone.
    - Any other log gives one with neither, and so does a run with faults that does not repeat.
    """

    model: AnyModel
    clause: Clause
    history: Sequence[Invocation]
    """The calls that were made, each with its outcome."""
    culprit: Invocation
    """The call whose outcome the spec does not allow."""
    expected: str = ""
    """What that call should have given, in words that can follow "expected". Empty if nothing simple can be said."""
    note: str = ""
    """Anything else that a reader needs in order to understand it."""
    trace: Sequence[Call] = ()
    """The steps to save and replay."""
    diagnosis: Diagnosis | None = None
    original_length: int = 0
    """How many steps the trace had before it was minimised."""
    is_minimal: bool = False
    repeats: bool = True
    """False for a sequential trace that passed when it was run again in a fresh process."""
    is_stuck: bool = False
    """The culprit was not served at all, as opposed to served wrongly."""
    is_midlife: bool = False
    """The history starts from an unknown state, and no such state explains it."""

    traits: frozenset[str] = frozenset()
    """For a planned fault, where it struck: in which operation, in which code, and at which kind of point."""

    severity: Severity = Severity.VIOLATION
    advice: str = ""
    """For an unconfirmed failure: why the set-up may be at fault, and what to change."""
    is_known: bool = False
    """The file of known failures tolerates it."""

    path: Path | None = None
    """The file that has its trace, or else its history. None if it has not been saved."""
    history_path: Path | None = None
    """For a trace that does not repeat, the file that has its history."""
    same_cause_as: Clause | None = None
    """The clause of a simpler failure that probably comes from the same bug."""

    @property
    def contract(self) -> str:
        return self.model.contract.name

    @property
    def is_caution(self) -> bool:
        return self.severity is Severity.CAUTION

    @property
    def follows_deviation(self) -> bool:
        return self.diagnosis is not None and self.diagnosis.follows_deviation

    @property
    def explanation(self) -> str:
        """What to print under the culprit."""
        lines = [f"expected {self.expected}"] if self.expected else []
        if self.note:
            lines.append(self.note)
        return "\n".join(lines)

    @property
    def complexity(self) -> tuple[bool, bool, int]:
        """Of two failures under one clause, the one with the lower value is easier to debug."""
        return not self.repeats, self.follows_deviation, len(self.trace)

    def without_trace(self) -> Failure:
        """The same failure with its history as the only evidence, for when a replay may not show it."""
        # A saved history has times in place of waits, and says nothing of what the caller did after a call.
        history = [op._replace(call=op.call._replace(scribble=False)) for op in self.history if op.call.op != WAIT]
        culprit = self.culprit._replace(call=self.culprit.call._replace(scribble=False))
        return replace(self, history=history, culprit=culprit, trace=(), diagnosis=None)

    def unconfirmed(self, advice: str) -> Failure:
        return replace(self.without_trace(), severity=Severity.UNCONFIRMED, advice=advice, is_known=False)

    def is_apart_from(self, other: Failure) -> bool:
        """Whether two failures under faults have so little in common that they are probably two bugs."""
        return bool(self.traits and other.traits) and self.traits.isdisjoint(other.traits) and self.trace != other.trace

    def has_same_cause_as(self, simpler: Failure) -> bool:
        """Whether there is evidence that both come from one bug.

        Sharing the first calls is no evidence, since most traces need the same few. Nor is a wrong number, a wrong
        null or an error.
        """
        ours, theirs = self.diagnosis, simpler.diagnosis
        if not (ours and theirs) or self.contract != simpler.contract:
            return False
        flaws, their_flaws = ours.signature.own_flaws, theirs.signature.own_flaws
        if flaws == their_flaws and any(flaw.word for flaw in flaws):
            return True
        # `in` consumes the iterator, so this asks whether their steps occur among ours in the same order.
        our_steps = (step.clause for step in ours.mismatch.path)
        if not all(step.clause in our_steps for step in theirs.mismatch.path):
            return False
        blames_earlier_call = simpler.clause not in (theirs.signature.symptom, theirs.signature.step)
        if blames_earlier_call and _passes_through(ours, simpler.clause) and _passes_through(theirs, simpler.clause):
            return True
        ends_alike = (self.culprit.call.op, self.culprit.outcome) == (simpler.culprit.call.op, simpler.culprit.outcome)
        return ends_alike and any(flaw.word for flaw in flaws & their_flaws)


def _passes_through(diagnosis: Diagnosis, clause: Clause) -> bool:
    return any(clause in (step.clause, *step.also) for step in diagnosis.mismatch.path)
