"""From a failing trace to a finding: shrink it, see whether it repeats, and name the clause."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from leaseproof_engines.oracle.oracle import AnyMismatch, Breach, Follower, Oracle
from leaseproof_fuzz.causes import Manner, manner_of
from leaseproof_fuzz.domain import Domain
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.shrink import SHORT, Calls, OutOfEffortError, Shrinker, without
from leaseproof_fuzz.target import Target
from leaseproof_spec.core.calls import WAIT, Call, Invocation, Outcome, Stopped
from leaseproof_spec.core.model import LONG_TRACE, AnyModel
from leaseproof_spec.core.terms import Clause

SHRINK_SECONDS = 20
SHRINK_CALLS = 250_000
CONFIRMATIONS = 5


@dataclass(frozen=True)
class Finding:
    contract: str
    clause: Clause
    calls: Sequence[Call]
    """The trace to save, references and all."""
    mismatch: AnyMismatch
    manner: Manner
    expected: str
    found_at: int
    """The length of the trace before it was shrunk."""
    repeats: bool = True
    roundabout: bool = False
    """An earlier call had already left the target's usual readings, so the fault is likely there."""
    is_minimal: bool = False
    is_known: bool = False

    @property
    def obscurity(self) -> tuple[bool, bool, int]:
        return not self.repeats, self.roundabout, len(self.calls)

    def echoes(self, plainer: Finding) -> bool:
        """Whether there is evidence that it is the other's fault again.

        A shared setup is none, since most traces need the same few calls. Nor is a wrong number, null or error.
        """
        if self.contract != plainer.contract:
            return False
        flaws = self.manner.own_flaws
        if flaws == plainer.manner.own_flaws and any(flaw.word for flaw in flaws):
            return True
        steps = (step.clause for step in self.mismatch.path)
        has_its_setup = all(step.clause in steps for step in plainer.mismatch.path)
        return has_its_setup and (self._needs_the_culprit_of(plainer) or self._ends_like(plainer))

    def _needs_the_culprit_of(self, other: Finding) -> bool:
        """The other blames a call before its last, and this trace could not be rid of such a call either."""
        if other.clause in (other.manner.symptom, other.manner.step):
            return False
        return all(
            any(other.clause in (step.clause, *step.also) for step in each.mismatch.path) for each in (self, other)
        )

    def _ends_like(self, other: Finding) -> bool:
        is_same = (self.manner.op, self.mismatch.seen[-1]) == (other.manner.op, other.mismatch.seen[-1])
        return is_same and any(flaw.word for flaw in self.manner.own_flaws & other.manner.own_flaws)


class Anomaly(NamedTuple):
    """A history that breaks a clause, or draws a caution."""

    model: AnyModel
    clause: Clause
    operations: Sequence[Invocation]
    culprit: Invocation
    note: str = ""
    calls: Sequence[Call] = ()
    """The trace with faults that gives this history. Without one, the history itself is the evidence."""
    found_at: int = 0
    is_stuck: bool = False
    """The culprit was not served, as opposed to served wrongly."""
    is_caution: bool = False
    is_known: bool = False
    is_midlife: bool = False
    """Nothing that came before these calls could explain them."""
    excuse: str = ""
    """Why leaseproof's own set-up may be at fault, and what to change. With one, this is no violation."""


def as_history(model: AnyModel, finding: Finding) -> Anomaly:
    """What a trace's calls answered, for a failure that running the trace again may not show."""
    operations, waited = [], 0
    for number, (call, outcome) in enumerate(zip(finding.mismatch.calls, finding.mismatch.seen, strict=False)):
        if call.op == WAIT:
            waited += call.args[0]
        else:
            moment = waited + number / 1_000  # a history has times in place of waits
            operations.append(Invocation("P", Call(call.op, call.args), outcome, moment, moment))
    culprit = operations[-1]
    note = f"Expected {finding.expected}."
    return Anomaly(model, finding.clause, operations, culprit, note, is_stuck=isinstance(culprit.outcome, Stopped))


def unconfirmed(error: BaseException) -> str:
    """The excuse for a failure whose minimising was ended by Ctrl-C or by an error."""
    cause = "was interrupted" if isinstance(error, KeyboardInterrupt) else "met an error"
    return f"The run {cause} before this could be confirmed. Run it again with the same --seed."


def run_trace(target: Target, contract: str, calls: Sequence[Call]) -> list[Outcome]:
    with target.open(contract) as session:
        return session.run(calls)


def describe(oracle: Oracle, calls: Sequence[Call], breach: Breach, *, minimal: bool) -> Finding:
    """Only a minimal trace says which earlier call did the harm. Otherwise the last call's own clause is named."""
    model, mismatch = oracle.model, breach.mismatch

    def explained_without(index: int) -> bool:
        seen = [outcome for position, outcome in enumerate(mismatch.seen) if position != index]
        return Follower(model, mismatch.reading).follow(without(mismatch.calls, {index}), seen) is None

    is_clause = breach.symptom in model.contract.terms.clauses
    length = len(mismatch.calls)
    can_blame = minimal and is_clause and length <= LONG_TRACE
    clause = model.culprit(mismatch, explained_without) if can_blame else breach.symptom
    roundabout = Follower(model, oracle.reading).follow(mismatch.calls[:-1], mismatch.seen) is not None
    contract, manner, expected = model.contract.name, manner_of(model, breach), model.expectation(mismatch)
    return Finding(contract, clause, calls[:length], mismatch, manner, expected, length, True, roundabout, minimal)


class Minimiser:
    def __init__(
        self,
        generators: Generators,
        target: Target,
        oracle: Oracle,
        calls: Sequence[Call],
        breach: Breach,
        avoids: Callable[[Breach], object] = lambda breach: False,
    ) -> None:
        """`avoids` says which failures it must not shrink to, such as known ones."""
        self._avoids = avoids
        self._generators, self._target, self._oracle = generators, target, oracle
        self._breach = breach
        self._manner = manner_of(oracle.model, breach)
        self._calls: Calls = tuple(calls[: len(breach.mismatch.calls)])
        self._domain = Domain(oracle.model, self._calls)
        self.effort = 0
        """The calls that it has made."""
        self._deadline = time.monotonic() + SHRINK_SECONDS

    def run(self, quick_timeout: float) -> Finding:
        """Hangs are shrunk with `quick_timeout`, and confirmed with the target's own."""
        original = describe(self._oracle, self._calls, self._breach, minimal=False)
        patient = self._target.timeout
        try:
            if isinstance(last := self._breach.mismatch.seen[-1], Stopped) and last.hung:
                self._target.timeout = min(patient, quick_timeout)
            best, minimal = self._shrink(is_hasty=not self._oracle.strict)
            if len(self._calls) > SHORT and not self._fails_alike(best):  # it shrank to what another reading permits
                best, minimal = self._shrink(is_hasty=False)
        finally:
            self._target.timeout = patient
        for calls in dict.fromkeys((best, self._calls)):
            if breach := self._in_fresh_process(calls):
                finding = describe(self._oracle, calls, breach, minimal=minimal and calls == best)
                return replace(finding, found_at=original.found_at)
        return replace(original, repeats=False)

    def _shrink(self, *, is_hasty: bool) -> tuple[Calls, bool]:
        """In haste, a long trace is held to one reading. To try them all takes several times as long."""
        shrinker = Shrinker(self._calls, partial(self._attempt, is_hasty=is_hasty), self._generators.plain_words)
        is_minimal = shrinker.run()
        return shrinker.best, is_minimal

    def _attempt(self, calls: Calls, *, is_hasty: bool) -> int | None:
        if not self._domain.contains(calls):
            return None
        self.effort += len(calls)
        if self.effort > SHRINK_CALLS or time.monotonic() > self._deadline:
            raise OutOfEffortError
        breach = self._fails_alike(calls, is_hasty=is_hasty)
        return len(breach.mismatch.calls) if breach else None

    def _fails_alike(self, calls: Calls, *, is_hasty: bool = False) -> Breach | None:
        """A failure in another manner may have another cause, even under the same clause."""
        seen = run_trace(self._target, self._oracle.model.contract.name, calls)
        if is_hasty and len(calls) > SHORT:
            breach = self._oracle.suspicion(self._breach.mismatch.reading, calls, seen)
        else:
            breach = self._oracle.breach(calls, seen)
        is_alike = breach and self._manner.includes(manner_of(self._oracle.model, breach)) and not self._avoids(breach)
        return breach if is_alike else None

    def _in_fresh_process(self, calls: Calls) -> Breach | None:
        """That is where `replay` will run it. What fails only after other traces comes from state that they leaked."""
        for _ in range(CONFIRMATIONS):
            self._target.restart()
            if breach := self._fails_alike(calls):
                return breach
        return None
