"""What `explore --refines` found."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from rich.text import Text

from leaseproof.reports.exploration import Counterexample
from leaseproof.reports.html.page import Failure, Row, Table, render
from leaseproof.reports.lines import line, plural, wrapped
from leaseproof.reports.review_text import counterexample_lines
from leaseproof.reports.text import closing_lines
from leaseproof.reports.verdict import Ruling
from leaseproof_engines.explore.refinement import Refinement


@dataclass
class Compatibility(Ruling):
    searches: list[Refinement] = field(default_factory=list)
    violations: list[Counterexample] = field(default_factory=list)
    doubt: str | None = None
    bounds: dict[str, int] = field(default_factory=dict)
    """The variants' own."""

    @property
    def is_violated(self) -> bool:
        return bool(self.violations)

    @property
    def is_conclusive(self) -> bool:
        return bool(self.searches) and not self.doubt

    @property
    def conclusion(self) -> str:
        names = " and ".join(search.contract.contract.name for search in self.searches)
        if self.violations:
            summary = f"the change does not refine {names}: it breaks {self.violations[0].clause}"
        elif self.interrupted or self.doubt:
            summary = self.doubt or "interrupted, with no violation found so far"
        else:
            summary = f"the change refines {names} within these bounds"
        return f"{summary} ({plural(sum(search.states for search in self.searches), 'state')}, {self.seconds:.1f} s)"

    def extent(self) -> Iterator[str]:
        for search in self.searches:
            yield (
                f"{search.contract.contract.name}: every trace of up to {plural(search.most_calls, 'call')}"
                f" (--bound calls=N), from a choice of {len(search.alphabet.calls)}"
            )
        yield from (f"--bound {name}={value}" for name, value in self.bounds.items())

    def details(self) -> dict[str, Any]:
        return {
            "violations": [violation.to_json() for violation in self.violations],
            "refines": False if self.violations else True if self.verdict.name == "holds" else None,
            "states": sum(search.states for search in self.searches),
            "transitions": sum(search.transitions for search in self.searches),
            "bounds": {
                each.contract.contract.name: {"calls": each.most_calls, **self.bounds} for each in self.searches
            },
        }


def compatibility_lines(report: Compatibility) -> Iterator[Text]:
    if not report.error:
        yield line(f"Does the design with {', '.join(report.changed_by)} refine the contract?", "bold")
        yield from map(wrapped, report.extent())
        yield line()
    for violation in report.violations:
        yield from counterexample_lines(violation)
    yield from closing_lines(report, report.conclusion)


def compatibility_page(report: Compatibility) -> str:
    failures = [
        Failure(
            f"{found.clause} is violated ({plural(len(found.steps), 'step')})",
            [found.promise],
            Table("", ("Step", "Call"), [Row([str(n), call]) for n, (call, _) in enumerate(found.steps, 1)], code=2),
            found.note,
            f"Saved as {found.path}" if found.path else "",
        )
        for found in report.violations
    ]
    return render(report, ", ".join(report.changed_by), report.conclusion, failures, [])
