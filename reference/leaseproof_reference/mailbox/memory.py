"""A mailbox store for one process."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from leaseproof_reference.clock import wall_clock_ms
from leaseproof_reference.mailbox.helpers import accept_message, detach_mailbox_message, is_stale
from leaseproof_spec.mailbox.records import MailboxAckResult, MailboxAppendMessage, MailboxLease, MailboxMessage


@dataclass
class _MemoryBox:
    messages: deque[MailboxMessage] = field(default_factory=deque)
    last_seq: int = 0
    owner: str | None = None
    expires_at: int = 0
    leased_through: int = 0
    """The last seq that the lease covers."""


class InMemoryMailboxStore:
    """Thread-safe. `clock` gives the milliseconds that `peek_count`, and a claim without `now`, go by."""

    cross_process_safe = False

    def __init__(self, *, clock: Callable[[], int] = wall_clock_ms) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._scopes: dict[str, dict[str, _MemoryBox]] = {}

    def _find(self, scope: str, handle: str) -> _MemoryBox | None:
        return self._scopes.get(scope, {}).get(handle)

    def append(self, scope: str, handle: str, msg: MailboxAppendMessage) -> int:
        message = accept_message(msg)
        with self._lock:
            box = self._find(scope, handle)
            if box is None:
                box = self._scopes.setdefault(scope, {})[handle] = _MemoryBox()
            box.last_seq += 1
            box.messages.append({"seq": box.last_seq, **message})
            return box.last_seq

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None
    ) -> MailboxLease | None:
        with self._lock:
            now = self._clock() if now is None else now
            box = self._find(scope, handle)
            if box is None or not box.messages or (box.owner not in (None, owner) and now < box.expires_at):
                return None
            box.expires_at = now + ttl_ms
            box.owner = owner
            box.leased_through = box.last_seq
            return {"messages": [detach_mailbox_message(message) for message in box.messages], "maxSeq": box.last_seq}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> MailboxAckResult:
        with self._lock:
            box = self._find(scope, handle)
            if box is None or box.owner is None or box.owner != owner:
                return {"acked": False}
            while box.messages and box.messages[0]["seq"] <= up_to_seq:
                box.messages.popleft()
            if up_to_seq >= box.leased_through:
                box.owner = None
            return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        with self._lock:
            box = self._find(scope, handle)
            if box is not None and box.owner == owner:
                box.owner = None

    def peek_count(self, scope: str, handle: str) -> int:
        with self._lock:
            box = self._find(scope, handle)
            if box is None:
                return 0
            if box.owner is None or self._clock() >= box.expires_at:
                return len(box.messages)
            return min(len(box.messages), box.last_seq - box.leased_through)

    def drop(self, scope: str, handle: str) -> None:
        with self._lock:
            boxes = self._scopes.get(scope, {})
            boxes.pop(handle, None)
            if not boxes:
                self._scopes.pop(scope, None)

    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> int:
        if max_age_ms is None:
            return 0
        cleared = 0
        with self._lock:
            for box in self._scopes.get(scope, {}).values():
                if is_stale(box.messages, now, max_age_ms):
                    box.messages.clear()
                    cleared += 1
        return cleared
