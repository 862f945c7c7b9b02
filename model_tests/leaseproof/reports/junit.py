"""A report as JUnit XML, with a case for each clause."""

from xml.etree import ElementTree

from leaseproof.reports.lines import block, printable
from leaseproof.reports.report import Report
from leaseproof.reports.text import conclusion, origin_sentences, violation_lines
from leaseproof.reports.verdict import Verdict
from leaseproof_spec.registry import installed

_Result = tuple[str, str, str] | None
"""The tag, its message and its text. None is a pass."""


def _results(report: Report) -> dict[str, _Result]:
    results: dict[str, _Result] = {}
    for coverage in report.contracts:
        reached = {clause.name for clause, times in coverage.exercised.items() if times}
        for name in dict.fromkeys(
            each.name for each in (*installed()[coverage.contract].terms.clauses, *coverage.exercised)
        ):
            results[name] = None if name in reached else ("skipped", coverage.not_checked.get(name, "not reached"), "")
        for topic, why in coverage.not_checked.items():
            results.setdefault(topic if topic in results else f"{coverage.contract}.{topic}", ("skipped", why, ""))
    for name, why in report.not_checked.items():
        results[name if name in results else f"leaseproof.{name}"] = "skipped", why, ""
    results |= {f"replay.{path}": None for path in report.passed}
    for name in (violation.finding.clause.name for violation in report.tolerated):
        results[name] = "skipped", f"known failure: {report.known[name].reason}", ""
    for name in report.stale:
        results[name] = "failure", "it is listed as a known failure, but no longer fails", ""
    if report.fails_by_caution:
        results["leaseproof.cautions"] = "failure", "there are cautions, and --fail-on-caution is given", ""
    for violation in (*report.violations, *(report.traced_cautions if report.fail_on_caution else ())):
        steps = "\n".join(text.plain for text in violation_lines(violation, report))
        results[violation.finding.clause.name] = "failure", violation.finding.clause.promise, steps
    # Or a run that checked nothing would show as green.
    if report.error or report.verdict is Verdict.inconclusive:
        results["leaseproof.run"] = "error", report.error or f"inconclusive; {conclusion(report)}", ""
    return results


def junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name="leaseproof", time=f"{report.seconds:.2f}")
    suites: dict[str, ElementTree.Element] = {}
    for name, result in _results(report).items():
        group = name.partition(".")[0]
        if group not in suites:
            suites[group] = ElementTree.SubElement(root, "testsuite", name=group)
        case = ElementTree.SubElement(suites[group], "testcase", classname=group, name=printable(name))
        if result:
            ElementTree.SubElement(case, result[0], message=printable(result[1])).text = result[2]
    notes = [*origin_sentences(report), *(f"Caution: {each}" for each in report.cautions)]
    notes += [f"Caution: {each}" for coverage in report.contracts for each in coverage.cautions]
    notes += [text.plain for each in report.traced_cautions for text in violation_lines(each, report)]
    notes.append(f"Verdict: {report.verdict.name}; {report.error or conclusion(report)}")
    for suite in suites.values():
        ElementTree.SubElement(suite, "system-out").text = "\n".join(block(note).plain for note in notes)
    for each in (root, *suites.values()):
        for total, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
            each.set(total, str(len(list(each.iter(tag)))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=False) + "\n"
