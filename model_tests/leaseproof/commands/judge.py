"""`leaseproof judge`: the verdict on a recorded history."""

import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from leaseproof.reports.report import HistoryViolation, Report, Violation
from leaseproof.targets.declarations import caution_misdeclared
from leaseproof_fuzz.findings import Anomaly, describe
from leaseproof_spec.core.calls import ANY_TIME, UNKNOWN, Invocation, Raised
from leaseproof_spec.core.contract import UndefinedUseError, UnfitTraceError
from leaseproof_spec.core.files import BadFileError
from leaseproof_spec.core.history import read_history
from leaseproof_spec.core.history_oracle import UndecidedError, judge_history
from leaseproof_spec.core.model import AnyModel, Model
from leaseproof_spec.core.oracle import Oracle
from leaseproof_spec.core.values import show, thaw
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.variants import Variants

DEFAULT_BUDGET = 60.0


def judge(report: Report, path: Path, budget: float, variants: Variants) -> None:
    try:
        _judge(report, path, time.monotonic() + budget, variants)
    except (UnfitTraceError, UndefinedUseError) as error:
        raise BadFileError(f"{path}: {error}") from error
    except UndecidedError:
        report.undecided = "the search ran out of time or memory; raise --budget, or log fewer overlapping calls"
    if not (report.violations or report.undecided):
        report.passed.append(path)


def _judge(report: Report, path: Path, deadline: float, variants: Variants) -> None:
    history = read_history(path)
    if history.contract not in checkable():
        raise UnfitTraceError(f"there is no contract {show(history.contract)}; there is {', '.join(checkable())}")
    chosen = contract(history.contract, variants)
    caution_misdeclared(str(path), chosen, thaw(history.capabilities))
    model = Model.fullest(chosen, history.capabilities)
    operations = sorted([op.timed() for op in history.operations], key=lambda op: op.start)
    oracle = Oracle(model, strict=report.strict)
    if stuck := _stuck(model, operations, history.clause):
        report.violations.append(HistoryViolation(stuck, path))
        return
    model.admit([op.call for op in history.operations])
    if operations[0].call.span == ANY_TIME and model.contract.real_times([op.call for op in operations]):
        report.cautions.append('Expiry by real time was not checked: the calls need a "start" and an "end", or a now.')
    sharing, was_cut = chosen.terms.sharing, any(op.is_unknown for op in operations)
    saved_as = next((clause for clause in sharing or () if clause.name == history.clause), None)

    if all(op.is_unknown for op in operations):
        report.undecided = "no call has a known outcome, so there is nothing to judge"
    elif was_cut or saved_as or _overlap(operations):
        if not sharing:
            raise UnfitTraceError(f"{history.contract} calls are made one at a time, and each needs its outcome")
        if found := judge_history(model, operations, oracle.reading, deadline, strict=report.strict):
            is_race = not was_cut or _overlap([op for op in found.operations if not op.is_unknown])
            clause = saved_as or (sharing.linearizable if is_race else sharing.survives)
            report.add_anomaly(Anomaly(model, clause, *found))
    else:
        calls, seen = [op.call for op in operations], [op.outcome for op in operations]
        if breach := oracle.breach(calls, seen):
            report.violations.append(Violation(describe(oracle, calls, breach, minimal=False), path))
        else:
            oracle.require_defined(calls, seen)


def _overlap(operations: Sequence[Invocation]) -> bool:
    return any(first.end >= second.start for first, second in pairwise(operations) if first.process != second.process)


def _stuck(model: AnyModel, operations: Sequence[Invocation], saved_as: str | None) -> Anomaly | None:
    """A call that hung or died needs no search. Nor does one that `check` gave up on after a kill."""
    sharing = model.contract.terms.sharing
    recoveries = (sharing.recovers, sharing.io_recovers, sharing.connection_recovers) if sharing else ()
    recovers = next((clause for clause in recoveries if clause.name == saved_as), None)
    for op in reversed(operations):
        if (op.is_unknown and op.outcome is not UNKNOWN) or (recovers and isinstance(op.outcome, Raised)):
            earlier = [each for each in operations if each.start <= op.end]
            return Anomaly(model, recovers or model.contract.terms.returns, earlier, op, is_stuck=True)
    return None
