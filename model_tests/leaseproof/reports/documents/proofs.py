"""The document of `prove`."""

from collections.abc import Iterator

from leaseproof.reports.document import Block, Document, Paragraph, Section, Tone
from leaseproof.reports.documents.common import make_document
from leaseproof.reports.documents.exploration import counterexample_section, status_table
from leaseproof.reports.lines import plural
from leaseproof.reports.proofs import Proof, Proofs
from leaseproof_spec.core.induction import Obligation


def proofs_document(report: Proofs) -> Document:
    subject = ", ".join(proof.name for proof in report.proofs) or "a design"
    return make_document(report, subject, f"{_summary(report)} ({report.seconds:.1f} s)", _blocks(report))


def _summary(report: Proofs) -> str:
    if report.violations:
        return f"the design breaks {', '.join(violation.clause for violation in report.violations)}"
    if report.interrupted:
        return "interrupted, with no violation found so far"
    if report.doubts:
        return "; ".join(report.doubts)
    count = sum(len(proof.statuses()) for proof in report.proofs)
    if count == 1:
        return "the obligation is confirmed over all paths"
    return f"all {count} obligations are confirmed over all paths"


def _blocks(report: Proofs) -> Iterator[Block]:
    # After an error the tables are incomplete, so they are shown only to go with a violation that was found first.
    if report.violations or not report.error:
        for proof in report.proofs:
            yield _proof_section(proof, report.variants)
    for violation in report.violations:
        yield counterexample_section(violation)
    for found in report.not_inductive:
        yield counterexample_section(found, f"{found.clause} is not inductive", Tone.WARNING)
    # The summary line lists what was not proved, except in these two cases. So they list it here.
    if report.violations or report.interrupted:
        for doubt in report.doubts:
            yield Paragraph(f"Not proved: {doubt}", Tone.WARNING)


def _proof_section(proof: Proof, variants: list[str]) -> Section:
    statuses = []
    for claim, status in proof.statuses().items():
        statement = claim.statement
        if status == "proved" and isinstance(claim, Obligation):
            # The foil is a wrong design that must break the obligation, which shows that the proof is not vacuous.
            statement += f" Refutes {claim.foil}."
        statuses.append((status, claim.name, statement))
    scope = Paragraph(f"For {proof.machine.scope}: {plural(proof.paths, 'path')}")
    return Section(" with ".join([proof.name, *variants]), [scope, status_table("", statuses)])
