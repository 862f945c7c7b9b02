"""The mailbox as SQL transactions. A subclass supplies the database and its locking.

Names are stored as bytes and messages as ASCII JSON, since a database's text types refuse or alter NUL and lone
surrogates, and its collations can merge names.
"""

import hashlib
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Self

from leaseproof_reference.mailbox.helpers import MailboxStoreError, accept_message, is_stale
from leaseproof_reference.mailbox.sql_box import Key, SqlBox, SqlHead, decode_head
from leaseproof_reference.mailbox.sql_directory import Directory, Query, box_name
from leaseproof_spec.mailbox.records import (
    MAILBOX_TOMBSTONED_RECIPIENT_CODE,
    MailboxAckResult,
    MailboxAppendMessage,
    MailboxLease,
)


def _bytes(name: str) -> bytes:
    """An index entry has a size limit, so a long name is hashed. No UTF-8 has the byte 0xff that marks it."""
    encoded = name.encode(errors="surrogatepass")
    return encoded if len(encoded) <= 256 else b"\xff" + hashlib.sha256(encoded).digest()


def _key(scope: str, handle: str) -> Key:
    return _bytes(scope), _bytes(handle)


def _stored_owner(owner: str) -> str:
    return _bytes(owner).hex()


def clamp_timeout(timeout: float) -> float:
    """Clamp a timeout in seconds to what both databases can hold: milliseconds in 32 bits."""
    return min(max(timeout, 0), 2_000_000)


class SqlMailboxStore(ABC):
    cross_process_safe = True

    def __init__(self, clock: Callable[[], int]) -> None:
        self._clock = clock

    @abstractmethod
    def _transaction(self, box: tuple[bytes, ...] | None) -> AbstractContextManager[Query]:
        """A transaction that has the box to itself. With no box it only reads, and sees one moment's data."""

    @abstractmethod
    def _locked_directory(self) -> Directory:
        """Within a box's transaction: the directory, which nobody else can change until the transaction ends."""

    @abstractmethod
    def close(self) -> None: ...

    @contextmanager
    def _locked(self, key: Key) -> Iterator[SqlBox]:
        with self._transaction(key) as query:
            yield SqlBox(query, key)

    def _save(self, box: SqlBox) -> None:
        if not box.exists:
            self._locked_directory().add(box_name(*box.key))
        box.save_head()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def append(self, scope: str, handle: str, msg: MailboxAppendMessage) -> int:
        message = accept_message(msg)
        with self._locked(_key(scope, handle)) as box:
            if box.head.is_tombstoned:
                raise MailboxStoreError(MAILBOX_TOMBSTONED_RECIPIENT_CODE, f"{handle!r} in {scope!r} is being deleted")
            box.append(message)
            self._save(box)
        return box.head.last_seq

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None
    ) -> MailboxLease | None:
        claimant = _stored_owner(owner)
        with self._locked(_key(scope, handle)) as box:
            head = box.head
            now = self._clock() if now is None else now
            if not head.count or (head.owner not in (None, claimant) and now < head.expires_at):
                return None
            messages = box.messages_through(head.last_seq)
            head.expires_at = now + ttl_ms
            head.owner = claimant
            head.leased_through = head.last_seq
            self._save(box)
        return {"messages": messages, "maxSeq": head.last_seq}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> MailboxAckResult:
        with self._locked(_key(scope, handle)) as box:
            head = box.head
            if head.owner != _stored_owner(owner):
                return {"acked": False}
            if up_to_seq >= head.first_seq:
                last_acked = math.floor(min(up_to_seq, head.last_seq))
                box.messages_through(last_acked)  # to delete a damaged message would hide the damage
                box.delete_through(last_acked)
            if up_to_seq >= head.leased_through:
                head.owner = None
            self._save(box)
        return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        with self._locked(_key(scope, handle)) as box:
            if box.head.owner == _stored_owner(owner):
                box.head.owner = None
                self._save(box)

    def peek_count(self, scope: str, handle: str) -> int:
        with self._transaction(None) as query:
            head = SqlBox(query, _key(scope, handle)).head
            is_leased = head.owner is not None and self._clock() < head.expires_at
        return min(head.count, head.last_seq - head.leased_through) if is_leased else head.count

    def drop(self, scope: str, handle: str) -> None:
        with self._locked(_key(scope, handle)) as box:
            if not box.exists:
                return
            box.delete_through(box.head.last_seq)
            if box.head.is_tombstoned:
                box.head = SqlHead(is_tombstoned=True)
                self._save(box)
            else:
                box.delete_head()
                self._locked_directory().remove(box_name(*box.key))

    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> int:
        if max_age_ms is None:
            return 0
        cleared = 0
        for key, head in self._heads(_bytes(scope)).items():
            if not (head.count and now - head.last_sent_at > max_age_ms):
                continue
            # The box is read again under its lock, since fresh mail may have come in the meantime.
            with self._locked(key) as box:
                if is_stale(box.messages_through(box.head.last_seq), now, max_age_ms):
                    box.delete_through(box.head.last_seq)
                    self._save(box)
                    cleared += 1
        return cleared

    def _heads(self, scope: bytes) -> dict[Key, SqlHead]:
        rows = defaultdict(list)
        with self._transaction(None) as query:
            handles = Directory(query).handles(scope)
            for handle, body, checksum in query("SELECT handle, body, checksum FROM heads WHERE scope = ?", [scope]):
                rows[handle].append((body, checksum))
        return {(scope, handle): decode_head((scope, handle), rows[handle]) for handle in handles}

    def tombstone_recipient(self, scope: str, handle: str) -> None:
        """From now on, refuse mail for this recipient. Stored mail stays, and `drop` does not lift the tombstone."""
        with self._locked(_key(scope, handle)) as box:
            box.head.is_tombstoned = True
            self._save(box)
