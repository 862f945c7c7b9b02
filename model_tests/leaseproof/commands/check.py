"""The work of `check` and `replay`. Each fills in a report as it goes, so an interrupted run still has its findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from leaseproof.faults.phases import DEFAULT_RECOVERY, fault_phases
from leaseproof.reports.report import FAILURES, Coverage, Report, Violation
from leaseproof.targets.peer import Peer
from leaseproof_fuzz import corpus
from leaseproof_fuzz.phases import ENDED_EARLY, FIXED, LONG_CASE, Phase, run_phases, saved, tour, walker
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.core.contract import UnfitTraceError
from leaseproof_spec.core.files import BadFileError
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.trace import Trace, read_trace
from leaseproof_spec.core.values import show
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.variants import Variants

PHASES = ("saved", "fixed", "tour", "long", "kills", "races", "walker", "hypothesis")


def choose_contracts(target: Target, wanted: Sequence[str], variants: Variants | None = None) -> list[AnyContract]:
    offered = [name for name in checkable() if name in target.contracts()]
    if missing := [name for name in wanted if name not in offered]:
        raise TargetError(f"it does not implement {missing[0]}; it implements {', '.join(offered) or 'no contract'}")
    return [contract(name, variants) for name in offered if name in wanted or not wanted]


@dataclass(frozen=True)
class Search:
    budget: float | None = None
    phases: Sequence[str] = ()
    fail_fast: bool = False
    spawn: Callable[[], Peer] | None = None
    recovery: float = DEFAULT_RECOVERY
    progress: Callable[[Runner], None] = lambda runner: None


def _hypothesis(runner: Runner, seconds: float | None) -> None:
    if seconds:
        from leaseproof.machine import search  # importing Hypothesis takes longer than the fixed pass

        search(runner, seconds)


HYPOTHESIS = Phase("hypothesis", "the state machine", _hypothesis, 0.25)


def _phases(runner: Runner, search: Search, failures: Sequence[Trace]) -> list[Phase]:
    return [
        saved(failures),
        FIXED,
        tour(),
        *([LONG_CASE] if runner.generators.long_case else []),
        *fault_phases(runner, search.spawn, search.recovery),
        walker(),
        HYPOTHESIS,
    ]


def check(report: Report, target: Target, contracts: Sequence[AnyContract], search: Search) -> None:
    report.expect([each.name for each in contracts])
    failures = corpus.distinct([*report.evidence, *corpus.load([FAILURES]).values()])
    if search.fail_fast:
        contracts = sorted(contracts, key=lambda each: all(trace.contract != each.name for trace in failures))
    patient, budget = target.timeout, search.budget and search.budget / len(contracts)
    for each in contracts:
        target.timeout, is_complete = patient, False
        runner = report.runner(each, target, fail_fast=search.fail_fast, on_progress=search.progress)
        try:
            run_phases(runner, _phases(runner, search, failures), budget, search.phases)
            is_complete = not search.phases
        finally:
            report.conclude(runner, Coverage.of(runner, is_partial=bool(search.phases)), is_complete=is_complete)
        if search.fail_fast and report.violations:
            return


def replay(report: Report, target: Target, paths: Sequence[Path], variants: Variants) -> None:
    traces = [(path, read_trace(path)) for given in paths for path in _trace_files(given)]
    runners: dict[str, Runner] = {}
    report.skipped |= {str(path): ENDED_EARLY for path, _ in traces}
    for path, trace in traces:
        if trace.contract not in checkable():
            raise BadFileError(
                f"{path}: there is no contract {show(trace.contract)}; there is {', '.join(checkable())}"
            )
        if trace.contract not in runners:
            [chosen] = choose_contracts(target, [trace.contract], variants)
            runners[trace.contract] = report.runner(chosen, target)
        try:
            finding = runners[trace.contract].replay(trace.calls, trace.clause)
        except UnfitTraceError as error:
            raise BadFileError(f"{path}: {error}") from error
        report.skipped.pop(str(path), None)
        if finding:
            report.violations.append(Violation(finding, path))
        else:
            report.passed.append(path)


def _trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := corpus.trace_files(path, path.glob("*"))):
        raise BadFileError(f"{path} holds no .json trace")
    return found
