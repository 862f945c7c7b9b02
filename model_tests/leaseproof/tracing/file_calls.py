"""What a system call does to files: which path it acts on, which point it is, and what the disk's model must hear."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from mmap import PAGESIZE

from leaseproof.tracing import procfs
from leaseproof.tracing.case_folder import CaseFolder
from leaseproof.tracing.disk.model import DiskModel
from leaseproof.tracing.excerpts import EXCERPT_BYTES, readable_start
from leaseproof.tracing.seccomp import SYSCALLS, Notification
from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_spec.core.faults import CHANGES

_AT_REMOVEDIR = 0x200
_MS_SYNC = 4


def path_of(call: Notification, subject: str, folder: CaseFolder) -> str:
    """The path that the call acts on. One that leaves the folder through a symlink is given as it is outside."""
    syscall = SYSCALLS[call.syscall]
    if call.syscall == "msync":
        paths = [mapping.path for mapping in _flushed_mappings(call)]
        return next(filter(folder.holds, paths), "")
    if syscall.path is None or not (folder.has_symlinks and folder.holds(subject)):
        return subject
    if syscall.point in ("open", "truncate"):  # these follow a link in the last part of the path too
        real = os.path.realpath(subject)
    else:
        real = os.path.join(os.path.realpath(os.path.dirname(subject)), os.path.basename(subject))
    return subject if folder.holds(real) else real


def point_of(call: Notification, path: str, folder: CaseFolder) -> FaultPoint | None:
    """The point that the call is, still unnumbered."""
    if not folder.holds(path) or call.syscall == "mmap":
        return None
    point = FaultPoint(_point_name(call, path), 0, path[len(folder.path) + 1 :] or ".")
    if point.name == "write":
        text = readable_start(procfs.written_bytes(call, EXCERPT_BYTES))
        return point._replace(text=text, size=procfs.written_size(call))
    return point


def _point_name(call: Notification, path: str) -> str:
    """The name of the point, told more exactly from the arguments.

    An open that creates a file is a "create". Unlike opening one that is there, it needs space and changes the disk.
    """
    name = SYSCALLS[call.syscall].point
    if name == "open":
        flags = procfs.open_flags(call)
        if flags & (os.O_TRUNC | os.O_EXCL) or (flags & os.O_CREAT and not os.path.lexists(path)):
            return "create"
    if call.syscall == "unlinkat" and call.args[2] & _AT_REMOVEDIR:
        return "rmdir"
    return name


def follow(call: Notification, path: str, folder: CaseFolder) -> None:
    """The call is about to go ahead. Its path may be anywhere, since a file from outside can be moved in later."""
    if SYSCALLS[call.syscall].point == "sync":
        if folder.disk:
            _follow_flush(call, path, folder, folder.disk)
        return
    if not path.startswith("/") or path.startswith(("/proc/", "/sys/")):
        return
    name = _point_name(call, path)
    if name not in (*CHANGES, "map"):
        return
    if not folder.holds(path):
        folder.changed_outside.add(path)
    elif name == "map":
        folder.is_mapped = True
    if call.syscall in ("symlink", "symlinkat"):
        folder.has_symlinks = True
    if folder.disk:
        _follow_change(call, name, path, folder.disk)


def _follow_change(call: Notification, name: str, path: str, disk: DiskModel) -> None:
    if name == "write":
        write = procfs.planned_write(call)
        link = procfs.link_of(call)
        disk.before_writing(call.thread, link, write.extent, is_append=write.is_append, is_synchronous=write.is_durable)
    elif SYSCALLS[call.syscall].path is None:  # `ftruncate` or `mmap`
        disk.before_writing(call.thread, procfs.link_of(call))
    elif name == "truncate" or (name == "create" and os.path.exists(path)):
        disk.before_writing(call.thread, path)
    elif name == "rename":
        disk.before_naming(call.thread, [procfs.renamed_path(call), path])
    else:
        disk.before_naming(call.thread, [path])


def _follow_flush(call: Notification, path: str, folder: CaseFolder, disk: DiskModel) -> None:
    if call.syscall == "msync":
        for file, extent in _flushed_ranges(call, folder):
            disk.flush_range(file, extent)
    elif call.syscall == "sync":
        disk.flush_all()
    elif call.syscall == "syncfs":
        if folder.holds(path) or os.stat(procfs.link_of(call)).st_dev == os.stat(folder.path).st_dev:
            disk.flush_all()
    else:
        disk.flush(procfs.link_of(call), with_attributes=call.syscall == "fsync")


def drop_dirty_pages(call: Notification, folder: CaseFolder) -> None:
    """This flush is about to fail, and to leave the pages that it should have written marked as clean."""
    if folder.disk and call.syscall == "msync":
        for file, extent in _flushed_ranges(call, folder):
            folder.disk.fail_flush(file, extent)
    elif folder.disk:
        folder.disk.fail_flush(procfs.link_of(call))


def _flushed_mappings(msync: Notification) -> list[procfs.Mapping]:
    """Without MS_SYNC, `msync` does nothing on Linux."""
    address, size, flags = msync.args[:3]
    if not flags & _MS_SYNC or address % PAGESIZE:
        return []
    return procfs.shared_mappings(msync.thread, range(address, address + -(-size // PAGESIZE) * PAGESIZE))


def _flushed_ranges(msync: Notification, folder: CaseFolder) -> Iterator[tuple[str, range]]:
    """A path to each file that the call flushes a part of, and that part."""
    for mapping in _flushed_mappings(msync):
        # The name by which the file was mapped may be gone, while it is still open or has another name.
        descriptors = (f"/proc/{msync.thread}/fd/{number}" for number in procfs.descriptors(msync.thread))
        others = chain(descriptors, folder.paths()) if mapping.path.endswith(" (deleted)") else ()
        path = next((path for path in others if _has_inode(path, mapping.inode)), mapping.path)
        yield path, mapping.extent


def _has_inode(path: str, number: int) -> bool:
    with suppress(OSError):
        return os.stat(path).st_ino == number
    return False
