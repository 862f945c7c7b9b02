import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count

from leaseproof.targets import janitor
from leaseproof.targets.room import RoomCheck, no_room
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
            raise no_room(parent, f"cannot be written to ({error.strerror})") from error
        janitor.entrust(self._root.name)
        self.room = RoomCheck(self._root.name)
        self._unused: list[str] = []
        self._numbers = count(secrets.randbits(63))

    @contextmanager
    def folder(self) -> Iterator[str]:
        # A server-backed store may take its schema from the last part alone, so that is unique, and an identifier.
        path = os.path.join(self._root.name, f"case_{next(self._numbers):016x}")
        try:
            if self._unused:
                os.rename(self._unused.pop(), path)  # removing a folder can take longer than a whole trace
            else:
                os.mkdir(path)
        except OSError as error:
            raise no_room(os.path.dirname(self._root.name), f"cannot be written to ({error.strerror})") from error
        mode = os.stat(path).st_mode
        try:
            yield path
        except (OSError, TargetError) as error:
            self.room.require([Raised(None, str(error))])  # that would be the cause to name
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
        janitor.withdraw(self._root.name)
