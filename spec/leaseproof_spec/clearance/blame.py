"""Naming the clause that a mismatch breaks. Nothing here affects whether a trace is a violation."""

from collections.abc import Callable

from leaseproof_spec.clearance import spec
from leaseproof_spec.clearance.table import MARK, OPEN, READ, SETTLE, Folders
from leaseproof_spec.core.aspects import Mismatch
from leaseproof_spec.core.calls import Raised, Stopped
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.core.values import first_difference

_BY_FIELD = {"entryText": spec.CUSTODY, "tombstonedAt": spec.MARKS, "status": spec.SETTLES, "events": spec.SETTLES}


def _lost_earlier(ours: tuple[object, ...], theirs: tuple[object, ...]) -> bool:
    return len(theirs) < len(ours) and theirs[-1:] == ours[-1:]


def symptom(mismatch: Mismatch[Folders]) -> Clause:
    call, expected, seen = mismatch.calls[-1], mismatch.expected[0], mismatch.viewed
    if spec.LOCK_FREE in expected.also:
        return spec.LOCK_FREE
    if isinstance(seen, Stopped):
        return spec.RETURNS
    if isinstance(seen, Raised):
        if call.op == OPEN and any(earlier.op == OPEN for earlier in mismatch.calls[:-1]):
            return spec.ONE_PENDING
        excused = expected.clause in (spec.EMPTY, spec.ONE_WINNER, spec.FIRST_MARK, spec.MARK_SETTLED)
        return expected.clause if excused else spec.RETURNS
    if call.op == READ and isinstance(expected.outcome, tuple):
        path, ours, theirs = first_difference(expected.outcome, seen)
        field = path.partition(".")[2].partition("[")[0].partition(".")[0]
        if field == "events" and isinstance(ours, tuple) and isinstance(theirs, tuple) and _lost_earlier(ours, theirs):
            return spec.APPEND_ONLY
        return _BY_FIELD.get(field, spec.VERBATIM) if field else expected.clause
    return expected.clause


def culprit(mismatch: Mismatch[Folders], shown: Clause, explained_without: Callable[[int], bool]) -> Clause:
    """Shrinking leaves only what the failure needs, so whatever is still in the trace is a suspect."""
    calls = mismatch.calls
    if shown in (spec.CORRUPT, spec.NEVER_LESS, spec.LOCK_FREE, spec.UNKNOWN):
        return shown
    if any(call.scribble for call in calls):
        return spec.DETACHED
    if any(call.op == "copyFolder" for call in calls):
        return spec.ON_DISK
    if len({call.args[0] for call in calls if call.args}) > 1:
        return spec.ISOLATED
    if shown in (spec.CUSTODY, spec.VERBATIM, spec.APPEND_ONLY):
        return shown
    writes = [step.clause for call, step in zip(calls, mismatch.path, strict=False) if call.op in (OPEN, MARK, SETTLE)]
    if calls[-1].op != READ or not writes:
        return spec.KEEP_PENDING if spec.KEEP_PENDING in writes else shown
    if writes[-2:] in ([spec.KEEP_PENDING, spec.SETTLES], [spec.KEEP_PENDING] * 2) and shown is spec.SETTLES:
        return spec.APPEND_ONLY
    return writes[-1]
