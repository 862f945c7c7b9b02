"""A phase for each kind of fault. Each gets a short first turn, so that a plain bug of any kind shows early."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import partial
from pathlib import Path

from leaseproof_engines.pool import is_stop_requested
from leaseproof_fuzz.faults.kinds import FLAGS, KINDS, FaultKind
from leaseproof_fuzz.faults.random import random_trace
from leaseproof_fuzz.faults.running import checker_of, schedule
from leaseproof_fuzz.faults.sweeper import Sweeper
from leaseproof_fuzz.gaps import Gap, Reason, inapplicable
from leaseproof_fuzz.interference import excuse_interference
from leaseproof_fuzz.phases import LONG_CASE, SEARCH_SECONDS, Phase
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.search import can_use
from leaseproof_fuzz.shrink import supported
from leaseproof_fuzz.target import TargetError, add_remark
from leaseproof_fuzz.workers import JobResult, Workers, job_for, run_batch
from leaseproof_spec.core.faults import RESTART
from leaseproof_spec.core.terms import Clause

_RANDOM_SHARE = 0.3


def why_no_faults(runner: Runner) -> Gap | None:
    factory, workload = runner.contract.exports.factory, runner.generators.workload
    if workload and (left_out := runner.model.unsupported.intersection(workload.storing)):
        return inapplicable(f"the target leaves out {min(left_out)}")
    if not (workload and all(map(runner.model.offers, workload.storing))):
        return inapplicable(f"the target does not declare {factory}")
    if not runner.target.scheduler:
        return inapplicable("this needs a target that is given by its name or path")
    if runner.results.has_new_sequential_failure:
        return Gap(Reason.ABANDONED, "another violation would show here too; fix that first")
    return None


def _stores_outside(runner: Runner) -> bool:
    """A store that outlives its process, or shares its data, keeps that either in files or on a server."""
    return any(map(runner.model.has, ("durable", "crossProcessSafe", RESTART)))


class Faults:
    """The phases of one runner.

    With `workers`, one of them takes some of the sweeps, while this process makes the others. With `has_overtime`, a
    sweep may exceed its budget, to run a minimum number of traces.
    """

    def __init__(self, runner: Runner, workers: Workers | None = None, *, has_overtime: bool = False) -> None:
        self._runner, self._workers, self._has_overtime = runner, workers, has_overtime
        self._sweeper = Sweeper(runner, self._is_over, has_overtime=has_overtime)
        self._may_delegate = workers is not None
        self._delegated: dict[FaultKind, float] = {}
        """The sweeps that were sent to a worker, each with its seconds."""
        self._job: Future[JobResult[list[FaultKind]]] | None = None
        self._swept_by_worker: list[FaultKind] = []
        self._failed_alone: set[Clause] = set()
        self._stretch = 1.0
        """Our own sweeps get this many times their seconds, as the worker has freed some."""
        self._kinds = KINDS if runner.generators.workload else ()

    def first_turns(self) -> list[Phase]:
        return [self._phase(kind, partial(self._first_turn, kind), 0) for kind in self._kinds]

    def sweeps(self) -> list[Phase]:
        swept = [self._phase(kind, partial(self._sweep, kind), kind.share) for kind in self._swept()]
        random = Phase("faults", "random faults", self._random, _RANDOM_SHARE, self._why_not_random)
        return [*swept, random] if swept else []

    def finish(self) -> None:
        """Wait for the worker, and make any sweep that it could not."""
        if not (self._workers and self._delegated):
            return
        runner = self._runner
        if runner.done:
            self._workers.pool.request_stop()
        self._collect()
        excuse_interference(runner, self._workers.open_target, self._failed_alone)
        for kind, seconds in self._delegated.items():
            if kind not in self._swept_by_worker and not runner.done:
                with runner.in_phase(kind.name):
                    self._sweeper.sweep(kind, seconds)

    def note_unfinished(self) -> None:
        """However the run has ended: a kind whose sweep was stopped by a failure has not passed its other clauses."""
        runner = self._runner
        for kind in self._kinds:
            has_begun = kind.name in runner.results.traces and kind.title not in runner.results.left_out
            is_unswept = runner.done and kind in self._delegated
            if has_begun and (kind.stopped_title in runner.results.left_out or is_unswept):
                gap = Gap(Reason.ABANDONED, f"the search of {kind.title} stopped at the first failure", kind.name)
                for clause in self._clauses(kind):
                    runner.results.leave_out(clause, gap)

    def _swept(self) -> list[FaultKind]:
        """The cheap ones first, as they pass their spare time on."""
        return sorted((kind for kind in self._kinds if kind.share), key=lambda kind: kind.share)

    def _is_over(self) -> bool:
        if self._job and self._job.done():
            self._collect()
        return self._runner.done

    def _collect(self) -> None:
        job, self._job = self._job, None
        if not job:
            return
        with suppress(BrokenExecutor, TargetError):  # its sweeps are then made here
            result = job.result()
            self._runner.merge(result.end)
            self._swept_by_worker = result.value
            for remark in result.remarks:
                add_remark(self._runner.target.remarks, remark)

    def _clauses(self, kind: FaultKind) -> tuple[Clause, ...]:
        contract = self._runner.contract
        commits = [contract.concurrency.commits.clause] if contract.concurrency.commits and kind.name == "kills" else []
        return (*(getattr(contract.terms.sharing, name) for name in kind.clauses), *commits)

    def _phase(self, kind: FaultKind, play: Callable[[Runner, float | None], None], share: float) -> Phase:
        return Phase(kind.name, kind.title, play, share, partial(self._why_not, kind), self._clauses(kind), not share)

    def _why_not(self, kind: FaultKind, runner: Runner) -> Gap | None:
        if kind.needs and not any(map(runner.model.has, kind.needs)):
            if kind.name == "overlap":
                return inapplicable("no method is asynchronous, and the target does not declare threadSafe")
            return inapplicable(f"the target does not declare {kind.needs[0]}")
        if kind.name == "upgrade" and not (runner.target.scheduler and runner.target.scheduler.has_old):
            return inapplicable("no older version was given with --from")
        if (
            kind.strikes == "sockets"
            and not _stores_outside(runner)
            and (gap := runner.options.selection.gap(kind.name))
        ):
            return inapplicable(gap.why)
        return runner.results.left_out.get(kind.title) or why_no_faults(runner)

    def _why_not_random(self, runner: Runner) -> Gap | None:
        if not any(map(runner.model.has, FLAGS)):
            return inapplicable("the target does not declare durable")
        if runner.results.under_faults:
            return Gap(Reason.REDUCED, "a fault has been found already")
        return why_no_faults(runner)

    def _why_no_points(self, kind: FaultKind) -> Gap | None:
        """Why a fault that strikes at system calls has nowhere to strike, and whether that fails a promise."""
        dry_runs, has = self._sweeper.dry_runs, self._runner.model.has
        has_points = dry_runs.has_files if kind.strikes == "files" else dry_runs.has_sockets
        if not kind.strikes or has_points:
            return None
        if kind.name == "power":
            is_promised = has("powerSafe")
        elif dry_runs.why_blind:
            is_promised = _stores_outside(self._runner) and dry_runs.leaves_files == (kind.strikes == "files")
        else:
            is_promised = kind.strikes == "files" and not dry_runs.has_sockets
        if dry_runs.why_blind:
            why = dry_runs.why_blind
        elif kind.strikes == "files":
            why = "a write touches no file in the case's folder (`dir`)"
        else:
            why = "a write sends nothing on a socket"
        return Gap(Reason.IMPOSSIBLE if is_promised else Reason.INAPPLICABLE, why)

    def _first_turn(self, kind: FaultKind, runner: Runner, seconds: float | None) -> None:
        dry_runs = self._sweeper.dry_runs
        if gap := self._why_no_points(kind):
            self._phase(kind, self._random, 0).leave_out(runner, gap)
            return
        if dry_runs.why_blind and kind.name in ("kills", "races"):
            by_time = Gap(Reason.REDUCED, f"{dry_runs.why_blind}, so they went by time")
            runner.results.leave_out(f"{kind.title} at each system call", by_time)
            if runner.contract.concurrency.commits and kind.name == "kills":
                runner.results.leave_out(runner.contract.concurrency.commits.clause, by_time)
        if kind.name == "leaks" and not Path("/proc/self/fd").is_dir():
            runner.results.leave_out("leaked descriptors", Gap(Reason.REDUCED, "this system has no /proc"))
        if kind.name == "turns":
            for calls, doubt in dry_runs.workload.doubts():
                _, failures = checker_of(runner).play(supported(runner.model, calls))
                if failures:
                    runner.target.remarks.append(doubt)
        self._sweeper.first_turn(kind)

    def _sweep(self, kind: FaultKind, runner: Runner, seconds: float | None) -> None:
        if not seconds:
            return
        if self._may_delegate and kind.name != "restarts":  # a restart, which comes first, would strike the worker too
            self._may_delegate = False
            self._delegate(seconds / kind.share)
        if kind not in self._delegated:
            self._sweeper.sweep(kind, seconds * self._stretch)

    def _delegate(self, unit: float) -> None:
        runner, workers = self._runner, self._workers
        if not (workers and can_use(workers, runner)):
            return
        kinds = [kind for kind in self._swept() if kind.name != "restarts" and not self._why_not(kind, runner)]
        kinds = [kind for kind in kinds if not runner.options.selection.gap(kind.name)]
        # A server survives the death of its client with ease, so there the races get this process to themselves.
        own = ("races", "upgrade", "kills") if self._sweeper.dry_runs.has_files else ("races", "upgrade")
        handed = [kind for kind in kinds if kind.name not in own and kind not in self._sweeper.ended]
        theirs, both = sum(kind.share for kind in handed), sum(kind.share for kind in kinds)
        if 0 < theirs < both:
            self._delegated = {kind: kind.share * unit * both / theirs for kind in handed}
            self._failed_alone = runner.results.broken_clauses
            work = partial(_sweep_in_worker, self._delegated, self._has_overtime)
            with suppress(BrokenExecutor):
                self._job = workers.pool.submit(run_batch, job_for(runner, workers.open_target, work))
            self._stretch = both / (both - theirs)

    def _random(self, runner: Runner, seconds: float | None) -> None:
        """Spare time comes here only from a budget above the default."""
        seconds = seconds or 0
        spare = self._sweeper.spare if seconds > _RANDOM_SHARE * SEARCH_SECONDS else 0
        deadline = time.monotonic() + seconds + spare
        while time.monotonic() < deadline and not (
            self._is_over() or runner.results.under_faults or runner.results.has_new_sequential_failure
        ):
            if calls := random_trace(runner, self._sweeper.draw):
                schedule(runner, calls)


def _sweep_in_worker(seconds_by_kind: Mapping[FaultKind, float], has_overtime: bool, runner: Runner) -> list[FaultKind]:
    """Gives the kinds that it has swept."""
    sweeper, swept = Sweeper(runner, is_stop_requested, has_overtime=has_overtime), []
    # After an error, what was found still counts. The main process makes the other sweeps, and reports its own error.
    with suppress(TargetError):
        for kind, seconds in seconds_by_kind.items():
            if runner.done or is_stop_requested():
                break
            runner.results.add_phase(kind.name)
            with runner.in_phase(kind.name):
                sweeper.sweep(kind, seconds)
            swept.append(kind)
    return swept


def leave_to_check(runner: Runner) -> None:
    """For `fuzz` and `diff`."""
    left = Gap(Reason.REDUCED, "left to `leaseproof check`")
    for phase in (*Faults(runner).first_turns(), *([LONG_CASE] if runner.generators.long_case else [])):
        swept = tuple(clause for clause in phase.clauses if not runner.results.exercised[clause])
        phase._replace(clauses=swept).leave_out(runner, phase.why_not(runner) or left)
