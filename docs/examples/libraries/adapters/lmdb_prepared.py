"""LMDB cannot open a data file whose header is incomplete. So this gives the file its name only once it is flushed."""

import os
from contextlib import suppress
from tempfile import NamedTemporaryFile

import lmdb
from lmdb_default import Store

durable = cross_process_safe = thread_safe = power_safe = True


def prepare(dir: str) -> None:
    file = os.path.join(dir, "data.mdb")
    if os.path.exists(file):
        return
    with NamedTemporaryFile(dir=dir) as draft:
        lmdb.open(draft.name, subdir=False, lock=False).close()
        os.fsync(draft.fileno())
        # Unlike a rename, a link cannot replace a file that another process has just begun to use.
        with suppress(FileExistsError):
            os.link(draft.name, file)


def create_store(dir: str) -> Store:
    prepare(dir)
    return Store(dir)
