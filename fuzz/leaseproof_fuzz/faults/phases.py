"""A phase for each kind of fault. Each gets a short first turn, so that a plain bug of any kind shows early."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from functools import cached_property, partial
from itertools import islice, takewhile
from pathlib import Path
from typing import NamedTuple

from leaseproof_fuzz import crew
from leaseproof_fuzz.faults import sweeps
from leaseproof_fuzz.faults.random import random_trace
from leaseproof_fuzz.faults.running import judge_of, schedule
from leaseproof_fuzz.faults.survey import Survey
from leaseproof_fuzz.faults.sweeps import Plan
from leaseproof_fuzz.phases import LONG_CASE, NO_TIME, SEARCH_SECONDS, Phase
from leaseproof_fuzz.runner import Notes, Runner
from leaseproof_fuzz.shrink import joined, supported
from leaseproof_fuzz.target import Factory, TargetError, add_remark
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.faults import RESTART
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.terms import Clause


class Kind(NamedTuple):
    name: str
    title: str
    plans: Callable[[Runner, Survey, Draw], Sequence[Plan]]
    clauses: tuple[str, ...]
    """Fields of `Sharing`."""
    needs: tuple[str, ...]
    """One of these capabilities, if there are any."""
    first: int
    """How many plans its first turn has, whatever the budget."""
    share: float
    strikes: str = ""
    """What its points must be: "files" or "sockets"."""


_CONNECTION = ("connection_honest", "connection_recovers")
KINDS = (
    Kind("turns", "turns between processes", sweeps.turns, (), ("crossProcessSafe",), 6, 0.3),
    Kind("overlap", "overlapping calls", sweeps.overlap, ("overlap",), ("asynchronous", "threadSafe"), 12, 0.6),
    Kind("io", "I/O errors", sweeps.io_errors, ("io_honest", "io_recovers"), ("durable",), 14, 1.1, "files"),
    Kind("connections", "lost connections", sweeps.connections, _CONNECTION, (), 5, 0.7, "sockets"),
    Kind("races", "races", sweeps.races, ("linearizable",), ("crossProcessSafe",), 12, 1.5),
    Kind("kills", "kills", sweeps.kills, ("survives", "recovers"), ("durable",), 5, 1.3),
    Kind("power", "power cuts", sweeps.power, ("power",), ("durable",), 3, 0.7, "files"),
    Kind("upgrade", "an upgrade", sweeps.upgrade, ("upgrade",), ("durable",), 8, 0.7),
    Kind("restarts", "server restarts", sweeps.restarts, (), (RESTART,), 1, 0.2),
    Kind("leaks", "leaks", sweeps.leaks, (), (), 4, 0),
)  # fmt: skip
NAMES = (*(kind.name for kind in KINDS), "faults")
FLAGS = ("asynchronous", "threadSafe", "durable", "crossProcessSafe")
"""A target with none of these gets no random faults."""
_RANDOM_SHARE = 0.3
_EAGER_FOLLOW_UPS = 4
_FIRST_TURN_SECONDS = 3


_FOR_A_HELPER = ("turns", "overlap", "connections", "power", "io")


class _Swept(NamedTuple):
    notes: Notes
    traces: Counter[str]
    processes: Counter[str]
    left_out: Mapping[Clause | str, str]
    remarks: Sequence[str]


def why_no_faults(runner: Runner) -> str | None:
    factory, workload = runner.contract.exports.factory, runner.generators.workload
    if workload and (left_out := runner.model.unsupported.intersection(workload.storing)):
        return f"the target leaves out {min(left_out)}"
    if not (workload and all(map(runner.model.offers, workload.storing))):
        return f"the target does not declare {factory}"
    if not runner.target.scheduler:
        return "this needs a target that is given by its name or path"
    return "another violation would show here too; fix that first" if runner.has_news else None


class Faults:
    """What the phases of one runner share: the survey, what has been played, and the time that a sweep did not need."""

    def __init__(self, runner: Runner, *, shares_out: bool = False) -> None:
        self._runner, self._shares_out = runner, shares_out
        self._handed: list[Kind] = []
        self._helper: Future[_Swept] | None = None
        self._stretch = 1.0
        self._draw = Draw.seeded(f"faults {runner.seed}")
        self._ended: set[Kind] = set()
        self._played: set[int] = set()
        self._spare = 0.0
        self._kinds = KINDS if runner.generators.workload else ()

    @cached_property
    def _survey(self) -> Survey:
        return Survey(self._runner)

    def first_turns(self) -> list[Phase]:
        return [self._phase(kind, partial(self._first_turn, kind), 0) for kind in self._kinds]

    def sweeps(self) -> list[Phase]:
        """The cheap ones first, as they pass their spare time on."""
        kinds = sorted((kind for kind in self._kinds if kind.share), key=lambda kind: kind.share)
        swept = [self._phase(kind, partial(self._sweep, kind), kind.share) for kind in kinds]
        random = Phase("faults", "random faults", self._random, _RANDOM_SHARE, self._why_not_random)
        return [*swept, random] if kinds else []

    def _clauses(self, kind: Kind) -> tuple[Clause, ...]:
        contract = self._runner.contract
        commits = [contract.commits.clause] if contract.commits and kind.name == "kills" else []
        return (*(getattr(contract.terms.sharing, name) for name in kind.clauses), *commits)

    def _phase(self, kind: Kind, play: Callable[[Runner, float | None], None], share: float) -> Phase:
        return Phase(kind.name, kind.title, play, share, partial(self._why_not, kind), self._clauses(kind), not share)

    def _why_not(self, kind: Kind, runner: Runner) -> str | None:
        if kind.needs and not any(map(runner.model.has, kind.needs)):
            if kind.name == "overlap":
                return "no method is asynchronous, and the target does not declare threadSafe"
            return f"the target does not declare {kind.needs[0]}"
        if kind.name == "upgrade" and not (runner.target.scheduler and runner.target.scheduler.has_old):
            return "no older version was given with --from"
        return why_no_faults(runner) or runner.left_out.get(kind.title)

    def _why_not_random(self, runner: Runner) -> str | None:
        if not any(map(runner.model.has, FLAGS)):
            return "the target does not declare durable"
        return why_no_faults(runner) or ("a fault has been found already" if runner.anomalies else None)

    def _why_no_points(self, kind: Kind) -> str | None:
        if not kind.strikes or self._survey.why_blind:
            return self._survey.why_blind if kind.strikes else None
        if kind.strikes == "files":
            return None if self._survey.has_files else "a write touches no file in the case's folder"
        return None if self._survey.has_sockets else "a write sends nothing on a socket"

    def _first_turn(self, kind: Kind, runner: Runner, seconds: float | None) -> None:
        assert runner.target.scheduler
        if why := self._why_no_points(kind):
            self._phase(kind, self._random, 0).leave_out(runner, why)
            return
        if self._survey.why_blind and kind.name in ("kills", "races"):
            runner.left_out[f"{kind.title} at each system call"] = f"{self._survey.why_blind}, so they went by time"
        if kind.name == "leaks" and not Path("/proc/self/fd").is_dir():
            runner.left_out["leaked descriptors"] = "this system has no /proc"
        if kind.name == "turns":
            for calls, doubt in self._survey.workload.doubts():
                runner.target.remarks += [doubt] * bool(judge_of(runner).play(supported(runner.model, calls))[1])
        queue = deque(kind.plans(runner, self._survey, self._draw))
        deadline = time.monotonic() + (_FIRST_TURN_SECONDS if kind.share else math.inf)
        self._play(kind, queue, kind.first if kind.share else math.inf, deadline)
        if kind.share:
            runner.left_out[f"the sweep of {kind.title}"] = (
                "only its first turn was run; `check` does the rest, given time"
            )

    def _sweep(self, kind: Kind, runner: Runner, seconds: float | None) -> None:
        if not seconds:
            return
        if self._shares_out and kind.name != "restarts":  # a restart, which comes first, would strike the helper too
            self._share_out(seconds / kind.share)
        if kind in self._handed:
            return
        seconds *= self._stretch
        deadline = time.monotonic() + seconds + self._spare
        self._survey.is_brief = False
        runner.left_out.pop(f"the sweep of {kind.title}", None)
        if kind not in self._ended:
            queue = deque(kind.plans(runner, self._survey, self._draw))
            self._play(kind, queue, math.inf, max(deadline, time.monotonic() + seconds / 2))
            if queue and not runner.done:
                runner.left_out[f"{len(queue):,} more traces of {kind.title}"] = (
                    f"{NO_TIME}; a larger --budget runs them"
                )
        self._spare = max(0, deadline - time.monotonic())

    def _share_out(self, unit: float) -> None:
        """A crew that is still there has shown that copies of the target leave each other alone."""
        runner, self._shares_out = self._runner, False
        kinds = [kind for kind in self._kinds if kind.share and not self._why_not(kind, runner)]
        handed = [kind for kind in kinds if kind.name in _FOR_A_HELPER and kind not in self._ended]
        theirs, both = (sum(kind.share for kind in each if kind.name != "restarts") for each in (handed, kinds))
        if runner.crew and 0 < theirs < both and not (runner.known or runner.findings):
            self._handed, self._stretch = handed, both / (both - theirs)
            seconds = {kind.name: kind.share * unit * both / theirs for kind in handed}
            crew.recall()
            job = runner.crew.factory, runner.contract, runner.notes(counts=False), runner.seed, seconds
            self._helper = runner.crew.pool.submit(_sweep_elsewhere, *job, (runner.fail_fast, runner.fail_on_caution))

    def collect(self, *, waits: bool = True) -> None:
        """Take in what the helper has swept."""
        runner, helper = self._runner, self._helper
        if not (helper and (waits or helper.done())):
            return
        if runner.done:
            crew.dismiss()
        self._helper = None
        try:
            swept = helper.result()
        except (BrokenExecutor, TargetError) as error:
            runner.left_out |= {f"the sweep of {kind.title}": f"its worker failed: {error}" for kind in self._handed}
            return
        runner.absorb(swept.notes._replace(oracle=runner.oracle))
        runner.traces += swept.traces
        runner.processes += swept.processes
        for kind in self._handed:
            if kind.name in swept.traces:
                runner.left_out.pop(f"the sweep of {kind.title}", None)
        runner.left_out |= swept.left_out
        for remark in swept.remarks:
            add_remark(runner.target.remarks, remark)

    def _play(self, kind: Kind, queue: deque[Plan], most: float, deadline: float) -> None:
        """A sweep ends at its first failure, since the rest of it would mostly show the same."""
        runner, follow_ups = self._runner, 0
        while queue and most > 0 and time.monotonic() < deadline and not runner.done:
            self.collect(waits=False)
            plans = self._next(queue, most)
            most -= len(plans)
            self._survey.workload.begin()
            scenes = list(runner.suitable(plan.make() for plan in plans))
            scenes = [calls for calls in scenes if hash(repr(calls)) not in self._played]
            self._played.update(hash(repr(calls)) for calls in scenes if not plans[0].follow and kind.strikes)
            run = schedule(runner, joined(scenes), scenes) if scenes else None
            if scenes and not run:
                runner.left_out[f"{kind.title} after the first failure"] = "they would mostly show it again"
                self._ended.add(kind)
                queue.clear()
            elif run and plans[0].follow:
                further = [each._replace(is_alone=True) for each in plans[0].follow(scenes[0], run)]
                # A store that recovers in many ways must not starve the rest of the sweep.
                for place, plan in enumerate(further):
                    queue.insert(place * (1 + follow_ups // _EAGER_FOLLOW_UPS) + follow_ups, plan)
                follow_ups += len(further)

    def _next(self, queue: deque[Plan], most: float) -> list[Plan]:
        """A folder is cheap and a server's schema is dear, so there several plans share one."""
        size = 1 if self._survey.has_files else self._survey.workload.scenes_per_folder
        shared = list(takewhile(lambda plan: not plan.is_alone, islice(queue, int(min(size, most)))))
        return [queue.popleft() for _ in range(len(shared) or 1)]

    def _random(self, runner: Runner, seconds: float | None) -> None:
        """Spare time comes here only from a budget above the default."""
        seconds = seconds or 0
        deadline = time.monotonic() + seconds + (self._spare if seconds > _RANDOM_SHARE * SEARCH_SECONDS else 0)
        while time.monotonic() < deadline and not (runner.done or runner.anomalies or runner.has_news):
            if calls := random_trace(runner, self._draw):
                schedule(runner, calls)


class _Helper(Runner):
    @property
    def done(self) -> bool:
        return super().done or crew.is_dismissed()


def _sweep_elsewhere(
    factory: Factory,
    contract: AnyContract,
    notes: Notes,
    seed: int,
    seconds: Mapping[str, float],
    ends: tuple[bool, bool],
) -> _Swept:
    with factory() as target:
        runner = _Helper(contract, target, seed=seed, notes=notes, fail_fast=ends[0], fail_on_caution=ends[1])
        sweeps = [phase for phase in Faults(runner).sweeps() if phase.name in seconds]
        for phase in (phase for phase in sweeps if not runner.done):
            runner.phase = phase.name
            runner.traces[phase.name] += 0
            phase.play(runner, seconds[phase.name])
        return _Swept(runner.notes(), runner.traces, runner.processes, runner.left_out, target.remarks)


def leave_to_check(runner: Runner) -> None:
    """For `fuzz` and `diff`."""
    for phase in (*Faults(runner).first_turns(), *([LONG_CASE] if runner.generators.long_case else [])):
        swept = tuple(clause for clause in phase.clauses if not runner.exercised[clause])
        phase._replace(clauses=swept).leave_out(runner, "left to `leaseproof check`")
