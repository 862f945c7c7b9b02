"""A report as test cases, one for each clause. JUnit and the npm package show these."""

from typing import Literal, NamedTuple

from leaseproof.reports.conclusion import conclusion
from leaseproof.reports.lines import printable
from leaseproof.reports.report import Report
from leaseproof.reports.text import violation_lines
from leaseproof.reports.verdict import Verdict
from leaseproof_fuzz.failure import Failure
from leaseproof_spec.registry import installed


class Case(NamedTuple):
    status: Literal["passed", "skipped", "failure", "error"] = "passed"
    message: str = ""
    text: str = ""


def _steps(violation: Failure, report: Report) -> str:
    return "\n".join(text.plain for text in violation_lines(violation, report))


def cases(report: Report) -> dict[str, Case]:
    found: dict[str, Case] = {}
    for coverage in report.contracts:
        reached = {clause.name for clause, times in coverage.exercised.items() if times}
        for name in (each.name for each in (*installed()[coverage.contract].terms.clauses, *coverage.exercised)):
            found[name] = Case() if name in reached else Case("skipped", coverage.not_checked.get(name, "not reached"))
        for clause, why in coverage.abandoned.items():
            found[clause.name] = Case("skipped", f"its search was abandoned: {why}")
        for topic, why in coverage.not_checked.items():
            found.setdefault(topic if topic in found else f"{coverage.contract}.{topic}", Case("skipped", why))
    for name, why in report.not_checked.items():
        found[name if name in found else f"leaseproof.{name}"] = Case("skipped", why)
    found |= {f"replay.{path}": Case() for path in report.passed}
    for each in report.excused:
        found[each.clause.name] = Case("error", each.advice, _steps(each, report))
    for name in (violation.clause.name for violation in report.tolerated):
        found[name] = Case("skipped", f"known failure: {report.known[name].reason}")
    for name in report.stale:
        found[name] = Case("failure", "it is listed as a known failure, but no longer fails")
    if report.fails_by_caution:
        found["leaseproof.cautions"] = Case("failure", "there are cautions, and --fail-on-caution is given")
    for violation in (*report.violations, *(report.traced_cautions if report.fail_on_caution else ())):
        found[violation.clause.name] = Case("failure", violation.clause.promise, _steps(violation, report))
    # Or a run that checked nothing would show as green.
    if report.error or report.verdict is Verdict.inconclusive:
        found["leaseproof.run"] = Case("error", report.error or f"inconclusive; {conclusion(report)}")
    return {printable(name): case._replace(message=printable(case.message)) for name, case in found.items()}
