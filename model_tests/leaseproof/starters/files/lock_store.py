"""The lock of lock.py, in SQLite. Check it with: leaseproof check lock_store.py --spec lock.py"""

import sqlite3
from contextlib import closing
from pathlib import Path

durable = True
cross_process_safe = True
thread_safe = True
power_safe = True


class LockStore:
    def __init__(self, dir: str) -> None:
        self._path = Path(dir, "lock.db")
        self._run("CREATE TABLE IF NOT EXISTS lock (id PRIMARY KEY, holder, until, token)")

    def _run(self, statement: str, **values: object) -> int | None:
        """One statement is one transaction. Gives the number that it returns, if any."""
        with closing(sqlite3.connect(self._path, timeout=30, isolation_level=None)) as db:
            db.execute("PRAGMA synchronous = EXTRA")  # or a power cut can bring back the journal, and undo a commit
            rows = db.execute(statement, values).fetchall()
        return int(rows[0][0]) if rows else None

    def acquire(self, owner: str, ttl: int, now: int) -> int | None:
        return self._run(
            "INSERT INTO lock VALUES (1, :owner, :now + :ttl, 1) ON CONFLICT (id) DO UPDATE"
            " SET holder = :owner, until = :now + :ttl, token = token + 1 WHERE holder IS NULL OR until <= :now"
            " RETURNING token",
            owner=owner,
            ttl=ttl,
            now=now,
        )

    def release(self, owner: str) -> bool:
        return self._run("UPDATE lock SET holder = NULL WHERE holder = :owner RETURNING id", owner=owner) is not None


def create_lock(dir: str) -> LockStore:
    return LockStore(dir)
