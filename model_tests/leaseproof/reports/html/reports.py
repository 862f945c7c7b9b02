"""Each command's report, as a page."""

from collections.abc import Mapping

from leaseproof.reports.conclusion import conclusion
from leaseproof.reports.coverage import Coverage
from leaseproof.reports.html.failures import failure
from leaseproof.reports.html.page import Row, Section, Table, render
from leaseproof.reports.report import Report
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
    statuses = {each.clause.name: "known failure" for each in report.tolerated}
    statuses |= {each.clause.name: "unconfirmed failure" for each in report.excused}
    statuses |= {each.clause.name: "violated" for each in report.violations}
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
