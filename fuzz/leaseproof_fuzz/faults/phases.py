"""A phase for each kind of fault. Each gets a short first turn, so that a plain bug of any kind shows early."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from leaseproof_fuzz.faults.helper import Helper
from leaseproof_fuzz.faults.kinds import FLAGS, KINDS, Kind
from leaseproof_fuzz.faults.random import random_trace
from leaseproof_fuzz.faults.running import judge_of, schedule
from leaseproof_fuzz.faults.sweeper import Sweeper
from leaseproof_fuzz.gaps import Gap, Reason, inapplicable
from leaseproof_fuzz.interference import excuse_interference
from leaseproof_fuzz.phases import LONG_CASE, SEARCH_SECONDS, Phase
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.shrink import supported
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
    if runner.has_news:
        return Gap(Reason.ABANDONED, "another violation would show here too; fix that first")
    return None


def _stores_outside(runner: Runner) -> bool:
    """A store that outlives its process, or shares its data, keeps that either in files or on a server."""
    return any(map(runner.model.has, ("durable", "crossProcessSafe", RESTART)))


class Faults:
    """The phases of one runner. `has_overtime` lets a sweep outlast its seconds, to get through its least plans."""

    def __init__(self, runner: Runner, *, shares_out: bool = False, has_overtime: bool = False) -> None:
        self._runner, self._shares_out, self._has_overtime = runner, shares_out, has_overtime
        self._sweeper = Sweeper(runner, self._is_over, has_overtime=has_overtime)
        self._helper: Helper | None = None
        self._stretch = 1.0
        self._kinds = KINDS if runner.generators.workload else ()

    def first_turns(self) -> list[Phase]:
        return [self._phase(kind, partial(self._first_turn, kind), 0) for kind in self._kinds]

    def sweeps(self) -> list[Phase]:
        swept = [self._phase(kind, partial(self._sweep, kind), kind.share) for kind in self._swept()]
        random = Phase("faults", "random faults", self._random, _RANDOM_SHARE, self._why_not_random)
        return [*swept, random] if swept else []

    def finish(self) -> None:
        if not self._helper:
            return
        self._helper.collect()
        assert self._runner.crew
        excuse_interference(self._runner, self._runner.crew.factory, self._helper.failed_before)
        for kind, seconds in self._helper.unfinished.items():
            if not self._runner.done:
                self._runner.phase = kind.name
                self._sweeper.sweep(kind, seconds)

    def note_unfinished(self) -> None:
        """However the run has ended: a kind whose sweep was stopped by a failure has not passed its other clauses."""
        runner = self._runner
        for kind in self._kinds:
            has_begun = kind.name in runner.traces and kind.title not in runner.left_out
            is_unswept = runner.done and self._helper and kind in self._helper.kinds
            if has_begun and (kind.stopped_title in runner.left_out or is_unswept):
                gap = Gap(Reason.ABANDONED, f"the search of {kind.title} stopped at the first failure", kind.name)
                runner.left_out |= dict.fromkeys(self._clauses(kind), gap)

    def _swept(self) -> list[Kind]:
        """The cheap ones first, as they pass their spare time on."""
        return sorted((kind for kind in self._kinds if kind.share), key=lambda kind: kind.share)

    def _is_over(self) -> bool:
        if self._helper:
            self._helper.poll()
        return self._runner.done

    def _clauses(self, kind: Kind) -> tuple[Clause, ...]:
        contract = self._runner.contract
        commits = [contract.commits.clause] if contract.commits and kind.name == "kills" else []
        return (*(getattr(contract.terms.sharing, name) for name in kind.clauses), *commits)

    def _phase(self, kind: Kind, play: Callable[[Runner, float | None], None], share: float) -> Phase:
        return Phase(kind.name, kind.title, play, share, partial(self._why_not, kind), self._clauses(kind), not share)

    def _why_not(self, kind: Kind, runner: Runner) -> Gap | None:
        if kind.needs and not any(map(runner.model.has, kind.needs)):
            if kind.name == "overlap":
                return inapplicable("no method is asynchronous, and the target does not declare threadSafe")
            return inapplicable(f"the target does not declare {kind.needs[0]}")
        if kind.name == "upgrade" and not (runner.target.scheduler and runner.target.scheduler.has_old):
            return inapplicable("no older version was given with --from")
        if kind.strikes == "sockets" and not _stores_outside(runner) and (gap := runner.selection.gap(kind.name)):
            return inapplicable(gap.why)
        return runner.left_out.get(kind.title) or why_no_faults(runner)

    def _why_not_random(self, runner: Runner) -> Gap | None:
        if not any(map(runner.model.has, FLAGS)):
            return inapplicable("the target does not declare durable")
        if runner.anomalies:
            return Gap(Reason.REDUCED, "a fault has been found already")
        return why_no_faults(runner)

    def _why_no_points(self, kind: Kind) -> Gap | None:
        """Why a fault that strikes at system calls has nowhere to strike, and whether that fails a promise."""
        survey, has = self._sweeper.survey, self._runner.model.has
        has_points = survey.has_files if kind.strikes == "files" else survey.has_sockets
        if not kind.strikes or has_points:
            return None
        if kind.name == "power":
            is_promised = has("powerSafe")
        elif survey.why_blind:
            is_promised = _stores_outside(self._runner) and survey.leaves_files == (kind.strikes == "files")
        else:
            is_promised = kind.strikes == "files" and not survey.has_sockets
        if survey.why_blind:
            why = survey.why_blind
        elif kind.strikes == "files":
            why = "a write touches no file in the case's folder (`dir`)"
        else:
            why = "a write sends nothing on a socket"
        return Gap(Reason.IMPOSSIBLE if is_promised else Reason.INAPPLICABLE, why)

    def _first_turn(self, kind: Kind, runner: Runner, seconds: float | None) -> None:
        survey = self._sweeper.survey
        if gap := self._why_no_points(kind):
            self._phase(kind, self._random, 0).leave_out(runner, gap)
            return
        if survey.why_blind and kind.name in ("kills", "races"):
            by_time = Gap(Reason.REDUCED, f"{survey.why_blind}, so they went by time")
            runner.left_out[f"{kind.title} at each system call"] = by_time
            if runner.contract.commits and kind.name == "kills":
                runner.left_out[runner.contract.commits.clause] = by_time
        if kind.name == "leaks" and not Path("/proc/self/fd").is_dir():
            runner.left_out["leaked descriptors"] = Gap(Reason.REDUCED, "this system has no /proc")
        if kind.name == "turns":
            for calls, doubt in survey.workload.doubts():
                _, failures = judge_of(runner).play(supported(runner.model, calls))
                if failures:
                    runner.target.remarks.append(doubt)
        self._sweeper.first_turn(kind)

    def _sweep(self, kind: Kind, runner: Runner, seconds: float | None) -> None:
        if not seconds:
            return
        if self._shares_out and kind.name != "restarts":  # a restart, which comes first, would strike the helper too
            self._shares_out = False
            self._share_out(seconds / kind.share)
        if not (self._helper and kind in self._helper.kinds):
            self._sweeper.sweep(kind, seconds * self._stretch)

    def _share_out(self, unit: float) -> None:
        runner = self._runner
        if not runner.crew or runner.known or runner.findings:
            return
        kinds = [kind for kind in self._swept() if kind.name != "restarts" and not self._why_not(kind, runner)]
        kinds = [kind for kind in kinds if not runner.selection.gap(kind.name)]
        # A server survives the death of its client with ease, so there the races get this process to themselves.
        own = ("races", "upgrade", "kills") if self._sweeper.survey.has_files else ("races", "upgrade")
        handed = [kind for kind in kinds if kind.name not in own and kind not in self._sweeper.ended]
        theirs, both = sum(kind.share for kind in handed), sum(kind.share for kind in kinds)
        if 0 < theirs < both:
            seconds = {kind: kind.share * unit * both / theirs for kind in handed}
            self._helper = Helper(runner, seconds, has_overtime=self._has_overtime)
            self._stretch = both / (both - theirs)

    def _random(self, runner: Runner, seconds: float | None) -> None:
        """Spare time comes here only from a budget above the default."""
        seconds = seconds or 0
        spare = self._sweeper.spare if seconds > _RANDOM_SHARE * SEARCH_SECONDS else 0
        deadline = time.monotonic() + seconds + spare
        while time.monotonic() < deadline and not (self._is_over() or runner.anomalies or runner.has_news):
            if calls := random_trace(runner, self._sweeper.draw):
                schedule(runner, calls)


def leave_to_check(runner: Runner) -> None:
    """For `fuzz` and `diff`."""
    left = Gap(Reason.REDUCED, "left to `leaseproof check`")
    for phase in (*Faults(runner).first_turns(), *([LONG_CASE] if runner.generators.long_case else [])):
        swept = tuple(clause for clause in phase.clauses if not runner.exercised[clause])
        phase._replace(clauses=swept).leave_out(runner, phase.why_not(runner) or left)
