"""Checking a sequential trace. The runner, the state machine and `judge` all ask here, and get a `Failure`."""

from __future__ import annotations

from collections.abc import Sequence

from leaseproof_engines.oracle.frontier import AnyMismatch, AnySuccessor, Frontier, first_mismatch
from leaseproof_engines.oracle.oracle import Breach, Oracle
from leaseproof_fuzz.causes import signature_of
from leaseproof_fuzz.failure import Diagnosis, Failure
from leaseproof_fuzz.generation import AnyWalk
from leaseproof_fuzz.shrink import without
from leaseproof_spec.core.calls import WAIT, Call, Invocation, Outcome, Stopped
from leaseproof_spec.core.model import LONG_TRACE


def check_trace(
    oracle: Oracle, calls: Sequence[Call], seen: Sequence[Outcome], *, minimal: bool = False
) -> Failure | None:
    """None if some permitted reading explains the outcomes. `minimal` says that each call is known to be needed."""
    breach = oracle.breach(calls, seen)
    return describe(oracle, calls, breach, minimal=minimal) if breach else None


def allowed_steps(oracle: Oracle, walk: AnyWalk, seen: Sequence[Outcome]) -> tuple[Sequence[AnySuccessor], bool]:
    """The spec's steps for the outcomes that the readings learnt so far allow, and whether they allow them all.

    This is the fast path. False is no verdict yet, since another reading may explain the trace.
    """
    if seen == walk.predicted or walk.is_as_predicted(seen):
        return walk.path, True
    followed = Frontier.under(oracle.model, oracle.reading).follow(walk.calls, seen)
    return followed.frontier.path(), followed.is_explained


def advice_after(error: BaseException) -> str:
    """For a failure that could not be confirmed, because Ctrl-C or an error ended the run."""
    cause = "was interrupted" if isinstance(error, KeyboardInterrupt) else "met an error"
    return f"The run {cause} before this could be confirmed. Run it again with the same --seed."


def describe(oracle: Oracle, calls: Sequence[Call], breach: Breach, *, minimal: bool) -> Failure:
    """Only a minimal trace says which earlier call did the harm. Otherwise the last call's own clause is named."""
    model, mismatch = oracle.model, breach.mismatch

    def explained_without(index: int) -> bool:
        seen = [outcome for position, outcome in enumerate(mismatch.seen) if position != index]
        return first_mismatch(model, mismatch.reading, without(mismatch.calls, {index}), seen) is None

    is_clause = breach.symptom in model.contract.terms.clauses
    length = len(mismatch.calls)
    can_blame = minimal and is_clause and length <= LONG_TRACE
    clause = model.culprit(mismatch, explained_without) if can_blame else breach.symptom
    follows_deviation = first_mismatch(model, oracle.reading, mismatch.calls[:-1], mismatch.seen) is not None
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
