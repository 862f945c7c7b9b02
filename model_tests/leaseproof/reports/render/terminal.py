"""Lays out a document for a terminal or a log. Every line is made by `reports.lines`, which escapes it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from leaseproof.reports.document import (
    Block,
    CopyableLine,
    DataRow,
    DataTable,
    Details,
    Document,
    Layout,
    Paragraph,
    Section,
    ShownStep,
    Steps,
    Timeline,
    Tone,
    Verbatim,
)
from leaseproof.reports.lines import WIDTH, block, line, wrapped
from leaseproof.reports.render.folding import StepRow, fold

_STYLES = {Tone.PLAIN: "", Tone.STRONG: "bold", Tone.GOOD: "green", Tone.WARNING: "yellow", Tone.BAD: "red"}
_INDENT = "  "
_ROW_INDENT = "    "
_MOST_STEP_ROWS = 24
_MOST_TIMELINE_ROWS = 20
_LONGEST_ALIGNED_CALL = 64


def render(document: Document) -> Iterator[Text]:
    """The verdict comes last, because the end of the output is what stays on the screen."""
    yield from _blocks(document.blocks)
    for source in document.sources:
        yield line(source)
    for caution in document.cautions:
        yield block(f"Caution: {caution}", _STYLES[Tone.WARNING])
    if document.error:
        yield block(f"error: {document.error}", _bold(Tone.BAD))
    if document.summary is not None:
        yield line(f"Verdict: {document.verdict}; {document.summary}", _bold(document.tone))


def plain_text(blocks: Iterable[Block]) -> str:
    """The blocks without colours, for an exception's message or a test case's body."""
    return "\n".join(text.plain for text in _blocks(blocks))


def _bold(tone: Tone) -> str:
    return f"bold {_STYLES[tone]}".strip()


def _blocks(blocks: Iterable[Block], indent: str = "", tone: Tone = Tone.PLAIN) -> Iterator[Text]:
    """`tone` is that of the enclosing section. The marked step takes it."""
    for each in blocks:
        match each:
            case Paragraph(wraps=True):
                yield wrapped(each.text, indent, _STYLES[each.tone])
            case Paragraph():
                yield line(indent + each.text, _STYLES[each.tone])
            case Verbatim():
                yield block(each.text, _STYLES[each.tone], indent)
            case CopyableLine():
                yield line(indent + each.text)
            case DataTable():
                yield from _table(each, indent)
            case Steps():
                yield from _steps(each, tone)
            case Timeline():
                yield from _timeline(each, tone)
            case Section():
                yield from _section(each, indent)
            case Details():
                pass


def _section(section: Section, indent: str) -> Iterator[Text]:
    if section.title:
        heading = f"{section.title}: {section.subtitle}" if section.subtitle else section.title
        yield line(indent + heading, _bold(section.tone))
        indent += _INDENT
    lines = list(_blocks(section.blocks, indent, section.tone))
    yield from lines
    ends_with_blank_line = bool(lines) and not lines[-1].plain
    if not ends_with_blank_line:
        yield line()


def _table(table: DataTable, indent: str) -> Iterator[Text]:
    if table.title:
        yield line(indent + table.title, "bold")
    rows = [_without_details(table, row) for row in table.rows if not row.is_detail]
    cells = [row.cells for row in rows]
    match table.layout:
        case Layout.ALIGNED:
            yield from _aligned(rows)
        case Layout.GRID:
            yield from _aligned([DataRow([column.title for column in table.columns if not column.is_detail]), *rows])
        case Layout.WRAPPED:
            for row in rows:
                yield wrapped(": ".join(row.cells), _ROW_INDENT)
        case Layout.GROUPED:
            names_by_reason = defaultdict(list)
            for name, reason in cells:
                names_by_reason[reason].append(name)
            for reason, names in names_by_reason.items():
                yield wrapped(f"{', '.join(names)}: {reason}", _ROW_INDENT)
        case Layout.PAIRS:
            yield from _in_columns([f"{name}: {value}" for name, value in cells])
        case Layout.COUNTS:
            width = max((len(name) for name, _ in cells), default=0)
            yield from _in_columns([f"{name:{width}} {count:>7}" for name, count in cells])


def _without_details(table: DataTable, row: DataRow) -> DataRow:
    cells = [row.cells[0].removeprefix(table.prefix), *row.cells[1:]]
    return DataRow([cell for cell, column in zip(cells, table.columns, strict=True) if not column.is_detail], row.tone)


def _aligned(rows: Sequence[DataRow]) -> Iterator[Text]:
    """Only the first cell of a row takes its colour."""
    widths = [max(map(len, column)) for column in zip(*(row.cells for row in rows), strict=True)]
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row.cells[:-1], widths, strict=False)]
        text = line(_ROW_INDENT + "  ".join([*padded, row.cells[-1]]))
        text.stylize(_STYLES[row.tone], 0, len(_ROW_INDENT) + widths[0])
        yield text


def _in_columns(items: Sequence[str]) -> Iterator[Text]:
    """Fill one column after another, as `ls` does."""
    width = max(map(len, items), default=0) + 3
    items_per_line = max(1, (WIDTH + 2) // width)
    line_count = math.ceil(len(items) / items_per_line)
    for first in range(line_count):
        yield line(_ROW_INDENT + "".join(item.ljust(width) for item in items[first::line_count]).rstrip())


def _steps(steps: Steps, tone: Tone) -> Iterator[Text]:
    rows = fold(steps, _MOST_STEP_ROWS)
    # With one outcome for each call, the arrows line up, and the numbers take no more room than they need.
    is_aligned = len(steps.outcome_titles) == 1
    label_width = max((len(row.label) for row in rows if row.step), default=0) if is_aligned else 2
    margin = " " * (label_width + 4)
    lengths = [len(row.step.action) for row in rows if row.step]
    call_width = max((length for length in lengths if length <= _LONGEST_ALIGNED_CALL), default=0)

    yield line()
    for row in rows:
        if row.step is None:
            yield line(margin + row.note, "dim")
            continue
        if steps.loop in row.indices:
            yield line(f"{margin}The loop:", "bold")
        label = f"  {row.label:>{label_width}}  "
        if is_aligned:
            texts = _aligned_call(row, row.step, label, call_width)
        else:
            texts = _unaligned_step(row, row.step, label, margin, steps.outcome_titles)
        for text in texts:
            yield line(text, _STYLES[tone] if steps.marked in row.indices else "")
        if row.step.remark:
            yield line(margin + row.step.remark, "dim")
        for change in row.step.changes:
            yield wrapped(change, margin + _INDENT, "dim")
    yield from _blocks(steps.ending, margin)
    yield line()


def _aligned_call(row: StepRow, step: ShownStep, label: str, call_width: int) -> list[str]:
    call = step.action.ljust(call_width)
    outcome = step.outcomes[0]
    if row.note or len(call) + len(outcome) < WIDTH:
        return [f"{label}{call} -> {outcome}{row.note}"]
    return [label + step.action, f"{' ' * len(label)}  -> {outcome}"]


def _unaligned_step(row: StepRow, step: ShownStep, label: str, margin: str, titles: Sequence[str]) -> list[str]:
    """Outcomes get a line each only where they differ."""
    action = f"{label}{step.action}{row.note}"
    if len(set(step.outcomes)) > 1:
        return [
            action,
            *(f"{margin}{title} -> {outcome}" for title, outcome in zip(titles, step.outcomes, strict=True)),
        ]
    if any(step.outcomes):
        return [f"{action} -> {step.outcomes[0]}"]
    return [action]


def _timeline(timeline: Timeline, tone: Tone) -> Iterator[Text]:
    yield line()
    first = max(0, len(timeline.steps) - _MOST_TIMELINE_ROWS)
    if first:
        yield line(f"  ... {first:,} earlier calls, in the saved history ...", "dim")
    for index in range(first, len(timeline.steps)):
        step = timeline.steps[index]
        timing = timeline.timings[index]
        end = f"{timing.end:.2f} ms" if timing.end < math.inf else "?"
        interval = f"{timing.start:9.2f} .. {end}"
        call = f"{timing.process:>4} {interval:26} {step.action} -> {step.outcomes[0]}"
        if index == timeline.marked:
            yield line(f"> {call}", _STYLES[tone])
        else:
            yield line(f"  {call}")
    yield from _blocks(timeline.ending, _INDENT)
    yield line()
