"""A durable mailbox store in one PostgreSQL schema, which many machines can share. Needs the extra `postgres`."""

import hashlib
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg import errors, sql

from leaseproof_reference.clock import wall_clock_ms
from leaseproof_reference.formats import StoredDataError, require_format
from leaseproof_reference.mailbox.sql import SqlMailboxStore, clamp_timeout
from leaseproof_reference.mailbox.sql_directory import Directory, Query
from leaseproof_reference.mailbox.sql_upgrade import upgrade_from_format_1

__all__ = ["PostgresMailboxStore"]

FORMAT = 2
_DAMAGE = (
    errors.UndefinedTable,
    errors.UndefinedColumn,
    errors.DataCorrupted,
    errors.IndexCorrupted,
    errors.UniqueViolation,  # we insert a row only after checking, under a lock, that there should be none
)
_TABLES = """
CREATE TABLE directory (name bytea PRIMARY KEY, next_name bytea NOT NULL, checksum bigint NOT NULL);
CREATE TABLE heads (
    scope bytea, handle bytea, body bytea NOT NULL, checksum bigint NOT NULL,
    PRIMARY KEY (scope, handle)
);
CREATE TABLE mail (
    scope bytea, handle bytea, seq bigint, body bytea NOT NULL, checksum bigint NOT NULL,
    PRIMARY KEY (scope, handle, seq)
);
"""
_SETTINGS = """
SELECT set_config('search_path', quote_ident(%s), false), set_config('lock_timeout', %s, false),
    set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false),
    -- With stale statistics, the planner would read a whole box to find one end of it.
    set_config('enable_bitmapscan', 'off', false), set_config('enable_seqscan', 'off', false),
    -- That makes a scan of the one-row table look so costly that JIT would compile it, which takes 0.1 s.
    set_config('jit', 'off', false)
"""


class PostgresMailboxStore(SqlMailboxStore):
    """Creates the schema if need be. A call waits up to `timeout` seconds for another's write to the same box.

    Calls that create or drop a box also wait for each other.

    It keeps one connection with settings of its own, so a pooler must be in session mode.
    """

    def __init__(
        self,
        conninfo: str,
        *,
        schema: str = "leaseproof",
        clock: Callable[[], int] = wall_clock_ms,
        timeout: float = 30,
    ) -> None:
        if not 0 < len(schema.encode()) < 64:
            raise ValueError("PostgreSQL cuts a schema's name at 63 bytes, so it must have 1 to 63")
        super().__init__(clock)
        self._conninfo = conninfo
        self._schema = schema
        self._wait_ms = max(1, int(clamp_timeout(timeout) * 1000))  # to PostgreSQL, 0 means for ever
        self._lock = threading.Lock()
        self._db = self._connect()
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def _connect(self) -> psycopg.Connection[Any]:
        # By default the client takes the database's encoding, and under SQL_ASCII it would get bytes for text.
        db = psycopg.connect(self._conninfo, autocommit=True, client_encoding="UTF8")
        try:
            db.execute(_SETTINGS, (self._schema, str(self._wait_ms)))
        except errors.UntranslatableCharacter as error:
            encoding = db.info.parameter_status("server_encoding")
            db.close()
            raise ValueError(
                f"the database's encoding, {encoding}, cannot spell the schema {self._schema!r}"
            ) from error
        return db

    def _prepare(self) -> None:
        with self._transaction(()) as query:
            found = query(
                "SELECT relname FROM pg_namespace n LEFT JOIN pg_class ON relnamespace = n.oid WHERE nspname = ?",
                [self._schema],
            )
            if ("mailbox_format",) in found:
                [(version,)] = query("SELECT max(format) FROM mailbox_format", ())
                if version == 1:
                    self._upgrade()
                else:
                    require_format(f"the schema {self._schema}", version, FORMAT)
                return
            if any(name for (name,) in found):
                raise StoredDataError(f"the schema {self._schema} has other tables; give the mailbox one of its own")
            if not found:
                self._db.execute(sql.SQL("CREATE SCHEMA {}").format(sql.Identifier(self._schema)))
            self._db.execute(f"CREATE TABLE mailbox_format AS SELECT {FORMAT} AS format")
            self._db.execute(_TABLES)
            Directory(query).create([])

    def _upgrade(self) -> None:
        # This waits for the calls that the earlier release has under way, and locks in the same order as they do.
        self._query("LOCK TABLE messages, boxes, tombstones", ())
        self._db.execute(_TABLES)
        upgrade_from_format_1(self._query, f"the schema {self._schema}")
        self._query("UPDATE mailbox_format SET format = ?", [FORMAT])

    def _query(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        try:
            cursor = self._db.execute(statement.replace("?", "%s"), parameters)
        except _DAMAGE as error:
            raise StoredDataError(f"the schema {self._schema} is damaged: {error.diag.message_primary}") from error
        return cursor.fetchall() if cursor.description else []

    @contextmanager
    def _transaction(self, box: tuple[bytes, ...] | None) -> Iterator[Query]:
        with self._lock:
            if self._db.broken:
                self._db = self._connect()
            if box is None:
                self._db.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            else:
                # Each statement must see all that was committed before a lock was granted, whatever the default.
                self._db.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
            with self._db.transaction():
                if box is not None:
                    self._take_lock(box)
                yield self._query

    def _take_lock(self, subject: tuple[bytes, ...] | str) -> None:
        """An advisory lock covers a box that has no row yet. It lasts until the commit, so seqs commit in order."""
        key = int.from_bytes(hashlib.sha256(repr((self._schema, subject)).encode()).digest()[:8], signed=True)
        self._query("SELECT pg_advisory_xact_lock(?::bigint)", [key])

    def _locked_directory(self) -> Directory:
        self._take_lock("directory")
        return Directory(self._query)

    def close(self) -> None:
        with self._lock:
            self._db.close()
