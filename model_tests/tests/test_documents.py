"""The renderers, given blocks that belong to no kind of report."""

import html as html_text
import math

import pytest

from leaseproof.reports.document import (
    Column,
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
    Timing,
    Tone,
    Verbatim,
)
from leaseproof.reports.render import html, terminal

HOSTILE = "<img>\x1b[2J##[error]"
ESCAPED = r"<img>\x1b[2J#\#[error]"


def as_text(document):
    return "\n".join(line.plain for line in terminal.render(document))


def holding(*blocks):
    return Document("a store", "holds", Tone.GOOD, "all is well", blocks)


def table(layout):
    return DataTable(HOSTILE, [Column(HOSTILE), Column("")], [DataRow([HOSTILE, HOSTILE])], layout)


STEP = ShownStep(HOSTILE, (HOSTILE,), HOSTILE, [HOSTILE])
TIMING = Timing(HOSTILE, 0, math.inf, HOSTILE)
DOCUMENTS = {
    "paragraph": holding(Paragraph(HOSTILE), Paragraph(HOSTILE, wraps=False)),
    "verbatim": holding(Verbatim(f"{HOSTILE}\n{HOSTILE}")),
    "command": holding(CopyableLine(HOSTILE)),
    "section": holding(Section(HOSTILE, [], subtitle=HOSTILE)),
    "events": holding(Steps([ShownStep(HOSTILE, changes=[HOSTILE])], HOSTILE, ending=[Paragraph(HOSTILE)])),
    "calls": holding(Steps([STEP], outcome_titles=(HOSTILE,), changes_over=lambda indices: [HOSTILE])),
    "comparison": holding(Steps([ShownStep(HOSTILE, (HOSTILE, ""))], outcome_titles=(HOSTILE, "B"))),
    "timeline": holding(Timeline([STEP], [TIMING], 0, [Verbatim(HOSTILE)])),
    "frame": Document(HOSTILE, "violated", Tone.BAD, HOSTILE, [], [HOSTILE], [HOSTILE], HOSTILE),
    **{layout.name: holding(table(layout)) for layout in Layout},
}


@pytest.mark.parametrize("document", DOCUMENTS.values(), ids=DOCUMENTS)
def test_text_is_escaped_exactly_once_in_each_format(document):
    page = html.render(document)
    assert "<img>" not in page
    for shown in (as_text(document), html_text.unescape(page)):
        assert shown.count(ESCAPED) == shown.count("img>") + shown.count("img&gt;") > 0


def test_only_the_page_shows_details():
    columns = [Column("Name"), Column("Promise", is_detail=True)]
    rows = [DataRow(["seq", "a long promise"]), DataRow(["a usual row", ""], is_detail=True)]
    steps = Steps([ShownStep("ack()", ("1",))], outcome_titles=("Outcome",), changes_over=lambda _: ["a change"])
    document = holding(Details([Paragraph("an aside")]), DataTable("Clauses", columns, rows), steps)
    assert as_text(document) == "Clauses\n    seq\n\n  1  ack() -> 1\n\nVerdict: holds; all is well"
    page = html.render(document)
    assert [text for text in ("an aside", "a long promise", "a usual row", "a change") if text not in page] == []


def test_a_failure_is_last_in_a_terminal_and_first_on_a_page():
    document = holding(Section("The coverage", []), Section("The failure", [], Tone.BAD))
    text, page = as_text(document), html.render(document)
    assert text.index("The coverage") < text.index("The failure")
    assert page.index("The failure") < page.index("The coverage")


def test_both_formats_show_where_a_loop_starts():
    document = holding(Steps([ShownStep(f"tick {number}") for number in range(1, 7)], loop=2))
    assert "   2  tick 2\n      The loop:\n   3  tick 3\n" in as_text(document)
    assert ">3 (the loop starts)<" in html.render(document)


def test_the_chart_of_a_long_timeline_is_centred_on_the_marked_call():
    steps = [ShownStep(f"call({number})", ("1",)) for number in range(100)]
    timings = [Timing("P", number, number + 1, "call") for number in range(100)]
    page = html.render(holding(Section("A failure", [Timeline(steps, timings, marked=50)], Tone.BAD)))
    assert [number for number in range(100) if f"call({number})" in page] == list(range(30, 70))
    assert "60 more calls are in the saved file." in page
    assert "51 unexplained" in page
