"""A report as text."""

import math
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping

from rich.text import Text

from leaseproof.reports.conclusion import conclusion
from leaseproof.reports.coverage import Coverage
from leaseproof.reports.lines import WIDTH, block, line, plural, wrapped
from leaseproof.reports.report import Report
from leaseproof.reports.schedules import cells, is_culprit, shown_calls
from leaseproof.reports.steps import Steps, shown_steps
from leaseproof.reports.verdict import Ruling, Verdict
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.faults.scheduler import DEFAULT_RECOVERY
from leaseproof_fuzz.known import circumstances
from leaseproof_spec.core.calls import Stopped, show_call
from leaseproof_spec.core.model import tell
from leaseproof_spec.registry import installed

_STYLES = {Verdict.holds: "green", Verdict.violated: "red", Verdict.error: "red", Verdict.inconclusive: "yellow"}


def report_lines(report: Report) -> Iterator[Text]:
    for coverage in report.contracts:
        yield from _coverage(coverage, in_full=not report.violations)
    for path in report.passed:
        yield line(f"passes  {path}", "green")
    for violation in report.violations:
        if not violation.same_cause_as:
            yield from violation_lines(violation, report)
    for other in (*report.excused, *report.traced_cautions):
        yield from violation_lines(other, report)
    for name in (each.clause.name for each in report.tolerated):
        yield wrapped(f"Known: {name}. {report.known[name].reason}", "", "yellow")
    for name in report.stale:
        yield line(f"{name} is listed as known, but no longer fails. Remove it, or pass --update-known.", "bold red")
    yield from closing_lines(report, conclusion(report))


def closing_lines(report: Ruling, summary: str) -> Iterator[Text]:
    yield from not_checked_lines(report.not_checked, "Not checked")
    yield from map(line, origin_sentences(report))
    for caution in report.cautions:
        yield block(f"Caution: {caution}", "yellow")
    if report.error:
        yield block(f"error: {report.error}", "bold red")
    if report.verdict is not Verdict.error:
        yield line(f"Verdict: {report.verdict.name}; {summary}", f"bold {_STYLES[report.verdict]}")


def origin_sentences(report: Ruling) -> Iterator[str]:
    for contract, origins in report.origins.items():
        by_file = defaultdict(list)
        for name, file, role in origins:
            by_file[file].append(f"a store of class {name}" if role == "store" else name)
        yield f"Checked for {contract}: " + "; ".join(
            f"{', '.join(names)}, from {file}" for file, names in by_file.items()
        )


def not_checked_lines(reasons: Mapping[str, str], title: str, prefix: str = "") -> Iterator[Text]:
    by_reason = defaultdict(list)
    for subject, reason in reasons.items():
        by_reason[reason].append(subject.removeprefix(prefix))
    if by_reason:
        yield line(title, "bold")
        yield from (wrapped(f"{', '.join(subjects)}: {reason}", "    ") for reason, subjects in by_reason.items())


def extent(coverage: Coverage) -> Iterator[str]:
    phases = ", ".join(f"{count:,} {phase}" for phase, count in coverage.traces.items() if count)
    yield f"{plural(coverage.calls, 'call')}. Traces by phase: {phases}"
    if counts := coverage.processes | coverage.campaign:
        yield ", ".join(f"{what}: {count:,}" for what, count in counts.items())


def _coverage(coverage: Coverage, *, in_full: bool) -> Iterator[Text]:
    def short(name: str) -> str:
        return name.removeprefix(f"{coverage.contract}.")

    calls, *counts = extent(coverage)
    yield line(f"{coverage.contract}: {calls}", "bold")
    yield from map(wrapped, counts)
    departures = {point: option for point, option in coverage.readings.items() if option != point.options[0]}
    if readings := coverage.readings if in_full else departures:
        yield line("  Readings" + (" (* permitted, but not the reference's)" if departures else ""), "bold")
        yield from _columns([f"{short(p.name)}: {option}{' *' * (p in departures)}" for p, option in readings.items()])
    if coverage.limits:
        yield line("  Limits: values that the target refuses cleanly", "bold")
        yield from (wrapped(details, "    ") for details in coverage.limits.values())
    elif in_full and "limits" not in coverage.not_checked:
        yield line("  Limits: none found", "bold")
    if in_full:
        yield line("  Clauses, and how often each was exercised", "bold")
        width = max((len(short(clause.name)) for clause in coverage.exercised), default=0)
        yield from _columns([f"{short(c.name):{width}} {times:>7,}" for c, times in coverage.exercised.items()])
    yield from not_checked_lines(coverage.not_checked, "  Not checked", f"{coverage.contract}.")
    yield from (wrapped(f"Caution: {caution}", style="yellow") for caution in coverage.cautions)
    yield line()


def _columns(texts: list[str]) -> Iterator[Text]:
    width = max(map(len, texts), default=0) + 3
    rows = -(-len(texts) // max(1, (WIDTH + 2) // width))
    for row in range(rows):
        yield line("    " + "".join(cell.ljust(width) for cell in texts[row::rows]).rstrip())


def violation_lines(violation: Failure, report: Report) -> Iterator[Text]:
    if not violation.diagnosis:
        yield from _schedule_lines(violation, report) if violation.trace else _history_lines(violation)
        return
    finding = violation
    steps, last = len(finding.trace), finding.culprit.outcome
    size = plural(steps, "step") + (
        f", shrunk from {finding.original_length:,}" if finding.original_length > steps else ""
    )
    yield line(f"{finding.clause.name} is violated ({size})", "bold red")
    yield from map(wrapped, remarks_on(finding))
    if finding.clause.name in report.known and not finding.is_known:
        present, wrong = (", ".join(sorted(each)) for each in circumstances(finding))
        yield wrapped(f"The clause is listed as known, but no listed cause fits. Wrong: {wrong}. Present: {present}.")
    yield line()
    rows = trace_steps(finding)
    margin = " " * (max(len(row.label) for row in rows if row.cells) + 4)
    yield from _steps(rows, margin, steps - 1)
    yield line(f"{margin}expected {finding.expected}", "bold")
    if isinstance(last, Stopped):
        yield block(last.detail, indent=margin)
    yield line()
    if violation.path:
        yield line(f"  {replay_command(violation, report)}")
    if violation.history_path:
        yield line(f"  What was seen is saved as {violation.history_path}")
    for echo in report.violations:
        if echo.same_cause_as is finding.clause:
            yield line(f"  Probably the same cause: {echo.clause.name}, saved as {echo.path}")
    yield line()


def remarks_on(finding: Failure) -> Iterator[str]:
    yield finding.clause.promise
    if finding.clause.inferred:
        yield "This rule is inferred: the declarations imply it, but do not state it."
    if not finding.repeats:
        yield (
            "This failure did not repeat in a fresh process. Below is what was seen. Look for timing or randomness,"
            " or for state that instances on different folders share."
        )


def replay_options(report: Report) -> list[str]:
    options = ["--target", str(report.target), *(["--strict"] if report.strict else [])]
    options += ["--python", report.python] if report.python else []
    options += ["--from", report.old] if report.old else []
    options += ["--recovery", f"{report.recovery:g}"] if report.recovery != DEFAULT_RECOVERY else []
    options += [word for name in report.specs for word in ("--spec", name)]
    return options + [word for name in report.changed_by for word in ("--variant", name)]


def replay_command(violation: Failure, report: Report) -> str:
    if violation.path and report.target:
        return shlex.join(["leaseproof", "replay", str(violation.path), *replay_options(report)])
    return f"The trace is saved as {violation.path}" if violation.path else ""


def history_ending(violation: Failure) -> tuple[str, str]:
    """What is wrong with the marked call, and how to see it again."""
    culprit = violation.culprit
    path = str(violation.path or "")
    if violation.is_stuck:
        detail = culprit.outcome.detail if isinstance(culprit.outcome, Stopped) else "the marked call was not served"
        return detail, path and f"The history is saved as {path}"
    whatever = ", whatever came before them" * violation.is_midlife
    return (
        f"No order of these calls explains the marked one{whatever}. Calls that make no difference are left out.",
        path and shlex.join(["leaseproof", "judge", path]),
    )


def history_note(failure: Failure) -> str:
    return f"Expected {failure.expected}. {failure.note}".rstrip() if failure.expected else failure.note


def history_title(anomaly: Failure) -> str:
    size = plural(len(anomaly.history), "call")
    if anomaly.advice:
        return f"{anomaly.clause.name} failed, but the set-up may be at fault ({size})"
    return (
        f"Caution: {anomaly.clause.name} ({size})"
        if anomaly.is_caution
        else f"{anomaly.clause.name} is violated ({size})"
    )


def schedule_title(anomaly: Failure) -> str:
    steps = len(anomaly.trace)
    size = plural(steps, "step") + (
        f", shrunk from {anomaly.original_length:,}" if anomaly.original_length > steps else ""
    )
    return (
        f"Caution: {anomaly.clause.name} ({size})"
        if anomaly.is_caution
        else f"{anomaly.clause.name} is violated ({size})"
    )


def schedule_remark(anomaly: Failure) -> str:
    if not anomaly.is_caution:
        return anomaly.clause.promise
    is_clause = anomaly.clause in anomaly.model.contract.terms.clauses
    why = "The target does not declare powerSafe" if is_clause else "The contract does not demand it"
    return f"Not kept: {anomaly.clause.promise} {why}, so this fails only under --fail-on-caution."


def _schedule_lines(violation: Failure, report: Report) -> Iterator[Text]:
    anomaly = violation
    style = "yellow" if anomaly.is_caution else "red"
    yield from (line(schedule_title(anomaly), f"bold {style}"), wrapped(schedule_remark(anomaly)), line())
    shown = shown_calls(anomaly)
    rows = shown_steps([cells(anomaly, op) for op in shown])
    marked = next((index for index, op in enumerate(shown) if is_culprit(anomaly, op)), len(shown) - 1)
    margin = " " * (max(len(row.label) for row in rows if row.cells) + 4)
    yield from _steps(rows, margin, marked)
    stopped = anomaly.culprit.outcome
    if ending := anomaly.explanation or (stopped.detail if isinstance(stopped, Stopped) else ""):
        yield block(ending if marked == len(shown) - 1 else f"step {marked + 1}: {ending}", "bold", margin)
    yield line()
    if violation.path:
        yield from (line(f"  {replay_command(violation, report)}"), line())


def _history_lines(violation: Failure) -> Iterator[Text]:
    model, clause, operations, culprit = violation.model, violation.clause, violation.history, violation.culprit
    is_violation = not (violation.advice or violation.is_caution)
    yield line(history_title(violation), "bold red" if is_violation else "bold yellow")
    yield wrapped(f"{clause.promise} {history_note(violation)} {violation.advice}")
    yield line()
    if len(operations) > 20:
        yield line(f"  ... {len(operations) - 20:,} earlier calls, in the saved history ...", "dim")
    for op in operations[-20:]:
        span = f"{op.start:9.2f} .. " + (f"{op.end:.2f} ms" if op.end < math.inf else "?")
        is_marked = op == culprit
        outcome = "unknown: cut short" if op.is_unknown and not is_marked else tell(model.contract, op.call, op.outcome)
        text = f"{'>' if is_marked else ' '} {op.process!s:>4} {span:26} {show_call(op.call)} -> {outcome}"
        yield line(text, "red" if is_marked else "")
    ending, command = history_ending(violation)
    yield from (block(ending, "bold", "  "), line())
    yield from (line(f"  {command}"), line()) if command else ()


def trace_steps(finding: Failure, most: int = 24) -> list[Steps]:
    """The cells are the call, its outcome, and what the caller does next."""
    contract, steps = installed()[finding.contract], []
    for call, outcome in ((op.call, op.outcome) for op in finding.history):
        afterwards = "(the caller then overwrites the arguments and the result)" if call.scribble else ""
        steps.append((show_call(call), tell(contract, call, outcome), afterwards))
    return shown_steps(steps, most)


def _steps(rows: list[Steps], margin: str, marked: int) -> Iterator[Text]:
    width = max((len(row.cells[0]) for row in rows if row.cells and len(row.cells[0]) <= 64), default=0)
    for row in rows:
        if not row.cells:
            yield line(margin + row.note, "dim")
            continue
        call, outcome, afterwards = row.cells
        label, style = f"{row.label}  ".rjust(len(margin)), "red" if marked in row.span else ""
        if row.note or max(len(call), width) + len(outcome) < WIDTH:
            yield line(f"{label}{call:{width}} -> {outcome}{row.note}", style)
        else:
            yield from (line(label + call, style), line(f"{margin}  -> {outcome}", style))
        if afterwards:
            yield line(margin + afterwards, "dim")
