"""What /proc says about another process."""

import ctypes
import errno
import os
import stat
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from leaseproof.tracing.seccomp import SYSCALLS, Notification

_AT_FDCWD = -100
_IOV_MAX = 1024
_MOST_WRITTEN_AT_ONCE = 0x7FFFF000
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
    if write.syscall == "sendfile":
        return _copied_size(write.thread, _descriptor_at(write, 1), write.args[2], write.args[3])
    if write.syscall in ("copy_file_range", "splice"):
        return _copied_size(write.thread, _descriptor_at(write, 0), write.args[1], write.args[4])
    return sum(size for _, size in _buffers(write))


def _copied_size(thread: int, source: int, offset_address: int, most: int) -> int:
    """A call that copies often asks for far more than its source has."""
    status = os.stat(_link(thread, source))
    if not stat.S_ISREG(status.st_mode):
        return most
    offset = _number_at(thread, offset_address) if offset_address else _offset_and_flags(thread, source)[0]
    return max(min(most, status.st_size - offset), 0)


def written_bytes(write: Notification, most: int) -> bytes:
    """The first bytes of a write or a send. There are none for a call that copies from another file."""
    data = b""
    for address, size in _buffers(write):
        if size and len(data) < most:
            data += memory(write.thread, address, min(size, most - len(data)))
    return data


def descriptor_of(call: Notification) -> int:
    return _descriptor_at(call, SYSCALLS[call.syscall].descriptor)


def _descriptor_at(call: Notification, position: int | None) -> int:
    if position is None:
        return _AT_FDCWD
    return ctypes.c_int(call.args[position]).value  # the argument is a signed int, in a 64-bit register


def link_of(call: Notification) -> str:
    """A path that leads to the very file which the call's descriptor has open."""
    return _link(call.thread, descriptor_of(call))


def _link(thread: int, descriptor: int) -> str:
    return f"/proc/{thread}/cwd" if descriptor == _AT_FDCWD else f"/proc/{thread}/fd/{descriptor}"


def subject_of(call: Notification) -> str:
    """What the system call acts on: an absolute path, or a name such as `socket:[7]`."""
    syscall = SYSCALLS[call.syscall]
    if syscall.path is None:
        return os.readlink(link_of(call))
    return _path_at(call, syscall.descriptor, syscall.path)


def renamed_path(rename: Notification) -> str:
    """The old name. The new one is the call's subject."""
    return _path_at(rename, None, 0) if rename.syscall == "rename" else _path_at(rename, 0, 1)


def _path_at(call: Notification, descriptor_position: int | None, position: int) -> str:
    path = os.fsdecode(memory(call.thread, call.args[position], 4096).partition(b"\0")[0])
    if not path.startswith("/"):
        path = os.path.join(os.readlink(_link(call.thread, _descriptor_at(call, descriptor_position))), path)
    return os.path.normpath(path)


def is_on_a_file(call: Notification) -> bool:
    return os.path.isfile(link_of(call))


def open_flags(call: Notification) -> int:
    if call.syscall == "creat":
        return os.O_CREAT | os.O_WRONLY | os.O_TRUNC
    if call.syscall == "openat2":
        return _number_at(call.thread, call.args[2])  # the first field of struct open_how
    return call.args[1] if call.syscall == "open" else call.args[2]


def _number_at(thread: int, address: int) -> int:
    return int(struct.unpack("Q", _exactly(thread, address, 8))[0])


def _offset_and_flags(thread: int, descriptor: int) -> tuple[int, int]:
    with open(f"/proc/{thread}/fdinfo/{descriptor}", "rb", buffering=0) as file:
        words = file.read(128).split()
    return int(words[1]), int(words[3], 8)


class PlannedWrite(NamedTuple):
    extent: range
    """The bytes of the file that it is about to fill. Empty for a call such as `fallocate`."""
    is_append: bool
    is_durable: bool
    """Whether it returns only once those bytes are on the disk, as with O_SYNC or O_DSYNC."""
    is_direct: bool


def planned_write(write: Notification) -> PlannedWrite:
    offset, flags = _offset_and_flags(write.thread, descriptor_of(write))
    own_flags = write.args[5] if write.syscall == "pwritev2" else 0
    is_append = bool(flags & os.O_APPEND or own_flags & os.RWF_APPEND) and write.syscall != "fallocate"
    is_durable = bool(flags & os.O_DSYNC or own_flags & (os.RWF_DSYNC | os.RWF_SYNC))
    if is_append:
        offset = os.stat(link_of(write)).st_size
    elif write.syscall.startswith("pwrite") and write.args[3] < 2**63:
        offset = write.args[3]
    elif write.syscall in ("copy_file_range", "splice") and write.args[3]:
        offset = _number_at(write.thread, write.args[3])
    size = min(written_size(write), _MOST_WRITTEN_AT_ONCE)
    return PlannedWrite(range(offset, offset + size), is_append, is_durable, bool(flags & os.O_DIRECT))


class Mapping(NamedTuple):
    """A part of a file that is mapped into memory."""

    path: str
    inode: int
    extent: range


def shared_mappings(thread: int, addresses: range) -> list[Mapping]:
    """The parts of files that these addresses share with other processes."""
    found = []
    for line in Path(f"/proc/{thread}/maps").read_bytes().splitlines():
        span, permissions, offset, _, inode, *path = line.split(maxsplit=5)
        if permissions.endswith(b"s") and path:
            first, last = (int(address, 16) for address in span.split(b"-"))
            shift = int(offset, 16) - first
            if extent := range(max(first, addresses.start) + shift, min(last, addresses.stop) + shift):
                found.append(Mapping(os.fsdecode(path[0]), int(inode), extent))
    return found


def ignores(thread: int, signal_number: int) -> bool:
    mask = Path(f"/proc/{thread}/status").read_text().partition("\nSigIgn:")[2].split()[0]
    return bool(int(mask, 16) >> (signal_number - 1) & 1)


def descriptors(pid: int) -> dict[int, str]:
    """What each of the process's descriptors has open. It is empty if the process has ended."""
    found = {}
    with suppress(*_ENDED):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(*_ENDED):
                found[int(name)] = os.readlink(f"/proc/{pid}/fd/{name}")
    return found


def is_node(pid: int) -> bool:
    with suppress(*_ENDED):
        return Path(f"/proc/{pid}/exe").readlink().name in ("node", "nodejs")
    return False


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
