"""A durable mailbox store in one SQLite file, which threads and processes on one machine can share.

It uses a rollback journal, and not a write-ahead log. SQLite takes a damaged frame of a write-ahead log for a torn
tail, and silently drops every commit from there on. With a rollback journal, all that was acknowledged is in the
database file, where our checksums cover it.
"""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

from filelock import FileLock

from leaseproof_reference.clock import wall_clock_ms
from leaseproof_reference.formats import StoredDataError, require_format
from leaseproof_reference.mailbox.sql import SqlMailboxStore, clamp_timeout
from leaseproof_reference.mailbox.sql_directory import Directory, Query
from leaseproof_reference.mailbox.sql_upgrade import upgrade_from_format_1

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"LPmb")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
"""Our statements are fixed, so the generic error means that a table or a column is gone. And we insert a row only after
checking that there should be none, so no constraint fails on sound data."""
# A file's tables are compared with this text, so any change to it is a change of format.
_TABLES = (
    "CREATE TABLE directory (name BLOB PRIMARY KEY, next_name BLOB, checksum INTEGER) WITHOUT ROWID",
    "CREATE TABLE heads (scope BLOB, handle BLOB, body BLOB, checksum INTEGER, PRIMARY KEY (scope, handle))",
    "CREATE TABLE mail (scope BLOB, handle BLOB, seq INTEGER, body BLOB, checksum INTEGER,"
    " PRIMARY KEY (scope, handle, seq))",
)
_SETTINGS = (
    # Removing the journal is the commit. Only EXTRA flushes that, and a returned seq must survive a power cut.
    "PRAGMA synchronous = EXTRA",
    "PRAGMA fullfsync = ON",
    # Otherwise a damaged pointer could lead to an old copy of a row, whose checksum still matches.
    "PRAGMA secure_delete = ON",
    "PRAGMA cell_size_check = ON",
)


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
        self._path = os.fspath(path)
        self._timeout = clamp_timeout(timeout)
        self._lock = threading.Lock()
        self._needs_reconnect = False
        self._connect()

    def _connect(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=self._timeout, isolation_level=None, check_same_thread=False)
        self._db.text_factory = bytes  # we decode it ourselves, so that bad UTF-8 counts as damage
        try:
            # Openers take turns, so that only one creates or upgrades the tables.
            with FileLock(f"{self._path}.lock", timeout=self._timeout), self._reporting_damage():
                self._prepare()
        except BaseException:
            self._db.close()
            raise

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0)
            if code == sqlite3.SQLITE_READONLY and self._header_forbids_writing():
                raise StoredDataError(f"{self._path} is damaged: its header forbids writing") from error
            if code & 0xFF in _DAMAGE:
                raise StoredDataError(f"{self._path} is damaged, or is not a mailbox: {error}") from error
            raise
        except UnicodeDecodeError as error:
            # SQLite's message quotes the damaged definition of a table, and Python fails to decode the message.
            raise StoredDataError(f"{self._path} is damaged: {error.object.decode(errors='replace')}") from error

    def _header_forbids_writing(self) -> bool:
        """True if even a new connection cannot write, though the file's permissions allow it.

        We cannot read the header ourselves: closing the file would release the locks of every connection to it.
        """
        try:
            with closing(sqlite3.connect(self._path, timeout=0, isolation_level=None)) as db:
                db.execute("BEGIN")
                db.execute("CREATE TABLE never_committed (x)")
        except sqlite3.OperationalError as error:
            return error.sqlite_errorcode == sqlite3.SQLITE_READONLY and os.access(self._path, os.W_OK)
        return False

    def _prepare(self) -> None:
        [(application, version)] = self._query("SELECT * FROM pragma_application_id, pragma_user_version", ())
        definitions = {definition for (definition,) in self._query("SELECT sql FROM sqlite_master", ())}
        is_new = (application, version) == (0, 0) and not definitions
        if not is_new and application != _APPLICATION_ID:
            raise StoredDataError(f"{self._path} is another program's database; give the mailbox a file of its own")
        for setting in _SETTINGS:
            self._db.execute(setting)
        if is_new:
            with self._creating_tables():
                Directory(self._query).create([])
        elif version == 1:
            self._upgrade()
        else:
            require_format(self._path, version, FORMAT)
            if not definitions.issuperset(table.encode() for table in _TABLES):
                raise StoredDataError(f"{self._path} is damaged: a table is missing, or its definition has changed")
            self._leave_wal_mode()

    def _leave_wal_mode(self) -> None:
        try:
            self._query("PRAGMA journal_mode = DELETE", ())
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                error.add_note(f"Another program, such as an earlier release, has {self._path} open. Stop it first.")
            raise

    @contextmanager
    def _creating_tables(self) -> Iterator[None]:
        """One transaction creates the tables, lets the caller fill them, and sets the version."""
        self._leave_wal_mode()
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for table in _TABLES:
                self._db.execute(table)
            yield
            self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def _upgrade(self) -> None:
        # A damaged index could hide rows from the copy, and the new checksums would then vouch for the loss.
        [(verdict,)] = self._query("PRAGMA integrity_check(1)", ())
        if verdict != b"ok":
            raise StoredDataError(f"{self._path} is damaged: {verdict.decode(errors='replace')}")
        with self._creating_tables():
            upgrade_from_format_1(self._query, self._path)

    def _query(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        return self._db.execute(statement, parameters).fetchall()

    @contextmanager
    def _transaction(self, box: tuple[bytes, ...] | None) -> Iterator[Query]:
        with self._lock:
            if self._needs_reconnect:
                self._db.close()
                self._connect()
                self._needs_reconnect = False
            try:
                with self._reporting_damage(), self._db:
                    # A deferred transaction that reads and then writes can fail at once, without waiting its turn.
                    self._db.execute("BEGIN" if box is None else "BEGIN IMMEDIATE")
                    yield self._query
            except sqlite3.OperationalError as error:
                # If it once fails to open the file for writing, SQLite stays read-only until it connects again.
                self._needs_reconnect = error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_READONLY
                raise

    def _locked_directory(self) -> Directory:
        return Directory(self._query)  # a write already has the whole database to itself

    def close(self) -> None:
        with self._lock:
            self._needs_reconnect = False
            self._db.close()
