"""The processes that traces with faults run in. Starting one costs more than most traces, so they are reused."""

import os
from collections.abc import Callable
from contextlib import suppress

from leaseproof.faults import seccomp
from leaseproof.faults.tracer import Tracer, Watch
from leaseproof.targets.peer import Peer, Spawn


class Process:
    def __init__(self, spawn: Spawn, on_pause: Callable[[], None]) -> None:
        self.tracer = None if seccomp.why_unavailable() else Tracer(on_pause)
        try:
            self.peer: Peer = spawn(before_exec=self.tracer.install if self.tracer else None)
        finally:
            if self.tracer:
                self.tracer.started()
        if self.tracer:
            self.tracer.group = self.tracer.pid = self.peer.pid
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


class Processes:
    def __init__(self, spawn: Spawn, on_pause: Callable[[], None]) -> None:
        self._spawn, self._on_pause = spawn, on_pause
        self._idle: list[Process] = []

    def prepare(self, count: int) -> None:
        """They load while other work goes on."""
        while len(self._idle) < count:
            self._idle.append(Process(self._spawn, self._on_pause))

    def take(self, timeout: float) -> Process:
        self._drop(lambda process: process.is_used and process.peer.has_news())
        self.prepare(1)
        self._idle[0].peer.greet(timeout)
        self._idle[0].is_used = True
        return self._idle.pop(0)

    def give_back(self, process: Process) -> None:
        process.watch(None)
        if process.peer.owed or process.is_open:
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

    def close(self) -> None:
        self._drop(lambda process: True, grace=0.5)
