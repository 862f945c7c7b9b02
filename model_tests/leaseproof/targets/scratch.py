import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from leaseproof.targets import janitor


class Scratch:
    """The folders that a run hands to a target. All lie under one root, which `close` removes."""

    def __init__(self) -> None:
        # A real path, since that is how the kernel names an open file.
        parent = os.path.realpath(tempfile.gettempdir())
        self._root = tempfile.TemporaryDirectory(prefix="leaseproof-", dir=parent, ignore_cleanup_errors=True)
        janitor.entrust(self._root.name)
        self._unused: list[str] = []
        self._numbers = count(secrets.randbits(63))

    @contextmanager
    def folder(self) -> Iterator[str]:
        # A server-backed store may take its schema from the last part alone, so that is unique, and an identifier.
        path = os.path.join(self._root.name, f"case_{next(self._numbers):016x}")
        if self._unused:
            os.rename(self._unused.pop(), path)  # removing a folder can take longer than a whole trace
        else:
            os.mkdir(path)
        try:
            yield path
        finally:
            with suppress(OSError):
                if os.listdir(path):
                    shutil.rmtree(path, ignore_errors=True)
                else:
                    self._unused.append(path)

    def close(self) -> None:
        self._root.cleanup()
        janitor.withdraw(self._root.name)
