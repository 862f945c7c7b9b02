"""A violation on a page: a trace beside what it does to the spec's state, or a history on a timeline."""

import math
from collections import defaultdict
from collections.abc import Container
from typing import Any

from leaseproof.reports.html.page import FailureView, Row, Span, Table
from leaseproof.reports.lines import plural
from leaseproof.reports.report import Report
from leaseproof.reports.schedules import cells, is_culprit, shown_calls
from leaseproof.reports.text import (
    history_ending,
    history_note,
    history_title,
    remarks_on,
    replay_command,
    schedule_remark,
    schedule_title,
    trace_steps,
)
from leaseproof_fuzz.failure import Failure
from leaseproof_spec.core.calls import Stopped, show_call
from leaseproof_spec.core.model import LONG_TRACE, tell
from leaseproof_spec.core.values import Record, show
from leaseproof_spec.registry import installed
from leaseproof_spec.review.changes import changes

_MOST_STEPS = 120
_MOST_SPANS = 40


def failure(violation: Failure, report: Report) -> FailureView:
    shown = _history(violation, report) if not violation.diagnosis else _trace(violation, report)
    if violation.is_known and (known := report.known.get(violation.clause.name)):
        return shown._replace(remarks=[f"Known: {known.reason}", *shown.remarks], tone="odd")
    return shown


def _plain(state: Any, hidden: Container[str]) -> Any:
    """Records in a row are keyed by their first field, so that one which leaves does not seem to change the rest."""
    if hasattr(state, "_asdict"):
        return {key: _plain(part, hidden) for key, part in state._asdict().items() if key not in hidden}
    if isinstance(state, dict) and type(state) is not Record:
        return {show(key): _plain(part, hidden) for key, part in state.items()}
    if type(state) is tuple and all(hasattr(item, "_asdict") for item in state):
        keys = [item[0] for item in state]
        return {
            key: _plain(item, hidden)
            for key, item in zip(keys if len(set(keys)) == len(keys) else range(len(keys)), state, strict=True)
        }
    return show(state) if isinstance(state, str) else state


def _trace(violation: Failure, report: Report) -> FailureView:
    assert violation.diagnosis
    finding, mismatch = violation, violation.diagnosis.mismatch
    contract, total = installed()[finding.contract], len(mismatch.calls)
    states = [contract.start, *(way.state for way in mismatch.path)]
    rows = []
    for row in trace_steps(finding, _MOST_STEPS):
        if not row.cells:
            rows.append(Row(["", row.note, "", ""]))
            continue
        call, outcome, afterwards = row.cells
        is_last = row.span.stop == total
        pair = [] if is_last or total > LONG_TRACE else [states[row.span.start], states[row.span.stop]]
        changed = list(changes(*(_plain(state, contract.blame.bookkeeping) for state in pair))) if pair else []
        effects = [each[:300].replace(".[", "[", 1) for each in changed[:8]] + (["..."] if changed[8:] else [])
        text = f"{call}{row.note}\n{afterwards}".rstrip()
        rows.append(Row([row.label, text, outcome, "\n".join(effects)], "bad" if is_last else ""))
    last = mismatch.seen[-1]
    return FailureView(
        f"{finding.clause.name} is violated ({plural(total, 'step')})",
        [
            *remarks_on(finding),
            f"Probably the same cause as {violation.same_cause_as.name}." if violation.same_cause_as else "",
        ],
        Table("", ("Step", "Call", "Outcome", "Change in the spec's state"), rows, code=4),
        f"expected {finding.expected}" + (f"\n{last.detail}" if isinstance(last, Stopped) else ""),
        replay_command(violation, report),
    )


def _history(violation: Failure, report: Report) -> FailureView:
    anomaly = violation
    ordered = shown_calls(anomaly) if anomaly.trace else sorted(anomaly.history, key=lambda op: op.start)
    marked = next((index for index, op in enumerate(ordered) if is_culprit(anomaly, op)), 0)
    first = max(0, min(marked - _MOST_SPANS // 2, len(ordered) - _MOST_SPANS))
    operations = ordered[first : first + _MOST_SPANS]
    # Only the order of starts and ends matters, and a true scale would shrink most calls to nothing.
    moments = sorted({moment for op in operations for moment in (op.start, op.end)})
    unit = 100 / max(len(moments) - 0.5, 1)
    lanes: dict[str, list[Span]] = defaultdict(list)
    rows = []
    for number, op in enumerate(operations, first + 1):
        is_marked = number == marked + 1
        tone = "bad" if is_marked else "odd" * bool(op.is_unknown or op.note)
        left, right = moments.index(op.start), moments.index(op.end)
        label = f"{op.call.op}: {op.note}" if op.note else op.call.op
        lanes[str(op.process)].append(
            Span(number, label, round(left * unit, 2), round((right - left + 0.5) * unit, 2), tone)
        )
        if anomaly.trace:
            _, outcome, done = cells(anomaly, op)
        else:
            outcome, done = (
                "unknown: cut short" if tone == "odd" else tell(anomaly.model.contract, op.call, op.outcome),
                "",
            )
        span = f"{op.start:.2f} .. " + (f"{op.end:.2f}" if op.end < math.inf else "?")
        call = f"{show_call(op.call)}\n{done}".rstrip()
        rows.append(
            Row(
                [
                    f"{number}{' unexplained' * (is_marked and not anomaly.is_caution)}",
                    str(op.process),
                    span,
                    call,
                    outcome,
                ],
                tone,
            )
        )
    left_out = len(ordered) - len(operations)
    if anomaly.trace:
        title, remark = schedule_title(anomaly), schedule_remark(anomaly)
        ending, command = anomaly.explanation, replay_command(violation, report)
    else:
        title = history_title(anomaly)
        remark, (ending, command) = (
            f"{anomaly.clause.promise} {history_note(anomaly)} {anomaly.advice}",
            history_ending(violation),
        )
    return FailureView(
        title,
        [remark, f"{left_out:,} more calls are in the saved file." * bool(left_out)],
        Table("", ("Call", "Process", "Milliseconds", "Operation", "Outcome"), rows, code=5),
        ending,
        command,
        sorted(lanes.items()),
        (f"{moments[0]:.2f} ms", f"{max(moment for moment in moments if moment < math.inf):.2f} ms"),
        "odd" if anomaly.is_caution or anomaly.advice else "bad",
    )
