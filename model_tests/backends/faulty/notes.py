"""The reference's file note store, with the fault that FAULT names."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from backends.faulty import chosen
from backends.faulty.disks import NeverFlushes, SwallowsWriteErrors
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.landing.store import Contents, FileOp


class OneCommitPerBatch(FileNoteStore):
    """A batch has one journal, so recovery completes all its landings with nobody to ask."""

    @contextmanager
    def _locked(self) -> Iterator[Contents]:
        with super()._locked() as contents:
            self._ops: list[FileOp] = []
            yield contents
            if self._ops:
                super()._commit(self._ops, self._last_rev)

    def _commit(self, ops: list[FileOp], last_rev: int) -> None:
        self._ops += ops
        self._last_rev = last_rev


_FAULTS: dict[str, Callable[[str], FileNoteStore]] = {
    "one-commit-per-batch": OneCommitPerBatch,
    "write-error-swallowed": partial(FileNoteStore, disk=SwallowsWriteErrors()),
    "never-flushes": partial(FileNoteStore, disk=NeverFlushes()),
}
_open = chosen(FileNoteStore, _FAULTS)


def create_note_store(folder: str) -> FileNoteStore:
    return _open(folder)


durable = cross_process_safe = thread_safe = power_safe = True
