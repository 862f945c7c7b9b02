"""The document of `explore --refines`."""

from collections.abc import Iterator

from leaseproof.reports.document import Block, Document, Paragraph, Section
from leaseproof.reports.documents.common import make_document
from leaseproof.reports.documents.exploration import counterexample_section
from leaseproof.reports.lines import plural
from leaseproof.reports.refinement import Compatibility


def refinement_document(report: Compatibility) -> Document:
    variants = ", ".join(report.changed_by)
    blocks: list[Block] = []
    if not report.error:
        blocks.append(Section(f"Does the design with {variants} refine the contract?", list(_bounds(report))))
    blocks += map(counterexample_section, report.violations)
    return make_document(report, variants, _summary(report), blocks)


def _summary(report: Compatibility) -> str:
    names = " and ".join(search.contract.contract.name for search in report.searches)
    if report.violations:
        summary = f"the change does not refine {names}: it breaks {report.violations[0].clause}"
    elif report.doubt:
        summary = report.doubt
    elif report.interrupted:
        summary = "interrupted, with no violation found so far"
    else:
        summary = f"the change refines {names} within these bounds"
    states = sum(search.states for search in report.searches)
    return f"{summary} ({plural(states, 'state')}, {report.seconds:.1f} s)"


def _bounds(report: Compatibility) -> Iterator[Paragraph]:
    for search in report.searches:
        yield Paragraph(
            f"{search.contract.contract.name}: every trace of up to {plural(search.most_calls, 'call')}"
            f" (--bound calls=N), from a choice of {len(search.alphabet)}"
        )
    for name, value in report.bounds.items():
        yield Paragraph(f"--bound {name}={value}")
