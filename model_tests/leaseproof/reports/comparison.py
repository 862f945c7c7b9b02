"""What `diff` found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.reports.coverage import Coverage
from leaseproof.reports.verdict import BaseReport
from leaseproof_fuzz.differences import Difference
from leaseproof_spec.core.terms import Clause

SIDES = "AB"


class SavedDifference(NamedTuple):
    difference: Difference
    path: Path | None
    """Where its trace is. None if that could not be saved."""

    @property
    def kind(self) -> str:
        term = self.difference.term
        if isinstance(term, Clause):
            return "violation"
        return "limit" if term.is_limit else "reading"


@dataclass
class DiffReport(BaseReport):
    targets: Sequence[str]
    seed: int
    entries: list[SavedDifference] = field(default_factory=list)
    contracts: list[tuple[Coverage, Coverage]] = field(default_factory=list)
    """For each contract, the coverage in A and in B."""
    broken: tuple[set[str], set[str]] = field(default_factory=lambda: (set(), set()))
    """The clauses that A breaks and those that B breaks, whether or not the other does too."""

    @property
    def is_violated(self) -> bool:
        return bool(self.entries)

    @property
    def is_conclusive(self) -> bool:
        return any(each.calls for pair in self.contracts for each in pair) and not self.unreached

    @property
    def unreached(self) -> list[str]:
        """The clauses that some target never exercised, and that neither breaks."""
        unreached = {clause.name for pair in self.contracts for each in pair for clause in each.unreached}
        return sorted(unreached.difference(*self.broken))

    @property
    def not_checked(self) -> dict[str, str]:
        return self.skipped | dict.fromkeys(self.unreached, "no trace reached this")

    def details(self) -> dict[str, Any]:
        violations = [
            {
                "clause": entry.difference.term.name,
                "steps": len(entry.difference.calls),
                "trace": entry.path and str(entry.path),
                "kind": entry.kind,
                "brokenBy": [self.targets[side] for side in entry.difference.broken_by],
                "options": entry.difference.options,
            }
            for entry in self.entries
        ]
        contracts = {pair[0].contract: [each.to_json() for each in pair] for pair in self.contracts}
        return {"violations": violations, "targets": self.targets, "seed": self.seed, "contracts": contracts}
