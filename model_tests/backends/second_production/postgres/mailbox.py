"""A mailbox on the PostgreSQL server in DATABASE_URL, with a schema for each folder.

Every call is one transaction at READ COMMITTED. A call that changes a box shares an advisory lock on its scope and
locks the box's row. Reap takes the scope's lock alone, so that no box appears or changes while it works.
If RESTART_COMMAND is set, the module also exports `restart_server`.
"""

import hashlib
import json
import os
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import psycopg
from psycopg import errors, sql

from backends.second_production.messages import Record, encode, is_too_old, leased_batch, wall_clock
from backends.second_production.switch import chosen_fault

durable = True
thread_safe = True

faults = {
    "lost-commit-retried": (
        "A transaction is run again when the connection is lost during COMMIT, so an append that the server did"
        " commit is stored twice."
    ),
    "reconnect-inside-transaction": (
        "A statement that loses its connection is sent again on a new one, without the statements before it, so an"
        " ack answers true and ends the lease although its DELETE was rolled back."
    ),
    "claim-skips-locked-box": (
        "A claim uses SKIP LOCKED, so while an append holds the box's row, it answers null for a box that has mail"
        " and no lease."
    ),
    "ack-fence-unlocked": (
        "An ack reads the lease without locking the row, so after a rival's takeover in between, it answers true,"
        " deletes the rival's batch and ends the rival's lease."
    ),
    "reap-without-scope-lock": (
        "Reap picks the old boxes and then empties them with no lock, so a fresh message that is appended in between"
        " is deleted."
    ),
    "reap-count-survives-retry": (
        "Reap's count is not reset when a deadlock or a lost connection makes its transaction run again, so it"
        " counts a box twice."
    ),
    "drop-ignores-lock-errors": (
        "Drop swallows a deadlock or a lock timeout, and COMMIT of the aborted transaction raises nothing, so drop"
        " returns and the mail is still there."
    ),
    "claim-error-means-empty": (
        "A claim turns a database error into null, so when the answer to its COMMIT is lost, it says that there is"
        " nothing to claim while it holds the lease on waiting mail."
    ),
    "peek-in-two-statements": (
        "peekCount subtracts the leased messages from a total that it read earlier, so an ack in between makes it"
        " count messages that were never visible."
    ),
    "schema-made-step-by-step": (
        "The schema and its tables are committed one by one, and opening skips them all if the schema exists, so a"
        " kill during the first opening leaves a store that never serves a call."
    ),
    "asynchronous-lease-commit": (
        "A claim commits with synchronous_commit off, so a crash of the server forgets a lease that had returned, and"
        " a rival gets the same messages."
    ),
}
FAULT = chosen_fault(faults)

POOL_SIZE = 3
ATTEMPTS = POOL_SIZE + 1  # After a restart of the server, every pooled connection fails once.
ROLLED_BACK = (errors.DeadlockDetected, errors.SerializationFailure, errors.LockNotAvailable)

SCHEMA = [
    "CREATE SCHEMA {schema}",
    """CREATE TABLE {schema}.boxes (
        box text PRIMARY KEY, scope text NOT NULL, last_seq bigint NOT NULL,
        owner text, expires_at float8, leased_up_to bigint)""",
    """CREATE TABLE {schema}.messages (
        box text REFERENCES {schema}.boxes ON DELETE CASCADE, seq bigint, sent_at float8 NOT NULL, body text NOT NULL,
        PRIMARY KEY (box, seq))""",
]
END_LEASE = "UPDATE {schema}.boxes SET owner = NULL, expires_at = NULL, leased_up_to = NULL WHERE box = %s"

Row = tuple[Any, ...]
T = TypeVar("T")


class Lease(NamedTuple):
    owner: str | None
    expires_at: float
    leased_up_to: int


def _digest(*names: str) -> str:
    """Gives a key that fits an index, whatever the names' length and characters."""
    return hashlib.sha256(json.dumps(names).encode()).hexdigest()


def _connect() -> psycopg.Connection[Row]:
    return psycopg.connect(os.environ["DATABASE_URL"], connect_timeout=10)


class Transaction:
    def __init__(self, connection: psycopg.Connection[Row], schema: str) -> None:
        self.connection = connection
        self._schema = schema

    def run(self, statement: str, *values: object) -> list[Row]:
        query = sql.SQL(statement).format(schema=sql.Identifier(self._schema))
        try:
            cursor = self.connection.execute(query, values)
        except psycopg.OperationalError:
            if not (FAULT == "reconnect-inside-transaction" and self.connection.broken):
                raise
            self.connection = _connect()
            cursor = self.connection.execute(query, values)
        return cursor.fetchall() if cursor.description else []

    def lock(self, *names: str, shared: bool = False) -> None:
        function = "pg_advisory_xact_lock_shared" if shared else "pg_advisory_xact_lock"
        self.run(f"SELECT {function}(%s::bigint)", int(_digest(self._schema, *names)[:15], 16))

    def read_lease(self, box: str, locking: str = "FOR UPDATE") -> Lease | None:
        """Gives None if there is no such box, and a lease with no owner if the box is free."""
        rows = self.run("SELECT owner, expires_at, leased_up_to FROM {schema}.boxes WHERE box = %s " + locking, box)
        return Lease(*rows[0]) if rows else None


class Pool:
    def __init__(self, schema: str) -> None:
        self._schema = schema
        self._slots = threading.Semaphore(POOL_SIZE)
        self._idle: list[psycopg.Connection[Row]] = []

    def transact(self, work: Callable[[Transaction], T]) -> T:
        """Runs `work` and commits. It runs it again only if the earlier attempt is known not to have committed."""
        attempts_left = ATTEMPTS
        with self._slots:
            while True:
                attempts_left -= 1
                transaction = Transaction(self._take(), self._schema)
                may_have_committed = False
                try:
                    result = work(transaction)
                    may_have_committed = FAULT != "lost-commit-retried"
                    transaction.connection.commit()
                except BaseException as error:
                    was_lost = transaction.connection.broken
                    # Closing rolls back, and keeps a connection in an unknown state out of the pool.
                    transaction.connection.close()
                    can_retry = isinstance(error, ROLLED_BACK) or (was_lost and not may_have_committed)
                    if not can_retry or attempts_left == 0:
                        raise
                else:
                    self._idle.append(transaction.connection)
                    return result

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> psycopg.Connection[Row]:
        with suppress(IndexError):
            return self._idle.pop()
        return _connect()


class PostgresMailbox:
    cross_process_safe = True

    def __init__(self, schema: str) -> None:
        def create_schema(transaction: Transaction) -> None:
            transaction.lock()
            if transaction.run("SELECT 1 FROM pg_namespace WHERE nspname = %s", schema):
                return
            for statement in SCHEMA:
                transaction.run(statement)
                if FAULT == "schema-made-step-by-step":
                    transaction.connection.commit()

        self._pool = Pool(schema)
        self._pool.transact(create_schema)

    def append(self, scope: str, handle: str, message: Record) -> int:
        body = encode(message)
        box = _digest(scope, handle)

        def work(transaction: Transaction) -> int:
            transaction.lock(scope, shared=True)
            [(seq,)] = transaction.run(
                "INSERT INTO {schema}.boxes (box, scope, last_seq) VALUES (%s, %s, 1)"
                " ON CONFLICT (box) DO UPDATE SET last_seq = boxes.last_seq + 1 RETURNING last_seq",
                box,
                _digest(scope),
            )
            sent_at = float(message["sentAt"])
            transaction.run("INSERT INTO {schema}.messages VALUES (%s, %s, %s, %s)", box, seq, sent_at, body)
            return int(seq)

        return self._pool.transact(work)

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: float, now: float | None = None
    ) -> Record | None:
        box = _digest(scope, handle)

        def work(transaction: Transaction) -> Record | None:
            if FAULT == "asynchronous-lease-commit":
                transaction.run("SET LOCAL synchronous_commit = off")
            transaction.lock(scope, shared=True)
            locking = "FOR UPDATE SKIP LOCKED" if FAULT == "claim-skips-locked-box" else "FOR UPDATE"
            lease = transaction.read_lease(box, locking)
            moment = wall_clock() if now is None else now
            if lease is None or (lease.owner not in (None, _digest(owner)) and moment < lease.expires_at):
                return None
            rows = transaction.run("SELECT seq, body FROM {schema}.messages WHERE box = %s ORDER BY seq", box)
            if not rows:
                return None
            batch = leased_batch(rows)
            transaction.run(
                "UPDATE {schema}.boxes SET owner = %s, expires_at = %s, leased_up_to = %s WHERE box = %s",
                _digest(owner),
                float(moment + ttl_ms),
                batch["maxSeq"],
                box,
            )
            return batch

        try:
            return self._pool.transact(work)
        except psycopg.Error:
            if FAULT == "claim-error-means-empty":
                return None
            raise

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Record:
        box = _digest(scope, handle)

        def work(transaction: Transaction) -> bool:
            transaction.lock(scope, shared=True)
            lease = transaction.read_lease(box, "" if FAULT == "ack-fence-unlocked" else "FOR UPDATE")
            if lease is None or lease.owner != _digest(owner):
                return False
            limit = min(up_to_seq, lease.leased_up_to)
            transaction.run("DELETE FROM {schema}.messages WHERE box = %s AND seq <= %s", box, limit)
            if limit == lease.leased_up_to:
                transaction.run(END_LEASE, box)
            return True

        return {"acked": self._pool.transact(work)}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        def work(transaction: Transaction) -> None:
            transaction.lock(scope, shared=True)
            transaction.run(END_LEASE + " AND owner = %s", _digest(scope, handle), _digest(owner))

        self._pool.transact(work)

    def peek_count(self, scope: str, handle: str) -> int:
        box = _digest(scope, handle)
        count = "SELECT count(*) FROM {schema}.messages JOIN {schema}.boxes USING (box) WHERE box = %s"
        is_leased = "(expires_at > %s AND seq <= leased_up_to)"

        def work(transaction: Transaction) -> int:
            if FAULT == "peek-in-two-statements":
                [(total,)] = transaction.run(count, box)
                [(leased,)] = transaction.run(f"{count} AND {is_leased}", box, wall_clock())
                return int(total - leased)
            [(visible,)] = transaction.run(f"{count} AND {is_leased} IS NOT TRUE", box, wall_clock())
            return int(visible)

        return self._pool.transact(work)

    def drop(self, scope: str, handle: str) -> None:
        def work(transaction: Transaction) -> None:
            try:
                transaction.lock(scope, shared=True)
                transaction.run("DELETE FROM {schema}.boxes WHERE box = %s", _digest(scope, handle))
            except ROLLED_BACK:
                if FAULT != "drop-ignores-lock-errors":
                    raise

        self._pool.transact(work)

    def reap(self, scope: str, now: float, max_age_ms: float | None = None) -> int:
        if max_age_ms is None:
            return 0
        cleared: list[str] = []

        def work(transaction: Transaction) -> None:
            if FAULT != "reap-count-survives-retry":
                cleared.clear()
            if FAULT != "reap-without-scope-lock":
                transaction.lock(scope)
            boxes = transaction.run(
                "SELECT box, array_agg(sent_at) FROM {schema}.messages JOIN {schema}.boxes USING (box)"
                " WHERE scope = %s GROUP BY box ORDER BY box",
                _digest(scope),
            )
            for box, sent_times in boxes:
                if is_too_old(sent_times, now, max_age_ms):
                    cleared.append(box)
                    transaction.run(END_LEASE, box)
                    transaction.run("DELETE FROM {schema}.messages WHERE box = %s", box)

        self._pool.transact(work)
        return len(cleared)

    def close(self) -> None:
        self._pool.close()


def create_mailbox_store(dir: str) -> PostgresMailbox:
    return PostgresMailbox(Path(dir).name)


def destroy_mailbox_store(dir: str) -> None:
    with _connect() as connection:
        connection.execute(sql.SQL("DROP SCHEMA IF EXISTS {} CASCADE").format(sql.Identifier(Path(dir).name)))


if "RESTART_COMMAND" in os.environ:

    def restart_server() -> None:
        subprocess.run(os.environ["RESTART_COMMAND"], shell=True, check=True)
