"""A process of a target together with all that it starts, however they detach themselves.

A daemon leaves its parent, its process group and its session, and may clear its environment. It keeps its resource
limits. So on Linux each tree has a random number, its tag, as the value of a limit that has no effect. Elsewhere a
tree is only its process group.
"""

import os
import resource
import secrets
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

from leaseproof.targets import janitor

_live_tags: set[int] = set()
"""The tags of the trees that `kill_trees` has not ended yet."""


class ProcessTree:
    def __init__(self) -> None:
        self.tag = janitor.LEAST_TAG + secrets.randbits(61)
        self.group = 0
        """The process group of the first process, while that runs."""
        self.has_killed_a_daemon = False
        """Whether `kill` ended a process outside that group. Other trees may have been using it."""
        _live_tags.add(self.tag)
        janitor.register(self.tag)

    def tag_this_process(self) -> None:
        """Tag the calling process. The first process calls this between fork and exec, and the rest inherit it."""
        if sys.platform == "linux":
            with suppress(ValueError):  # if a hard limit forbids the tag, we have only the process group
                resource.setrlimit(janitor.TAG_LIMIT, (self.tag, resource.RLIM_INFINITY))

    def daemons(self) -> list[int]:
        """The processes that have left the first one's group."""
        return [pid for pid, group in janitor.find_tagged({self.tag}).items() if group != self.group]

    def signal_group(self, number: int) -> None:
        if self.group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.group, number)

    def kill(self) -> None:
        """Kill every process of the tree, and wait until they have released their files and locks."""
        group = self.group
        self.signal_group(signal.SIGKILL)
        killed_groups = janitor.kill_tagged({self.tag})
        if killed_groups - {group}:
            self.has_killed_a_daemon = True

    def disown_later_children(self) -> None:
        """Remove the tag from the process group, so that what it starts from now on may outlive the run."""
        if sys.platform == "linux":
            for pid, group in janitor.find_tagged({self.tag}).items():
                if group == self.group:
                    with suppress(ProcessLookupError):
                        resource.prlimit(pid, janitor.TAG_LIMIT, resource.getrlimit(janitor.TAG_LIMIT))


def living_processes() -> dict[int, int]:
    """The process group of each living process in any tree, by process id."""
    return janitor.find_tagged(_live_tags)


def kill_trees(trees: Iterable[ProcessTree]) -> None:
    """Call this only at the end of a run: a daemon may serve other processes after the one that started it is gone."""
    tags = {tree.tag for tree in trees}
    janitor.kill_tagged(tags)
    _live_tags.difference_update(tags)
    for tag in tags:
        janitor.unregister(tag)
