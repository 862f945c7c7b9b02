"""The parts that every report's document has: the verdict, the cautions, and what was and was not checked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from leaseproof.reports.document import Block, Column, DataRow, DataTable, Document, Layout, Tone
from leaseproof.reports.verdict import BaseReport, Verdict

_TONES = {
    Verdict.holds: Tone.GOOD,
    Verdict.violated: Tone.BAD,
    Verdict.error: Tone.BAD,
    Verdict.inconclusive: Tone.WARNING,
}


def make_document(report: BaseReport, subject: str, summary: str, blocks: Iterable[Block]) -> Document:
    return Document(
        subject=subject,
        verdict=report.verdict.name,
        tone=_TONES[report.verdict],
        summary=None if report.verdict is Verdict.error else summary,
        blocks=[*blocks, *not_checked_table(report.not_checked)],
        sources=list(origin_sentences(report)),
        cautions=report.cautions,
        error=report.error,
    )


def not_checked_table(reasons: Mapping[str, str], title: str = "Not checked", prefix: str = "") -> Iterator[DataTable]:
    """Yield the table, unless everything was checked."""
    if reasons:
        columns = [Column("What", is_code=True), Column("Why")]
        rows = [DataRow([name, reason]) for name, reason in reasons.items()]
        yield DataTable(title, columns, rows, Layout.GROUPED, Tone.WARNING, prefix)


def origin_sentences(report: BaseReport) -> Iterator[str]:
    """For each contract, say which of the target's exports were checked, and which file defines each."""
    for contract, origins in report.origins.items():
        names_by_file = defaultdict(list)
        for name, file, role in origins:
            names_by_file[file].append(f"a store of class {name}" if role == "store" else name)
        parts = [f"{', '.join(names)}, from {file}" for file, names in names_by_file.items()]
        yield f"Checked for {contract}: {'; '.join(parts)}"
