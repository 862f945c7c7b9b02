"""The processes that traces with faults run in. Starting one costs more than most traces, so they are reused."""

import os
from collections.abc import Callable
from contextlib import suppress

from leaseproof.targets.peer import Peer, Spawn
from leaseproof.targets.process_tree import ProcessTree, kill_trees
from leaseproof.tracing import seccomp
from leaseproof.tracing.tracer import Tracer, Watch
from leaseproof_fuzz.target import TargetError


class StartError(TargetError):
    """A process did not load the target, or did not open its folder."""


class Process:
    def __init__(self, spawn: Spawn, on_pause: Callable[[], None], *, is_traced: bool) -> None:
        self.tracer = Tracer(on_pause) if is_traced and not seccomp.why_unavailable() else None
        try:
            self.peer: Peer = spawn(before_exec=self.tracer.install if self.tracer else None)
        finally:
            if self.tracer:
                self.tracer.started()
        if self.tracer:
            self.tracer.pid, self.tracer.kill = self.peer.pid, self.peer.tree.kill
            self.tracer.replies = f"pipe:[{os.fstat(self.peer.fileno()).st_ino}]"
        self.is_used = self.is_open = False
        self.is_shaken = False
        """Its instance has met an injected error."""
        self.is_scarred = False
        """Some instance in it has."""

    @property
    def pid(self) -> int:
        return self.tracer.pid if self.tracer else self.peer.pid

    def watch(self, watch: Watch | None) -> None:
        if self.tracer:
            self.tracer.begin(watch)

    def require_sound_tracer(self) -> None:
        if self.tracer:
            self.tracer.require_sound()

    def kill(self) -> None:
        """With all that it has started."""
        if self.tracer:
            self.tracer.expect_kill()
        self.peer.tree.kill()


class Processes:
    def __init__(self, spawn: Spawn, on_pause: Callable[[], None], *, is_traced: bool = True) -> None:
        self._spawn, self._on_pause, self._is_traced = spawn, on_pause, is_traced
        self._idle: list[Process] = []
        self._trees: list[ProcessTree] = []

    def prepare(self, count: int) -> None:
        """They load while other work goes on."""
        while len(self._idle) < count:
            self._idle.append(Process(self._spawn, self._on_pause, is_traced=self._is_traced))
            self._trees.append(self._idle[-1].peer.tree)

    def take(self, timeout: float) -> Process:
        self._drop(lambda process: process.is_used and process.peer.is_readable())
        self.prepare(1)
        process = self._idle[0]
        try:
            process.peer.handshake(timeout)
            process.require_sound_tracer()
        except TargetError as error:
            self._drop(lambda each: each is process)
            process.require_sound_tracer()
            raise StartError(str(error)) from error
        process.is_used = True
        return self._idle.pop(0)

    def give_back(self, process: Process) -> None:
        if process.peer.pending_replies or process.is_open:
            process.peer.close()
        else:
            self._idle.insert(0, process)

    def _drop(self, is_unfit: Callable[[Process], bool], grace: float = 0) -> None:
        for process in list(filter(is_unfit, self._idle)):
            self._idle.remove(process)
            with suppress(OSError):
                process.peer.close(grace if process.is_used else 0)

    def drop_scarred(self) -> None:
        self._drop(lambda process: process.is_scarred)

    def restart(self) -> None:
        self._drop(lambda process: process.is_used)

    def drop_all(self) -> None:
        self._drop(lambda process: True)

    def close(self) -> None:
        try:
            self._drop(lambda process: True, grace=0.5)
        finally:
            kill_trees(self._trees)
