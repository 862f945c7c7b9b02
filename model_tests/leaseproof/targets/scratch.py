"""Temporary folders for the instances of a target."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from leaseproof.targets import janitor
from leaseproof.targets.disk_space import DiskSpaceCheck, no_space_error
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Raised


class Scratch:
    """The folders that a run hands to a target. All lie under one root, which `close` removes."""

    def __init__(self) -> None:
        # A real path, since that is how the kernel names an open file.
        parent = os.path.realpath(tempfile.gettempdir())
        try:
            self._root = tempfile.TemporaryDirectory(prefix="leaseproof-", dir=parent, ignore_cleanup_errors=True)
        except OSError as error:
            raise no_space_error(parent, f"cannot be written to ({error.strerror})") from error
        janitor.register(self._root.name)
        self.disk_space = DiskSpaceCheck(self._root.name)
        self._unused: list[str] = []
        """Folders that were left empty, and can be used again under a new name."""
        self._numbers = count(secrets.randbits(63))

    @contextmanager
    def folder(self, name: str | None = None) -> Iterator[str]:
        """An empty folder for one trace. What the trace leaves in it is removed afterwards.

        By default it has a name that no folder has had.
        """
        # A store on a server may name its schema after this folder, so the name is unique and a valid identifier.
        path = os.path.join(self._root.name, name or f"case_{next(self._numbers):016x}")
        try:
            if self._unused:
                os.rename(self._unused.pop(), path)  # removing a folder can take longer than a whole trace
            else:
                os.mkdir(path)
        except OSError as error:
            raise no_space_error(
                os.path.dirname(self._root.name), f"cannot be written to ({error.strerror})"
            ) from error
        mode = os.stat(path).st_mode
        try:
            yield path
        except (OSError, TargetError) as error:
            self.disk_space.require([Raised(None, str(error))])  # if the disk is full, report that instead
            raise
        finally:
            with suppress(OSError):
                if os.stat(path).st_mode != mode or os.listdir(path):
                    janitor.remove_folder(path)
                else:
                    self._unused.append(path)

    def close(self) -> None:
        janitor.remove_folder(self._root.name)
        self._root.cleanup()
        janitor.unregister(self._root.name)
