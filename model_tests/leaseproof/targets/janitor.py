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

TAG_LIMIT = 10
"""RLIMIT_LOCKS, which Linux no longer enforces. `process_tree.py` says how its value tags a process."""
LEAST_TAG = 2**62
"""In a message to the janitor, a number from here up is a tag, and a smaller one is a process group."""
_DYING_SECONDS = 5


@cache
def _janitor(pid: int) -> "subprocess.Popen[bytes]":
    """Start the janitor. The cache is keyed by our process id, since a fork must not share its parent's."""
    silent = subprocess.DEVNULL
    command = [sys.executable, "-I", "-S", __file__]
    return subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=silent, stderr=silent, start_new_session=True
    )


def _send(sign: bytes, item: int | str) -> None:
    pipe = _janitor(os.getpid()).stdin
    assert pipe
    with suppress(BrokenPipeError):
        pipe.write(sign + os.fsencode(str(item)) + b"\0")


def register(item: int | str) -> None:
    """Have the janitor clean this up if we die. It is a process group, a tag, or the absolute path of a folder."""
    _send(b"+", item)


def unregister(item: int | str) -> None:
    """Tell the janitor that we have cleaned this up ourselves."""
    _send(b"-", item)


def find_tagged(tags: Container[int]) -> dict[int, int]:
    """The process group of each living process that has one of these tags, by process id."""
    found: dict[int, int] = {}
    if sys.platform == "linux":
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(ProcessLookupError, FileNotFoundError, PermissionError):  # it has ended, or is not ours
                if resource.prlimit(pid, TAG_LIMIT)[0] in tags and not _is_zombie(pid):
                    found[pid] = os.getpgid(pid)
    return found


def _is_zombie(pid: int) -> bool:
    """Whether the process has fully ended. It keeps its files and locks until its last thread has gone."""
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b") ")[2].split()
    state = fields[0]
    threads = int(fields[17])
    return state in b"ZX" and threads <= 1


def kill_tagged(tags: Container[int]) -> set[int]:
    """Kill the processes that have these tags, wait for them to end, and return their process groups.

    We look again until none is left, since one may fork while we are killing the others.
    """
    groups: set[int] = set()
    deadline = time.monotonic() + _DYING_SECONDS
    while (living := find_tagged(tags)) and time.monotonic() < deadline:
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


def _read_until_parent_ends() -> set[bytes]:
    """Return what is still registered when our input closes."""
    registered: set[bytes] = set()
    unfinished = b""
    while data := os.read(0, 2**16):
        *messages, unfinished = (unfinished + data).split(b"\0")
        for message in messages:
            if message.startswith(b"+"):
                registered.add(message[1:])
            else:
                registered.discard(message[1:])
    return registered


def _main() -> None:
    registered = _read_until_parent_ends()
    numbers = {int(item) for item in registered if item.isdigit()}
    if numbers:
        for number in numbers:
            if number < LEAST_TAG:
                with suppress(OSError):
                    os.killpg(number, signal.SIGKILL)
        kill_tagged({number for number in numbers if number >= LEAST_TAG})
        time.sleep(0.1)  # or a dying process could make a file after we have removed its folder
    for item in registered:
        if item.startswith(b"/"):
            remove_folder(os.fsdecode(item))


if __name__ == "__main__":
    _main()
