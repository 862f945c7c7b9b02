"""Each command's report, as a page."""

from collections.abc import Mapping

from leaseproof.reports.comparison import SIDES, Comparison
from leaseproof.reports.conclusion import conclusion
from leaseproof.reports.coverage import Coverage
from leaseproof.reports.exploration import Exploration
from leaseproof.reports.html.failures import failure
from leaseproof.reports.html.page import Failure, Row, Section, Table, render
from leaseproof.reports.lines import plural
from leaseproof.reports.report import Report
from leaseproof.reports.review_text import exploration_conclusion
from leaseproof.reports.text import extent
from leaseproof_spec.core.terms import Clause

_TONES = {"violated": "bad", "no longer fails": "bad", "kept": "", "holds": "", "reached": ""}


def _status(coverage: Coverage, clause: Clause) -> str:
    if clause in coverage.abandoned:
        return "search abandoned"
    return "kept" if coverage.exercised[clause] else "never reached"


def _contract(title: str, coverage: Coverage, statuses: Mapping[str, str]) -> Section:
    readings = [
        Row([point.name, point.question, option, point.options[0]], "odd" * (option != point.options[0]))
        for point, option in coverage.readings.items()
    ]
    clauses = [
        Row([clause.name, clause.promise, f"{times:,}", status], _TONES.get(status, "odd"))
        for clause, times in coverage.exercised.items()
        for status in [statuses.get(clause.name) or _status(coverage, clause)]
    ]
    tables = [
        Table("Not checked", ("What", "Why"), [Row(each) for each in coverage.not_checked.items()]),
        Table(
            "Limits",
            ("Limit", "Refused cleanly"),
            [Row([point.name, details]) for point, details in coverage.limits.items()],
        ),
        Table("Readings", ("Open point", "Question", "This backend", "The reference"), readings),
        Table("Clauses", ("Clause", "Promise", "Times exercised", "Result"), clauses),
    ]
    return Section(title, ". ".join(extent(coverage)), tables, coverage.cautions)


def report_page(report: Report) -> str:
    statuses = {each.finding.clause.name: "known failure" for each in report.tolerated}
    statuses |= {each.finding.clause.name: "unconfirmed failure" for each in report.excused}
    statuses |= {each.finding.clause.name: "violated" for each in report.violations}
    statuses |= dict.fromkeys(report.stale, "no longer fails")
    sections = [_contract(coverage.contract, coverage, statuses) for coverage in report.contracts]
    if report.passed:
        passed = Table("", ["File"], [Row([str(path)]) for path in report.passed])
        sections.append(Section("Passed", "The spec explains every call of these.", [passed]))
    failures = [
        failure(each, report)
        for each in (*report.violations, *report.excused, *report.traced_cautions, *report.tolerated)
    ]
    return render(report, report.subject, conclusion(report), failures, sections)


def comparison_page(report: Comparison) -> str:
    failures = [
        Failure(
            entry.headline,
            [entry.meaning],
            Table(
                "",
                ("Step", "Call", *SIDES),
                [Row([number, call, *told], tone * (told[0] != told[1])) for number, call, told in entry.steps()],
                code=4,
            ),
            entry.difference.expected and f"expected {entry.difference.expected}",
            f"The trace is saved as {entry.path}" if entry.path else "",
            tone=tone,
        )
        for entry in report.entries
        for tone in ["bad" if entry.kind == "violation" else "odd"]
    ]
    sections = [
        _contract(f"{each.contract} in {SIDES[side]}", each, dict.fromkeys(report.broken[side], "violated"))
        for pair in report.contracts
        for side, each in enumerate(pair)
    ]
    return render(report, "A is {}, and B is {}".format(*report.targets), report.conclusion, failures, sections)


def exploration_page(report: Exploration) -> str:
    if not (explorer := report.explorer):
        return render(report, "a design", report.doubt or "", [], [])
    failures = [
        Failure(
            f"{found.clause} is violated ({plural(len(found.steps), 'step')})",
            [found.promise],
            Table(
                "",
                ("Step", "Event", "Change in the state"),
                [
                    Row([str(number), event, "\n".join(changed)], "bad" * (number == len(found.steps)))
                    for number, (event, changed) in enumerate(found.steps, 1)
                ],
                code=3,
            ),
            found.note,
            f"Saved as {found.path}" if found.path else "",
        )
        for found in report.violations
    ]
    design, setup = explorer.design, explorer.setup
    properties = [
        Row([r.name, r.statement, status], _TONES.get(status, "odd")) for r, status in report.statuses().items()
    ]
    bounds = [Row([f"{name}={setup[bound]}", bound.meaning]) for name, bound in design.bounds.items()]
    assumptions = [
        Row([*each, "assumed"]) if setup.assumes(each) else Row([*each, "dropped"], "odd")
        for each in design.assumptions.values()
    ]
    readings = [Row([point.name, option]) for point, option in setup.choices.items()]
    tables = [
        Table("Properties", ("Property", "Statement", "Result"), properties),
        Table("Bounds", ("Bound", "Meaning"), bounds),
        Table("Assumptions", ("Assumption", "Meaning", "Here"), assumptions),
        Table("Readings other than the reference's", ("Open point", "Option"), readings),
    ]
    name = " with ".join([design.name, *design.variants.names])
    section = Section(name, "Nothing beyond these bounds was checked.", tables)
    return render(report, name, exploration_conclusion(report, explorer), failures, [section])
