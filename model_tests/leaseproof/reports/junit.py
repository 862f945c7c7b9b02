"""A report as JUnit XML, with a case for each clause."""

from xml.etree import ElementTree

from leaseproof.reports.cases import cases
from leaseproof.reports.conclusion import conclusion
from leaseproof.reports.lines import block
from leaseproof.reports.report import Report
from leaseproof.reports.text import origin_sentences, violation_lines


def junit(report: Report) -> str:
    root = ElementTree.Element("testsuites", name="leaseproof", time=f"{report.seconds:.2f}")
    suites: dict[str, ElementTree.Element] = {}
    for name, (status, message, text) in cases(report).items():
        group = name.partition(".")[0]
        if group not in suites:
            suites[group] = ElementTree.SubElement(root, "testsuite", name=group)
        case = ElementTree.SubElement(suites[group], "testcase", classname=group, name=name)
        if status != "passed":
            ElementTree.SubElement(case, status, message=message).text = text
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
