"""From a failing trace to a failure: shrink it, see whether it repeats, and name the clause."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from leaseproof_engines.oracle.oracle import AnyMismatch, Breach, Follower, Oracle
from leaseproof_fuzz.causes import signature_of
from leaseproof_fuzz.domain import Domain
from leaseproof_fuzz.failure import Diagnosis, Failure
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.shrink import SHORT, Calls, OutOfEffortError, Shrinker, without
from leaseproof_fuzz.target import Target
from leaseproof_spec.core.calls import WAIT, Call, Invocation, Outcome, Stopped
from leaseproof_spec.core.model import LONG_TRACE

SHRINK_SECONDS = 20
SHRINK_CALLS = 250_000
CONFIRMATIONS = 5


def unconfirmed(error: BaseException) -> str:
    """The excuse for a failure whose minimising was ended by Ctrl-C or by an error."""
    cause = "was interrupted" if isinstance(error, KeyboardInterrupt) else "met an error"
    return f"The run {cause} before this could be confirmed. Run it again with the same --seed."


def run_trace(target: Target, contract: str, calls: Sequence[Call]) -> list[Outcome]:
    with target.open(contract) as session:
        return session.run(calls)


def describe(oracle: Oracle, calls: Sequence[Call], breach: Breach, *, minimal: bool) -> Failure:
    """Only a minimal trace says which earlier call did the harm. Otherwise the last call's own clause is named."""
    model, mismatch = oracle.model, breach.mismatch

    def explained_without(index: int) -> bool:
        seen = [outcome for position, outcome in enumerate(mismatch.seen) if position != index]
        return Follower(model, mismatch.reading).follow(without(mismatch.calls, {index}), seen) is None

    is_clause = breach.symptom in model.contract.terms.clauses
    length = len(mismatch.calls)
    can_blame = minimal and is_clause and length <= LONG_TRACE
    clause = model.culprit(mismatch, explained_without) if can_blame else breach.symptom
    follows_deviation = Follower(model, oracle.reading).follow(mismatch.calls[:-1], mismatch.seen) is not None
    history = _as_history(mismatch)
    return Failure(
        model,
        clause,
        history,
        culprit=history[-1],
        expected=model.expectation(mismatch),
        trace=calls[:length],
        diagnosis=Diagnosis(mismatch, signature_of(model, breach), follows_deviation),
        original_length=length,
        is_minimal=minimal,
        is_stuck=isinstance(history[-1].outcome, Stopped),
    )


def _as_history(mismatch: AnyMismatch) -> list[Invocation]:
    """The times are made up. They keep the calls in order, and apart by as long as the trace waits."""
    history, waited = [], 0
    for step, (call, outcome) in enumerate(zip(mismatch.calls, mismatch.seen, strict=False)):
        moment = waited + step / 1_000
        history.append(Invocation("P", call.plain, outcome, moment, moment, step))
        if call.op == WAIT:
            waited += call.args[0]
    return history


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
        self._signature = signature_of(oracle.model, breach)
        self._calls: Calls = tuple(calls[: len(breach.mismatch.calls)])
        self._domain = Domain(oracle.model, self._calls)
        self.effort = 0
        """The calls that it has made."""
        self._deadline = time.monotonic() + SHRINK_SECONDS

    def run(self, quick_timeout: float) -> Failure:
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
                return replace(finding, original_length=original.original_length)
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
        is_alike = (
            breach and self._signature.includes(signature_of(self._oracle.model, breach)) and not self._avoids(breach)
        )
        return breach if is_alike else None

    def _in_fresh_process(self, calls: Calls) -> Breach | None:
        """That is where `replay` will run it. What fails only after other traces comes from state that they leaked."""
        for _ in range(CONFIRMATIONS):
            self._target.restart()
            if breach := self._fails_alike(calls):
                return breach
        return None
