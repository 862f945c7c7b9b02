"""A mailbox that takes any permitted option on request. It is written apart from the spec and from the reference."""

import copy
import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from backends.catalog import Backend
from leaseproof_reference.mailbox import MailboxStoreError, read_mailbox_peer_meta
from leaseproof_spec.registry import contract

INVALID, TOMBSTONED = "mailbox.invalid_peer_meta", "mailbox.recipient_tombstoned"
Message = dict[str, Any]


@dataclass
class Lease:
    owner: str
    until: int
    max_seq: int
    real_until: float


@dataclass
class Box:
    scope: str
    messages: list[Message] = field(default_factory=list)
    high: int = 0
    lease: Lease | None = None
    tombstoned: bool = False


def wall() -> int:
    return int(time.time() * 1000)


class Store(Backend):
    """`boxes` stands for the disk: a reopened store is given the same dict."""

    terms = contract("mailbox").terms

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        disks: dict[str, dict[Any, Box]] = {}
        return {
            "create_mailbox_store": lambda folder: cls(disks.setdefault(folder, {})),
            "destroy_mailbox_store": lambda folder: disks.pop(folder, None),
            "tombstone_recipient": cls.tombstone,
            "durable": True,
        }

    def __init__(self, boxes: dict[Any, Box]) -> None:
        self.boxes = boxes
        self.last_now = 0
        for box in boxes.values():
            box.lease = None if self.takes("lease-after-reopen", "forgotten") else box.lease
            box.tombstoned = box.tombstoned and not self.takes("tombstone-after-reopen", "forgotten")

    def takes(self, point: str, *options: str) -> bool:
        return self.options.get(point) in options

    def key(self, scope: str, handle: str) -> Any:
        return scope, handle

    def box(self, scope: str, handle: str) -> Box:
        self.check_names(scope, handle)
        return self.boxes.setdefault(self.key(scope, handle), Box(scope))

    def refuse(self, limit: str, applies: object) -> None:
        if applies and self.takes(f"limit.{limit}", "refused"):
            raise ValueError(limit)

    def check_names(self, *names: str) -> None:
        for name in names:
            self.refuse("nul-in-name", "\0" in name)
            self.refuse("surrogate-in-name", re.search("[\ud800-\udfff]", name))
            self.refuse("empty-name", not name)
            self.refuse("long-name", len(name) > 100)

    def check_text(self, value: Any) -> None:
        if isinstance(value, dict | list):
            for part in value.values() if isinstance(value, dict) else value:
                self.check_text(part)
        elif isinstance(value, str):
            self.refuse("nul-in-text", "\0" in value)
            self.refuse("surrogate-in-text", re.search("[\ud800-\udfff]", value))
            self.refuse("long-text", len(value) > 1000)

    def validate(self, meta: Any) -> None:
        meta = copy.deepcopy(meta)
        notice = meta.get("notice") if isinstance(meta, dict) else None
        for key, value in list(notice.items()) if isinstance(notice, dict) else ():
            if self.overlooks(key, value):
                del meta["notice"][key]
            elif key == "refSeq" and value == 0 and self.takes("notice-ref-seq-zero", "refused"):
                raise MailboxStoreError(INVALID, "refSeq 0")
        read_mailbox_peer_meta([] if meta is None else meta)

    def overlooks(self, key: str, value: Any) -> bool:
        if key in ("refSeq", "finishedAt"):
            doubt, some = "notice-odd-number", value == 1.5
            applies = type(value) is float or (type(value) is int and value < 0)
        elif key in ("recipient", "dropReason", "detail", "target", "state"):
            doubt, some, applies = "notice-empty-string", key == "detail", value == "" and key != "state"
        else:
            doubt, some, applies = "notice-unknown-key", key == "extra", True
        return applies and (self.takes(doubt, "admitted") or (some and self.takes(doubt, "varies")))

    def stored(self, msg: Message) -> Message:
        return {key: copy.deepcopy(value) for key, value in msg.items() if key != "seq"}

    def served(self, messages: list[Message]) -> list[Message]:
        return [copy.deepcopy(m) if "hopChain" in m or "peerMeta" in m else dict(m) for m in messages]

    def next_seq(self, box: Box) -> int:
        return box.high + (1 + box.high % 3 * 5 if self.takes("numbering", "rising") else 1)

    def deadline(self, now: int, ttl: int) -> int:
        return now + ttl

    def is_over(self, lease: Lease, now: int) -> bool:
        return now > lease.until if self.takes("lease-at-deadline", "live") else now >= lease.until

    def has_lapsed(self, lease: Lease, clock: str) -> bool:
        if self.takes(clock, "time-since-claim"):
            return wall() > lease.real_until
        return self.is_over(lease, self.last_now if self.takes(clock, "last-now") else wall())

    def holds(self, box: Box, owner: str) -> bool:
        return box.lease is not None and box.lease.owner == owner

    def is_late(self, box: Box) -> bool:
        return self.takes("late-ack", "refused") and box.lease is not None and self.has_lapsed(box.lease, "ack-clock")

    def tell(self, now: int) -> None:
        self.last_now = now
        for box in self.boxes.values() if self.takes("outlived-lease", "may-be-swept") else ():
            box.lease = None if box.lease and self.is_over(box.lease, now) else box.lease

    def append(self, scope: str, handle: str, msg: Message) -> Any:
        box = self.box(scope, handle)
        if "peerMeta" in msg and not (box.tombstoned and self.takes("bad-meta-and-tombstone", "tombstone")):
            self.validate(msg["peerMeta"])
        if box.tombstoned:
            raise MailboxStoreError(TOMBSTONED, "going away")
        self.check_text(msg | {"content": "".join(re.findall("[\0\ud800-\udfff]", msg["content"])[:9])})
        self.refuse("long-text", len(msg["content"].encode(errors="replace")) > 16 * 1024)
        self.refuse("non-finite-sent-at", not math.isfinite(msg["sentAt"]))
        self.refuse("negative-sent-at", -math.inf < msg["sentAt"] < 0)
        box.high = self.next_seq(box)
        box.messages.append({"seq": box.high} | self.stored(msg))
        return box.high

    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        box, now = self.box(scope, handle), wall() if now is None else now
        self.check_names(owner)
        self.tell(now)
        if not box.messages:
            box.lease = None if self.takes("idle-lease", "may-change") else box.lease
            return None
        if box.lease and not self.holds(box, owner) and not self.is_over(box.lease, now):
            return None
        lease = Lease(owner, self.deadline(now, ttl_ms), box.messages[-1]["seq"], wall() + ttl_ms)
        if box.lease and self.holds(box, owner) and self.takes("earlier-renewal", "keeps-later"):
            lease.until, lease.real_until = (
                max(lease.until, box.lease.until),
                max(lease.real_until, box.lease.real_until),
            )
        box.lease = lease
        return {"messages": self.served(box.messages), "maxSeq": lease.max_seq}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Any:
        box = self.box(scope, handle)
        if not box.lease or not self.holds(box, owner) or self.is_late(box):
            return {"acked": False}
        through = min(up_to_seq, box.lease.max_seq) if self.takes("ack-past-lease", "only-leased") else up_to_seq
        before, box.messages = len(box.messages), self.after_ack(box.messages, through)
        stays = self.takes("lease-after-ack", "stays") or (
            box.messages and self.takes("lease-after-ack", "ends-if-empty")
        )
        if through >= box.lease.max_seq and not stays:
            box.lease = None
        return {"acked": len(box.messages) < before or not self.takes("empty-ack", "false")}

    def after_ack(self, messages: list[Message], through: int) -> list[Message]:
        return [message for message in messages if message["seq"] > through]

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        box = self.box(scope, handle)
        if self.holds(box, owner) and not (self.is_late(box) and self.takes("idle-lease", "may-change")):
            box.lease = None

    def peek_count(self, scope: str, handle: str) -> Any:
        box = self.box(scope, handle)
        if not box.lease or self.takes("peek-under-lease", "everything") or self.has_lapsed(box.lease, "peek-clock"):
            return len(box.messages)
        return sum(message["seq"] > box.lease.max_seq for message in box.messages)

    def drop(self, scope: str, handle: str) -> None:
        stays = self.box(scope, handle).tombstoned and not self.takes("tombstone-after-drop", "lifted")
        self.boxes[self.key(scope, handle)] = Box(scope, tombstoned=stays)

    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> Any:
        self.check_names(scope)
        self.refuse("infinite-max-age", max_age_ms == math.inf)
        self.tell(now)
        if max_age_ms is None:
            return 0
        old = [b for b in self.in_scope(scope) if b.messages and self.is_old(self.age(b, now), max_age_ms)]
        for box in old:
            self.clear(box)
        return len(old)

    def in_scope(self, scope: str) -> list[Box]:
        return [box for box in self.boxes.values() if box.scope == scope]

    def age(self, box: Box, now: int) -> float:
        times: list[float] = [message["sentAt"] for message in box.messages]
        return now - max(times) if all(map(math.isfinite, times)) else math.nan

    def is_old(self, age: float, max_age: int) -> bool:
        return age > max_age

    def clear(self, box: Box) -> None:
        box.messages = []
        box.lease = None if self.takes("lease-after-reap", "ends") else box.lease

    def tombstone(self, scope: str, handle: str) -> None:
        self.box(scope, handle).tombstoned = True
