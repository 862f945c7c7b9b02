"""A phase's numbered traces, on several cores.

Processes that work together only screen traces. At the first that is not plainly sound they all stop, and it is judged
alone. So a seed gives the same failures on any number of cores.
"""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from leaseproof_fuzz.findings import describe
from leaseproof_fuzz.gaps import inapplicable
from leaseproof_fuzz.interference import SHARED_STORAGE, copies_interfere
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
    seen: Sequence[Outcome] = ()
    trouble: str = ""


class _Screen(Runner):
    suspect: tuple[Sequence[Call], Sequence[Outcome]] = ((), ())

    def _consult(self, calls: Sequence[Call], seen: Sequence[Outcome]) -> None:
        self.suspect, self.ended_by = (list(calls), list(seen)), "a trace is in doubt"

    def work(self, job: _Job) -> _Doubt | None:
        self.phase, remarks = job.phase, list(self.target.remarks)
        while time.monotonic() < job.deadline and (number := _take()) < job.total:
            try:
                job.play(self, number, job.deadline)
            except TargetError as error:
                add_remark(self.target.remarks, str(error))
            trouble, self.target.remarks = self.target.remarks[len(remarks) :], list(remarks)
            if trouble or self.ended_by:
                dismiss()
                return _Doubt(number, *self.suspect, "".join(trouble[:1]))
        return None


def _help(factory: Factory, job: _Job) -> tuple[Tally, _Doubt | None]:
    with factory() as target:
        screen = _Screen(job.contract, target, seed=job.seed, notes=job.notes)
        doubt = screen.work(job)
        return screen.tally(), doubt


def _screen(runner: Runner, crew: Crew, play: Play, numbers: range, deadline: float) -> tuple[int, list[_Doubt]]:
    """The first number that has not been passed, and the traces in doubt, by number."""
    job = _Job(runner.contract, runner.notes(), runner.seed, runner.phase, play, numbers.stop, deadline)
    screen = _Screen(job.contract, runner.target, seed=job.seed, notes=job.notes, on_progress=runner.on_progress)
    screen.calls, runner.calls, _next_number.value = runner.calls, 0, numbers.start
    found = list[_Doubt | None]()
    try:
        futures = [crew.pool.submit(_help, crew.factory, job) for _ in range(crew.helpers)]
        found.append(screen.work(job))
        for future in futures:
            try:
                tally, doubt = future.result()
            except (BrokenExecutor, TargetError) as error:
                found.append(_Doubt(numbers.start, trouble=str(error)))
            else:
                runner.add(tally)
                found.append(doubt)
        reached = min(_next_number.value, numbers.stop)
    except BrokenExecutor as error:
        return numbers.start, [_Doubt(numbers.start, trouble=str(error))]
    finally:
        dismiss()
        runner.add(screen.tally())
    doubts = sorted(filter(None, found), key=lambda doubt: doubt.number)
    return doubts[0].number if doubts else reached, doubts


def _judge_alone(runner: Runner, crew: Crew, doubt: _Doubt) -> None:
    """What a worker saw is judged even if it does not happen again."""
    walk = runner.walk(doubt.calls, observe=False)
    breach = runner.oracle.breach(doubt.calls, doubt.seen)
    is_unrepeated = breach and not runner.oracle.breach(doubt.calls, runner.run(doubt.calls))
    if breach and is_unrepeated and copies_interfere(runner, crew.factory, doubt.calls):
        finding = describe(runner.oracle, doubt.calls, breach, minimal=False)
        runner.keep_anomaly(finding.unconfirmed(SHARED_STORAGE))
        runner.crew = None
    else:
        runner.assess(walk, doubt.seen)


def play_numbered(runner: Runner, play: Play, total: int = ENDLESS, seconds: float = math.inf) -> int:
    """How many of the numbers there was time for."""
    number, left = 0, seconds
    for _ in range(_MOST_LESSONS):
        crew, began = runner.crew, time.monotonic()
        if not crew or number >= total or left <= 0 or runner.done or runner.findings or runner.known:
            break
        number, doubts = _screen(runner, crew, play, range(number, total), began + left / crew.pace)
        left -= (time.monotonic() - began) * crew.pace
        for doubt in doubts:
            if doubt.calls and runner.crew and not runner.findings:
                _judge_alone(runner, crew, doubt)
        if troubles := [doubt.trouble for doubt in doubts if doubt.trouble]:
            runner.crew, left = None, seconds
            runner.left_out["a search on several cores"] = inapplicable(f"with several copies at work, {troubles[0]}")
        elif not runner.crew:
            number, left = 0, seconds  # what the copies passed together counts for nothing
        elif doubts:
            number += 1
    deadline = time.monotonic() + left
    while number < total and not runner.done and time.monotonic() < deadline:
        play(runner, number, deadline)
        number += 1
    return number
