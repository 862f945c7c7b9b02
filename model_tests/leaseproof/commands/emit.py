"""`replay --emit`: which kind of test a trace gets."""

import os
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Protocol

from leaseproof.emit import javascript, python
from leaseproof.emit.expectations import Expectations, expectations
from leaseproof.emit.subject import Subject
from leaseproof.reports.report import Report
from leaseproof.targets import node
from leaseproof.targets.interfaces import interfaces
from leaseproof.targets.references import REFERENCES
from leaseproof_engines.formats.trace import Trace, dump_trace
from leaseproof_fuzz.parts import parts
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.calls import WAIT, Call, Stopped
from leaseproof_spec.core.faults import REOPEN, is_scheduled
from leaseproof_spec.core.values import Opaque


class Writer(Protocol):
    def plain(self, runner: str, subject: Subject, expected: Expectations) -> str: ...

    def driven(self, runner: str, subject: Subject) -> str: ...

    def replaying(self, runner: str, subject: Subject, trace: str, options: Sequence[str]) -> str: ...


class TestRunner(StrEnum):
    node = "node"
    vitest = "vitest"
    pytest = "pytest"


def emitted(kind: TestRunner, report: Report, runner: Runner, trace: Trace) -> str:
    """The trace has been replayed, and the report has what that showed."""
    target, contract = str(report.target), runner.contract
    failure = next(iter([*report.violations, *report.traced_cautions]), None)
    clause = next((each for each in contract.terms.clauses if each.name == trace.clause), None)
    clause = failure.clause if failure else clause
    notes = [clause.promise] if clause else []
    notes.append("Run it from the folder that it was made in.")
    if kind is TestRunner.node and target.endswith(node.TYPESCRIPT):
        notes.append("Before Node 22.18, TypeScript needs the package tsx: node --import tsx --test FILE")
    calls = failure.trace if failure else trace.calls
    seen = [] if is_scheduled(calls) else runner.run(calls)
    interface = interfaces(contract.variants)[contract.name]
    path = os.path.relpath(target) if Path(target).is_file() else target
    title = clause.name if clause else contract.name
    subject = Subject(title, [ascii(note)[1:-1] for note in notes], path, runner.model, interface, calls, seen)

    writer: Writer = python if kind is TestRunner.pytest else javascript
    if is_scheduled(calls):
        why = "The trace injects faults"
    elif not _is_in_language(kind, target):
        why = "The target is not a module in the test's language"
    elif isinstance(seen[-1], Stopped):
        why = "A call hangs or ends its process"
    elif _is_plain(runner, calls) and (expected := expectations(runner.oracle, calls, seen)):
        return writer.plain(kind, subject, expected)
    elif failure and failure.diagnosis and list(failure.diagnosis.mismatch.seen) == seen:
        return writer.driven(kind, subject)
    else:
        why = "The failure differs from run to run" if failure else "The trace passes, so there is no run to rule out"
    subject = subject._replace(notes=[f"{why}, so this test calls `leaseproof replay`.", *subject.notes[:2]])
    options = [*report.replay_options(), *["--fail-on-caution"] * bool(report.traced_cautions)]
    return writer.replaying(kind, subject, dump_trace(trace), options)


def _is_in_language(kind: TestRunner, target: str) -> bool:
    if target.startswith("exec:") or "://" in target or target in REFERENCES:
        return False
    return target.endswith(node.SUFFIXES) != (kind is TestRunner.pytest)


def _is_plain(runner: Runner, calls: Sequence[Call]) -> bool:
    """Whether each call is a method of a store, or an export that takes the store, with plain data."""
    exports, operations = runner.contract.exports, [runner.contract.operations[call.op] for call in calls]
    if exports.has_callbacks:
        return False
    if any(isinstance(value, Opaque) for call in calls for _, value in parts(call.args)):
        return False
    return all(
        each.reach == "method" or each.name in (WAIT, REOPEN) or (each.reach == "script" and each.needs == each.name)
        for each in operations
    )
