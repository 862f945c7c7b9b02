"""A mailbox that threads and processes share, with the fault that FAULT names. It is not power-safe."""

import fcntl
import json
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from backends.faulty import chosen
from backends.shared_stores import Box, Snapshots, empty


def _visible(box: Box) -> int:
    is_leased = box["owner"] is not None and time.time() * 1000 < box["until"]
    return sum(not is_leased or message["seq"] > box["through"] for message in box["messages"])


class Threaded(Snapshots):
    """Each call opens the lock anew, so its flock keeps threads apart too."""

    def peek_count(self, scope: str, handle: str) -> int:
        with self.editing(self.path(scope, handle)) as box:
            return _visible(box)


class RecordLocks(Threaded):
    """A POSIX record lock belongs to the process, so each of its threads gets it at once."""

    @contextmanager
    def locked(self) -> Iterator[None]:
        with open(self.folder / "lock", "ab") as file:
            fcntl.lockf(file, fcntl.LOCK_EX)
            yield


class OneLockDescriptor(Threaded):
    """An flock belongs to the open file, which the threads share."""

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.lock = os.open(self.folder / "lock", os.O_WRONLY | os.O_CREAT, 0o600)

    @contextmanager
    def locked(self) -> Iterator[None]:
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self.lock, fcntl.LOCK_UN)

    def close(self) -> None:
        os.close(self.lock)


class ReentrantByFlag(Threaded):
    """The flag says that the lock is held, but not by which thread."""

    is_held = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self.is_held:
            yield
            return
        with super().locked():
            self.is_held = True
            try:
                yield
            finally:
                self.is_held = False


class LargeValueGoesMissing(Threaded):
    """A large box has a file of its own, which a writer can remove after a peek has read its name."""

    most_inline = 32 * 1024

    def side_file(self, path: Path) -> Path | None:
        name = super().load(path).get("file")
        return self.folder / name if name else None

    def load(self, path: Path) -> Box:
        box = super().load(path)
        if "file" not in box:
            return box
        try:
            return dict(json.loads((self.folder / box["file"]).read_bytes()))
        except FileNotFoundError:
            return empty()

    def save(self, path: Path, box: Box) -> None:
        old, text = self.side_file(path), json.dumps(box)
        if len(text) > self.most_inline:
            box = {"file": f"{uuid.uuid4().hex}.value"}
            (self.folder / box["file"]).write_text(text)
        super().save(path, box)
        if old:
            old.unlink()

    def peek_count(self, scope: str, handle: str) -> int:
        return _visible(self.load(self.path(scope, handle)))


_FAULTS: dict[str, type[Threaded]] = {
    "record-locks": RecordLocks,
    "one-lock-descriptor": OneLockDescriptor,
    "reentrant-by-flag": ReentrantByFlag,
    "large-value-goes-missing": LargeValueGoesMissing,
}

create_mailbox_store = chosen(Threaded, _FAULTS)
durable = thread_safe = True
