"""The rows of one box in an SQL mailbox: its head in the table `heads`, and its messages in the table `mail`.

Each row's checksum covers its key as well as its value. The head says which messages there must be, and the directory
says which heads there must be, so a row that is lost or has moved to another key is noticed too.
"""

import json
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from leaseproof_reference.formats import StoredDataError, checksum, decoding
from leaseproof_reference.mailbox.helpers import load_messages
from leaseproof_reference.mailbox.sql_directory import Directory, Query, box_name
from leaseproof_spec.mailbox.records import MailboxAppendMessage, MailboxMessage

Key: TypeAlias = tuple[bytes, bytes]
"""A scope and a handle."""

_BOX = "scope = ? AND handle = ?"
_SEQS = f"SELECT seq FROM mail WHERE {_BOX} ORDER BY seq"


@dataclass
class SqlHead:
    """The box holds every seq from `first_seq` to `last_seq`, since mail only ever leaves from the front."""

    first_seq: int = 1
    last_seq: int = 0
    last_sent_at: float = math.inf
    """When the last message was sent. That alone most often shows that a box is too young to reap."""
    owner: str | None = None
    expires_at: float = 0
    leased_through: int = 0
    """The last seq that the lease covers."""
    is_tombstoned: bool = False

    @property
    def count(self) -> int:
        return self.last_seq - self.first_seq + 1


def describe(key: Key) -> str:
    scope, handle = (name.decode(errors="replace") for name in key)
    return f"the box {handle!r} in {scope!r}"


def head_row(key: Key, head: SqlHead) -> tuple[object, ...]:
    body = json.dumps(vars(head)).encode()
    return (*key, body, checksum(*key, body))


def mail_row(key: Key, seq: int, body: bytes) -> tuple[object, ...]:
    return (*key, seq, body, checksum(*key, b"%d" % seq, body))


def decode_head(key: Key, rows: list[Any]) -> SqlHead:
    """`rows` has the body and checksum of each row that was found under the key. There must be exactly one."""
    match rows:
        case [(bytes(body), stored)] if stored == checksum(*key, body):
            with decoding(describe(key)):
                return SqlHead(**json.loads(body))
    raise StoredDataError(f"{describe(key)} is damaged: its head is missing or has been changed")


class SqlBox:
    """One box, for the length of one transaction. Making one reads and checks its head."""

    def __init__(self, query: Query, key: Key) -> None:
        self._query = query
        self.key = key
        rows = query(f"SELECT body, checksum FROM heads WHERE {_BOX}", key)
        self.exists = bool(rows) or Directory(query).has(box_name(*key))
        self.head = decode_head(key, rows) if self.exists else SqlHead()
        self._check_ends()

    def _check_ends(self) -> None:
        """Check that the first and last stored seqs are those that the head names."""
        head = self.head
        expected = (head.first_seq, head.last_seq) if head.count else (None, None)
        if self._query(f"SELECT ({_SEQS} LIMIT 1), ({_SEQS} DESC LIMIT 1)", self.key * 2) != [expected]:
            raise self._damaged(f"it should hold {head.count} messages, up to seq {head.last_seq}")

    def _damaged(self, why: str) -> StoredDataError:
        return StoredDataError(f"{describe(self.key)} is damaged: {why}")

    def save_head(self) -> None:
        self._query(
            "INSERT INTO heads VALUES (?, ?, ?, ?)"
            " ON CONFLICT (scope, handle) DO UPDATE SET body = excluded.body, checksum = excluded.checksum",
            head_row(self.key, self.head),
        )

    def append(self, message: MailboxAppendMessage) -> None:
        self.head.last_seq += 1
        self.head.last_sent_at = message["sentAt"] if math.isfinite(message["sentAt"]) else math.inf
        row = mail_row(self.key, self.head.last_seq, json.dumps(message).encode())
        self._query("INSERT INTO mail VALUES (?, ?, ?, ?, ?)", row)

    def messages_through(self, last_seq: int) -> list[MailboxMessage]:
        seqs = range(self.head.first_seq, last_seq + 1)
        rows = self._query(
            f"SELECT body, checksum FROM mail WHERE {_BOX} AND seq <= ? ORDER BY seq", (*self.key, last_seq)
        )
        if len(rows) != len(seqs):
            raise self._damaged(f"it should hold messages {seqs.start} to {last_seq}")
        for seq, (body, stored) in zip(seqs, rows, strict=True):
            if not isinstance(body, bytes) or stored != mail_row(self.key, seq, body)[-1]:
                raise self._damaged(f"the checksum of message {seq} does not match")
        return load_messages(describe(self.key), [body for body, _ in rows], seqs.start)

    def delete_through(self, last_seq: int) -> None:
        self._query(f"DELETE FROM mail WHERE {_BOX} AND seq <= ?", (*self.key, last_seq))
        self.head.first_seq = last_seq + 1

    def delete_head(self) -> None:
        self._query(f"DELETE FROM heads WHERE {_BOX}", self.key)
