"""What /proc says about another process."""

import ctypes
import errno
import os
import struct
from contextlib import suppress
from pathlib import Path

from leaseproof.tracing.seccomp import SYSCALLS, Notification

_AT_FDCWD = -100
_IOV_MAX = 1024
_ENDED = (FileNotFoundError, ProcessLookupError, PermissionError)
"""What /proc raises for a process that has ended. The files of one that is still ending belong to root."""


class BadAddressError(Exception):
    """A system call points at memory that its process does not have."""


def is_bad_argument(error: Exception, call: Notification) -> bool:
    """Whether we failed to read a call because of its own descriptor or address, which the kernel will refuse too."""
    if isinstance(error, FileNotFoundError):
        return str(error.filename).startswith(f"/proc/{call.thread}/fd")
    return isinstance(error, BadAddressError)


def memory(thread: int, address: int, size: int) -> bytes:
    """Read from the process's memory. The result is short if the readable memory ends first."""
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, size, address)
    except OverflowError as error:
        raise BadAddressError from error
    except OSError as error:
        if error.errno in (errno.EIO, errno.EINVAL):
            raise BadAddressError from error
        raise
    finally:
        os.close(descriptor)


def overwrite_memory(thread: int, address: int, data: bytes) -> None:
    with open(f"/proc/{thread}/mem", "r+b", buffering=0) as file:
        os.pwrite(file.fileno(), data, address)


def _buffers(write: Notification) -> list[tuple[int, int]]:
    """The address and the size of each piece of memory that a write or a send takes its bytes from."""
    address, count = write.args[1:3]
    if write.syscall in ("write", "pwrite64", "sendto"):
        return [(address, count)]
    if write.syscall == "sendmsg":
        address, count = struct.unpack("QQ", _exactly(write.thread, address + 16, 16))  # msg_iov and msg_iovlen
    elif "writev" not in write.syscall:
        return []
    if count > _IOV_MAX:
        raise BadAddressError
    return list(struct.iter_unpack("QQ", _exactly(write.thread, address, 16 * count)))


def _exactly(thread: int, address: int, size: int) -> bytes:
    data = memory(thread, address, size)
    if len(data) != size:
        raise BadAddressError
    return data


def written_size(write: Notification) -> int:
    return sum(size for _, size in _buffers(write))


def written_bytes(write: Notification, most: int) -> bytes:
    """The first bytes of a write or a send. There are none for a call that copies from another file."""
    data = b""
    for address, size in _buffers(write):
        if size and len(data) < most:
            data += memory(write.thread, address, min(size, most - len(data)))
    return data


def descriptor_of(call: Notification) -> int:
    position = SYSCALLS[call.syscall].descriptor
    if position is None:
        return _AT_FDCWD
    return ctypes.c_int(call.args[position]).value  # the argument is a signed int, in a 64-bit register


def link_of(call: Notification) -> str:
    """A path that leads to the very file which the call's descriptor has open."""
    descriptor = descriptor_of(call)
    return f"/proc/{call.thread}/cwd" if descriptor == _AT_FDCWD else f"/proc/{call.thread}/fd/{descriptor}"


def subject_of(call: Notification) -> str:
    """What the system call acts on: an absolute path, or a name such as `socket:[7]`."""
    position = SYSCALLS[call.syscall].path
    if position is None:
        return os.readlink(link_of(call))
    path = os.fsdecode(memory(call.thread, call.args[position], 4096).partition(b"\0")[0])
    return os.path.normpath(path if path.startswith("/") else os.path.join(os.readlink(link_of(call)), path))


def is_on_a_file(call: Notification) -> bool:
    return os.path.isfile(link_of(call))


def offset_and_flags(call: Notification) -> tuple[int, int]:
    """The offset and the flags of the call's descriptor."""
    words = Path(f"/proc/{call.thread}/fdinfo/{descriptor_of(call)}").read_text().split()
    return int(words[1]), int(words[3], 8)


def written_range(write: Notification) -> range:
    """The bytes of the file that a write is about to fill. Empty for a call such as `fallocate`."""
    offset, flags = offset_and_flags(write)
    if flags & os.O_APPEND:
        offset = os.stat(link_of(write)).st_size
    elif write.syscall.startswith("pwrite") and write.args[3] < 2**63:
        offset = write.args[3]
    return range(offset, offset + written_size(write))


def descriptors(pid: int) -> dict[int, str]:
    """What each of the process's descriptors has open. It is empty if the process has ended."""
    found = {}
    with suppress(*_ENDED):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(*_ENDED):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def process_of(thread: int) -> int:
    return int(Path(f"/proc/{thread}/status").read_text().partition("\nTgid:")[2].split()[0])


def is_running(pid: int) -> bool:
    """Whether a thread has the processor, or waits for it, for the disk or for our tracer, as opposed to sleeping."""
    with suppress(*_ENDED):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            state = (thread / "stat").read_bytes().rpartition(b") ")[2][:1]
            if state in b"RD":  # running, or waiting for the disk
                return True
            waits_in = (thread / "wchan").read_text()
            if "seccomp" in waits_in or waits_in == "0":  # "0" if it has been woken since
                return True
    return False
