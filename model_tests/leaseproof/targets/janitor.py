"""A small process that outlives this one. If we are killed, it ends our children and removes our folders."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache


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
    """A process group, or the absolute path of a folder."""
    _tell(b"+", thing)


def withdraw(thing: int | str) -> None:
    _tell(b"-", thing)


def _main() -> None:
    things, partial = set[bytes](), b""
    while data := os.read(0, 2**16):
        *messages, partial = (partial + data).split(b"\0")
        for message in messages:
            (things.add if message[:1] == b"+" else things.discard)(message[1:])
    if groups := [int(thing) for thing in things if thing.isdigit()]:
        for group in groups:
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)
        time.sleep(0.1)  # or a dying process could make a file behind our back
    for folder in things:
        if folder.startswith(b"/"):
            shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    _main()
