"""The two ways in which the Python stores in this folder keep calls apart.

Both distrust what they did not flush themselves. Data can be visible and yet not on disk, because its writer died or
its flush failed. Flushing again proves nothing, since Linux marks pages clean when their write fails. So a store
writes such data again before it answers from it.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import ExitStack

from _disk import locked, prepare_folder
from _rules import Boxes, Mailbox, Result


class SharedStore(Mailbox):
    """Each call locks the folder and loads the newest version of the state. Calls go on after an error."""

    cross_process_safe = True

    def __init__(self, folder: str) -> None:
        self.folder = prepare_folder(folder)
        self.mutex = threading.Lock()
        self.resources = ExitStack()
        self.is_closed = False
        self.flushed_version: int | None = None

    @abstractmethod
    def load(self) -> tuple[int, Boxes]:
        """Return the newest visible version's number and state."""

    @abstractmethod
    def save(self, version: int, boxes: Boxes) -> None:
        """Put the version after the loaded one on disk, atomically."""

    def rewrite(self, version: int, boxes: Boxes) -> int:
        """Put the loaded state on disk again, and return the version that now holds it."""
        self.save(version + 1, boxes)
        return version + 1

    def run(self, operation: Callable[[Boxes], Result]) -> Result:
        with self.mutex, locked(self.folder):
            if self.is_closed:
                raise RuntimeError("The store is closed.")
            version, before = self.load()
            if version != self.flushed_version:
                version = self.rewrite(version, before)
                self.flushed_version = version
            after = dict(before)
            result = operation(after)
            if after != before:
                self.save(version + 1, after)
                self.flushed_version = version + 1
            return result

    def close(self) -> None:
        with self.mutex:
            self.is_closed = True
            self.resources.close()


class ExclusiveStore(Mailbox):
    """One instance owns the folder and keeps the state in memory. After an error it refuses calls until reopened."""

    def __init__(self, folder: str) -> None:
        self.folder = prepare_folder(folder)
        self.mutex = threading.Lock()
        self.resources = ExitStack()
        self.is_usable = True
        try:
            self.lock_fd = self.resources.enter_context(locked(self.folder))
            self.boxes = self.recover()
        except BaseException:
            self.resources.close()
            raise

    @abstractmethod
    def recover(self) -> Boxes:
        """Read the state, put it on disk again, and return it."""

    @abstractmethod
    def save(self, boxes: Boxes) -> None:
        """Put the state that follows `self.boxes` on disk, atomically."""

    def run(self, operation: Callable[[Boxes], Result]) -> Result:
        with self.mutex:
            if not self.is_usable:
                raise RuntimeError("The store is closed, or a write has failed. Open it again.")
            after = dict(self.boxes)
            result = operation(after)
            if after != self.boxes:
                # If the save throws, the disk may hold either state, and the store stays unusable.
                self.is_usable = False
                self.save(after)
                self.boxes = after
                self.is_usable = True
            return result

    def close(self) -> None:
        with self.mutex:
            self.is_usable = False
            self.resources.close()
