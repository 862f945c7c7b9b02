"""Plays traces with faults on processes of a target."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import NamedTuple

from leaseproof.targets.channel import NoAnswerError
from leaseproof.targets.peer import Peer, Spawn
from leaseproof.targets.process_tree import ProcessTree, kill_trees
from leaseproof.targets.scratch import Scratch
from leaseproof.tracing import seccomp
from leaseproof.tracing.batches import Dispatcher
from leaseproof.tracing.case import Case, Means
from leaseproof.tracing.controls import Controls, Played
from leaseproof.tracing.processes import Processes, StartError
from leaseproof.tracing.wording import WAYS_OUT
from leaseproof_fuzz.faults.scheduler import FaultRun, Timeouts
from leaseproof_fuzz.target import Target, TargetError, add_remark
from leaseproof_spec.core.calls import Call, Fault, Raised
from leaseproof_spec.core.contract import UnfitTraceError
from leaseproof_spec.core.faults import CUTS, ERRORS, KILL, MOMENT, OLD, POWER_CUTS, RESTART
from leaseproof_spec.core.model import AnyModel

_RESTART_SECONDS = 120
_LEAST_TRIES, _MOST_TRIES, _TRYING_SECONDS = 3, 30, 20
"""For a trace that fails while signals interrupt its system calls."""


class _Pools(NamedTuple):
    new: Processes
    old: Processes | None


class ProcessScheduler:
    def __init__(
        self,
        target: Target,
        spawn: Spawn,
        old: Spawn | None,
        recovery: float,
        timeout: float,
        log: Callable[[str], None] | None = None,
    ) -> None:
        self.timeouts = Timeouts(timeout, recovery)
        self._target, self._spawn, self._log = target, spawn, log
        self._dispatcher = Dispatcher()
        self._traced, self._untraced = self._pools(old, is_traced=True), self._pools(old, is_traced=False)
        self._controls = Controls()
        self._operators: list[ProcessTree] = []
        self._operator: Peer | None = None
        """Calls `restartServer`. It is not traced, since a server that it starts would inherit the filter."""
        self._scratch = Scratch()

    def _pools(self, old: Spawn | None, *, is_traced: bool) -> _Pools:
        pool = partial(Processes, on_pause=self._dispatcher.wake, is_traced=is_traced)
        return _Pools(pool(self._spawn), pool(old) if old else None)

    @property
    def why_blind(self) -> str | None:
        return seccomp.why_unavailable()

    @property
    def has_old(self) -> bool:
        return self._traced.old is not None

    def why_unfit(self, calls: Sequence[Call]) -> str | None:
        if self.why_blind and any(c.fault and c.fault.at != MOMENT and c.fault != Fault(KILL) for c in calls):
            return f"its fault cannot be injected: {self.why_blind}"
        if not self.has_old and any(call.by == OLD for call in calls):
            return "it starts on an older version; give that with --from"
        return None

    def run(
        self, model: AnyModel, calls: Sequence[Call], timeouts: Timeouts, explains: Callable[[FaultRun], bool]
    ) -> FaultRun:
        if why := self.why_unfit(calls):
            raise UnfitTraceError(why)
        played = self._play_uninterrupted(model, calls, timeouts, explains)

        def play_control(steps: Sequence[Call], *, is_traced: bool) -> Played:
            self.restart()
            return self._play(model, steps, timeouts, explains, is_traced=is_traced, log=None)

        if not self.why_blind:
            self._controls.require_tracer_innocent(calls, played, play_control, explains)
        if played.start_error:
            raise played.start_error
        return played.run

    def _play_uninterrupted(
        self, model: AnyModel, calls: Sequence[Call], timeouts: Timeouts, explains: Callable[[FaultRun], bool]
    ) -> Played:
        """A run that fails is discarded if a signal interrupted a system call which was waiting for the tracer.

        The store may have hidden the EINTR: `os.path.exists` turns it into False. A run that passes is still a pass.
        """
        deadline = time.monotonic() + _TRYING_SECONDS
        for tries in range(1, _MOST_TRIES + 1):
            played = self._play(model, calls, timeouts, explains, is_traced=True, log=self._log)
            if not played.was_interrupted or not played.has_failed(explains):
                return played
            self.restart()
            if tries >= _LEAST_TRIES and time.monotonic() > deadline:
                break
        raise TargetError(
            f"a trace failed {tries} times, but each time a signal had interrupted a system call that was waiting for "
            "leaseproof's tracer. That can give the store an EINTR which it would never see otherwise, so this is no "
            f"verdict. Stop the store's timer signal or profiler, or install its handler with SA_RESTART. {WAYS_OUT}"
        )

    def _play(
        self,
        model: AnyModel,
        calls: Sequence[Call],
        timeouts: Timeouts,
        explains: Callable[[FaultRun], bool],
        *,
        is_traced: bool,
        log: Callable[[str], None] | None,
    ) -> Played:
        new, old = self._traced if is_traced else self._untraced
        faults = [call.fault for call in calls if call.fault]
        if not any(each.kind in (*ERRORS, *CUTS) for each in faults):
            new.drop_scarred()
        if any(call.op == RESTART for call in calls):
            self._start_operator()
        is_deadly = any(each.kind in (KILL, *POWER_CUTS) for each in faults)
        new.prepare(len({call.by for call in calls} - {OLD}) + 2 * is_deadly)
        with self._scratch.folder() as folder:
            means = Means(self._dispatcher, new, old, self._restart_server, log)
            case = Case(means, model, calls, folder, timeouts, explains)
            try:
                run = case.play()
                run.leaves_files = any(files for _, _, files in os.walk(folder))
                # After an ENOSPC of our own making, the store's errors say nothing about the real disk.
                is_injected = any(each.kind in ("ENOSPC", "short-write") for each in faults)
                self._scratch.disk_space.require(
                    op.outcome for op in (case.before_faults if is_injected else run.history)
                )
                return Played(run, case.before_faults, case.was_interrupted)
            except StartError as error:
                self._scratch.disk_space.require([Raised(None, str(error))])
                return Played(FaultRun(), [], case.was_interrupted, error)
            finally:
                case.vacate()
                if case.has_spoilt_processes:
                    self.restart()
                    self._target.restart()
                self._destroy(new, model.contract.name, folder)

    def _destroy(self, processes: Processes, contract: str, folder: str) -> None:
        """A process that has met a fault may be unable to, so a fresh one gets a turn."""
        trouble = None
        for _ in range(2):
            with suppress(TargetError):
                process = processes.take(self.timeouts.timeout)
                try:
                    request = {"close": contract, "dir": folder, "keep": False}
                    trouble = process.peer.ask(request, self.timeouts.timeout).get("error")
                except NoAnswerError as error:
                    trouble = str(error)
                finally:
                    processes.give_back(process)
            if not trouble:
                return
            processes.restart()
        add_remark(self._target.remarks, f"Closing an instance failed: {trouble}")

    def _start_operator(self) -> None:
        """Ahead of the trace, so that the restart comes before a server has flushed of its own accord."""
        self._target.restart()  # what it keeps connected would fail the next plain trace
        if self._operator is None or self._operator.is_readable():
            self._close_operator()
            self._operator = self._spawn()
            self._operators.append(self._operator.tree)
        self._operator.handshake(self.timeouts.timeout)
        self._operator.tree.disown_later_children()  # the server must stay

    def _restart_server(self) -> None:
        assert self._operator
        try:
            trouble = self._operator.ask({RESTART: True}, _RESTART_SECONDS).get("error")
        except NoAnswerError as error:
            trouble = str(error)
        self._traced.new.restart()
        if trouble:
            raise TargetError(f"{RESTART} failed: {trouble}")

    def _close_operator(self) -> None:
        operator, self._operator = self._operator, None
        if operator:
            operator.close()

    def restart(self) -> None:
        for processes in filter(None, (*self._traced, *self._untraced)):
            processes.restart()

    def close(self) -> None:
        with ExitStack() as stack:  # last to first, and each even if another is interrupted
            stack.callback(self._scratch.close)
            stack.callback(self._dispatcher.close)
            stack.callback(kill_trees, self._operators)
            stack.callback(self._close_operator)
            for processes in filter(None, (*self._traced, *self._untraced)):
                stack.callback(processes.close)
