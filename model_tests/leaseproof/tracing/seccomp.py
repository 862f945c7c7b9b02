"""Linux's seccomp user notification: a child's system calls wait until we have answered them. It needs no privilege."""

import ctypes
import errno
import fcntl
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple


class Syscall(NamedTuple):
    point: str
    descriptor: int | None = None
    """The position of the argument that has it. Beside a path, that is the folder which the path starts from."""
    path: int | None = None


def _each(names: str, *how: str | int | None) -> dict[str, Syscall]:
    return dict.fromkeys(names.split(), Syscall._make((*how, None, None)[:3]))


SYSCALLS = {
    **_each("open creat", "open", None, 0),
    **_each("openat openat2", "open", 0, 1),
    **_each("stat lstat access", "stat", None, 0),
    **_each("newfstatat statx faccessat faccessat2", "stat", 0, 1),
    **_each("read readv pread64 preadv preadv2 recvfrom recvmsg", "read", 0),
    **_each("getdents64", "list", 0),
    **_each("write writev pwrite64 pwritev pwritev2 sendto sendmsg sendfile fallocate", "write", 0),
    **_each("copy_file_range", "write", 2),
    **_each("fsync fdatasync syncfs", "sync", 0),
    **_each("sync msync", "sync"),
    **_each("ftruncate", "truncate", 0),
    **_each("truncate", "truncate", None, 0),
    **_each("rename", "rename", None, 1),
    **_each("renameat renameat2", "rename", 2, 3),
    **_each("link symlink", "link", None, 1),
    **_each("linkat", "link", 2, 3),
    **_each("symlinkat", "link", 1, 2),
    **_each("unlink", "unlink", None, 0),
    **_each("unlinkat", "unlink", 0, 1),
    **_each("rmdir", "rmdir", None, 0),
    **_each("mkdir", "mkdir", None, 0),
    **_each("mkdirat", "mkdir", 0, 1),
    **_each("flock fcntl", "lock", 0),
    **_each("connect", "connect", 0),
}

_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_NOTIFICATION, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_NO_NEW_PRIVS, _SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 38, 1, 8, 32
_AT_EMPTY_PATH = 0x1000
_HANDOVER = socket.MSG_DONTROUTE
"""Marks the one `sendmsg` that must not wait for us, since it brings us the listener."""


class Notification(NamedTuple):
    id: int
    thread: int
    syscall: str
    args: tuple[int, ...]
    follows_a_gap: bool = False
    """An earlier system call was withdrawn before we had read it, because a signal came for its thread."""


class _Filter(NamedTuple):
    program: bytes
    names: dict[int, str]
    seccomp: int
    pidfd_getfd: int


@cache
def _filter() -> _Filter:
    import pyseccomp as seccomp

    def number(name: str) -> int:
        return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))

    locks = (fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW)
    conditions = {
        "fcntl": [[seccomp.Arg(1, seccomp.EQ, command)] for command in locks],
        "newfstatat": [[seccomp.Arg(3, seccomp.MASKED_EQ, _AT_EMPTY_PATH, 0)]],
        "statx": [[seccomp.Arg(2, seccomp.MASKED_EQ, _AT_EMPTY_PATH, 0)]],
        "sendmsg": [[seccomp.Arg(2, seccomp.MASKED_EQ, _HANDOVER, 0)]],
    }
    names = {number(name): name for name in SYSCALLS if number(name) >= 0}
    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.ALLOW)
    for name in names.values():
        for condition in conditions.get(name, [[]]):
            rules.add_rule(seccomp.NOTIFY, name, *condition)
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "io_uring_setup")  # a ring would hide its I/O, and libuv falls back
    with open(os.memfd_create("filter"), "w+b") as file:
        rules.export_bpf(file)
        file.seek(0)
        return _Filter(file.read(), names, number("seccomp"), number("pidfd_getfd"))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def installer(handover: socket.socket) -> Callable[[], None]:
    """What a child runs between fork and exec. It must import nothing, as nobody answers yet."""
    made, libc = _filter(), _libc()
    code = ctypes.create_string_buffer(made.program)
    program = struct.pack("HP", len(made.program) // 8, ctypes.addressof(code))

    def install(keep: object = code) -> None:
        libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            if (listener := libc.syscall(made.seccomp, _SET_MODE_FILTER, flags, program)) >= 0:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
                handover.sendmsg([b"."], [rights], _HANDOVER)
                os.close(listener)  # if ours is lost, its system calls must fail, and not wait for ever
                return
        refusal = ctypes.get_errno()
        handover.send(bytes([refusal]))  # the parent learns nothing of an exception but that there was one
        raise OSError(refusal, "seccomp")

    return install


class Listener:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._last_id: int | None = None
        with suppress(OSError):  # since Linux 6.6, a switch on one core makes each answer several times faster
            fcntl.ioctl(descriptor, _SET_FLAGS, 1)

    def __iter__(self) -> Iterator[Notification]:
        """Until the last process under the filter has ended."""
        poll, names = select.poll(), _filter().names
        poll.register(self._descriptor, select.POLLIN)
        while poll.poll()[0][1] & select.POLLIN:
            buffer = bytearray(_NOTIFICATION.size)
            try:
                fcntl.ioctl(self._descriptor, _RECEIVE, buffer)
            except (FileNotFoundError, InterruptedError):  # a signal came for the caller, or for us
                continue
            key, thread, _, number, _, _, *args = _NOTIFICATION.unpack(buffer)
            # The kernel numbers a filter's notifications one by one, and hands them out in that order.
            follows_a_gap = self._last_id is not None and key != (self._last_id + 1) % 2**64
            self._last_id = key
            yield Notification(key, thread, names[number], tuple(args), follows_a_gap)

    def answer(self, notification: Notification, error: int | None = None) -> bool:
        """With None the system call goes ahead. With 0 it succeeds without being made.

        Gives False if the caller no longer waits, because it was interrupted or killed.
        """
        while True:
            try:
                fcntl.ioctl(self._descriptor, _SEND, _RESPONSE.pack(notification.id, 0, -(error or 0), error is None))
            except InterruptedError:
                continue
            except FileNotFoundError:
                return False
            return True

    def close(self) -> None:
        os.close(self._descriptor)


def shut_down(pid: int, descriptor: int) -> bool:
    """Ends another process's connection, so that both ends notice. Docker's default profile refuses this."""
    try:
        process = os.pidfd_open(pid)
    except OSError:
        return False
    ours = _libc().syscall(_filter().pidfd_getfd, process, descriptor, 0)
    os.close(process)
    if ours >= 0:
        _libc().shutdown(ours, socket.SHUT_RDWR)
        os.close(ours)
    return bool(ours >= 0)


@cache
def why_unavailable() -> str | None:
    if os.environ.get("LEASEPROOF_NO_SECCOMP"):
        return "LEASEPROOF_NO_SECCOMP is set"
    if sys.platform != "linux":
        return "system calls can be intercepted on Linux alone"
    try:
        _filter()
    except (ImportError, RuntimeError, OSError) as error:
        return f"system calls cannot be intercepted without libseccomp 2.5 ({error})"
    return _why_a_trial_fails()


def _why_a_trial_fails() -> str | None:
    """A child installs the filter. We look into its memory, and let one system call go ahead."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        install = installer(theirs)
        try:
            child = subprocess.Popen(["/bin/sh", "-c", ": </dev/null"], preexec_fn=install, close_fds=False)
        except subprocess.SubprocessError:
            theirs.close()
            return _why_refused(int.from_bytes(ours.recv(1)))
        except OSError as error:
            return f"/bin/sh, on which intercepting system calls is tried first, does not start ({error.strerror})"
        listener = Listener(socket.recv_fds(ours, 1, 1)[1][0])
    try:
        return _why_unanswerable(listener)
    finally:
        child.kill()
        child.wait()
        listener.close()


def _why_refused(number: int) -> str:
    if number == errno.EBUSY:
        return (
            "another program already intercepts system calls here, as WSL2 and some container runtimes do, "
            "and Linux allows only one seccomp listener (EBUSY)"
        )
    if number == errno.EINVAL:
        return "this kernel has no seccomp user notification, for which leaseproof needs Linux 5.5 (EINVAL)"
    return f"this kernel or container does not let system calls be intercepted (seccomp: {os.strerror(number)})"


def _why_unanswerable(listener: Listener) -> str | None:
    try:
        call = next(iter(listener))
        os.close(os.open(f"/proc/{call.thread}/mem", os.O_RDONLY))
    except (OSError, StopIteration) as error:
        return f"this kernel or container does not let the system calls of a child process be read ({error})"
    try:
        listener.answer(call)
    except OSError as error:
        return f"this kernel cannot let an intercepted system call go ahead, which needs Linux 5.5 ({error.strerror})"
    return None
