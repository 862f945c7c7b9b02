"""A sound store that writes only through a shared memory map, and flushes with msync.

The file holds two checksummed slots. Even versions go in the even pages and odd versions in the odd pages, so both
slots can grow without moving. The valid slot with the higher version is the state.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import mmap
import os
from contextlib import suppress
from typing import Any

from _disk import HEADER_SIZE, first_frame, frame, locked, sync_folder
from _rules import Boxes
from _stores import SharedStore

durable = True
power_safe = True
thread_safe = True

PAGE = mmap.PAGESIZE


class MappedSlots(SharedStore):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.map: mmap.mmap | None = None
        try:
            with locked(self.folder):
                self.open_file(os.path.join(self.folder, "slots"))
        except BaseException:
            self.close()
            raise

    def open_file(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.attach(os.open(path, os.O_RDWR))
            if os.fstat(self.fd).st_size > 0 and self.valid_slots():
                self.flushed_version = self.rewrite(*self.load())
                return
            # Whoever made this file did not finish, so its name may never reach the disk. Nobody else is using it.
            self.resources.close()
            os.unlink(path)
        self.attach(os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600))
        self.reserve(4 * PAGE)
        sync_folder(self.folder)
        self.save(0, {})
        self.flushed_version = 0

    def attach(self, fd: int) -> None:
        self.fd = fd
        self.resources.callback(os.close, fd)
        self.resources.callback(self.unmap)

    def unmap(self) -> None:
        old, self.map = self.map, None
        if old is not None:
            old.close()

    def mapped(self) -> mmap.mmap:
        """Return a map of the whole file, which any process may have grown."""
        size = os.fstat(self.fd).st_size
        if self.map is None or len(self.map) != size:
            self.unmap()
            self.map = mmap.mmap(self.fd, size, mmap.MAP_SHARED)
        return self.map

    def reserve(self, size: int) -> None:
        # With real blocks behind the map, a full disk is an error here and not a SIGBUS later.
        os.posix_fallocate(self.fd, 0, size)
        os.fsync(self.fd)

    def read_slot(self, slot: int) -> Any:
        memory = self.mapped()
        pages = [memory[start : start + PAGE] for start in range(slot * PAGE, len(memory), 2 * PAGE)]
        return first_frame(b"".join(pages))

    def write_slot(self, slot: int, data: bytes) -> None:
        needed = 2 * PAGE * (len(data) // PAGE + 1)
        if needed > len(self.mapped()):
            self.reserve(needed)
        memory = self.mapped()
        for offset in range(0, len(data), PAGE):
            page = data[offset : offset + PAGE]
            start = 2 * offset + slot * PAGE
            memory[start : start + len(page)] = page
        memory.flush()

    def valid_slots(self) -> list[Any]:
        return [content for content in map(self.read_slot, (0, 1)) if content is not None]

    def load(self) -> tuple[int, Boxes]:
        version, boxes = max(self.valid_slots(), key=lambda content: content[0])
        return version, boxes

    def rewrite(self, version: int, boxes: Boxes) -> int:
        # The other slot may be the only one on disk, so it must not be touched yet. Storing the same bytes in this
        # slot dirties its pages again, and cannot tear it.
        self.write_slot(version % 2, frame([version, boxes]))
        return version

    def save(self, version: int, boxes: Boxes) -> None:
        slot = version % 2
        if self.read_slot(slot) is None:
            # A part of this write could otherwise complete an earlier torn one, and bring an abandoned call back.
            self.write_slot(slot, bytes(HEADER_SIZE))
        self.write_slot(slot, frame([version, boxes]))


def create_mailbox_store(dir: str) -> MappedSlots:
    return MappedSlots(dir)
