"""A durable mailbox store in one SQLite file, which threads and processes on one machine can share."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from filelock import FileLock

from leaseproof_reference.clock import wall_clock_ms
from leaseproof_reference.formats import StoredDataError, require_format
from leaseproof_reference.mailbox.sql import Query, SqlMailboxStore, bounded

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"LPmb")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
"""Our statements are fixed, so the generic error means that a table or a column is gone."""
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE boxes (
    scope BLOB NOT NULL, handle BLOB NOT NULL, last_seq INTEGER NOT NULL,
    owner BLOB, expires_at INTEGER, leased_through INTEGER,
    PRIMARY KEY (scope, handle)
);
CREATE TABLE messages (
    scope BLOB NOT NULL, handle BLOB NOT NULL, seq INTEGER NOT NULL, sent_at REAL, body TEXT NOT NULL,
    PRIMARY KEY (scope, handle, seq)
);
CREATE TABLE tombstones (scope BLOB NOT NULL, handle BLOB NOT NULL, PRIMARY KEY (scope, handle));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SqliteMailboxStore(SqlMailboxStore):
    """Creates the file if need be. A call waits up to `timeout` seconds for another process's write."""

    def __init__(
        self, path: str | os.PathLike[str], *, clock: Callable[[], int] = wall_clock_ms, timeout: float = 30
    ) -> None:
        if sqlite3.sqlite_version_info < (3, 35):  # for RETURNING
            raise sqlite3.NotSupportedError(
                f"the SQLite mailbox needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}"
            )
        super().__init__(clock)
        self._path, self._timeout = os.fspath(path), bounded(timeout)
        self._lock = threading.Lock()
        self._is_suspect = False
        self._connect()

    def _connect(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=self._timeout, isolation_level=None, check_same_thread=False)
        self._db.text_factory = bytes  # we decode it ourselves, so that bad UTF-8 counts as damage
        try:
            # Two connections that switch to WAL at once get SQLITE_BUSY whatever the timeout, so openers take turns.
            with FileLock(f"{self._path}.lock", timeout=self._timeout), self._noticing_damage():
                self._prepare(self._path)
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def _noticing_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if primary_code in _DAMAGE:
                raise StoredDataError(f"{self._path} is damaged, or is not a mailbox: {error}") from error
            raise

    def _prepare(self, path: str) -> None:
        [(application, version)] = self._query("SELECT * FROM pragma_application_id, pragma_user_version", ())
        is_new = application == 0 and not self._query("SELECT 1 FROM sqlite_master", ())
        if not is_new and application != _APPLICATION_ID:
            raise StoredDataError(f"{path} is another program's database; give the mailbox a file of its own")
        if not is_new:
            require_format(path, version, FORMAT)
        self._db.execute("PRAGMA journal_mode = WAL")
        # In WAL mode only FULL flushes at each commit, and a returned seq must survive a power cut.
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA fullfsync = ON")
        if is_new:
            self._db.executescript(_SCHEMA)

    def _query(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        return self._db.execute(statement, parameters).fetchall()

    @contextmanager
    def _transaction(self, box: tuple[bytes, ...] | None) -> Iterator[Query]:
        with self._lock:
            if self._is_suspect:
                self._db.close()
                self._connect()
                self._is_suspect = False
            try:
                with self._noticing_damage(), self._db:
                    if box is not None:
                        # A deferred transaction that reads and then writes can fail at once, without waiting its turn.
                        self._db.execute("BEGIN IMMEDIATE")
                    yield self._query
            except sqlite3.OperationalError as error:
                # After one failed open, SQLite settles for reading, and stays so until it connects again.
                self._is_suspect = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_READONLY
                raise

    def close(self) -> None:
        with self._lock:
            self._is_suspect = False
            self._db.close()
