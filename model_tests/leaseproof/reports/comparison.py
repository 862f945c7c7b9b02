"""What `diff` found, and how it reads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from rich.text import Text

from leaseproof.reports.conclusion import gaps
from leaseproof.reports.coverage import Coverage
from leaseproof.reports.lines import line, plural, wrapped
from leaseproof.reports.steps import shown_steps
from leaseproof.reports.text import closing_lines, not_checked_lines
from leaseproof.reports.verdict import Ruling
from leaseproof_fuzz.differences import Difference
from leaseproof_spec.core.calls import resolve, show_call
from leaseproof_spec.core.model import tell
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.registry import installed

SIDES = "AB"


class Entry(NamedTuple):
    difference: Difference
    path: Path | None

    @property
    def kind(self) -> str:
        term = self.difference.term
        return "violation" if isinstance(term, Clause) else "limit" if term.is_limit else "reading"

    @property
    def headline(self) -> str:
        whose = " and ".join(SIDES[side] for side in self.difference.broken_by)
        return f"{self.difference.term.name}: " + (f"a violation by {whose}" if whose else f"a permitted {self.kind}")

    @property
    def meaning(self) -> str:
        term, options = self.difference.term, self.difference.options
        return term.promise if isinstance(term, Clause) else f"{term.question}: {options[0]} in A, {options[1]} in B."

    def steps(self) -> Iterator[tuple[str, str, list[str]]]:
        """Each call that is shown, with what A and B answered."""
        contract, _, calls, seen = self.difference[:4]
        steps = []
        for index, given in enumerate(calls):
            call = resolve(given, max((run or () for run in seen), key=len))
            told = [
                tell(installed()[contract], call, run[index]) if run and index < len(run) else "(not run)"
                for run in seen
            ]
            steps.append((show_call(call), *told))
        for row in shown_steps(steps):
            text, *told = row.cells or ("", "", "")
            yield row.label, text + row.note, told


@dataclass
class Comparison(Ruling):
    targets: Sequence[str]
    seed: int
    entries: list[Entry] = field(default_factory=list)
    contracts: list[tuple[Coverage, Coverage]] = field(default_factory=list)
    broken: tuple[set[str], set[str]] = field(default_factory=lambda: (set(), set()))
    """The clauses that each one breaks, whether or not the other does too."""

    @property
    def is_violated(self) -> bool:
        return bool(self.entries)

    @property
    def is_conclusive(self) -> bool:
        return any(each.calls for pair in self.contracts for each in pair) and not self.unreached

    @property
    def unreached(self) -> list[str]:
        unreached = {clause.name for pair in self.contracts for each in pair for clause in each.unreached}
        return sorted(unreached.difference(*self.broken))

    @property
    def not_checked(self) -> dict[str, str]:
        return self.skipped | dict.fromkeys(self.unreached, "no trace reached this")

    @property
    def conclusion(self) -> str:
        if self.entries:
            broken = sum(entry.kind == "violation" for entry in self.entries)
            summary = f"they differ in {plural(len(self.entries), 'way')}, {len(self.entries) - broken} permitted"
        elif self.interrupted:
            summary = "interrupted, with no difference found so far"
        elif self.unreached:
            summary = f"no difference found, but never reached: {', '.join(self.unreached)}"
        else:
            summary = f"no difference found in {', '.join(pair[0].contract for pair in self.contracts)}"
        coverages = [each for pair in self.contracts for each in pair]
        calls = plural(sum(each.calls for each in coverages), "call")
        return f"{summary} ({calls}, {self.seconds:.1f} s, --seed {self.seed}){gaps(self, coverages)}"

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


def comparison_lines(report: Comparison) -> Iterator[Text]:
    if report.contracts:
        yield from (line(f"{side}: {name}", "bold") for side, name in zip(SIDES, report.targets, strict=True))
        yield line()
    for entry in report.entries:
        style = "bold red" if entry.kind == "violation" else "bold yellow"
        yield from (line(entry.headline, style), wrapped(entry.meaning), line())
        for number, call, (first, second) in entry.steps():
            yield line(f"  {number:>2}  {call}" + (f" -> {first}" if first and first == second else ""))
            yield from (line(f"      A -> {first}"), line(f"      B -> {second}")) if first != second else ()
        if entry.difference.expected:
            yield line(f"      expected {entry.difference.expected}", "bold")
        yield from (line(), line(f"  The trace is saved as {entry.path}"), line()) if entry.path else [line()]
    for pair in report.contracts:
        for side, coverage in zip(SIDES, pair, strict=True):
            title = f"Not checked, {coverage.contract} in {side}"
            yield from not_checked_lines(coverage.not_checked, title, f"{coverage.contract}.")
            yield from (line(f"Caution, {coverage.contract} in {side}: {each}", "yellow") for each in coverage.cautions)
    yield from closing_lines(report, report.conclusion)
