"""What `explore --refines` found."""

from dataclasses import dataclass, field
from typing import Any

from leaseproof.reports.exploration import Counterexample
from leaseproof.reports.verdict import BaseReport, Verdict
from leaseproof_engines.explore.refinement import Refinement


@dataclass
class Compatibility(BaseReport):
    searches: list[Refinement] = field(default_factory=list)
    violations: list[Counterexample] = field(default_factory=list)
    doubt: str | None = None
    bounds: dict[str, int] = field(default_factory=dict)
    """The bounds that the variants declare."""

    @property
    def is_violated(self) -> bool:
        return bool(self.violations)

    @property
    def is_conclusive(self) -> bool:
        return bool(self.searches) and not self.doubt

    def details(self) -> dict[str, Any]:
        return {
            "violations": [violation.to_json() for violation in self.violations],
            "refines": {Verdict.holds: True, Verdict.violated: False}.get(self.verdict),
            "states": sum(search.states for search in self.searches),
            "transitions": sum(search.transitions for search in self.searches),
            "bounds": {
                each.contract.contract.name: {"calls": each.most_calls, **self.bounds} for each in self.searches
            },
        }
