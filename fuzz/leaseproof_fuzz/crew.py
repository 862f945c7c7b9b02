"""A phase's numbered traces, on several cores.

Processes that work together only screen traces. At the first that is not plainly sound they all stop, and it is judged
alone. So a seed gives the same failures on any number of cores, and copies of a target that upset each other raise
no alarm.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from leaseproof_fuzz.runner import Notes, Runner, Tally
from leaseproof_fuzz.target import Factory, TargetError, add_remark
from leaseproof_spec.core.calls import Call, Outcome
from leaseproof_spec.core.model import AnyContract

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Synchronized

Play: TypeAlias = Callable[[Runner, int, float], None]
"""Plays the traces of one number, up to a deadline. It must be fit to pickle."""

ENDLESS = 2**62
_MOST_LESSONS = 8
_UNREPEATED = (
    "A trace failed while several copies of the target were at work, and passed alone, so the search began again in "
    "one process. Either the copies share storage, and need --workers 1, or the target fails only now and then."
)
_next_number: "Synchronized[int]"


def count_with(counter: "Synchronized[int]") -> None:
    """Each process of a crew calls this first."""
    global _next_number
    _next_number = counter


def dismiss() -> None:
    """Each process stops after its trace. This takes no lock, as whoever held that may have been killed."""
    _next_number.get_obj().value = ENDLESS


def recall() -> None:
    _next_number.value = 0


def is_dismissed() -> bool:
    return bool(_next_number.get_obj().value >= ENDLESS)


def _take() -> int:
    lock = _next_number.get_lock()
    if not lock.acquire(timeout=5):
        return ENDLESS
    try:
        _next_number.get_obj().value = (number := _next_number.get_obj().value) + 1
    finally:
        lock.release()
    return number


class Crew(NamedTuple):
    pool: Executor
    helpers: int
    factory: Factory
    pace: float
    """What a second of theirs counts for."""


class _Job(NamedTuple):
    contract: AnyContract
    notes: Notes
    seed: int
    phase: str
    play: Play
    total: int
    deadline: float


class _Doubt(NamedTuple):
    number: int
    calls: Sequence[Call] = ()
    trouble: str = ""


class _Screen(Runner):
    suspect: Sequence[Call] = ()

    def _consult(self, calls: Sequence[Call], seen: Sequence[Outcome]) -> None:
        self.suspect, self.ended_by = list(calls), "a trace is in doubt"

    def work(self, job: _Job) -> _Doubt | None:
        self.phase, remarks = job.phase, list(self.target.remarks)
        while time.monotonic() < job.deadline and (number := _take()) < job.total:
            try:
                job.play(self, number, job.deadline)
            except TargetError as error:
                add_remark(self.target.remarks, str(error))
            trouble, self.target.remarks = self.target.remarks[len(remarks) :], list(remarks)
            if trouble or self.suspect:
                dismiss()
                return _Doubt(number, self.suspect, "".join(trouble[:1]))
        return None


def _help(factory: Factory, job: _Job) -> tuple[Tally, _Doubt | None]:
    with factory() as target:
        screen = _Screen(job.contract, target, seed=job.seed, notes=job.notes)
        doubt = screen.work(job)
        return screen.tally(), doubt


def _screen(runner: Runner, crew: Crew, play: Play, numbers: range, deadline: float) -> _Doubt:
    """The first number that has not been passed, and what was wrong with it if anything was."""
    job = _Job(runner.contract, runner.notes(), runner.seed, runner.phase, play, numbers.stop, deadline)
    screen = _Screen(job.contract, runner.target, seed=job.seed, notes=job.notes, on_progress=runner.on_progress)
    screen.calls, runner.calls, _next_number.value = runner.calls, 0, numbers.start
    doubts, futures = list[_Doubt | None](), []
    try:
        futures = [crew.pool.submit(_help, crew.factory, job) for _ in range(crew.helpers)]
        doubts.append(screen.work(job))
        for future in futures:
            tally, doubt = future.result()
            runner.add(tally)
            doubts.append(doubt)
        doubts.append(_Doubt(min(_next_number.value, numbers.stop)))
    except (BrokenExecutor, TargetError) as error:
        doubts = [_Doubt(numbers.start, trouble=str(error))]
    finally:
        dismiss()
        runner.add(screen.tally())
    return min(filter(None, doubts), key=lambda doubt: doubt.number)


def play_numbered(runner: Runner, play: Play, total: int = ENDLESS, seconds: float = math.inf) -> int:
    """How many of the numbers there was time for."""
    number, left = 0, seconds
    for _ in range(_MOST_LESSONS):
        crew, began = runner.crew, time.monotonic()
        if not crew or number >= total or left <= 0 or runner.done or runner.findings or runner.known:
            break
        doubt = _screen(runner, crew, play, range(number, total), began + left / crew.pace)
        number, left = doubt.number, left - (time.monotonic() - began) * crew.pace
        if doubt.trouble:
            runner.crew, left = None, seconds
            runner.left_out["a search on several cores"] = f"with several copies at work, {doubt.trouble}"
        elif doubt.calls:
            seen, allowed = runner.play(runner.walk(doubt.calls, observe=False))
            number += 1
            if len(allowed) == len(seen):
                runner.crew, number, left = None, 0, seconds
                add_remark(runner.target.remarks, _UNREPEATED)
    deadline = time.monotonic() + left
    while number < total and not runner.done and time.monotonic() < deadline:
        play(runner, number, deadline)
        number += 1
    return number
