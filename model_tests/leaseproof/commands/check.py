"""The work of `check` and `replay`. Each fills in a report as it goes, so an interrupted run still has its findings."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from leaseproof.reports.coverage import Coverage
from leaseproof.reports.outputs import UsageError
from leaseproof.reports.report import FAILURES, Report
from leaseproof.targets.hosting import Hosting
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import open_target
from leaseproof_engines.formats.files import BadFileError
from leaseproof_engines.formats.trace import Trace, read_trace
from leaseproof_fuzz import corpus
from leaseproof_fuzz.crew import Crew, play_numbered
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.faults.kinds import NAMES
from leaseproof_fuzz.faults.phases import Faults
from leaseproof_fuzz.faults.running import replay_scheduled
from leaseproof_fuzz.phases import ENDED_EARLY, FIXED, LONG_CASE, Phase, run_phases, tour, walker
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.saved import SAVED, saved
from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.core.contract import UnfitTraceError
from leaseproof_spec.core.faults import is_scheduled
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.values import TRUE, show
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.variants import Variants

PHASES = ("saved", "fixed", "tour", "long", *NAMES, "walker", "hypothesis")


def choose_contracts(target: Target, wanted: Sequence[str], variants: Variants | None = None) -> list[AnyContract]:
    offered = [name for name in checkable() if name in target.contracts()]
    if missing := [name for name in wanted if name not in offered]:
        raise TargetError(f"it does not implement {missing[0]}; it implements {', '.join(offered) or 'no contract'}")
    return [contract(name, variants) for name in offered if name in wanted or not wanted]


def require_upgradable(
    target: Target, contracts: Sequence[AnyContract], old: str, timeout: float, hosting: Hosting
) -> None:
    """`--from` must not pass by checking nothing."""
    durable = [
        each.name for each in contracts if target.scheduler and target.capabilities(each.name).get("durable") is TRUE
    ]
    if not durable:
        raise UsageError("--from needs a TARGET that declares durable")
    try:
        with closing(open_target(old, timeout, hosting=hosting)) as older:
            if missing := [name for name in durable if name not in older.contracts()]:
                raise TargetError(f"it does not implement {missing[0]}; choose with --contract")
    except TargetError as error:
        raise UsageError(f"cannot use --from {without_password(old)}: {error}") from error


@dataclass(frozen=True)
class Search:
    budget: float | None = None
    fail_fast: bool = False
    progress: Callable[[Runner], None] = lambda runner: None
    crew: Crew | None = None


def _hypothesis(runner: Runner, seconds: float | None) -> None:
    if seconds:
        from leaseproof.machine import play_batch  # importing Hypothesis takes longer than the fixed pass

        play_numbered(runner, play_batch, seconds=seconds)


HYPOTHESIS = Phase("hypothesis", "the state machine", _hypothesis, 0.25)


def _phases(runner: Runner, faults: Faults, first: Phase) -> list[Phase]:
    return [
        first,
        FIXED,
        *faults.first_turns(),
        tour(),
        *([LONG_CASE] if runner.generators.long_case else []),
        walker(),
        HYPOTHESIS,
        *faults.sweeps(),
    ]


def check(report: Report, target: Target, contracts: Sequence[AnyContract], search: Search) -> None:
    report.expect([each.name for each in contracts])
    failures = {} if report.selection.gap(SAVED) else corpus.load_failures(FAILURES)
    if search.fail_fast:
        failed_before = {trace.contract for trace in (*report.evidence, *failures.values())}
        contracts = sorted(contracts, key=lambda each: each.name not in failed_before)
    patient, budget = target.timeout, search.budget and search.budget / len(contracts)
    for each in contracts:
        target.timeout, is_complete = patient, False
        runner = report.runner(each, target, fail_fast=search.fail_fast, on_progress=search.progress)
        runner.crew = search.crew
        faults = Faults(runner, shares_out=not report.selection.only, has_overtime=budget is None)
        try:
            run_phases(runner, _phases(runner, faults, saved(failures, report.evidence)), budget)
            faults.finish()
            # Known failures under faults are never called gone, so those phases do not matter here.
            is_complete = not any(report.selection.gap(name) for name in PHASES if name not in NAMES)
        finally:
            faults.note_unfinished()
            report.conclude(runner, Coverage.of(runner), is_complete=is_complete)
        if search.fail_fast and runner.is_broken:
            return


def read_traces(paths: Sequence[Path]) -> list[tuple[Path, Trace]]:
    return [(path, read_trace(path)) for given in paths for path in _trace_files(given)]


def replay(
    report: Report, target: Target, traces: Sequence[tuple[Path, Trace]], variants: Variants, hosting: Hosting
) -> dict[str, Runner]:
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
            runners[trace.contract].seeks_leak = not (hosting.log or hosting.is_debugged)  # that makes other calls
        if hosting.is_debugged and is_scheduled(trace.calls):
            raise UsageError(f"{path} has faults, whose timing a debugger would upset; use --verbose")
        if hosting.log:
            hosting.log(str(path))
        runner, found = runners[trace.contract], list[Failure]()
        try:
            if is_scheduled(trace.calls):
                found += [replace(each, path=path) for each in replay_scheduled(runner, trace.calls)]
            elif finding := runner.replay(trace.calls, trace.clause):
                found.append(replace(finding, path=path))
        except UnfitTraceError as error:
            raise BadFileError(f"{path}: {error}") from error
        report.skipped.pop(str(path), None)
        report.skipped |= {
            str(part).replace("a saved trace", str(path)): gap.why for part, gap in runner.left_out.items()
        }
        runner.left_out.clear()
        for violation in found:
            report.file(violation)
        if all(each in report.traced_cautions for each in found):
            report.passed.append(path)
    return runners


def _trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := corpus.trace_files(path, path.glob("*"))):
        raise BadFileError(f"{path} holds no .json trace")
    return found
