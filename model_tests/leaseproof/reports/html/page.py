"""What a page is made of. Everything in it is text: the template escapes it all."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from leaseproof.reports.lines import printable
from leaseproof.reports.text import origin_sentences
from leaseproof.reports.verdict import Ruling

if TYPE_CHECKING:
    from jinja2 import Template


class Row(NamedTuple):
    cells: Sequence[str]
    tone: str = ""
    """ "bad", "odd" or "good"."""


class Table(NamedTuple):
    title: str
    columns: Sequence[str]
    rows: Sequence[Row]
    code: int = 1
    """How many of the first columns are code."""


class Span(NamedTuple):
    """A call on a timeline. Places are percentages."""

    number: int
    op: str
    left: float
    width: float
    tone: str


class FailureView(NamedTuple):
    title: str
    remarks: Sequence[str]
    steps: Table
    ending: str = ""
    command: str = ""
    lanes: Sequence[tuple[str, Sequence[Span]]] = ()
    axis: tuple[str, str] = ("", "")
    tone: str = "bad"


class Section(NamedTuple):
    title: str
    summary: str
    tables: Sequence[Table]
    cautions: Sequence[str] = ()


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # most runs write no page

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    return environment.get_template("page.html.jinja")


def render(
    report: Ruling, subject: str, summary: str, failures: Sequence[FailureView], sections: Sequence[Section]
) -> str:
    if report.not_checked:
        table = Table("", ("What", "Why"), [Row(each) for each in report.not_checked.items()])
        sections = [Section("Not checked", "", [table]), *sections]
    return _template().render(
        report=report,
        subject=subject,
        summary=summary,
        origins=origin_sentences(report),
        failures=failures,
        sections=sections,
    )
