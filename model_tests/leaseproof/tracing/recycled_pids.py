"""Makes the id of a killed process seem to be in use again, as it soon is in a restarted container.

Giving a new process a chosen id takes privileges. So we answer the two ways of asking after a process instead: a signal
0 is told that it exists, and a path into its folder in /proc is pointed at that of process 1.
"""

import ctypes
import re
from collections.abc import Container

from leaseproof.tracing import procfs
from leaseproof.tracing.seccomp import SYSCALLS, Notification


def answer_signal(call: Notification, recycled: Container[int]) -> int | None:
    return 0 if ctypes.c_int(call.args[0]).value in recycled else None


def redirect_path(call: Notification, recycled: Container[int]) -> None:
    position = SYSCALLS[call.syscall].path
    if position is None:
        return
    found = re.match(rb"/proc/(\d+)[/\0]", procfs.memory(call.thread, call.args[position], 32))
    if found and int(found[1]) in recycled:
        # Slashes keep the path at its length.
        procfs.overwrite_memory(call.thread, call.args[position] + found.start(1), b"1".rjust(len(found[1]), b"/"))
