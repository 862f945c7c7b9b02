"""Disks that let down the reference's note store and ledger."""

from contextlib import suppress

from leaseproof_reference.disk import Disk


class SwallowsWriteErrors(Disk):
    def write(self, descriptor: int, offset: int, data: bytes) -> None:
        with suppress(OSError):
            super().write(descriptor, offset, data)


class NeverFlushes(Disk):
    def fsync(self, descriptor: int) -> None:
        pass
