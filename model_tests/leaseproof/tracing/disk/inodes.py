"""Tells which of the model's inodes a real file is."""

import os
import stat
from collections import OrderedDict
from collections.abc import Iterator

from leaseproof.tracing.disk.changes import Inode

_MOST_HELD = 32


class InodeTable:
    """Files are known by their inode numbers, and a file system gives a deleted file's number to the next new one.

    So a file that may be about to lose its last name is held open. Only the latest few are: when one is let go, we can
    see whether it has been deleted, and then forget its number.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], Inode] = {}
        self._held: OrderedDict[Inode, int] = OrderedDict()

    def find(self, status: os.stat_result) -> Inode | None:
        inode = self._known.get((status.st_dev, status.st_ino))
        if not inode or stat.S_IFMT(inode.status.st_mode) != stat.S_IFMT(status.st_mode):
            return None
        inode.status = status
        return inode

    def add(self, status: os.stat_result) -> Inode:
        inode = self._known[status.st_dev, status.st_ino] = Inode(status)
        return inode

    def hold(self, inode: Inode, handle: int) -> None:
        if inode in self._held:
            self._held.move_to_end(inode)
            return
        self._held[inode] = os.dup(handle)
        if len(self._held) > _MOST_HELD:
            _, oldest = self._held.popitem(last=False)
            status = os.fstat(oldest)
            if status.st_nlink == 0:
                self._known.pop((status.st_dev, status.st_ino), None)
            os.close(oldest)

    def held(self) -> Iterator[tuple[Inode, int]]:
        return iter(self._held.items())

    def clear(self) -> None:
        while self._held:
            os.close(self._held.popitem()[1])
        self._known.clear()
