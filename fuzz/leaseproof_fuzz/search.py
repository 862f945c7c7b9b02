"""Playing a phase's numbered traces, in this process or on several cores.

Workers only screen traces: they count those that plainly pass, and send back the first that does not. This process
then judges the one with the lowest number, alone. So a seed gives the same failures on any number of cores.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from leaseproof_engines.pool import is_stop_requested, map_lazily
from leaseproof_fuzz.checks import advice_after, check_trace
from leaseproof_fuzz.gaps import inapplicable
from leaseproof_fuzz.generation import AnyWalk
from leaseproof_fuzz.interference import SHARED_STORAGE, copies_interfere
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import TargetError
from leaseproof_fuzz.workers import Job, Workers, close_kept_target, job_for, kept_open, load, run_batch
from leaseproof_spec.core.calls import Call, Outcome

T = TypeVar("T")
Observation: TypeAlias = tuple[AnyWalk, Sequence[Outcome]]
Source: TypeAlias = Callable[[Runner, T, float], Iterable[Observation]]
"""Runs the traces of one item, such as a walk's number, up to a deadline. It judges none, and must be fit to pickle."""

ENDLESS = range(2**62)
_SEVERAL_CORES = "a search on several cores"
_MOST_ROUNDS = 8
"""Each new reading stops the workers. A target that keeps surprising them is quicker to search alone."""
_BATCH_SECONDS = 0.1
"""A batch that has been sent is not called back, so this is about how much work a suspect trace wastes."""
_BATCHES_AHEAD = 3


class _Suspect(NamedTuple):
    """A trace that a worker could not pass."""

    calls: Sequence[Call]
    seen: Sequence[Outcome]


class _Screened(NamedTuple):
    """What came of one batch."""

    passed: int
    seconds: float
    suspects: Sequence[_Suspect] = ()
    """They are all of one item, at which the batch stopped."""
    trouble: str = ""


@dataclass
class _Round:
    """What the workers did, from being started until they were stopped."""

    passed: int = 0
    """The items before the first suspect."""
    suspects: list[_Suspect] = field(default_factory=list)
    """Those of the lowest item that has any."""
    later_suspects: list[_Suspect] = field(default_factory=list)
    troubles: list[str] = field(default_factory=list)
    """What went wrong outside the contract's calls, such as a copy of the target that could not start."""

    @property
    def has_stopped(self) -> bool:
        return bool(self.suspects or self.troubles)

    def add(self, batch: _Screened) -> None:
        """Batches are added in the order of their items."""
        if not self.has_stopped:
            self.passed += batch.passed
        if self.suspects:
            self.later_suspects += batch.suspects
        else:
            self.suspects += batch.suspects
        if batch.trouble:
            self.troubles.append(batch.trouble)


def search(
    runner: Runner, source: Source[T], items: Sequence[T], seconds: float = math.inf, workers: Workers | None = None
) -> int:
    """Play the items in order. Gives how many there was time for."""
    played, left = 0, seconds
    later_suspects: list[_Suspect] = []
    for _ in range(_MOST_ROUNDS):
        if not (workers and can_use(workers, runner)) or played >= len(items) or left <= 0:
            break
        # The phase's seconds do not pay for starting the workers. If one has died, the screening reports that.
        with suppress(BrokenExecutor):
            workers.pool.run_on_each_worker(partial(load, workers.open_target, source, runner.contract))
        began = time.monotonic()
        screened = _screen(runner, workers, source, items[played:], began + left / workers.speedup)
        left -= (time.monotonic() - began) * workers.speedup
        played += screened.passed
        later_suspects += screened.later_suspects
        for suspect in screened.suspects:
            _judge_alone(runner, workers, suspect)
        if screened.troubles:
            why = f"with several copies at work, {screened.troubles[0]}"
            runner.results.leave_out(_SEVERAL_CORES, inapplicable(why))
            left = seconds
        if SHARED_STORAGE in runner.results.unconfirmed:
            played, left = 0, seconds  # what the copies passed together counts for nothing
        elif screened.suspects and not screened.troubles:
            played += 1
    deadline = time.monotonic() + left
    try:
        while played < len(items) and not runner.done and time.monotonic() < deadline:
            for walk, seen in source(runner, items[played], deadline):
                allowed = runner.judge(walk, seen)
                runner.search_past_known_failure(walk, seen, len(allowed), deadline)
            played += 1
    except (KeyboardInterrupt, TargetError) as error:
        for suspect in later_suspects:
            if not runner.results.sequential and (failure := check_trace(runner.oracle, *suspect)):
                runner.keep(failure.unconfirmed(advice_after(error)))
        raise
    # What a worker saw counts even if it did not happen again when its number came up.
    for suspect in later_suspects:
        if workers and runner.oracle.breach(*suspect):
            _judge_alone(runner, workers, suspect)
    return played


def can_use(workers: Workers, runner: Runner) -> bool:
    """Workers stop at every failure, so they are of no use on a target that is known to fail."""
    return can_run_copies(workers, runner) and not (runner.results.sequential or runner.known)


def can_run_copies(workers: Workers, runner: Runner) -> bool:
    results = runner.results
    copies_disturb = _SEVERAL_CORES in results.left_out or SHARED_STORAGE in results.unconfirmed
    return not (workers.pool.is_stopping or copies_disturb or runner.done)


def _screen(runner: Runner, workers: Workers, source: Source[T], items: Sequence[T], deadline: float) -> _Round:
    pool, screened, batch_size = workers.pool, _Round(), 1
    open_target = partial(kept_open, workers.open_target)

    def has_more(start: int) -> bool:
        return start < len(items) and time.monotonic() < deadline and not screened.has_stopped

    def jobs() -> Iterator[Job[_Screened]]:
        start = screened.passed
        while has_more(start):
            # Batches get smaller towards the end, so that the workers finish together.
            size = max(1, min(batch_size, (len(items) - start) // (8 * pool.size)))
            yield job_for(runner, open_target, partial(_screen_batch, source, items[start : start + size], deadline))
            start += size

    try:
        # A target may take longer to start than the phase has. Ours is running already, so it goes first.
        starting = [pool.submit(run_batch, job_for(runner, open_target, _start_target)) for _ in range(pool.size)]
        while has_more(screened.passed) and not all(future.done() for future in starting):
            screened.add(_screen_batch(source, [items[screened.passed]], deadline, runner))
        screened.troubles += filter(None, [future.result().value for future in starting])
        for result in map_lazily(pool, run_batch, jobs(), ahead=_BATCHES_AHEAD * pool.size):
            batch = result.value
            if not screened.has_stopped:  # any later batch is played again, and counted then
                runner.merge(result.end)
            screened.add(batch)
            if batch.passed:
                batch_size = min(2 * batch_size, math.ceil(_BATCH_SECONDS * batch.passed / batch.seconds))
        pool.run_on_each_worker(close_kept_target)  # an idle copy could disturb what this process does next
    except (BrokenExecutor, TargetError) as error:
        screened.troubles.append(str(error))
    return screened


def _start_target(runner: Runner) -> str:
    """Gives the trouble, if there is any."""
    try:
        runner.target.contracts()
    except TargetError as error:
        return str(error)
    return ""


def _screen_batch(source: Source[T], items: Sequence[T], deadline: float, runner: Runner) -> _Screened:
    began, passed, suspects, trouble = time.perf_counter(), 0, [], ""
    remarks = list(runner.target.remarks)
    try:
        for item in items:
            if time.monotonic() >= deadline or is_stop_requested():
                break
            for walk, seen in source(runner, item, deadline):
                if not runner.screen(walk, seen):
                    suspects.append(_Suspect(walk.calls, seen))
            if len(runner.target.remarks) > len(remarks):
                trouble = runner.target.remarks[len(remarks)]
            if suspects or trouble:
                break
            passed += 1
    except TargetError as error:
        trouble = str(error)
    runner.target.remarks = remarks  # another copy may have caused a new one; if not, it comes again when we are alone
    return _Screened(passed, time.perf_counter() - began, suspects, trouble)


def _judge_alone(runner: Runner, workers: Workers, suspect: _Suspect) -> None:
    """A failure that does not repeat is still a violation, unless copies of the target disturb each other."""
    if runner.results.sequential or SHARED_STORAGE in runner.results.unconfirmed:
        return
    calls, seen = suspect
    failure = check_trace(runner.oracle, calls, seen)
    passes_alone = failure and not runner.oracle.breach(calls, runner.run(calls))
    if failure and passes_alone and copies_interfere(runner, workers.open_target, calls):
        runner.keep(failure.unconfirmed(SHARED_STORAGE))
    else:
        runner.judge(runner.walk(calls, observe=False), seen)
