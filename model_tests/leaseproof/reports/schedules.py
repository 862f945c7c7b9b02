"""The steps of a trace with faults, as a report shows them."""

import math
from itertools import groupby

from leaseproof_fuzz.failure import Failure
from leaseproof_spec.core.calls import Invocation, Stopped, show_call
from leaseproof_spec.core.model import tell


def shown_calls(anomaly: Failure) -> list[Invocation]:
    """Without the openings and closings that go without saying, and with one attempt for a call that was retried."""
    shown = []
    for _, run in groupby((op for op in anomaly.history if op.step is not None), lambda op: (op.step, op.call.op)):
        *earlier, last = attempts = list(run)
        notes = dict.fromkeys(op.note for op in attempts if op.note)
        tries = [f"it was tried {len(attempts)} times"] if earlier else []
        shown.append(last._replace(note="; ".join([*notes, *tries])))
    return sorted(shown, key=lambda op: op.step or 0)


def is_culprit(anomaly: Failure, op: Invocation) -> bool:
    return (op.process, op.start) == (anomaly.culprit.process, anomaly.culprit.start)


def outcome_of(anomaly: Failure, op: Invocation) -> str:
    if op.end == math.inf and isinstance(op.outcome, Stopped):
        return (
            "its process exits"
            if anomaly.is_caution and is_culprit(anomaly, op) and not anomaly.explanation
            else "no answer"
        )
    return tell(anomaly.model.contract, op.call, op.outcome)


def cells(anomaly: Failure, op: Invocation) -> tuple[str, str, str]:
    """The call, its outcome, and what was done to it."""
    step = anomaly.trace[op.step or 0] if (op.step or 0) < len(anomaly.trace) else op.call
    is_shared = any(call.by != "P" for call in anomaly.trace)
    start = ""
    if step.overlap is not None and op.step:
        starts = {0: "starts while the step before is under way", "return": "starts as another call returns"}
        start = starts.get(step.overlap, f"starts {step.overlap} turns into the step before")
    return (
        f"{step.by}: " * is_shared + show_call(op.call),
        outcome_of(anomaly, op),
        "; ".join(filter(None, (start, op.note))),
    )
