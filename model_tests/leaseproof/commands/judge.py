"""`leaseproof judge`: the verdict on a recorded history."""

import gc
import signal
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from leaseproof.reports.report import Report
from leaseproof.targets.declarations import caution_misdeclared
from leaseproof_engines.formats.files import BadFileError
from leaseproof_engines.formats.history import History, read_history
from leaseproof_engines.oracle.histories import AnyPart, HistoryOracle, UndecidedError, Unexplained
from leaseproof_engines.oracle.joining import without_copies
from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_engines.oracle.shrinking import smallest
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.findings import describe
from leaseproof_spec.core.calls import ANY_TIME, UNKNOWN, Invocation, Raised
from leaseproof_spec.core.contract import Mismatch, UndefinedUseError, UnfitTraceError
from leaseproof_spec.core.model import LONG_TRACE, AnyModel, Model
from leaseproof_spec.core.terms import Clause, Reading, Step
from leaseproof_spec.core.values import show, thaw
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.variants import Variants

DEFAULT_BUDGET = 60.0
_MOST_CALLS, _FEW_SUBJECTS, _MOST_COPYING = 300_000, 200, 4_000_000
"""A log with no overlap is judged whole up to here. Each call then copies a state with all the boxes, and is kept."""


class _OutOfTime(BaseException):
    """No handler on the way may take it for a failure of its own."""


@contextmanager
def _until(deadline: float) -> Iterator[None]:
    """Whatever stage the body is in. It first gets a second of the processor, so a short log never depends on load."""

    def tick(*_: object) -> None:
        if time.monotonic() > deadline:
            raise _OutOfTime

    before = signal.signal(signal.SIGPROF, tick)
    signal.setitimer(signal.ITIMER_PROF, 1, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)


def judge(
    report: Report, path: Path, budget: float | None, variants: Variants, tell: Callable[[str], None], is_midlife: bool
) -> None:
    if budget is None:
        budget = DEFAULT_BUDGET + (path.stat().st_size / 2**20 if path.is_file() else 0)
    judging = _Judging(report, path, tell)
    deadline = time.monotonic() + budget
    try:
        with _until(deadline):
            history = judging.read()
            judging.judge(history._replace(is_midlife=is_midlife or history.is_midlife), variants)
    except (UnfitTraceError, UndefinedUseError) as error:
        raise BadFileError(f"{path}: {error}") from error
    except (UndecidedError, _OutOfTime):
        advice = "raise --budget, or log fewer overlapping calls"
        report.undecided = f"the search ran out of time or memory after {judging.progress}; {advice}"
    else:
        judging.conclude(deadline)
    if not (report.violations or report.undecided):
        report.passed.append(path)


class _Unshrunk(NamedTuple):
    model: AnyModel
    search: HistoryOracle
    found: Unexplained
    clause: Clause | None
    expected: str
    log: History
    """With its calls in order."""


class _Judging:
    def __init__(self, report: Report, path: Path, tell: Callable[[str], None]) -> None:
        self._report, self._path, self._tell = report, path, tell
        self.progress = "reading a few lines"
        self._failure: _Unshrunk | None = None

    def _note(self, progress: str) -> None:
        self.progress = progress
        self._tell(progress)

    def read(self) -> History:
        # A log has no cycles, and looking for them among millions of objects would double the time.
        gc.disable()
        try:
            return read_history(self._path, lambda lines: self._note(f"reading {lines:,} lines"))
        finally:
            gc.freeze()
            gc.enable()

    def judge(self, history: History, variants: Variants) -> None:
        report = self._report
        if history.contract not in checkable():
            raise UnfitTraceError(f"there is no contract {show(history.contract)}; there is {', '.join(checkable())}")
        chosen = contract(history.contract, variants)
        caution_misdeclared(str(self._path), chosen, thaw(history.capabilities))
        model, sharing = Model.fullest(chosen, history.capabilities), chosen.terms.sharing
        operations = sorted(history.operations, key=lambda op: (op.start, op.end))
        history = history._replace(operations=operations)
        if stuck := _stuck(model, operations, history.clause):
            report.violations.append(replace(stuck, path=self._path))
            return
        self._note(f"reading {len(operations):,} calls")
        model.admit([op.call for op in history.operations])
        if operations[0].call.span == ANY_TIME and chosen.real_times([op.call for op in operations]):
            report.cautions.append(
                'Expiry by real time was not checked: the calls need a "start" and an "end", or a now.'
            )
        if all(op.is_unknown for op in operations):
            report.undecided = "no call has a known outcome, so there is nothing to judge"
            return
        oracle, was_cut = Oracle(model, strict=report.strict), any(op.is_unknown for op in operations)
        saved_as = next((clause for clause in sharing or () if clause.name == history.clause), None)
        is_sequential = not (was_cut or saved_as or _overlap(operations))
        if not (is_sequential or sharing):
            raise UnfitTraceError(f"{history.contract} calls are made one at a time, and each needs its outcome")
        if is_sequential and not history.is_midlife and _can_be_whole(model, operations):
            if not _has_ties(operations):
                self._judge_whole(oracle, history)
                return
            # The lines suggest one of several orders. It is quick to try, but only a search can show a violation.
            if _passes_in_order(oracle, operations):
                return
        if failure := self._judge_parts(oracle, operations, history.is_midlife):
            clause, expected = (saved_as, "") if saved_as else _blamed(oracle, failure[1], history)
            self._failure = _Unshrunk(model, *failure, clause, expected, history)
        elif chosen.splitting:
            unchecked = chosen.splitting.unchecked(operations, history.is_midlife)
            report.skipped |= {f"{count:,} {what}": why for what, (count, why) in unchecked.items() if count}
            if sum(count for count, _ in unchecked.values()) >= sum(not op.is_unknown for op in operations):
                report.undecided = "every answer in the log depends on what it does not show"
        if history.is_midlife:
            report.skipped["the calls before the log"] = "its start is unknown"

    def _judge_whole(self, oracle: Oracle, history: History) -> None:
        operations = history.operations
        if not (finding := _finding(oracle, operations)):
            oracle.require_defined([op.timed().call for op in operations], [op.outcome for op in operations])
        elif finding.original_length > LONG_TRACE and (
            failure := self._judge_parts(oracle, operations[: finding.original_length])
        ):
            self._failure = _Unshrunk(oracle.model, *failure, finding.clause, finding.expected, history)
        else:
            self._report.violations.append(replace(finding, path=self._path))
            subjects = list(map(oracle.model.contract.focus.subject, finding.trace))
            if oracle.model.contract.splitting and subjects.count(subjects[-1]) == 1:
                self._report.cautions.append("If the store was not empty when the log began, pass --start unknown.")

    def _judge_parts(
        self, oracle: Oracle, operations: Sequence[Invocation], is_midlife: bool = False
    ) -> tuple[HistoryOracle, Unexplained] | None:
        model, judged = oracle.model, 0

        def passed(part: AnyPart) -> None:
            nonlocal judged
            before, judged = judged, min(judged + len(part.invocations), len(operations))
            if judged // 1_000 > before // 1_000:
                self._note(f"judging {judged:,} of {len(operations):,} calls")

        search = HistoryOracle(model, oracle.reading, strict=oracle.strict, uses_windows=True)
        found = search.judge_as_one_store(lambda: model.parts(operations, is_midlife=is_midlife), passed)
        return (search, found) if found else None

    def conclude(self, deadline: float) -> None:
        """A violation stands even if there is no time to shrink it."""
        if not self._failure:
            return
        model, search, found, clause, expected, log = self._failure
        self._note("shrinking a violation")
        part, sharing = found.so_far().part, model.contract.terms.sharing
        operations = part.invocations
        with suppress(_OutOfTime), _until(deadline):
            operations = smallest(search, found)
        operations, is_midlife = without_copies(operations), part.start in part.any_starts
        if not clause and sharing:
            was_cut = any(op.is_unknown for op in part.invocations)
            is_race = not was_cut or _overlap([op for op in operations if not op.is_unknown])
            clause = sharing.linearizable if is_race else sharing.survives
        with suppress(_OutOfTime, UndecidedError, UndefinedUseError), _until(deadline):
            if not search.judge_as_one_store(lambda: model.parts(operations, is_midlife=is_midlife)):
                # The violation rests on a clock that calls on other boxes had moved, so the saved history needs them.
                operations = [op.timed() for op in log.operations if op.start <= found.culprit.end]
                is_midlife = log.is_midlife
        clause = clause or model.contract.terms.returns
        self._report.add(Failure(model, clause, operations, found.culprit, expected, is_midlife=is_midlife))


def _can_be_whole(model: AnyModel, operations: Sequence[Invocation]) -> bool:
    if not model.contract.splitting:
        return True
    subjects = len({model.contract.focus.subject(op.call) for op in operations})
    return len(operations) <= _MOST_CALLS and (subjects <= _FEW_SUBJECTS or len(operations) * subjects <= _MOST_COPYING)


def _finding(oracle: Oracle, operations: Sequence[Invocation]) -> Failure | None:
    calls = [op.timed().call for op in operations]
    breach = oracle.breach(calls, [op.outcome for op in operations])
    return describe(oracle, calls, breach, minimal=False) if breach else None


def _passes_in_order(oracle: Oracle, operations: Sequence[Invocation]) -> bool:
    calls, seen = [op.timed().call for op in operations], [op.outcome for op in operations]
    if oracle.breach(calls, seen):
        return False
    try:
        oracle.require_defined(calls, seen)
    except UnfitTraceError:
        return False
    return True


def _blamed(oracle: Oracle, found: Unexplained, log: History) -> tuple[Clause | None, str]:
    """Calls with no overlap break a clause of their own. The search is made again, to see the culprit's state."""
    part, culprit, met = found.so_far().part, found.culprit, list[tuple[Reading, object]]()
    operations = without_copies(part.invocations)
    if any(op.is_unknown for op in operations) or _overlap(operations):
        return None, ""

    class Watching(Model[object]):
        def after(self, reading: Reading, state: object, invocation: Invocation) -> Iterable[object]:
            states = list(super().after(reading, state, invocation))
            if not states and (invocation.start, invocation.call) == (culprit.start, culprit.call):
                met.append(({**oracle.reading, **reading}, state))
            return states

    model = Watching(oracle.model.contract, oracle.model.capabilities)
    search = HistoryOracle(model, oracle.reading, strict=oracle.strict)
    fails_alone = search.judge_as_one_store(lambda: model.parts(operations, is_midlife=part.start in part.any_starts))
    if not (fails_alone and met):
        # The violation needs the clock that calls on other boxes had moved.
        met.clear()
        search.judge_as_one_store(lambda: model.parts(log.operations, is_midlife=log.is_midlife))
    if not met:
        return None, ""
    (reading, state), call, seen = met[0], culprit.call, culprit.outcome
    path = [Step(state, None, model.contract.terms.returns)]
    allowed = model.successors(reading, state, call, seen)
    mismatch = Mismatch[object]([call], [seen], reading, path, allowed, model.view(call, seen))
    return model.symptom(mismatch), model.expectation(mismatch)


def _overlap(operations: Sequence[Invocation]) -> bool:
    return any(first.end >= second.start for first, second in pairwise(operations) if first.process != second.process)


def _has_ties(operations: Sequence[Invocation]) -> bool:
    return any(first.start == second.start for first, second in pairwise(operations))


def _stuck(model: AnyModel, operations: Sequence[Invocation], saved_as: str | None) -> Failure | None:
    """A call that hung or died needs no search. Nor does one that `check` gave up on after a kill."""
    sharing = model.contract.terms.sharing
    recoveries = (sharing.recovers, sharing.io_recovers, sharing.connection_recovers) if sharing else ()
    recovers = next((clause for clause in recoveries if clause.name == saved_as), None)
    for op in reversed(operations):
        if (op.is_unknown and op.outcome is not UNKNOWN) or (recovers and isinstance(op.outcome, Raised)):
            earlier = [each for each in operations if each.start <= op.end]
            return Failure(model, recovers or model.contract.terms.returns, earlier, op, is_stuck=True)
    return None
