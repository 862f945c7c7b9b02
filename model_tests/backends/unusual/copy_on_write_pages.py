"""A sound store in one large sparse file, with copy-on-write pages, in the manner of LMDB.

Pages 0 and 1 hold headers, which versions use in turn. A header names a root, and the root names each box's pages. A
commit writes changed boxes and a new root to free pages, flushes them, and writes a header through an O_DSYNC
descriptor.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import errno
import os
from contextlib import suppress
from typing import Any

from _disk import first_frame, frame, locked, sync_folder
from _rules import Boxes
from _stores import SharedStore

durable = True
power_safe = True
thread_safe = True

FILE_SIZE = 1 << 30
PAGE = 4096
SECTOR = 512

# An extent is a first page and a number of pages.
Extent = tuple[int, int]


def read_at(fd: int, size: int, offset: int) -> bytes:
    data = b""
    while len(data) < size and (chunk := os.pread(fd, size - len(data), offset + len(data))):
        data += chunk
    return data


def write_at(fd: int, data: bytes, offset: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(fd, data[written:], offset + written)


def allocate(used: list[Extent], count: int) -> Extent:
    """Find the first gap of that many pages, and add it to the used extents."""
    start = 2
    for first, length in sorted(used):
        if first - start >= count:
            break
        start = first + length
    if (start + count) * PAGE > FILE_SIZE:
        raise OSError(errno.ENOSPC, "The store's file is full.")
    used.append((start, count))
    return start, count


class CopyOnWritePages(SharedStore):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        # These describe the version that was last loaded or saved.
        self.root: Extent = (2, 0)
        self.extents: dict[str, Extent] = {}
        self.boxes: Boxes = {}
        try:
            with locked(self.folder):
                self.open_file(os.path.join(self.folder, "pages"))
        except BaseException:
            self.close()
            raise

    def open_file(self, path: str) -> None:
        with suppress(FileNotFoundError):
            self.attach(path, 0)
            if self.valid_headers():
                self.flushed_version = self.rewrite(*self.load())
                return
            # Whoever made this file did not finish, so its name may never reach the disk. Nobody else is using it.
            self.resources.close()
            os.unlink(path)
        self.attach(path, os.O_CREAT | os.O_EXCL)
        os.ftruncate(self.fd, FILE_SIZE)
        os.fsync(self.fd)
        sync_folder(self.folder)
        self.save(0, {})
        self.flushed_version = 0

    def attach(self, path: str, flags: int) -> None:
        self.fd = os.open(path, os.O_RDWR | flags, 0o600)
        self.resources.callback(os.close, self.fd)
        self.header_fd = os.open(path, os.O_WRONLY | os.O_DSYNC)
        self.resources.callback(os.close, self.header_fd)

    def valid_headers(self) -> list[Any]:
        headers = [first_frame(read_at(self.fd, SECTOR, page * PAGE)) for page in (0, 1)]
        return [header for header in headers if header is not None]

    def write_header(self, version: int, root: Extent) -> None:
        write_at(self.header_fd, frame([version, *root]).ljust(SECTOR, b"\0"), version % 2 * PAGE)

    def read_extent(self, extent: Extent) -> Any:
        first, count = extent
        value = first_frame(read_at(self.fd, count * PAGE, first * PAGE))
        if value is None:
            raise OSError(errno.EIO, f"Page {first} is damaged.")
        return value

    def write_extent(self, used: list[Extent], value: Any) -> Extent:
        data = frame(value)
        first, count = allocate(used, len(data) // PAGE + 1)
        write_at(self.fd, data.ljust(count * PAGE, b"\0"), first * PAGE)
        return first, count

    def load(self) -> tuple[int, Boxes]:
        version, root_page, root_length = max(self.valid_headers())
        self.root = (root_page, root_length)
        self.extents = {address: (first, count) for address, (first, count) in self.read_extent(self.root).items()}
        self.boxes = {address: self.read_extent(extent) for address, extent in self.extents.items()}
        return version, self.boxes

    def rewrite(self, version: int, boxes: Boxes) -> int:
        # Pages are flushed before their header is written, so only the header is in doubt. Once it is on disk, the
        # previous version's pages are free.
        self.write_header(version, self.root)
        return version

    def save(self, version: int, boxes: Boxes) -> None:
        used = [self.root, *self.extents.values()]
        extents = {}
        for address, box in boxes.items():
            if box == self.boxes.get(address):
                extents[address] = self.extents[address]
            else:
                extents[address] = self.write_extent(used, box)
        root = self.write_extent(used, extents)
        os.fdatasync(self.fd)
        self.write_header(version, root)
        self.root, self.extents, self.boxes = root, extents, boxes


def create_mailbox_store(dir: str) -> CopyOnWritePages:
    return CopyOnWritePages(dir)
