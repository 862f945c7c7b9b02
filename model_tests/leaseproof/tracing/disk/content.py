"""The bytes of a file, kept page by page so that holes cost nothing."""

import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass, field

SECTOR = 512
"""A disk writes this much wholly or not at all, so a store may rewrite a small header in place."""
PAGE = 4096
"""The kernel marks a file as dirty or clean in pieces of this size."""
_READ_BYTES = 256 * PAGE
_ZERO_PAGE = bytes(PAGE)


@dataclass
class Content:
    size: int = 0
    pages: dict[int, bytes] = field(default_factory=dict)
    """By page number. The zeros at the end of a page are left off, and so is a page that has only zeros."""

    def copy(self) -> "Content":
        return Content(self.size, dict(self.pages))

    def page(self, number: int) -> bytes:
        return self.pages.get(number, b"")

    def set_page(self, number: int, data: bytes) -> None:
        if data != _ZERO_PAGE and (stripped := data.rstrip(b"\0")):
            self.pages[number] = stripped
        else:
            self.pages.pop(number, None)

    def resize(self, size: int) -> None:
        if size < self.size:
            self.overwrite(Content(), size, self.size)
        self.size = size

    def overwrite(self, source: "Content", start: int, stop: int) -> None:
        """Take the bytes from `start` to `stop` from `source`. The size does not change."""
        numbers = pages_of(start, stop)
        for number in {*self._numbers_in(numbers), *source._numbers_in(numbers)}:
            first = max(start - number * PAGE, 0)
            last = min(stop - number * PAGE, PAGE)
            if (first, last) == (0, PAGE):
                self.set_page(number, source.page(number))
                continue
            page = bytearray(self.page(number).ljust(PAGE, b"\0"))
            page[first:last] = source.page(number).ljust(PAGE, b"\0")[first:last]
            self.set_page(number, bytes(page))

    def _numbers_in(self, numbers: range) -> list[int]:
        if len(numbers) < len(self.pages):
            return [number for number in numbers if number in self.pages]
        return [number for number in self.pages if number in numbers]

    def pages_unlike(self, other: "Content") -> list[int]:
        return sorted({number for number, _ in self.pages.items() ^ other.pages.items()})

    def sectors_unlike(self, other: "Content") -> list[int]:
        """The offset of each sector that differs."""
        found = []
        for number in self.pages_unlike(other):
            ours = self.page(number).ljust(PAGE, b"\0")
            theirs = other.page(number).ljust(PAGE, b"\0")
            for at in range(0, PAGE, SECTOR):
                if ours[at : at + SECTOR] != theirs[at : at + SECTOR]:
                    found.append(number * PAGE + at)
        return found

    def share_pages_with(self, other: "Content") -> None:
        """Save memory, by keeping one copy of each page that the two have in common."""
        for number, data in self.pages.items():
            if other.page(number) == data:
                self.pages[number] = other.pages[number]


def pages_of(start: int, stop: int) -> range:
    """The numbers of the pages that these bytes touch."""
    return range(start // PAGE, -(-stop // PAGE)) if start < stop else range(0)


def read_content(descriptor: int, start: int = 0, stop: int | None = None) -> Content:
    """Read the pages from `start` to `stop`, skipping holes. The result has the size of the whole file."""
    content = Content(os.fstat(descriptor).st_size)
    stop = content.size if stop is None else min(stop, content.size)
    for extent in _extents(descriptor, start, stop):
        numbers = pages_of(extent.start, extent.stop)
        for offset in range(numbers.start * PAGE, numbers.stop * PAGE, _READ_BYTES):
            end = min(offset + _READ_BYTES, numbers.stop * PAGE, content.size)
            data = os.pread(descriptor, end - offset, offset)
            for at in range(0, len(data), PAGE):
                content.set_page((offset + at) // PAGE, data[at : at + PAGE])
    return content


def _extents(descriptor: int, start: int, stop: int) -> Iterator[range]:
    """The parts of the file that are not holes."""
    while start < stop:
        try:
            start = os.lseek(descriptor, start, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
        except OSError as error:
            if error.errno == errno.ENXIO:  # the rest is a hole
                return
            raise
        yield range(start, min(end, stop))
        start = end
