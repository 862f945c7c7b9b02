"""A target in a process of its own, where a hang or a crash costs one trace and not the run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from leaseproof.targets.channel import NoAnswerError
from leaseproof.targets.declarations import capabilities_of
from leaseproof.targets.description import Description
from leaseproof.targets.peer import Peer
from leaseproof.targets.process_tree import ProcessTree, kill_trees
from leaseproof.targets.scratch import Scratch
from leaseproof_fuzz.faults.scheduler import Scheduler
from leaseproof_fuzz.target import CloseHungError, Origin, TargetError, add_remark
from leaseproof_spec.core.calls import Call, Outcome, Stopped, resolve, seconds_allowed, show_call, show_outcome
from leaseproof_spec.core.values import Record


class ChildTarget:
    """A `Target` whose process is started when it is needed, and replaced after it hangs or dies."""

    def __init__(self, spawn: Callable[[], Peer], timeout: float) -> None:
        self.timeout = timeout
        self._setup_timeout = timeout
        """For opening and closing an instance. It stays as it is when the engines lower `timeout`."""
        self.remarks: list[str] = []
        self.scheduler: Scheduler | None = None
        self.origins: dict[str, list[Origin]] = {}
        self._spawn = spawn
        self._peer: Peer | None = None
        self._trees: list[ProcessTree] = []
        self._instance_capabilities: dict[str, Any] = {}
        """The capabilities that the open instance declares."""
        self._scratch = Scratch()
        self._calls: list[Call] = []
        """The calls that were sent to the open instance."""
        self._logged_outcomes: list[Outcome] = []
        """Their outcomes. Only a run that is logged keeps these."""

    def contracts(self) -> Sequence[str]:
        return list(self._connected().handshake())

    def capabilities(self, contract: str) -> Record:
        with self.open(contract):
            peer = self._connected()
            declared = peer.handshake()[contract] | self._instance_capabilities
            if peer.hello.get("describes") is True:
                description = Description(self._describe(peer))
                self.origins[contract] = description.origins(contract)
                self.remarks += description.cautions(contract, declared, peer.handshake())
            else:
                peer.caution_about(contract, self._instance_capabilities)
            return capabilities_of(contract, declared)

    def _describe(self, peer: Peer) -> Any:
        try:
            return peer.ask({"describe": True}, self._setup_timeout)["ok"]
        except NoAnswerError as error:
            raise TargetError(f"looking at its exports failed: {error}") from error

    @contextmanager
    def open(self, contract: str) -> Iterator["ChildTarget"]:
        with self._scratch.folder() as folder:
            try:
                self._instance_capabilities = self._create(contract, folder)
                self._calls = []
                self._logged_outcomes = []
                yield self
            except BaseException:
                if self._peer and self._peer.contracts:
                    remarks = list(self.remarks)  # a failure to clean up would distract from the first error
                    with suppress(TargetError):
                        self._dispose(contract, folder)
                    self.remarks = remarks
                raise
            self._dispose(contract, folder)

    def run(self, calls: Sequence[Call]) -> list[Outcome]:
        assert self._peer
        if self._peer.log:
            return list(self._run_logged(calls, self._peer.log))
        return self._run(calls)

    def _run_logged(self, calls: Sequence[Call], log: Callable[[str], None]) -> Iterator[Outcome]:
        """Make the calls one at a time, and log each one and its outcome."""
        for call in calls:
            log(f"{len(self._calls) + 1:3}  {show_call(resolve(call, self._logged_outcomes))}")
            self._logged_outcomes += self._run([call])
            log(f"     -> {show_outcome(self._logged_outcomes[-1])}")
            yield self._logged_outcomes[-1]
            if isinstance(self._logged_outcomes[-1], Stopped):
                return

    def _run(self, calls: Sequence[Call]) -> list[Outcome]:
        assert self._peer
        self._peer.send_calls(calls)
        self._calls += calls
        seen: list[Outcome] = []
        for call in calls:
            seen.append(self._peer.outcome(seconds_allowed(call, self.timeout)))
            if isinstance(seen[-1], Stopped):
                break
        self._scratch.disk_space.require(seen)
        return seen

    def restart(self) -> None:
        peer, self._peer = self._peer, None
        if peer:
            peer.close(grace=0 if peer.pending_replies else 1)

    def close(self) -> None:
        try:
            self.restart()
            if self.scheduler:
                self.scheduler.close()
        finally:
            kill_trees(self._trees)
            self._scratch.close()

    def _connected(self) -> Peer:
        """The child process. One that has left a request unanswered is replaced first."""
        if self._peer is None or self._peer.pending_replies:
            self.restart()
            self._peer = self._spawn()
            self._trees.append(self._peer.tree)
            self._peer.handshake(self._setup_timeout)
        return self._peer

    def _create(self, contract: str, folder: str, *, retry: bool = True) -> dict[str, Any]:
        """Open an instance on the folder, and return the capabilities that it declares."""
        try:
            reply = self._connected().ask({"open": contract, "dir": folder}, self._setup_timeout)
        except NoAnswerError as error:
            if error.hung or not retry:
                raise TargetError(f"creating an instance failed: {error}") from error
            # Something that an earlier trace left running may have ended the process.
            add_remark(self.remarks, f"Between two traces, {error}")
            return self._create(contract, folder, retry=False)
        if reply.get("error") is not None:
            raise TargetError(str(reply["error"]))
        return reply["ok"] if isinstance(reply.get("ok"), dict) else {}

    def _dispose(self, contract: str, folder: str, *, retry: bool = True) -> None:
        """Close the instance and delete its data.

        If the process has died, this starts a new one, since the target may have data on a server to clean up.
        """
        try:
            request = {"close": contract, "dir": folder, "keep": False}
            problem = self._connected().ask(request, self._setup_timeout).get("error")
        except NoAnswerError as error:
            if error.hung:
                if retry:
                    self._dispose(contract, folder, retry=False)
                hung = CloseHungError(f"closing an instance failed: {error}")
                hung.calls = self._calls
                raise hung from error
            problem = str(error)
        if problem:
            add_remark(self.remarks, f"Closing an instance failed: {problem}")
