"""The work of `fuzz`: the saved failures, the fixed pass, and then a campaign over all the target's contracts."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import chain
from pathlib import Path

from leaseproof.reports.coverage import Coverage
from leaseproof.reports.lines import plural
from leaseproof.reports.outputs import UsageError
from leaseproof.reports.report import FAILURES, Report
from leaseproof_engines.formats.trace import Trace
from leaseproof_fuzz import corpus
from leaseproof_fuzz.campaign import Campaign, Progress, Workers
from leaseproof_fuzz.faults.phases import leave_to_check
from leaseproof_fuzz.gaps import Gap, Reason, inapplicable
from leaseproof_fuzz.interference import excuse_interference
from leaseproof_fuzz.jobs import JobResult
from leaseproof_fuzz.phases import FIXED, NO_TIME, Phase, run_phases, why_stopped
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.saved import SAVED, saved
from leaseproof_fuzz.target import Factory, Target, add_remark
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.terms import Clause

DEFAULT_BUDGET = 60.0
PHASES = ("saved", "fixed", "campaign")


@dataclass(frozen=True)
class Plan:
    budget: float | None
    """None to minimise the corpus."""
    folder: Path
    fail_fast: bool = False
    show: Callable[[str], None] = lambda text: None


def fuzz(report: Report, target: Target, contracts: Sequence[AnyContract], workers: Workers, plan: Plan) -> None:
    report.expect([each.name for each in contracts])
    if plan.budget is None and not plan.folder.is_dir():
        raise UsageError(f"there is no corpus at {plan.folder}")
    failures = {} if report.selection.gap(SAVED) else corpus.load_failures(FAILURES)
    run, is_complete = _Run(report, plan, failures | corpus.load(plan.folder, contracts[0].variants)), False
    try:
        with _writing(plan.folder):
            plan.folder.mkdir(parents=True, exist_ok=True)
        for contract in contracts:
            if run.goes_on():
                run.prepare(report.runner(contract, target, fail_fast=plan.fail_fast))
        if run.goes_on() and run.enlisted:
            Campaign(list(run.enlisted.values()), run.keep, workers, report.seed or 0, run.on_result).run(plan.budget)
            if workers.executor and workers.size > 1:
                run.excuse_interference(workers.factory)
        if plan.budget is None and run.goes_on():
            run.minimise()
        is_complete = run.goes_on()
    finally:
        run.conclude(is_complete=is_complete)
        report.hear(target)


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from error


class _Run:
    def __init__(self, report: Report, plan: Plan, files: Mapping[Path, Trace]) -> None:
        self._report, self._plan, self._files = report, plan, files
        self._runners: list[Runner] = []
        self.enlisted: dict[Runner, Progress] = {}
        self._removed: Counter[Runner] = Counter()
        self._failures: dict[tuple[object, ...], list[Path]] = {}
        self._failed_alone: set[Clause] = set()
        """The clauses that broke before any worker was at work."""
        self._began = time.monotonic()

    def goes_on(self) -> bool:
        return not (self._plan.fail_fast and any(runner.is_broken for runner in self._runners))

    def prepare(self, runner: Runner) -> None:
        """The last phase only enlists the contract, since one campaign shares its workers among all of them."""

        def enlist(runner: Runner, seconds: float | None) -> None:
            kept = {path: trace for path, trace in self._files.items() if FAILURES not in path.parents}
            self.enlisted[runner] = Progress(runner, kept)

        self._runners.append(runner)
        self._plan.show(f"{runner.contract.name}: the fixed pass")
        failures = {path: trace for path, trace in self._files.items() if trace.clause or FAILURES in path.parents}
        phases = (
            saved(failures, self._report.evidence),
            FIXED,
            Phase("campaign", "the search", enlist),
        )
        run_phases(runner, phases)
        self._failed_alone |= runner.broken_clauses
        self._save_failures()

    def excuse_interference(self, open_copy: Factory) -> None:
        for runner in self._runners:
            excuse_interference(runner, open_copy, self._failed_alone)
        self._save_failures()

    def keep(self, trace: Trace) -> None:
        with _writing(self._plan.folder):
            corpus.save_trace(self._plan.folder, trace)

    def on_result(self, result: JobResult) -> bool:
        self._save_failures()
        for remark in result.remarks:
            add_remark(self._runners[0].target.remarks, remark)
        seconds, calls = time.monotonic() - self._began, sum(runner.calls for runner in self._runners)
        broken = [finding.clause.name for runner in self._runners for finding in runner.distinct_findings()]
        features = sum(each.features for each in self.enlisted.values())
        size = sum(len(each.saved) + each.added for each in self.enlisted.values())
        names = f": {', '.join(broken[:3])}" if broken else ""
        self._plan.show(
            f"{timedelta(seconds=round(seconds))}  {plural(calls, 'call')} ({calls / seconds:,.0f}/s),"
            f" {plural(features, 'feature')}, {plural(size, 'trace')} in the corpus,"
            f" {plural(len(broken), 'violation')}{names}"
        )
        return self.goes_on()

    def _save_failures(self) -> None:
        """At once, lest a kill lose them. One that this run saved gives way when a plainer one turns up."""
        current = {
            (each.clause, *each.trace): Trace(runner.contract.name, each.trace, each.clause.name)
            for runner in self._runners
            for each in chain(runner.distinct_findings(), runner.anomalies)
            if each.trace
        }
        with _writing(self._plan.folder):
            for key in current.keys() - self._failures.keys():
                self._failures[key] = [corpus.save_trace(to, current[key]) for to in (self._plan.folder, FAILURES)]
            for key in self._failures.keys() - current.keys():
                for path in set(self._failures.pop(key)) - self._files.keys():
                    path.unlink(missing_ok=True)

    def minimise(self) -> None:
        with _writing(self._plan.folder):
            for runner, progress in self.enlisted.items():
                for path in progress.redundant(self._plan.folder):
                    path.unlink(missing_ok=True)
                    self._removed[runner] += 1

    def conclude(self, *, is_complete: bool) -> None:
        is_partial = any(map(self._report.selection.gap, PHASES))
        for runner in self._runners:
            counts = {}
            if progress := self.enlisted.get(runner):
                removed = self._removed[runner]
                size = len(progress.saved) + progress.added - removed
                counts = {"features": progress.features, "corpus": size, "added": progress.added, "removed": removed}
                self._note_gaps(progress, is_stopped=runner.done or not is_complete)
            leave_to_check(runner)
            coverage = replace(Coverage.of(runner), campaign=counts)
            self._report.conclude(runner, coverage, is_complete=is_complete and not is_partial)

    def _note_gaps(self, progress: Progress, *, is_stopped: bool) -> None:
        runner, played, parts = progress.runner, progress.traces, []
        if left := len(progress.saved) - played["corpus"]:
            parts.append(f"{plural(left, 'trace')} of the corpus")
        if left := progress.tour_size - played["tour"]:
            parts.append(f"{plural(left, 'case')} of the tour")
        if is_stopped or not (played["walker"] or played["mutated"] or played["faults"]):
            parts.append("the search")
        why = "--minimise only replays the corpus" if self._plan.budget is None else NO_TIME
        runner.left_out |= dict.fromkeys(
            parts, Gap(Reason.ABANDONED, why_stopped(runner)) if is_stopped else Gap(Reason.OUT_OF_TIME, why)
        )
        own = [trace for trace in self._files.values() if trace.contract == runner.contract.name and not trace.clause]
        if unsuited := sum(not runner.suits(trace) for trace in own):
            runner.left_out[f"{unsuited:,} of the corpus's traces"] = inapplicable(
                "this target cannot run them; `replay` says why"
            )
