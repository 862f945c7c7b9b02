"""Cuts a write short, by lowering the process's limit on the size of files. The kernel then writes only a part."""

import os
import resource
import signal
from typing import NamedTuple

from leaseproof.tracing import procfs
from leaseproof.tracing.disk.content import PAGE, SECTOR
from leaseproof.tracing.seccomp import Notification


class ShortWrite(NamedTuple):
    thread: int
    pid: int
    original_limit: tuple[int, int]
    unwritten: int
    """How many bytes it leaves."""

    def restore_limit(self) -> None:
        resource.prlimit(self.pid, resource.RLIMIT_FSIZE, self.original_limit)


def shorten(call: Notification) -> ShortWrite | None:
    """None if Linux would make this write wholly or not at all."""
    write = procfs.planned_write(call)
    end = _where_to_end(write.extent, os.stat(procfs.link_of(call)).st_size, is_direct=write.is_direct)
    # These two go on until they run into the limit, which ends a process that does not ignore the signal.
    would_be_killed = call.syscall in ("sendfile", "splice") and not procfs.ignores(call.thread, signal.SIGXFSZ)
    if end is None or would_be_killed:
        return None
    pid = procfs.process_of(call.thread)
    limit = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (end, limit[1]))
    return ShortWrite(call.thread, pid, limit, write.extent.stop - end)


def _where_to_end(extent: range, file_size: int, *, is_direct: bool) -> int | None:
    """Near the middle. A disk cannot run out of space inside a sector that the file already has."""
    if len(extent) < 2:
        return None
    middle = extent[len(extent) // 2]
    unit = PAGE if is_direct else SECTOR
    edges = [middle // unit * unit, (middle // unit + 1) * unit]
    if is_direct:
        candidates = edges
    elif middle >= file_size:
        candidates = [middle]
    else:
        candidates = [*edges, file_size]
    return next((end for end in candidates if extent.start < end < extent.stop), None)
