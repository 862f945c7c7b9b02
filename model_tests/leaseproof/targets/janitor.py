"""A small process that outlives this one. If we are killed, it ends the target's processes and removes our folders.

It runs this file with the standard library alone, so the functions that it cleans up with are here too.
"""

import os
import resource
import shutil
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Container
from contextlib import suppress
from functools import cache

MARK_LIMIT = 10
"""RLIMIT_LOCKS, which Linux no longer enforces. `family.py` says how it marks a process."""
LEAST_MARK = 2**62
"""A number from here up is a mark, and a smaller one is a process group."""
_DYING_SECONDS = 5


@cache
def _janitor(pid: int) -> "subprocess.Popen[bytes]":
    """One for each of our processes, as a fork must not share its parent's."""
    silent = subprocess.DEVNULL
    command = [sys.executable, "-I", "-S", __file__]
    return subprocess.Popen(command, 0, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True)


def _tell(sign: bytes, thing: int | str) -> None:
    pipe = _janitor(os.getpid()).stdin
    assert pipe
    with suppress(BrokenPipeError):
        pipe.write(sign + os.fsencode(str(thing)) + b"\0")


def entrust(thing: int | str) -> None:
    """A process group, a mark, or the absolute path of a folder."""
    _tell(b"+", thing)


def withdraw(thing: int | str) -> None:
    _tell(b"-", thing)


def marked(marks: Container[int]) -> dict[int, int]:
    """The living processes that carry one of these marks, each with its process group."""
    found: dict[int, int] = {}
    if sys.platform == "linux":
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, FileNotFoundError, PermissionError):  # it has ended, or is not ours
                if resource.prlimit(pid, MARK_LIMIT)[0] in marks and not _is_zombie(pid):
                    found[pid] = os.getpgid(pid)
    return found


def _is_zombie(pid: int) -> bool:
    """A process keeps its files and locks until its last thread has gone."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b") ")[2].split()
    state, threads = fields[0], int(fields[17])
    return state in b"ZX" and threads <= 1


def kill_marked(marks: Container[int]) -> set[int]:
    """Returns once they have ended, with the process groups that they were in. One may fork while we look."""
    groups: set[int] = set()
    deadline = time.monotonic() + _DYING_SECONDS
    while (living := marked(marks)) and time.monotonic() < deadline:
        groups.update(living.values())
        for pid in living:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.001)
    return groups


def unlock_folders(folder: str) -> None:
    """Lets us empty a folder and those below it, whatever modes a store gave them. No symlink is followed."""
    with suppress(OSError):
        if stat.S_ISDIR(mode := os.lstat(folder).st_mode):
            os.chmod(folder, mode | stat.S_IRWXU)
            for name in os.listdir(folder):
                unlock_folders(os.path.join(folder, name))


def remove_folder(folder: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):
        unlock_folders(folder)
        shutil.rmtree(folder, ignore_errors=True)


def _main() -> None:
    things, partial = set[bytes](), b""
    while data := os.read(0, 2**16):
        *messages, partial = (partial + data).split(b"\0")
        for message in messages:
            (things.add if message[:1] == b"+" else things.discard)(message[1:])
    if numbers := {int(thing) for thing in things if thing.isdigit()}:
        for group in numbers:
            if group < LEAST_MARK:
                with suppress(OSError):
                    os.killpg(group, signal.SIGKILL)
        kill_marked({mark for mark in numbers if mark >= LEAST_MARK})
        time.sleep(0.1)  # or a dying process could make a file behind our back
    for folder in things:
        if folder.startswith(b"/"):
            remove_folder(os.fsdecode(folder))


if __name__ == "__main__":
    _main()
