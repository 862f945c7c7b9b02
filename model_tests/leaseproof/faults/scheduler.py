"""Plays traces with faults on processes of a target."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from leaseproof.faults import seccomp
from leaseproof.faults.batches import Dispatcher
from leaseproof.faults.case import Case, Means
from leaseproof.faults.processes import Processes
from leaseproof.targets.channel import NoAnswerError
from leaseproof.targets.peer import Peer, Spawn
from leaseproof.targets.scratch import Scratch
from leaseproof_fuzz.faults.scheduler import Patience, Run
from leaseproof_fuzz.target import Target, TargetError, add_remark
from leaseproof_spec.core.calls import Call, Fault
from leaseproof_spec.core.contract import UnfitTraceError
from leaseproof_spec.core.faults import CUTS, ERRORS, KILL, MOMENT, OLD, POWER_CUTS, RESTART
from leaseproof_spec.core.model import AnyModel

_RESTART_SECONDS = 120


class ProcessScheduler:
    def __init__(
        self,
        target: Target,
        spawn: Spawn,
        old: Spawn | None,
        recovery: float,
        timeout: float,
        tell: Callable[[str], None] | None = None,
    ) -> None:
        self.patience = Patience(timeout, recovery)
        self._target, self._spawn, self._tell = target, spawn, tell
        self._dispatcher = Dispatcher()
        self._new = Processes(spawn, self._dispatcher.wake)
        self._old = Processes(old, self._dispatcher.wake) if old else None
        self._operator: Peer | None = None
        """Calls `restartServer`. It is not traced, since a server that it starts would inherit the filter."""
        self._scratch = Scratch()

    @property
    def why_blind(self) -> str | None:
        return seccomp.why_unavailable()

    @property
    def has_old(self) -> bool:
        return self._old is not None

    def why_unfit(self, calls: Sequence[Call]) -> str | None:
        if self.why_blind and any(c.fault and c.fault.at != MOMENT and c.fault != Fault(KILL) for c in calls):
            return f"its fault cannot be injected: {self.why_blind}"
        if not self._old and any(call.by == OLD for call in calls):
            return "it starts on an older version; give that with --from"
        return None

    def run(self, model: AnyModel, calls: Sequence[Call], patience: Patience, explains: Callable[[Run], bool]) -> Run:
        if why := self.why_unfit(calls):
            raise UnfitTraceError(why)
        faults = [call.fault for call in calls if call.fault]
        if not any(each.kind in (*ERRORS, *CUTS) for each in faults):
            self._new.drop_scarred()
        if any(call.op == RESTART for call in calls):
            self._start_operator()
        is_deadly = any(each.kind in (KILL, *POWER_CUTS) for each in faults)
        self._new.prepare(len({call.by for call in calls} - {OLD}) + 2 * is_deadly)
        with self._scratch.folder() as folder:
            means = Means(self._dispatcher, self._new, self._old, self._restart_server, self._tell)
            case = Case(means, model, calls, folder, patience, explains)
            try:
                return case.play()
            finally:
                case.vacate()
                self._destroy(model.contract.name, folder)

    def _destroy(self, contract: str, folder: str) -> None:
        """A process that has met a fault may be unable to, so a fresh one gets a turn."""
        trouble = None
        for _ in range(2):
            with suppress(TargetError):
                process = self._new.take(self.patience.timeout)
                try:
                    request = {"close": contract, "dir": folder, "keep": False}
                    trouble = process.peer.ask(request, self.patience.timeout).get("error")
                except NoAnswerError as error:
                    trouble = str(error)
                finally:
                    self._new.give_back(process)
            if not trouble:
                return
            self._new.restart()
        add_remark(self._target.remarks, f"Closing an instance failed: {trouble}")

    def _start_operator(self) -> None:
        """Ahead of the trace, so that the restart comes before a server has flushed of its own accord."""
        self._target.restart()  # what it keeps connected would fail the next plain trace
        if self._operator is None or self._operator.has_news():
            self._close_operator()
            self._operator = self._spawn()
        self._operator.greet(self.patience.timeout)

    def _restart_server(self) -> None:
        assert self._operator
        try:
            trouble = self._operator.ask({RESTART: True}, _RESTART_SECONDS).get("error")
        except NoAnswerError as error:
            trouble = str(error)
        self._new.restart()
        if trouble:
            raise TargetError(f"{RESTART} failed: {trouble}")

    def _close_operator(self) -> None:
        operator, self._operator = self._operator, None
        if operator:
            operator.close()

    def restart(self) -> None:
        for processes in filter(None, (self._new, self._old)):
            processes.restart()

    def close(self) -> None:
        try:
            for processes in filter(None, (self._new, self._old)):
                processes.close()
            self._close_operator()
        finally:
            self._dispatcher.close()
            self._scratch.close()
