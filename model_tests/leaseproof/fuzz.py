"""The work of `fuzz`: the saved failures, the fixed pass, and then a campaign over all the target's contracts."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from leaseproof.check import choose_contracts
from leaseproof.console import UsageError
from leaseproof.omissions import NO_TIME, PHASES, left_to_check, unsuited, why_stopped
from leaseproof.report import FAILURES, Coverage, Report
from leaseproof.text import plural
from leaseproof_fuzz import corpus
from leaseproof_fuzz.campaign import Campaign, Crowd, Front
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.jobs import Haul
from leaseproof_fuzz.kits import KITS
from leaseproof_fuzz.target import Target, add_remark
from leaseproof_spec.trace import Trace

DEFAULT_BUDGET = 60.0


@dataclass(frozen=True)
class Plan:
    budget: float | None
    """None to minimise the corpus."""
    folder: Path
    fail_fast: bool = False
    show: Callable[[str], None] = lambda text: None


def fuzz(report: Report, target: Target, contracts: Sequence[str], crowd: Crowd, plan: Plan) -> None:
    contracts = choose_contracts(target, contracts)
    report.expect(contracts)
    if plan.budget is None and not plan.folder.is_dir():
        raise UsageError(f"there is no corpus at {plan.folder}")
    saved = corpus.load([FAILURES, plan.folder])
    run, is_complete = _Run(report, plan, saved), False
    try:
        with _writing(plan.folder):
            plan.folder.mkdir(parents=True, exist_ok=True)
        run.prepare(
            [
                Examiner(KITS[name], target, strict=report.strict, fail_fast=plan.fail_fast, known=report.tolerates)
                for name in contracts
            ]
        )
        if run.goes_on():
            Campaign(run.fronts, run.keep, crowd, report.seed or 0, run.on_haul).run(plan.budget)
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
    def __init__(self, report: Report, plan: Plan, saved: Mapping[Path, Trace]) -> None:
        self._report, self._plan, self._saved = report, plan, saved
        self.fronts: list[Front] = []
        self._past_fixed: set[Front] = set()
        self._tour_sizes: dict[Front, int] = {}
        self._removed: Counter[Front] = Counter()
        self._failures: dict[tuple[object, ...], list[Path]] = {}
        self._began = time.monotonic()

    def goes_on(self) -> bool:
        return not (self._plan.fail_fast and any(front.examiner.has_news for front in self.fronts))

    def prepare(self, examiners: Sequence[Examiner]) -> None:
        kept = {path: trace for path, trace in self._saved.items() if FAILURES not in path.parents}
        self._tour_sizes = {Front(examiner, kept): len(examiner.tour_traces()) for examiner in examiners}
        self.fronts = list(self._tour_sizes)
        saved = [trace for path, trace in self._saved.items() if trace.clause or FAILURES in path.parents]
        failures = corpus.distinct([*self._report.evidence, *saved])
        phases: dict[str, Callable[[Examiner], None]] = {
            "saved": lambda examiner: examiner.retry(failures),
            "fixed": Examiner.fixed_pass,
        }
        for phase, play in phases.items():
            for front in filter(lambda _: self.goes_on(), self.fronts):
                self._plan.show(f"{front.examiner.kit.name}: {phase}")
                before = front.examiner.traces
                play(front.examiner)
                front.traces[phase] += front.examiner.traces - before
                if phase == "fixed" and not front.examiner.done:
                    self._past_fixed.add(front)
                self._save_failures()

    def keep(self, trace: Trace) -> None:
        with _writing(self._plan.folder):
            corpus.save_trace(self._plan.folder, trace)

    def on_haul(self, haul: Haul) -> bool:
        self._save_failures()
        fronts = self.fronts
        for remark in haul.remarks:
            add_remark(fronts[0].examiner.target.remarks, remark)
        seconds, calls = time.monotonic() - self._began, sum(front.examiner.calls for front in fronts)
        broken = [finding.clause.name for front in fronts for finding in front.examiner.distinct_findings()]
        self._plan.show(
            f"{timedelta(seconds=round(seconds))}  {plural(calls, 'call')} ({calls / seconds:,.0f}/s),"
            f" {plural(sum(front.features for front in fronts), 'feature')},"
            f" {plural(sum(len(front.saved) + front.added for front in fronts), 'trace')} in the corpus,"
            f" {plural(len(broken), 'violation')}{': ' * bool(broken)}{', '.join(broken[:3])}"
        )
        return self.goes_on()

    def _save_failures(self) -> None:
        """At once, lest a kill lose them. One that this run saved gives way when a plainer one turns up."""
        findings = [finding for front in self.fronts for finding in front.examiner.distinct_findings()]
        current = {(each.clause, *each.calls): Trace(each.contract, each.calls, each.clause.name) for each in findings}
        with _writing(self._plan.folder):
            for key in current.keys() - self._failures.keys():
                self._failures[key] = [corpus.save_trace(to, current[key]) for to in (self._plan.folder, FAILURES)]
            for key in self._failures.keys() - current.keys():
                for path in set(self._failures.pop(key)) - self._saved.keys():
                    path.unlink(missing_ok=True)

    def minimise(self) -> None:
        with _writing(self._plan.folder):
            for front in self.fronts:
                for path in front.redundant(self._plan.folder):
                    path.unlink(missing_ok=True)
                    self._removed[front] += 1

    def conclude(self, *, is_complete: bool) -> None:
        for front in self.fronts:
            examiner, removed = front.examiner, self._removed[front]
            size = len(front.saved) + front.added - removed
            counts = {"features": front.features, "corpus": size, "added": front.added, "removed": removed}
            coverage = replace(Coverage.of(examiner, dict(+front.traces)), campaign=counts)
            coverage = coverage.without(self._left_out(front, is_complete=is_complete))
            self._report.conclude(examiner, coverage, is_complete=is_complete)

    def _left_out(self, front: Front, *, is_complete: bool) -> dict[str, str]:
        examiner, played, parts = front.examiner, front.traces, []
        is_stopped = examiner.done or not is_complete
        if front not in self._past_fixed:
            parts.append(PHASES["fixed"])
        if left := len(front.saved) - played["corpus"]:
            parts.append(f"{plural(left, 'trace')} of the corpus")
        if left := self._tour_sizes[front] - played["tour"]:
            parts.append(f"{plural(left, 'case')} of the tour")
        if is_stopped or not (played["walker"] or played["mutated"]):
            parts.append("the search")
        why = "--minimise only replays the corpus" if self._plan.budget is None else NO_TIME
        found = dict.fromkeys(parts, why_stopped(examiner) if is_stopped else why)
        return found | left_to_check(examiner) | unsuited(examiner, [*self._report.evidence, *self._saved.values()])
