"""Plays the plans of each kind of fault on one runner, for as long as there is time."""

import math
import time
from collections import deque
from collections.abc import Callable
from functools import cached_property
from itertools import islice, takewhile

from leaseproof_fuzz.faults.dry_runs import DryRuns
from leaseproof_fuzz.faults.kinds import FaultKind
from leaseproof_fuzz.faults.running import schedule
from leaseproof_fuzz.faults.sweeps import TracePlan
from leaseproof_fuzz.gaps import Gap, Reason
from leaseproof_fuzz.phases import NO_TIME
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.shrink import joined
from leaseproof_spec.core.draw import Draw

_EAGER_FOLLOW_UPS = 4
_FIRST_TURN_SECONDS = 3
_OVERTIME = 3
"""A sweep may take this many times its budget, to run its minimum number of traces."""


class Sweeper:
    def __init__(self, runner: Runner, is_over: Callable[[], bool], *, has_overtime: bool) -> None:
        self._runner, self._is_over, self._has_overtime = runner, is_over, has_overtime
        self.draw = Draw.seeded(f"faults {runner.options.seed}")
        self.ended: set[FaultKind] = set()
        """A sweep ends at its first failure, since the rest of it would mostly show the same."""
        self.spare = 0.0
        """The seconds that earlier sweeps did not need."""
        self._played: set[int] = set()

    @cached_property
    def dry_runs(self) -> DryRuns:
        return DryRuns(self._runner)

    def first_turn(self, kind: FaultKind) -> None:
        """A kind with no share has no sweep, so it gets all its plans now."""
        queue = deque(kind.plans(self._runner, self.dry_runs, self.draw))
        if kind.share:
            self._play(kind, queue, kind.first_turn_size, time.monotonic() + _FIRST_TURN_SECONDS)
            self._runner.results.leave_out(
                kind.sweep_title,
                Gap(Reason.OUT_OF_TIME, "only its first turn was run; `check` does the rest, given time"),
            )
        else:
            self._play(kind, queue, math.inf, math.inf)

    def sweep(self, kind: FaultKind, seconds: float) -> None:
        runner, began = self._runner, time.monotonic()
        deadline = began + seconds + self.spare
        self.dry_runs.is_brief = False
        runner.results.make_up_for(kind.sweep_title)
        if kind not in self.ended:
            queue = deque(kind.plans(runner, self.dry_runs, self.draw))
            end = max(deadline, time.monotonic() + seconds / 2)  # the dry runs may have taken it all
            overtime = (_OVERTIME - 1) * seconds if self._has_overtime else 0
            self._play(kind, queue, kind.minimum, end + overtime)
            self._play(kind, queue, math.inf, end)
            if queue and not runner.done:
                left = f"{len(queue):,} more traces of {kind.title}"
                runner.results.leave_out(left, Gap(Reason.OUT_OF_TIME, f"{NO_TIME}; a larger --budget runs them"))
        self.spare = max(0, deadline - time.monotonic())

    def _play(self, kind: FaultKind, queue: deque[TracePlan], most: float, deadline: float) -> None:
        runner, follow_ups = self._runner, 0
        while queue and most > 0 and time.monotonic() < deadline and not (self._is_over() or runner.done):
            plans = self._next(queue, most)
            most -= len(plans)
            self.dry_runs.workload.begin()
            scenes = list(runner.suitable(plan.make() for plan in plans))
            scenes = [calls for calls in scenes if hash(repr(calls)) not in self._played]
            self._played.update(hash(repr(calls)) for calls in scenes if not plans[0].follow and kind.strikes)
            run = schedule(runner, joined(scenes), scenes) if scenes else None
            if scenes and not run:
                runner.results.leave_out(kind.stopped_title, Gap(Reason.REDUCED, "they would mostly show it again"))
                self.ended.add(kind)
                queue.clear()
            elif run and plans[0].follow:
                further = [each._replace(is_alone=True) for each in plans[0].follow(scenes[0], run)]
                # A store that recovers in many ways must not starve the rest of the sweep.
                for place, plan in enumerate(further):
                    queue.insert(place * (1 + follow_ups // _EAGER_FOLLOW_UPS) + follow_ups, plan)
                follow_ups += len(further)

    def _next(self, queue: deque[TracePlan], most: float) -> list[TracePlan]:
        """Making a schema on a server is slow, so there several plans share one. On files each gets a folder."""
        size = 1 if self.dry_runs.has_files else self.dry_runs.workload.scenes_per_folder
        shared = list(takewhile(lambda plan: not plan.is_alone, islice(queue, int(min(size, most)))))
        return [queue.popleft() for _ in range(len(shared) or 1)]
