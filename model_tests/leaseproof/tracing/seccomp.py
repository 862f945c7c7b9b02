"""Linux's seccomp user notification: a child's system calls wait until we have answered them. It needs no privilege."""

import ctypes
import errno
import fcntl
import mmap
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple, TypeAlias


class Syscall(NamedTuple):
    """How to read one kind of system call."""

    point: str
    """The name of its points, which similar system calls share: `pwrite64` is a "write"."""
    descriptor: int | None = None
    """The index of the argument that is a descriptor. If there is a path too, it is relative to this descriptor."""
    path: int | None = None
    """The index of the argument that is a path."""


def _each(names: str, point: str, *, descriptor: int | None = None, path: int | None = None) -> dict[str, Syscall]:
    return dict.fromkeys(names.split(), Syscall(point, descriptor, path))


SYSCALLS = {
    **_each("open creat", "open", path=0),
    **_each("openat openat2", "open", descriptor=0, path=1),
    **_each("stat lstat access", "stat", path=0),
    **_each("newfstatat statx faccessat faccessat2", "stat", descriptor=0, path=1),
    **_each("read readv pread64 preadv preadv2 recvfrom recvmsg", "read", descriptor=0),
    **_each("getdents64", "list", descriptor=0),
    **_each("write writev pwrite64 pwritev pwritev2 sendto sendmsg sendfile fallocate", "write", descriptor=0),
    **_each("copy_file_range splice", "write", descriptor=2),
    **_each("fsync fdatasync syncfs", "sync", descriptor=0),
    **_each("sync msync", "sync"),
    **_each("ftruncate", "truncate", descriptor=0),
    **_each("truncate", "truncate", path=0),
    **_each("rename", "rename", path=1),
    **_each("renameat renameat2", "rename", descriptor=2, path=3),
    **_each("link symlink", "link", path=1),
    **_each("linkat", "link", descriptor=2, path=3),
    **_each("symlinkat", "link", descriptor=1, path=2),
    **_each("unlink", "unlink", path=0),
    **_each("unlinkat", "unlink", descriptor=0, path=1),
    **_each("rmdir", "rmdir", path=0),
    **_each("mkdir", "mkdir", path=0),
    **_each("mkdirat", "mkdir", descriptor=0, path=1),
    **_each("flock fcntl", "lock", descriptor=0),
    **_each("connect", "connect", descriptor=0),
    # These two are no points.
    **_each("kill", "signal"),
    **_each("mmap", "map", descriptor=4),
}

# From <linux/seccomp.h> and <linux/prctl.h>.
_RECEIVE = 0xC0502100  # SECCOMP_IOCTL_NOTIF_RECV
_SEND = 0xC0182101  # SECCOMP_IOCTL_NOTIF_SEND
_SET_FLAGS = 0x40082104  # SECCOMP_IOCTL_NOTIF_SET_FLAGS
_NOTIFICATION = struct.Struct("=QIIiIQ6Q")  # struct seccomp_notif
_RESPONSE = struct.Struct("=QqiI")  # struct seccomp_notif_resp
_NO_NEW_PRIVS = 38  # PR_SET_NO_NEW_PRIVS
_SET_MODE_FILTER = 1  # SECCOMP_SET_MODE_FILTER
_NEW_LISTENER = 8  # SECCOMP_FILTER_FLAG_NEW_LISTENER
_WAIT_KILLABLE = 32  # SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, since Linux 5.19
_AT_EMPTY_PATH = 0x1000
_WAKEUP_SIZES = {"write": 8, "read": 1024}
"""How libuv uses its eventfd. A child process inherits the filter, and may have a file under the same descriptor."""
_HANDOVER = socket.MSG_DONTROUTE
"""Marks the one `sendmsg` that must not wait for us, since it brings us the listener."""


class Notification(NamedTuple):
    """A system call that waits for our answer."""

    id: int
    thread: int
    syscall: str
    args: tuple[int, ...]
    follows_a_gap: bool = False
    """An earlier system call was withdrawn before we had read it, because a signal came for its thread."""


class Returned(NamedTuple):
    """The system call is not made, and returns this value."""

    value: int


Reply: TypeAlias = int | Returned | None
"""With None a system call goes ahead. With 0 it succeeds without being made. With an errno it fails."""


class _Filter(NamedTuple):
    program: bytes
    """The compiled BPF program."""
    names: dict[int, str]
    """The name of each intercepted system call, by its number on this architecture."""
    # The numbers of two system calls that libc has no function for.
    seccomp: int
    pidfd_getfd: int


@cache
def _filter(wakeups: range = range(0)) -> _Filter:
    import pyseccomp as seccomp

    def number(name: str) -> int:
        return int(seccomp.resolve_syscall(seccomp.Arch.NATIVE, name))

    locks = (fcntl.F_SETLK, fcntl.F_SETLKW, fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW)
    # These are intercepted only with certain arguments: to ask whether a process exists, to take a lock, to stat a
    # path, to send ordinary data, or to map a file so that it can be written to.
    conditions = {
        "kill": [[seccomp.Arg(1, seccomp.EQ, 0)]],
        "fcntl": [[seccomp.Arg(1, seccomp.EQ, command)] for command in locks],
        "newfstatat": [[seccomp.Arg(3, seccomp.MASKED_EQ, _AT_EMPTY_PATH, 0)]],
        "statx": [[seccomp.Arg(2, seccomp.MASKED_EQ, _AT_EMPTY_PATH, 0)]],
        "mmap": [
            [
                seccomp.Arg(2, seccomp.MASKED_EQ, mmap.PROT_WRITE, mmap.PROT_WRITE),
                seccomp.Arg(3, seccomp.MASKED_EQ, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, mmap.MAP_SHARED),
            ]
        ],
        "sendmsg": [[seccomp.Arg(2, seccomp.MASKED_EQ, _HANDOVER, 0)]],
    }
    if wakeups:
        elsewhere = [[seccomp.Arg(0, seccomp.LT, wakeups.start)], [seccomp.Arg(0, seccomp.GE, wakeups.stop)]]
        for name, size in _WAKEUP_SIZES.items():
            conditions[name] = [*elsewhere, [seccomp.Arg(2, seccomp.NE, size)]]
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


def installer(handover: socket.socket, wakeups: range = range(0)) -> Callable[[], None]:
    """Return the function that a child runs between fork and exec, to install the filter and send us its listener.

    That function must import nothing, since nobody answers its system calls yet. Among `wakeups` is the eventfd
    through which Node's threads wake its event loop. That makes half of its system calls, so those go unwatched.
    """
    compiled = _filter(wakeups)
    libc = _libc()
    code = ctypes.create_string_buffer(compiled.program)
    program = struct.pack("HP", len(compiled.program) // 8, ctypes.addressof(code))

    def install(keep_alive: object = code) -> None:  # `program` has only the address of `code`
        libc.prctl(_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        for flags in (_NEW_LISTENER | _WAIT_KILLABLE, _NEW_LISTENER):
            listener = libc.syscall(compiled.seccomp, _SET_MODE_FILTER, flags, program)
            if listener >= 0:
                rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))
                handover.sendmsg([b"."], [rights], _HANDOVER)
                os.close(listener)  # if ours is lost, its system calls must fail, and not wait for ever
                return
        refusal = ctypes.get_errno()
        handover.send(bytes([refusal]))  # subprocess does not pass an exception's details to the parent
        raise OSError(refusal, "seccomp")

    return install


@cache
def flush_skipper() -> Callable[[], None]:
    """Return the function that a child runs between fork and exec, so that its flushes succeed without being made.

    That is what makes a traced process fast on a real disk, and this filter gives it without a tracer.
    """
    import pyseccomp as seccomp

    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    rules.set_attr(seccomp.Attr.ACT_BADARCH, seccomp.ALLOW)
    for name in ("fsync", "fdatasync", "msync", "syncfs", "sync"):
        rules.add_rule(seccomp.ERRNO(0), name)
    rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "io_uring_setup")
    load: Callable[[], None] = rules.load
    return load


class Listener:
    """Our end of one filter, from which we read system calls and answer them."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._last_id: int | None = None
        with suppress(OSError):  # since Linux 6.6, a switch on one core makes each answer several times faster
            fcntl.ioctl(descriptor, _SET_FLAGS, 1)

    def __iter__(self) -> Iterator[Notification]:
        """Yield each intercepted system call, until the last process under the filter has ended."""
        names = _filter().names
        poll = select.poll()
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

    def answer(self, notification: Notification, reply: Reply = None) -> bool:
        """Gives False if the caller no longer waits, because it was interrupted or killed."""
        value, error = (reply.value, 0) if isinstance(reply, Returned) else (0, reply or 0)
        while True:
            try:
                fcntl.ioctl(self._descriptor, _SEND, _RESPONSE.pack(notification.id, value, -error, reply is None))
            except InterruptedError:
                continue
            except FileNotFoundError:
                return False
            return True

    def close(self) -> None:
        os.close(self._descriptor)


def borrow_descriptor(pid: int, descriptor: int) -> int:
    """A copy of another process's descriptor. Raises `OSError` if that is refused, as it may be in a container."""
    process = os.pidfd_open(pid)
    ours = int(_libc().syscall(_filter().pidfd_getfd, process, descriptor, 0))
    error = ctypes.get_errno()
    os.close(process)
    if ours < 0:
        raise OSError(error, os.strerror(error))
    return ours


@cache
def why_cannot_borrow() -> str | None:
    try:
        with open(os.devnull) as file:
            os.close(borrow_descriptor(os.getpid(), file.fileno()))
    except OSError as error:
        return f"this kernel or container does not let a connection be borrowed (pidfd_getfd: {error.strerror})"
    return None


@cache
def why_unavailable() -> str | None:
    """Why system calls cannot be intercepted here, or None if they can."""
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
