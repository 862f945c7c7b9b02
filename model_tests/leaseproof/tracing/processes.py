"""The processes that traces with faults run in. Starting one costs more than most traces, so they are reused."""

import os
from collections.abc import Callable
from contextlib import suppress

from leaseproof.targets.peer import Peer, Spawn
from leaseproof.targets.process_tree import ProcessTree, kill_trees
from leaseproof.tracing import procfs, seccomp
from leaseproof.tracing.tracer import CallWatch, Tracer
from leaseproof_fuzz.target import TargetError


class StartError(TargetError):
    """A process did not load the target, or did not open its folder."""


class TargetProcess:
    """One process of the target, with its tracer if it has one."""

    def __init__(self, spawn: Spawn, on_pause: Callable[[], None], *, is_traced: bool, wakeups: range) -> None:
        self.wakeups = wakeups
        """The descriptors that its tracer takes for those of Node's event loop."""
        self.tracer = Tracer(on_pause, wakeups) if is_traced and not seccomp.why_unavailable() else None
        try:
            self.peer: Peer = spawn(before_exec=self.tracer.install if self.tracer else None)
        finally:
            if self.tracer:
                self.tracer.started()
        if self.tracer:
            self.tracer.pid = self.peer.pid
            self.tracer.kill = self.peer.tree.kill
            self.tracer.replies = f"pipe:[{os.fstat(self.peer.fileno()).st_ino}]"
        self.is_used = False
        """Whether a trace has ever run in it."""
        self.is_open = False
        """Whether it has an instance of the store open."""
        self.instance_met_fault = False
        """Whether that instance has met an injected error or a lost connection. A reopen resets this."""
        self.has_met_fault = False
        """Whether any instance in this process has. State that instances share, such as a pool, may be affected."""

    @property
    def pid(self) -> int:
        return self.tracer.pid if self.tracer else self.peer.pid

    def find_wakeups(self) -> range:
        """In a Node process that has loaded, the descriptors among which its main loop's eventfd is.

        That is made last, but two threads make their loops at once, so its number varies a little.
        """
        if not (self.tracer and procfs.is_node(self.peer.pid)):
            return range(0)
        descriptors = procfs.descriptors(self.peer.pid).items()
        last = max((number for number, name in descriptors if name == "anon_inode:[eventfd]"), default=0)
        return range(last - 1, last + 1) if last else range(0)

    def has_unwatched_file(self) -> bool:
        descriptors = procfs.descriptors(self.peer.pid) if self.wakeups else {}
        return not all(
            descriptors.get(number, "").startswith(("anon_inode:", "pipe:", os.devnull)) for number in self.wakeups
        )

    def note_fault(self) -> None:
        self.instance_met_fault = True
        self.has_met_fault = True

    def watch(self, watch: CallWatch | None) -> None:
        if self.tracer:
            self.tracer.begin(watch)

    def raise_if_tracer_failed(self) -> None:
        if self.tracer:
            self.tracer.raise_if_failed()

    def kill(self) -> None:
        """Kill the process, and all that it has started."""
        if self.tracer:
            self.tracer.expect_kill()
        self.peer.tree.kill()


class ProcessPool:
    """Keeps idle processes for the next trace."""

    def __init__(self, spawn: Spawn, on_pause: Callable[[], None], *, is_traced: bool = True) -> None:
        self._spawn = spawn
        self._on_pause = on_pause
        self._is_traced = is_traced
        self._idle: list[TargetProcess] = []
        self._trees: list[ProcessTree] = []
        self._wakeups: range | None = None
        """What the first process has shown of Node's descriptors."""

    def prepare(self, count: int) -> None:
        """Start processes until this many are idle. They load the target while other work goes on."""
        while len(self._idle) < count:
            process = TargetProcess(
                self._spawn, self._on_pause, is_traced=self._is_traced, wakeups=self._wakeups or range(0)
            )
            self._idle.append(process)
            self._trees.append(self._idle[-1].peer.tree)

    def take(self, timeout: float) -> TargetProcess:
        # An idle process has nothing to say, so one that is readable has died or broken the protocol.
        self._drop(lambda process: process.is_used and process.peer.is_readable())
        self.prepare(1)
        process = self._idle[0]
        try:
            process.peer.handshake(timeout)
            process.raise_if_tracer_failed()
        except TargetError as error:
            self._drop(lambda each: each is process)
            process.raise_if_tracer_failed()
            raise StartError(str(error)) from error
        if not process.is_used and (self._wakeups is None or process.has_unwatched_file()):
            self._wakeups = process.find_wakeups() if self._wakeups is None else range(0)
            self._drop(lambda each: not each.is_used and each.wakeups != self._wakeups)
            return self.take(timeout)
        process.is_used = True
        return self._idle.pop(0)

    def give_back(self, process: TargetProcess) -> None:
        if process.peer.pending_replies or process.is_open:
            process.peer.close()
        else:
            self._idle.insert(0, process)

    def _drop(self, should_drop: Callable[[TargetProcess], bool], grace: float = 0) -> None:
        for process in list(filter(should_drop, self._idle)):
            self._idle.remove(process)
            with suppress(OSError):
                process.peer.close(grace if process.is_used else 0)

    def drop_those_that_met_faults(self) -> None:
        self._drop(lambda process: process.has_met_fault)

    def restart(self) -> None:
        """Make sure that the next trace gets processes that no trace has run in."""
        self._drop(lambda process: process.is_used)

    def drop_all(self) -> None:
        self._drop(lambda process: True)

    def close(self) -> None:
        try:
            self._drop(lambda process: True, grace=0.5)
        finally:
            kill_trees(self._trees)
