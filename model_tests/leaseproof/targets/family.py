"""A process of a target together with all that it starts, however they detach themselves.

A daemon leaves its parent, its process group and its session, and may clear its environment. It keeps its resource
limits. So on Linux each family has a random number, its mark, as the value of a limit that has no effect. Elsewhere a
family is only its process group.
"""

import os
import resource
import secrets
import signal
import sys
from collections.abc import Iterable
from contextlib import suppress

from leaseproof.targets import janitor

_marks: set[int] = set()
"""Of the families that have not been ended."""


class Family:
    def __init__(self) -> None:
        self.mark = janitor.LEAST_MARK + secrets.randbits(61)
        self.group = 0
        """The process group of the first process, while that runs."""
        self.lost_a_daemon = False
        """`kill` ended a process outside that group. Other families may have been using it."""
        _marks.add(self.mark)
        janitor.entrust(self.mark)

    def join(self) -> None:
        """The first process calls this between fork and exec."""
        if sys.platform == "linux":
            with suppress(ValueError):  # a hard limit forbids the mark, which leaves the process group
                resource.setrlimit(janitor.MARK_LIMIT, (self.mark, resource.RLIM_INFINITY))

    def daemons(self) -> list[int]:
        """The processes that have left the first one's group."""
        return [pid for pid, group in janitor.marked({self.mark}).items() if group != self.group]

    def signal_group(self, number: int) -> None:
        if self.group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.group, number)

    def kill(self) -> None:
        """Ends them all, and waits until they have let go of their files and locks."""
        group = self.group
        self.signal_group(signal.SIGKILL)
        if janitor.kill_marked({self.mark}) - {group}:
            self.lost_a_daemon = True

    def disown_later_children(self) -> None:
        """What the process group starts from now on is not of this family, and may outlive the run."""
        if sys.platform == "linux":
            for pid, group in janitor.marked({self.mark}).items():
                if group == self.group:
                    with suppress(ProcessLookupError):
                        resource.prlimit(pid, janitor.MARK_LIMIT, resource.getrlimit(janitor.MARK_LIMIT))


def living_processes() -> dict[int, int]:
    """Of every family, each with its process group."""
    return janitor.marked(_marks)


def end_families(families: Iterable[Family]) -> None:
    """At the end of a run. Until then a daemon may serve other processes, after the one that started it has gone."""
    marks = {family.mark for family in families}
    janitor.kill_marked(marks)
    _marks.difference_update(marks)
    for mark in marks:
        janitor.withdraw(mark)
