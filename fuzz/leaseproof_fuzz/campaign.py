"""A search that remembers. All that it needs in order to resume is the corpus, which is written as it grows."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from leaseproof_engines.formats.trace import Trace
from leaseproof_fuzz import corpus
from leaseproof_fuzz.coverage import Feature, cover
from leaseproof_fuzz.jobs import Slice, SliceResult, as_parent, run_slice
from leaseproof_fuzz.phases import tour_traces
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.shrink import Calls
from leaseproof_fuzz.target import Factory, add_remark
from leaseproof_fuzz.workers import Job, JobResult, job_for, run_batch
from leaseproof_spec.core.calls import Call

_PARENTS_A_JOB = 60
_TRACES_A_JOB = 200


class CampaignWorkers(NamedTuple):
    """Where jobs run."""

    executor: Executor | None
    """None for this process."""
    size: int
    factory: Factory
    seconds: float
    """How long a job should be, for what it costs to start one."""


class ContractProgress:
    """A campaign's knowledge of one contract."""

    def __init__(self, runner: Runner, saved: Mapping[Path, Trace]) -> None:
        self.runner = runner
        self.saved = {path: trace for path, trace in saved.items() if not trace.clause and runner.suits(trace)}
        self.hits: Counter[Feature] = Counter()
        self.traces: Counter[str] = Counter()
        self.reached: dict[Path, tuple[frozenset[Feature], int]] = {}
        """By each file of the corpus, with its length."""
        self.added = 0
        self.seconds = 0.0
        self.running = 0
        self.unplayed: list[tuple[Path | None, Sequence[Call]]] = [(p, t.calls) for p, t in self.saved.items()]
        self._tour: list[tuple[Path | None, Sequence[Call]]] = [(None, c) for c in tour_traces(runner)]
        self.tour_size = len(self._tour)
        self._parents: dict[Feature, Calls | None] = {}

    @property
    def features(self) -> int:
        return len(self._parents)

    @property
    def is_replayed(self) -> bool:
        return self.traces["corpus"] >= len(self.saved)

    def job(self, factory: Factory, random: Random, seconds: float, seconds_left: float) -> Job[SliceResult]:
        """The corpus comes first. Then the tour takes turns with the search, until it is through."""
        queue = self.unplayed if self.unplayed or random.random() < 0.5 else self._tour
        given = queue[-_TRACES_A_JOB:]
        del queue[-_TRACES_A_JOB:]
        # The rarer a feature, the more often its trace is mutated.
        weights = {feature: 1 / self.hits[feature] for feature, calls in self._parents.items() if calls and not given}
        chosen = random.choices(list(weights), list(weights.values()), k=_PARENTS_A_JOB) if weights else []
        parents = [calls for feature in chosen if (calls := self._parents[feature])]
        work = Slice(set(self._parents), given, parents, random.getrandbits(48), seconds, seconds_left)
        return job_for(self.runner, factory, partial(run_slice, work))

    def take(self, finished: JobResult[SliceResult], keep: Callable[[Trace], None]) -> None:
        self.runner.merge(finished.end, adopts_readings=True)
        for remark in finished.remarks:
            add_remark(self.runner.target.remarks, remark)
        result = finished.value
        self.hits += result.hits
        self.traces += result.traces
        for path, calls in result.unplayed:
            queue = self.unplayed if path else self._tour
            queue.append((path, calls))
        for discovery in result.discoveries:
            if discovery.path:
                self.reached[discovery.path] = frozenset(discovery.reached), len(discovery.calls)
            elif discovery.reached.keys() <= self._parents.keys():
                continue  # another worker got there first
            else:
                keep(Trace(self.runner.contract.name, discovery.calls))
                self.added += 1
            for feature, steps in discovery.reached.items():
                if feature not in self._parents or steps < len(self._parents[feature] or discovery.calls):
                    self._parents[feature] = as_parent(discovery, feature)

    def redundant(self, folder: Path) -> list[Path]:
        """The folder's own files that reach nothing that the rest of them do not."""
        own = {path: each for path, each in self.reached.items() if path.parent == folder}
        spare = {path: each for path, each in own.items() if corpus.is_disposable(path, self.saved[path])}
        kept = {feature for path, (found, _) in own.items() if path not in spare for feature in found}
        return sorted(spare.keys() - cover(spare, kept))


class Campaign:
    def __init__(
        self,
        contracts: Sequence[ContractProgress],
        keep: Callable[[Trace], None],
        workers: CampaignWorkers,
        seed: int,
        on_result: Callable[[], bool],
    ) -> None:
        """`keep` saves a new trace. `on_result` says whether to go on."""
        self._contracts, self._keep, self._workers, self._on_result = contracts, keep, workers, on_result
        self._random = Random(seed)
        self._running: dict[Future[JobResult[SliceResult]], tuple[ContractProgress, float]] = {}
        self._goes_on = True
        for progress in contracts:
            self._random.shuffle(progress.unplayed)  # or a budget that is too short would always skip the same traces

    def run(self, budget: float | None) -> None:
        """With no budget, only replay the corpus."""
        deadline = time.monotonic() + (math.inf if budget is None else budget)
        # Short enough for each contract to get several turns.
        seconds = min(self._workers.seconds, (budget or math.inf) * self._workers.size / len(self._contracts) / 4)
        try:
            while True:
                while len(self._running) < self._workers.size and (left := deadline - time.monotonic()) > 0:
                    if not (progress := self._next(searches=budget is not None)):
                        break
                    self._start(progress, progress.job(self._workers.factory, self._random, min(seconds, left), left))
                if not self._running:
                    return
                self._collect()
        except KeyboardInterrupt:
            while self._running:
                self._collect()
            raise

    def _next(self, *, searches: bool) -> ContractProgress | None:
        """The one that has had least time. None searches before its corpus is through, or it would find that again."""
        ready = [
            progress
            for progress in self._contracts
            if self._goes_on and not progress.runner.done and (progress.unplayed or (searches and progress.is_replayed))
        ]
        return min(
            ready, key=lambda progress: progress.seconds + progress.running * self._workers.seconds, default=None
        )

    def _start(self, progress: ContractProgress, job: Job[SliceResult]) -> None:
        began = time.monotonic()
        if self._workers.executor:
            future = self._workers.executor.submit(run_batch, job)
        else:
            future = Future()
            future.set_result(run_batch(job))
        self._running[future] = progress, began
        progress.running += 1

    def _collect(self) -> None:
        for future in wait(self._running, return_when=FIRST_COMPLETED).done:
            (progress, began), result = self._running.pop(future), future.result()
            progress.running -= 1
            progress.seconds += time.monotonic() - began
            progress.take(result, self._keep)
            if not self._on_result():
                self._goes_on = False
            if result.value.interrupted:
                raise KeyboardInterrupt
