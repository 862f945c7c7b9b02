"""The folder of one trace, and what the tracers have learnt about how the store uses it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from leaseproof.tracing.disk.model import DiskModel


@dataclass(eq=False)
class CaseFolder:
    path: str
    disk: DiskModel | None = None
    """Only a trace that cuts the power, or is recorded, has one."""
    has_symlinks: bool = False
    """Whether it may have one. Until then, a path that starts with the folder's leads into it."""
    is_mapped: bool = False
    """Whether the store has made a shared, writable map of one of its files."""
    changed_outside: set[str] = field(default_factory=set)
    """The paths outside the folder that the store has created or written to."""

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.path}/")

    def paths(self) -> Iterator[str]:
        """Everything in the folder. No symlink is followed."""
        for parent, folders, files in os.walk(self.path):
            for name in (*folders, *files):
                yield os.path.join(parent, name)

    def link_to_data_outside(self) -> str | None:
        """A sentence that names a symlink through which the store has written outside the folder."""
        if not (self.has_symlinks and self.changed_outside):
            return None
        for link in filter(os.path.islink, self.paths()):
            target = os.path.realpath(link)
            if target.startswith("/dev/") and not os.path.isfile(target) and not os.path.isdir(target):
                continue  # such as /dev/null
            if any(f"{path}/".startswith(f"{target}/") for path in tuple(self.changed_outside)):
                name = os.path.relpath(link, self.path)
                return f"the store writes through the symlink {name}, which leads out of its folder to {target}"
        return None

    def file_left_outside(self) -> str | None:
        """A file outside the folder that the store has written, and that is still there."""
        for path in sorted(self.changed_outside):
            if os.path.isfile(path) and "/__pycache__/" not in path and not path.startswith("/proc/"):
                return path
        return None


def backdate(paths: Iterable[str], seconds: float) -> None:
    """Make files look older, so that we need not wait for a lock file to go stale."""
    times = {}
    for path in paths:  # all are read first, or a file with two names would be aged twice
        with suppress(OSError):
            times[path] = os.lstat(path).st_mtime - seconds
    for path, then in times.items():
        with suppress(OSError):
            os.utime(path, (then, then), follow_symlinks=False)
