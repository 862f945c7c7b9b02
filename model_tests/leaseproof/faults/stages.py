"""Watching a call at work, from outside: stop the process every few microseconds, and look at its folder.

The moments that matter for a kill are brief: a lock made but not yet signed, a file emptied but not yet filled. A kill
at a random time seldom hits one, and costs a new process. Looking costs a thousandth of that. What is seen only aims
the kill, and has no part in a verdict.
"""

import os
import re
import signal
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

from leaseproof.targets.peer import Peer

_MOST_LOOKS = 500
_MOST_FILES = 200
_PAGE = 4096
_WAKING_SECONDS = 60e-6

Listing = dict[str, tuple[int, int, int]]


def spin(seconds: float) -> None:
    """A sleep overshoots by more than a whole write can take."""
    until = time.perf_counter() + seconds
    if seconds > 0.002:
        time.sleep(seconds - 0.001)
    while time.perf_counter() < until:
        pass


def listing(folder: str) -> Listing:
    found: Listing = {}
    pending = [folder]
    while pending and len(found) < _MOST_FILES:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    found[entry.path] = (entry.inode(), 1, 0)
                    pending.append(entry.path)
                else:
                    stat = entry.stat(follow_symlinks=False)
                    found[entry.path] = (stat.st_ino, stat.st_size, stat.st_mtime_ns)
    return found


def _changes(before: Listing, now: Listing) -> Hashable:
    """What has happened to which kind of file. Names that differ only in their numbers are of one kind."""
    return frozenset(
        (
            re.sub(r"[0-9a-f]{4,}|\d+", "#", os.path.basename(path)),
            path in before,
            now.get(path) and (now[path][1] == 0, now[path][1] % _PAGE == 0),
        )
        for path in before.keys() | now.keys()
        if before.get(path) != now.get(path)
    )


@contextmanager
def on_separate_cores(peer: Peer) -> Iterator[None]:
    """Woken on our own core, the process would run its whole call before we got to look."""
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []
    if len(cores) < 2:
        yield
        return
    ours = cores[os.getpid() % len(cores)]
    try:
        os.sched_setaffinity(0, [ours])
        with suppress(OSError):
            os.sched_setaffinity(peer.pid, set(cores) - {ours})
        yield
    finally:
        os.sched_setaffinity(0, cores)


def stages(peer: Peer, folder: str, before: Listing, stride: float) -> Iterator[Hashable]:
    """Each new state that the call in progress leaves the folder in. The process stands still while one is yielded."""
    last, alike = before, list[Hashable]()
    for look in range(_MOST_LOOKS):
        peer.signal(signal.SIGSTOP)
        try:
            if peer.has_news():
                return
            if (now := listing(folder)) != last:
                alike.append(_changes(before, last := now))
                yield alike[-1], min(alike.count(alike[-1]), 4)
        finally:
            peer.signal(signal.SIGCONT)
        spin(stride + look % 8 * _WAKING_SECONDS / 8)
