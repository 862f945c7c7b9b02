"""Watches one process of a target from a thread of ours: lists the points of a call, and strikes at one of them.

A system call on anything but the case's folder, or a socket that the process connected, always goes ahead untouched.
"""

import errno
import os
import resource
import signal
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from leaseproof.tracing import procfs, seccomp
from leaseproof.tracing.power import Disk
from leaseproof.tracing.seccomp import SYSCALLS, Listener, Notification
from leaseproof.tracing.wording import WAYS_OUT
from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Fault
from leaseproof_spec.core.faults import CUTS, ERRORS, KILL, PAUSE, POWER_CUTS

_LASTING_SECONDS = 1
"""A store that retries until it succeeds is not hanging, so even a lasting error is lifted in the end."""
_MOST_POINTS = 2_000
_AT_REMOVEDIR = 0x200
_RWF_SYNCS = 0x6
_LATER = -1


class _Visit(NamedTuple):
    """A system call that was counted as a point."""

    call: Notification
    where: str
    answer: int | None


@dataclass(eq=False)
class Watch:
    """One call, or several that one process makes together."""

    folder: str
    fault: Fault | None = None
    disk: Disk | None = None
    points: list[FaultPoint] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    struck: FaultPoint | None = None
    struck_at: float = 0
    held: list[Notification] = field(default_factory=list)
    left_behind: list[str] = field(default_factory=list)
    """The files that an error kept it from removing."""
    has_replied: bool = False
    unwritten: int = 0
    """The rest of a write that was cut short. Offered again, it fails, or a library's own retry would hide it all."""
    latest: dict[int, _Visit] = field(default_factory=dict)
    """By thread."""
    withdrawn: set[int] = field(default_factory=set)
    """The ids of the system calls that no longer waited when we answered them."""
    was_interrupted: bool = False
    """A signal came while a system call waited for us. The store may have seen an EINTR that only tracing causes."""


class Tracer:
    def __init__(self, on_pause: Callable[[], None]) -> None:
        self.watch: Watch | None = None
        self.kill: Callable[[], None] = lambda: None
        """Ends the process and all that it has started."""
        self.pid = 0
        """Of the process that last reached a point. Behind a wrapper script, that is not the group's leader."""
        self.replies = ""
        """The name of the pipe that it answers on."""
        self._on_pause = on_pause
        self._handover, self._theirs = socket.socketpair()
        self.install = seccomp.installer(self._theirs)
        self._sockets: set[str] = set()
        self._used: set[str] = set()
        """The sockets that have served this case."""
        self._cut: set[str] = set()
        self._doomed: set[str] = set()
        """The sockets whose next reply is to be lost."""
        self._limit: tuple[int, int, tuple[int, int]] | None = None
        """The thread whose write is being cut short, its process, and the limit to give back."""
        self._failure: Exception | None = None
        self._is_killed = False
        self._lock = threading.Lock()
        threading.Thread(target=self._serve, daemon=True).start()

    def started(self) -> None:
        """The child has been made, or could not be."""
        self._theirs.close()

    def require_sound(self) -> None:
        """Raises `TargetError` if we have failed to follow a system call. What the process did then proves nothing."""
        with self._lock:
            error = self._failure
        if error:
            hint = ""
            if isinstance(error, PermissionError) and str(error.filename).startswith("/proc/"):
                hint = " A process that is setuid, or not dumpable, cannot be traced."
            raise TargetError(
                f"leaseproof's tracer of system calls failed, which is no fault of the store: "
                f"{type(error).__name__}: {error}.{hint} {WAYS_OUT}"
            ) from error

    def _serve(self) -> None:
        try:
            with self._handover:
                _, descriptors, flags, _ = socket.recv_fds(self._handover, 1, 1)
            if flags & socket.MSG_CTRUNC:
                self._failure = OSError(errno.EMFILE, os.strerror(errno.EMFILE))
            if descriptors:
                self._listener = Listener(descriptors[0])
                self._listen()
        except Exception as error:
            self._failure = self._failure or error
            self.kill()

    def _listen(self) -> None:
        try:
            for call in self._listener:
                with self._lock:
                    self._handle(call)
        except Exception as error:
            self._failure = self._failure or error  # before the process can notice that nobody listens
            raise
        finally:
            with self._lock:
                if self.watch:
                    self.watch.held.clear()
                self._listener.close()

    def _handle(self, call: Notification) -> None:
        if call.follows_a_gap:
            self._note_interruption()
        try:
            answer = self._decide(call)
        except Exception as error:
            # If the caller has gone meanwhile, that is why /proc could not be read.
            if self._answer(call) and not procfs.is_bad_argument(error, call):
                self._failure = self._failure or error
        else:
            if answer != _LATER:
                self._answer(call, answer)

    def _answer(self, call: Notification, answer: int | None = None) -> bool:
        """Before Linux 5.19, a signal can withdraw even a system call that we have read."""
        if self._listener.answer(call, answer):
            return True
        self._note_interruption()
        if self.watch:
            self.watch.withdrawn.add(call.id)
        return False

    def _note_interruption(self) -> None:
        if self.watch and not self._is_killed:
            self.watch.was_interrupted = True

    def expect_kill(self) -> None:
        """A kill withdraws system calls too, but nobody lives to see an error."""
        self._is_killed = True

    def begin(self, watch: Watch | None) -> None:
        with self._lock:
            self._release()
            self._doomed.clear()
            self.watch = watch
            if not watch:
                self._used.clear()

    def resume(self) -> None:
        with self._lock:
            self._release()

    def _release(self) -> None:
        while self.watch and self.watch.held:
            self._answer(self.watch.held.pop(0))

    def cut_all(self) -> int:
        """How many connections it had. One that cannot be ended from outside fails when it is next used."""
        with self._lock:
            found = {fd: name for fd, name in procfs.descriptors(self.pid).items() if name in self._used}
            for descriptor, name in found.items():
                if not seccomp.shut_down(self.pid, descriptor):
                    self._cut.add(name)
            return len(found)

    def _decide(self, call: Notification) -> int | None:
        """An errno, 0 for success, None to go ahead, or `_LATER`."""
        name, watch = SYSCALLS[call.syscall].point, self.watch
        if self._limit and (call.thread == self._limit[0] or (name == "write" and procfs.is_on_a_file(call))):
            (_, pid, limit), self._limit = self._limit, None
            resource.prlimit(pid, resource.RLIMIT_FSIZE, limit)
        if not (watch or self._cut or name == "connect"):
            return None
        if call.syscall in ("sync", "msync", "syncfs") and watch and watch.disk:
            watch.disk.flush_all()
        subject = "" if call.syscall in ("sync", "msync") else procfs.subject_of(call)
        if name == "connect":
            self._sockets.add(subject)
            self.pid = procfs.process_of(call.thread)
        if subject in self._sockets:
            return self._on_socket(call, name, subject)
        if not watch:
            return None
        watch.has_replied |= subject == self.replies
        if not f"{subject}/".startswith(f"{watch.folder}/"):
            return None
        answer = self._at_point(watch, call, _refined(call, name, subject), subject[len(watch.folder) + 1 :] or ".")
        return self._on_disk(watch, call, name) if answer is None else answer

    def _on_socket(self, call: Notification, name: str, subject: str) -> int | None:
        if subject in self._cut or (name == "read" and subject in self._doomed):
            return self._sever(call)
        if name == "read" or not self.watch:
            return None
        self._used.add(subject)
        return self._at_point(self.watch, call, "connect" if name == "connect" else "send", "")

    def _sever(self, call: Notification) -> int:
        self._cut.add(procfs.subject_of(call))
        seccomp.shut_down(procfs.process_of(call.thread), procfs.descriptor_of(call))
        return errno.ECONNREFUSED if call.syscall == "connect" else errno.ECONNRESET

    def _on_disk(self, watch: Watch, call: Notification, name: str) -> int | None:
        if watch.disk and name == "write":
            is_flagged = call.syscall == "pwritev2" and call.args[5] & _RWF_SYNCS
            if is_flagged or procfs.open_file(call)[1] & os.O_DSYNC:
                watch.disk.write_through(procfs.link_of(call))
        if watch.disk and name == "sync":
            watch.disk.flush(procfs.link_of(call))
        return 0 if name == "sync" else None  # nothing here can tell a real flush from none, and it is slow

    def _at_point(self, watch: Watch, call: Notification, name: str, where: str) -> int | None:
        """A system call that is made again after a signal is the same point, and gets the same answer."""
        before = watch.latest.get(call.thread)
        is_alike = before is not None and (before.call.syscall, before.where) == (call.syscall, where)
        if before and is_alike and before.call in watch.held:
            self._note_interruption()
            watch.held[watch.held.index(before.call)] = call
            answer: int | None = _LATER
        elif before and is_alike and before.call.id in watch.withdrawn:
            answer = None if before.answer == _LATER else before.answer  # its pause has ended meanwhile
        else:
            answer = self._at_new_point(watch, call, name, where)
        watch.latest[call.thread] = _Visit(call, where, answer)
        return answer

    def _at_new_point(self, watch: Watch, call: Notification, name: str, where: str) -> int | None:
        watch.counts[name] += 1
        point, fault = FaultPoint(name, watch.counts[name], where), watch.fault
        if not watch.points:
            self.pid = procfs.process_of(call.thread)
        if len(watch.points) < _MOST_POINTS:
            watch.points.append(point)
        if not fault:
            return None
        if watch.held or (watch.has_replied and fault.at is None and fault.kind in (KILL, *POWER_CUTS)):
            watch.held.append(call)  # the whole process stands still, and no write slips in behind its answer
            return _LATER
        if watch.unwritten and name == "write" and len(procfs.extent(call)) == watch.unwritten:
            watch.unwritten = 0
            return errno.ENOSPC
        if watch.struck:
            kind = "ENOSPC" if fault.kind == "short-write" else fault.kind
            lasts = fault.lasting and time.monotonic() < watch.struck_at + _LASTING_SECONDS
            return self._fail(watch, kind, point) if lasts and name in ERRORS[kind] else None
        if (name, point.nth) != (fault.at, fault.nth):
            return None
        watch.struck, watch.struck_at = point, time.monotonic()
        return self._strike(watch, call, fault.kind, point)

    def _strike(self, watch: Watch, call: Notification, kind: str, point: FaultPoint) -> int | None:
        if kind == PAUSE:
            watch.held.append(call)
            self._on_pause()
            return _LATER
        if kind == CUTS[0]:
            return self._sever(call)
        if kind == CUTS[1]:
            self._doomed.add(procfs.subject_of(call))
            return None
        if kind == "short-write":
            return self._shorten(watch, call)
        if kind in ERRORS:
            return self._fail(watch, kind, point)
        self.expect_kill()
        self.kill()
        with suppress(ProcessLookupError):
            os.kill(call.thread, signal.SIGKILL)  # it gets no answer, so it must end even if it has lost its tag
        return _LATER

    def _fail(self, watch: Watch, kind: str, point: FaultPoint) -> int:
        if point.name in ("unlink", "rmdir"):
            watch.left_behind.append(os.path.join(watch.folder, point.where))
        return int(getattr(errno, kind))

    def _shorten(self, watch: Watch, write: Notification) -> int | None:
        """The kernel itself cuts a write short at a process's limit. That is lifted before any other write."""
        extent = procfs.extent(write)
        if len(extent) < 2:
            return errno.ENOSPC
        pid = procfs.process_of(write.thread)
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (extent[len(extent) // 2], before[1]))
        self._limit, watch.unwritten = (write.thread, pid, before), len(extent) - len(extent) // 2
        return None


def _refined(call: Notification, name: str, path: str) -> str:
    """To open a file that is there already needs no space, and changes nothing."""
    flags = call.args[1 + (call.syscall == "openat")] if call.syscall in ("open", "openat") else 0
    if flags & (os.O_TRUNC | os.O_EXCL) or (flags & os.O_CREAT and not os.path.lexists(path)):
        return "create"
    if call.syscall == "unlinkat" and call.args[2] & _AT_REMOVEDIR:
        return "rmdir"
    return "create" if call.syscall == "creat" else name
