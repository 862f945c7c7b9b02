"""Sends the calls that one process makes together, and collects their answers.

A call's interval runs from just before its request is written to just after its answer is read. That can only be wider
than the truth, so it can hide a violation but never invent one.
"""

import os
import signal
import time
from typing import Any, NamedTuple

from leaseproof.targets.channel import NoAnswerError
from leaseproof.tracing.processes import TargetProcess
from leaseproof.tracing.tracer import CallWatch
from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_spec.core.calls import Call, Fault, Outcome, Raised, Stopped
from leaseproof_spec.core.faults import CLOSE, KILL, MOMENT, MOMENTS, PAUSE, REOPEN


class Answer(NamedTuple):
    outcome: Outcome
    time: float
    """When it was read, by `time.monotonic`."""
    turns: int | None = None
    """How many turns the call took, if the host counts them. Another call can be started at any of its turns."""
    during_pause: bool = False
    """Whether another call was paused when it came."""


class CallBatch:
    """The calls that one process makes together. A fault is injected only into a batch of one call."""

    def __init__(
        self, process: TargetProcess, contract: str, calls: dict[int, Call], watch: CallWatch, seconds: float
    ) -> None:
        """The keys of `calls` are their indices in the trace. `seconds` is how long to wait for each answer."""
        self.process = process
        self.calls = calls
        self.watch = watch
        self.seconds = seconds
        self.first = next(iter(calls.values()))
        self.answers: dict[int, Answer] = {}
        self.start = 0.0
        self.deadline = 0.0
        self._is_stopped = False
        """Whether we have paused the process with SIGSTOP, and not through the tracer."""
        self._requests: list[dict[str, Any]] = []
        """A reopen or a close is no call of the protocol. These are its requests that have no answer yet."""
        if self.first.op in (REOPEN, CLOSE) and process.is_open:
            self._requests.append({"close": contract, "dir": watch.folder.path, "keep": True})
        if self.first.op == REOPEN:
            self._requests.append({"open": contract, "dir": watch.folder.path})

    @property
    def is_paused(self) -> bool:
        is_held = self._is_stopped or (self.watch.held and self.watch.struck)
        return bool(is_held) and len(self.answers) < len(self.calls)

    @property
    def is_running(self) -> bool:
        return len(self.answers) < len(self.calls) and not self.is_paused

    @property
    def progress(self) -> int:
        """A number that grows as the calls get further.

        Points on a file count once for each kind, so polling a lock adds none.
        """
        return len({point.kind if point.where else point for point in list(self.watch.points)})

    def send(self, usual_seconds: float) -> None:
        """Start the calls. `usual_seconds` is how long such a call usually takes."""
        self.process.watch(self.watch)
        self.start = time.monotonic()
        self.deadline = self.start + self.seconds
        if self._requests:
            self.process.peer.request(self._requests[0])
        elif len(self.calls) == 1:
            self.process.peer.send_together([self.first.plain])
        else:
            self.process.peer.send_together([call.plain._replace(overlap=call.overlap) for call in self.calls.values()])
        if self.watch.fault and self.watch.fault.at == MOMENT:
            self._strike_by_time(self.watch.fault, usual_seconds)

    def _strike_by_time(self, fault: Fault, usual_seconds: float) -> None:
        """Kill or pause the process after a fraction of the call's usual time. This needs no tracer."""
        while time.monotonic() < self.start + usual_seconds * fault.nth / MOMENTS:
            os.sched_yield()  # a sleep overshoots by more than a whole write can take
        if self.process.peer.is_readable():
            return  # the call has already returned
        self.watch.struck = FaultPoint(MOMENT, fault.nth)
        self._is_stopped = fault.kind == PAUSE
        if fault.kind == KILL:
            self.process.kill()
        else:
            self.process.peer.signal(signal.SIGSTOP)

    def resume(self) -> None:
        if self._is_stopped:
            self._is_stopped = False
            self.process.peer.signal(signal.SIGCONT)
        elif self.process.tracer:
            self.process.tracer.resume()
        self.deadline = time.monotonic() + self.seconds

    def poll(self, *, during_pause: bool) -> None:
        """Take the answers that have come. If the process has hung or died, that answers every call that is left."""
        peer = self.process.peer
        steps = list(self.calls)
        while len(self.answers) < len(steps):
            is_readable = peer.is_readable()
            if not is_readable and time.monotonic() <= self.deadline:
                return
            try:
                answer = peer.answer(1 if is_readable else 0)
            except NoAnswerError as error:
                # The peer was given no time, since the waiting was done here. Name the real limit.
                stop = Stopped(error.hung, str(error).replace("within 0 s", f"within {self.seconds:g} s", 1))
                self.answers = dict.fromkeys(steps, Answer(stop, time.monotonic(), None, during_pause)) | self.answers
                return
            self.deadline = time.monotonic() + self.seconds
            if self._requests:
                self._take_open_or_close(answer, steps[0], during_pause)
                continue
            index = answer.get("index") if len(steps) > 1 else 0
            if type(index) is not int or index not in range(len(steps)) or steps[index] in self.answers:
                raise peer.protocol_error('each answer to "together" has the "index" of its call, from 0')
            turns = answer["turns"] if type(answer.get("turns")) is int else None
            self.answers[steps[index]] = Answer(peer.parse_outcome(answer), time.monotonic(), turns, during_pause)

    def _take_open_or_close(self, answer: dict[str, Any], step: int, during_pause: bool) -> None:
        """Take the answer to a request to close or to open, and send the next request if there is one.

        The contracts say nothing of a `close()` that throws, so only an opening can fail.
        """
        request = self._requests.pop(0)
        error_text = answer.get("error") if "open" in request else None
        self.process.is_open = self.first.op == REOPEN and not self._requests and error_text is None
        if self._requests:
            self.watch.has_replied = False  # that was only the closing half of a reopen
            if self.process.tracer and not self.watch.struck:
                self.process.tracer.resume()
            self.process.peer.request(self._requests[0])
        else:
            outcome = None if error_text is None else Raised(None, _error_line(str(error_text)))
            self.answers[step] = Answer(outcome, time.monotonic(), None, during_pause)


def _error_line(error_text: str) -> str:
    """Our hosts give a heading and a traceback. After the heading, the first line that is not indented is the error."""
    lines = [line for line in error_text.splitlines()[1:] if line[:1].strip()]
    return lines[0] if lines else error_text
