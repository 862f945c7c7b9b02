"""`leaseproof judge`: the verdict on a recorded history."""

import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from leaseproof.report import HistoryViolation, Report, Violation
from leaseproof_fuzz.arbiter import Arbiter
from leaseproof_fuzz.findings import Anomaly, describe
from leaseproof_spec.calls import ANY_TIME, UNKNOWN, Operation, Raised
from leaseproof_spec.contracts import MODELS
from leaseproof_spec.files import BadFileError
from leaseproof_spec.histories.file import read_history
from leaseproof_spec.histories.verdict import UndecidedError, judge_history
from leaseproof_spec.model import Model, UndefinedUseError, UnfitTraceError
from leaseproof_spec.values import TRUE, Record, show

DEFAULT_BUDGET = 60.0


def judge(report: Report, path: Path, budget: float) -> None:
    try:
        _judge(report, path, time.monotonic() + budget)
    except (UnfitTraceError, UndefinedUseError) as error:
        raise BadFileError(f"{path}: {error}") from error
    except UndecidedError:
        report.undecided = "the search ran out of time or memory; raise --budget, or log fewer overlapping calls"
    if not (report.violations or report.undecided):
        report.passed.append(path)


def _judge(report: Report, path: Path, deadline: float) -> None:
    history = read_history(path)
    if history.contract not in MODELS:
        raise UnfitTraceError(f"there is no contract {show(history.contract)}; there is {', '.join(MODELS)}")
    kind = MODELS[history.contract]
    model = kind(Record(dict.fromkeys(kind.needs.values(), TRUE) | history.capabilities))
    operations = sorted([op.timed() for op in history.operations], key=lambda op: op.start)
    arbiter = Arbiter(model, strict=report.strict)
    if stuck := _stuck(model, operations, history.clause):
        report.violations.append(HistoryViolation(stuck, path))
        return
    model.admit([op.call for op in history.operations])
    if operations[0].call.span == ANY_TIME and model.real_times([op.call for op in operations]):
        report.cautions.append('Expiry by real time was not checked: the calls need a "start" and an "end", or a now.')
    was_cut = any(op.is_unknown for op in operations)
    saved_as = next((clause for clause in model.sharing or () if clause.name == history.clause), None)

    if all(op.is_unknown for op in operations):
        report.undecided = "no call has a known outcome, so there is nothing to judge"
    elif was_cut or saved_as or _overlap(operations):
        if not model.sharing:
            raise UnfitTraceError(f"{history.contract} calls are made one at a time, and each needs its outcome")
        if found := judge_history(model, operations, arbiter.reading, deadline, strict=report.strict):
            is_race = not was_cut or _overlap([op for op in found.operations if not op.is_unknown])
            clause = saved_as or (model.sharing.linearizable if is_race else model.sharing.survives)
            report.add_anomaly(Anomaly(model, clause, *found))
    else:
        calls, seen = [op.call for op in operations], [op.outcome for op in operations]
        if breach := arbiter.breach(calls, seen):
            report.violations.append(Violation(describe(arbiter, calls, breach, minimal=False), path))
        else:
            arbiter.require_defined(calls, seen)


def _overlap(operations: Sequence[Operation]) -> bool:
    return any(first.end >= second.start for first, second in pairwise(operations) if first.process != second.process)


def _stuck(model: Model[Any], operations: Sequence[Operation], saved_as: str | None) -> Anomaly | None:
    """A call that hung or died needs no search. Nor does one that `check` gave up on after a kill."""
    recovers = model.sharing.recovers if model.sharing and model.sharing.recovers.name == saved_as else None
    for op in reversed(operations):
        if (op.is_unknown and op.outcome is not UNKNOWN) or (recovers and isinstance(op.outcome, Raised)):
            return Anomaly(model, recovers or model.returns, [o for o in operations if o.start <= op.end], op)
    return None
