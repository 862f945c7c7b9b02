"""Calls that are under way together: start them, hold one at its pause while the others run, and collect answers.

A call's span runs from just before its request is written to just after its answer is read. That can only be wider
than the truth, so it can hide a fault but never invent one.
"""

import os
import select
import signal
import time
from collections.abc import Container, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from leaseproof.targets.channel import NoAnswerError
from leaseproof.tracing import procfs
from leaseproof.tracing.processes import Process
from leaseproof.tracing.tracer import Watch
from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_spec.core.calls import Call, Outcome, Raised, Stopped
from leaseproof_spec.core.faults import CLOSE, KILL, MOMENT, MOMENTS, PAUSE, REOPEN

_LONGEST_PAUSE = 0.5
"""Far shorter than any rule for a stale lock."""


class Answer(NamedTuple):
    outcome: Outcome
    time: float
    turns: int | None = None
    during_pause: bool = False


class Batch:
    """The calls that one process makes together. Only a lone call has a fault."""

    def __init__(self, process: Process, contract: str, calls: dict[int, Call], watch: Watch, seconds: float) -> None:
        """`calls` are by step."""
        self.process, self.calls, self.watch, self.seconds = process, calls, watch, seconds
        self.first = next(iter(calls.values()))
        self.answers: dict[int, Answer] = {}
        self.start = self.deadline = 0.0
        self._is_stopped = False
        self._requests: list[dict[str, Any]] = []
        if self.first.op in (REOPEN, CLOSE) and process.is_open:
            self._requests.append({"close": contract, "dir": watch.folder, "keep": True})
        if self.first.op == REOPEN:
            self._requests.append({"open": contract, "dir": watch.folder})

    @property
    def is_paused(self) -> bool:
        is_held = self._is_stopped or (self.watch.held and self.watch.struck)
        return bool(is_held) and len(self.answers) < len(self.calls)

    @property
    def is_running(self) -> bool:
        return len(self.answers) < len(self.calls) and not self.is_paused

    @property
    def progress(self) -> int:
        """A call that polls a lock reaches no new kind of point."""
        return len({point.kind if point.where else point for point in list(self.watch.points)})

    def send(self, usual: float) -> None:
        """`usual` is how long such a call takes."""
        peer, fault = self.process.peer, self.watch.fault
        self.process.watch(self.watch)
        self.start = time.monotonic()
        self.deadline = self.start + self.seconds
        if self._requests:
            peer.request(self._requests[0])
        else:
            is_lone = len(self.calls) == 1
            peer.send_together(
                [c.plain if is_lone else c.plain._replace(overlap=c.overlap) for c in self.calls.values()]
            )
        if fault and fault.at == MOMENT:
            while time.monotonic() < self.start + usual * fault.nth / MOMENTS:
                os.sched_yield()  # a sleep overshoots by more than a whole write can take
            if not peer.is_readable():
                self.watch.struck, self._is_stopped = FaultPoint(MOMENT, fault.nth), fault.kind == PAUSE
                if fault.kind == KILL:
                    self.process.kill()
                else:
                    peer.signal(signal.SIGSTOP)

    def resume(self) -> None:
        if self._is_stopped:
            self._is_stopped = False
            self.process.peer.signal(signal.SIGCONT)
        elif self.process.tracer:
            self.process.tracer.resume()
        self.deadline = time.monotonic() + self.seconds

    def poll(self, *, during_pause: bool) -> None:
        peer, steps = self.process.peer, list(self.calls)
        while len(self.answers) < len(steps) and (
            (is_readable := peer.is_readable()) or time.monotonic() > self.deadline
        ):
            try:
                answer = peer.answer(1 if is_readable else 0)
            except NoAnswerError as error:
                stop = Stopped(error.hung, str(error).replace("within 0 s", f"within {self.seconds:g} s", 1))
                self.answers = dict.fromkeys(steps, Answer(stop, time.monotonic(), None, during_pause)) | self.answers
                return
            self.deadline = time.monotonic() + self.seconds
            if self._requests:
                self._take_opening(answer, steps[0], during_pause)
                continue
            index = answer.get("index") if steps[1:] else 0
            if type(index) is not int or index not in range(len(steps)) or steps[index] in self.answers:
                raise peer.protocol_error('each answer to "together" has the "index" of its call, from 0')
            turns = answer["turns"] if type(answer.get("turns")) is int else None
            self.answers[steps[index]] = Answer(peer.parse_outcome(answer), time.monotonic(), turns, during_pause)

    def _take_opening(self, answer: dict[str, Any], step: int, during_pause: bool) -> None:
        """The contracts say nothing of a `close()` that throws, so only an opening can fail."""
        trouble = answer.get("error") if "open" in self._requests.pop(0) else None
        self.process.is_open = self.first.op == REOPEN and not self._requests and trouble is None
        if self._requests:
            self.watch.has_replied = False  # that was only the closing half of a reopen
            if self.process.tracer and not self.watch.struck:
                self.process.tracer.resume()
            self.process.peer.request(self._requests[0])
        else:
            outcome = None if trouble is None else Raised(None, _gist(str(trouble)))
            self.answers[step] = Answer(outcome, time.monotonic(), None, during_pause)


def _gist(trouble: str) -> str:
    """Our hosts give a heading and a traceback. The line that is not indented is the error."""
    lines = [line for line in trouble.splitlines()[1:] if line[:1].strip()]
    return lines[0] if lines else trouble


class Dispatcher:
    """Runs batches. A tracer's thread wakes it when a pause begins."""

    def __init__(self) -> None:
        self._alarm, self._bell = os.pipe()
        self._usual: dict[str, float] = {}

    def wake(self) -> None:
        with suppress(OSError):
            os.write(self._bell, b".")

    def run(self, batches: Sequence[Batch], care: float, lock_free: Container[str]) -> None:
        """Paused calls go on in the order of their steps, each once the rest have returned or seem blocked."""
        for count, batch in enumerate(batches, 1):
            if batch.first.overlap == "return":
                self._wait(batches[: count - 1], care, lock_free)
            batch.send(self._usual.get(batch.first.op, 0.001))
            if batch.watch.fault and batch.watch.fault.kind == PAUSE:
                self._wait(batches[:count], care, lock_free)
        self._wait(batches, care, lock_free)
        while paused := [batch for batch in batches if batch.is_paused]:
            paused[0].resume()
            self._wait(batches, care, lock_free)
        if len(batches) == len(batches[0].calls) == 1 and not batches[0].watch.fault:
            op, took = batches[0].first.op, time.monotonic() - batches[0].start
            usual = self._usual.get(op, took)
            self._usual[op] = usual + (min(took, 2 * usual) - usual) / 4

    def _wait(self, batches: Sequence[Batch], care: float, lock_free: Container[str]) -> None:
        began = moved = time.monotonic()
        progress = 0
        while running := [batch for batch in batches if batch.is_running]:
            is_paused = any(batch.is_paused for batch in batches)
            waited = [self._alarm, *(batch.process.peer.fileno() for batch in running)]
            if self._alarm in select.select(waited, [], [], 0.001 if is_paused else 0.02)[0]:
                os.read(self._alarm, 64)
            for batch in running:
                batch.poll(during_pause=is_paused)
            if not is_paused or any(batch.first.op in lock_free for batch in running):
                began = moved = time.monotonic()
                continue
            now, before, progress = time.monotonic(), progress, sum(batch.progress for batch in running)
            moved = moved if progress == before else now
            quiet = care * (0.003 + max(self._usual.get(batch.first.op, 0.005) for batch in running))
            is_blocked = now > moved + quiet and not any(procfs.is_running(batch.process.pid) for batch in running)
            if is_blocked or now > min(moved + 10 * quiet, began + _LONGEST_PAUSE):
                return

    def close(self) -> None:
        os.close(self._alarm)
        os.close(self._bell)
