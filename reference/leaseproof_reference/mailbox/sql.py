"""The mailbox as SQL transactions. A subclass supplies the database and its locking.

Names are stored as bytes and messages as ASCII JSON, since a database's text types refuse or alter NUL and lone
surrogates, and its collations can merge names.
"""

import hashlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Self, TypeAlias

from leaseproof_reference.formats import StoredDataError
from leaseproof_reference.mailbox.helpers import MailboxStoreError, accept_message, load_messages
from leaseproof_spec.mailbox.records import (
    MAILBOX_TOMBSTONED_RECIPIENT_CODE,
    MailboxAckResult,
    MailboxAppendMessage,
    MailboxLease,
)

Query: TypeAlias = Callable[[str, Sequence[object]], list[Any]]
"""Runs one statement, with `?` for each parameter, and returns its rows."""

_BOX = "scope = ? AND handle = ?"
_SEQS = f"SELECT seq FROM messages WHERE {_BOX} ORDER BY seq"
# It skips from one box's mail to the next. The last message alone most often shows that a box is young.
_OLD_BOXES = """
WITH RECURSIVE filled (name) AS (
    SELECT (SELECT handle FROM messages WHERE scope = ? ORDER BY handle LIMIT 1)
    UNION ALL
    SELECT (SELECT handle FROM messages WHERE scope = ? AND handle > name ORDER BY handle LIMIT 1)
    FROM filled WHERE name IS NOT NULL
)
SELECT name FROM filled
WHERE (SELECT sent_at FROM messages WHERE scope = ? AND handle = name ORDER BY seq DESC LIMIT 1) < ?
"""


def _bytes(*names: str) -> tuple[bytes, ...]:
    """An index entry has a size limit, so a long name is hashed. No UTF-8 has the byte 0xff that marks it."""
    encoded = (name.encode(errors="surrogatepass") for name in names)
    return tuple(name if len(name) <= 256 else b"\xff" + hashlib.sha256(name).digest() for name in encoded)


def bounded(timeout: float) -> float:
    """Both databases count a wait in milliseconds, in 32 bits."""
    return min(max(timeout, 0), 2_000_000)


def _describe(box: tuple[bytes, ...]) -> str:
    scope, handle = (name.decode(errors="replace") for name in box)
    return f"the box {handle!r} in {scope!r}"


def _check_numbering(query: Query, box: tuple[bytes, ...]) -> None:
    """Mail only ever leaves from the front, so a box that has any still has its last."""
    [(newest, last_seq)] = query(f"SELECT ({_SEQS} DESC LIMIT 1), (SELECT last_seq FROM boxes WHERE {_BOX})", box * 2)
    if newest not in (None, last_seq):
        raise StoredDataError(f"{_describe(box)} is damaged: its last message is {newest}, and should be {last_seq}")


class SqlMailboxStore(ABC):
    cross_process_safe = True

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock

    @abstractmethod
    def _transaction(self, box: tuple[bytes, ...] | None) -> AbstractContextManager[Query]:
        """A transaction that has the box to itself. With no box it only reads, and each statement stands alone."""

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def _checked(self, box: tuple[bytes, ...]) -> Iterator[Query]:
        with self._transaction(box) as query:
            _check_numbering(query, box)
            yield query

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, scope: str, handle: str, msg: MailboxAppendMessage) -> int:
        message, box = accept_message(msg), _bytes(scope, handle)
        sent_at = float(message["sentAt"]) if math.isfinite(message["sentAt"]) else None
        with self._checked(box) as query:
            if query(f"SELECT 1 FROM tombstones WHERE {_BOX}", box):
                raise MailboxStoreError(MAILBOX_TOMBSTONED_RECIPIENT_CODE, f"{handle!r} in {scope!r} is being deleted")
            [(seq,)] = query(
                "INSERT INTO boxes (scope, handle, last_seq) VALUES (?, ?, 1) ON CONFLICT (scope, handle)"
                " DO UPDATE SET last_seq = boxes.last_seq + 1 RETURNING last_seq",
                box,
            )
            query(
                "INSERT INTO messages (scope, handle, seq, sent_at, body) VALUES (?, ?, ?, ?, ?)",
                (*box, seq, sent_at, json.dumps(message)),
            )
        return int(seq)

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None
    ) -> MailboxLease | None:
        box, claimant = _bytes(scope, handle), _bytes(owner)
        with self._checked(box) as query:
            now = self._clock() if now is None else now
            if query(f"SELECT 1 FROM boxes WHERE {_BOX} AND owner <> ? AND expires_at > ?", (*box, *claimant, now)):
                return None
            rows = query(f"SELECT seq, body FROM messages WHERE {_BOX} ORDER BY seq", box)
            if not rows:
                return None
            first, last = rows[0][0], rows[-1][0]
            if last - first + 1 != len(rows):
                raise StoredDataError(f"{_describe(box)} is damaged: a message between {first} and {last} is missing")
            messages = load_messages(_describe(box), [body for _, body in rows], first)
            query(
                f"UPDATE boxes SET owner = ?, expires_at = ?, leased_through = ? WHERE {_BOX}",
                (*claimant, now + ttl_ms, last, *box),
            )
        return {"messages": messages, "maxSeq": last}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> MailboxAckResult:
        box = _bytes(scope, handle)
        with self._checked(box) as query:
            if not query(f"SELECT 1 FROM boxes WHERE {_BOX} AND owner = ?", (*box, *_bytes(owner))):
                return {"acked": False}
            query(f"DELETE FROM messages WHERE {_BOX} AND seq <= ?", (*box, up_to_seq))
            query(f"UPDATE boxes SET owner = NULL WHERE {_BOX} AND leased_through <= ?", (*box, up_to_seq))
        return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        box = _bytes(scope, handle)
        with self._checked(box) as query:
            query(f"UPDATE boxes SET owner = NULL WHERE {_BOX} AND owner = ?", (*box, *_bytes(owner)))

    def peek_count(self, scope: str, handle: str) -> int:
        box = _bytes(scope, handle)
        with self._transaction(None) as query:
            _check_numbering(query, box)
            rows = query(
                f"SELECT ({_SEQS} LIMIT 1), last_seq, CASE"
                f" WHEN owner IS NOT NULL AND expires_at > ? THEN leased_through ELSE 0 END FROM boxes WHERE {_BOX}",
                (*box, self._clock(), *box),
            )
        # A box's seqs have no gaps.
        return sum(int(last - max(first - 1, hidden)) for first, last, hidden in rows if first is not None)

    def drop(self, scope: str, handle: str) -> None:
        box = _bytes(scope, handle)
        with self._checked(box) as query:
            query(f"DELETE FROM messages WHERE {_BOX}", box)
            query(f"DELETE FROM boxes WHERE {_BOX}", box)

    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> int:
        if max_age_ms is None:
            return 0
        stale = "GROUP BY handle HAVING count(sent_at) = count(*) AND max(sent_at) < ?"
        cutoff = float(now - max_age_ms)
        with self._transaction(None) as query:
            handles = query(_OLD_BOXES, (*_bytes(scope) * 3, cutoff))
        cleared = 0
        for (handle,) in handles:
            box = (*_bytes(scope), handle)
            with self._checked(box) as query:
                # Asked again under the lock, since fresh mail may have come in the meantime.
                if query(f"SELECT 1 FROM messages WHERE {_BOX} {stale}", (*box, cutoff)):
                    query(f"DELETE FROM messages WHERE {_BOX}", box)
                    cleared += 1
        return cleared

    def tombstone_recipient(self, scope: str, handle: str) -> None:
        """From now on, refuse mail for this recipient. What is parked stays, and `drop` does not lift the tombstone."""
        box = _bytes(scope, handle)
        with self._checked(box) as query:
            query("INSERT INTO tombstones (scope, handle) VALUES (?, ?) ON CONFLICT DO NOTHING", box)
