"""Mailboxes with one fault each, in numbering, leases, acks or reaping."""

import math
from typing import Any

from backends.catalog import breaks
from backends.mailbox_conforming import Box, Lease, Message, Store, wall


@breaks("seq.starts-at-one")
class NumbersFromTwo(Store):
    def next_seq(self, box: Box) -> int:
        return (box.high or 1) + 1


@breaks("seq.starts-at-one")
class SeqAsText(Store):
    def append(self, scope: str, handle: str, msg: Message) -> Any:
        return str(super().append(scope, handle, msg))


@breaks("seq.rises")
class SeqWrapsAtAByte(Store):
    def next_seq(self, box: Box) -> int:
        return box.high % 255 + 1


@breaks("seq.never-reused")
class RowIdReused(Store):
    def next_seq(self, box: Box) -> int:
        return int(box.messages[-1]["seq"]) + 1 if box.messages else 1


@breaks("seq.never-reused")
class ReapRestartsSeq(Store):
    def clear(self, box: Box) -> None:
        box.messages, box.high = [], 0


@breaks("claim.empty-is-null")
class EmptyClaimGivesEmptyBatch(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        if not self.box(scope, handle).messages:
            return {"messages": [], "maxSeq": 0}
        return super().claim_lease(scope, handle, owner, ttl_ms, now)


@breaks("claim.empty-is-null")
class EmptyClaimTakesLease(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        box = self.box(scope, handle)
        if not box.messages and not box.lease:
            box.lease = Lease(owner, (wall() if now is None else now) + ttl_ms, 0, 0)
        return super().claim_lease(scope, handle, owner, ttl_ms, now)


@breaks("claim.whole-batch")
class FirstPageOnly(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return super().served(messages[:100])


@breaks("claim.whole-batch")
class FirstThousandOnly(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return super().served(messages[:1000])


@breaks("claim.whole-batch")
class DuplicatesMerged(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return super().served(list({(m["content"], m["sentAt"]): m for m in messages}.values()))


@breaks("claim.whole-batch")
class EmptyContentSkipped(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return super().served([message for message in messages if message["content"]])


@breaks("claim.in-order")
class OrderedAsText(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return sorted(super().served(messages), key=lambda message: str(message["seq"]))


@breaks("claim.in-order")
class OrderedByTime(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return sorted(super().served(messages), key=lambda message: message["sentAt"])


@breaks("claim.in-order")
class UrgentFirst(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return sorted(super().served(messages), key=lambda message: not message.get("peerMeta", {}).get("urgent"))


@breaks("claim.max-seq")
class MaxSeqIsCount(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        lease = super().claim_lease(scope, handle, owner, ttl_ms, now)
        return lease and lease | {"maxSeq": len(lease["messages"])}


@breaks("lease.exclusive")
class DeadlineRoundedDown(Store):
    def deadline(self, now: int, ttl: int) -> int:
        return now // 1000 * 1000 + ttl


@breaks("lease.exclusive")
class DeadlineIn32Bits(Store):
    def deadline(self, now: int, ttl: int) -> int:
        return (now + ttl) % 2**32


@breaks("lease.exclusive")
class ExpiresOneEarly(Store):
    def is_over(self, lease: Lease, now: int) -> bool:
        return now >= lease.until - 1


@breaks("lease.exclusive")
class TtlCappedAtADay(Store):
    def deadline(self, now: int, ttl: int) -> int:
        return now + min(ttl, 86_400_000)


@breaks("lease.exclusive")
class RefusedClaimExtendsLease(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        lease, box = super().claim_lease(scope, handle, owner, ttl_ms, now), self.box(scope, handle)
        if lease is None and box.lease and box.messages:
            box.lease.until += ttl_ms
        return lease


@breaks("lease.expires")
class DeadlineRoundedUp(Store):
    def deadline(self, now: int, ttl: int) -> int:
        return -(-(now + ttl) // 1000) * 1000


@breaks("lease.expires")
class ZeroNowMeansWallClock(Store):
    def deadline(self, now: int, ttl: int) -> int:
        return (now or wall()) + ttl


@breaks("lease.renews")
class RenewalRefused(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        box = self.box(scope, handle)
        if box.lease and not self.is_over(box.lease, wall() if now is None else now):
            return None
        return super().claim_lease(scope, handle, owner, ttl_ms, now)


@breaks("lease.renews")
class RenewalKeepsDeadline(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        box = self.box(scope, handle)
        held = box.lease if self.holds(box, owner) else None
        lease = super().claim_lease(scope, handle, owner, ttl_ms, now)
        if held and box.lease:
            box.lease.until = held.until
        return lease


@breaks("lease.own-clock")
class DefaultNowInSeconds(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        return super().claim_lease(scope, handle, owner, ttl_ms, wall() // 1000 if now is None else now)


@breaks("ack.deletes-prefix")
class AckLeavesLast(Store):
    def after_ack(self, messages: list[Message], through: int) -> list[Message]:
        return [message for message in messages if message["seq"] >= through]


@breaks("ack.deletes-prefix")
class AckDeletesOnlyOne(Store):
    def after_ack(self, messages: list[Message], through: int) -> list[Message]:
        return [message for message in messages if message["seq"] != through]


@breaks("ack.deletes-prefix")
class AckDeletesAll(Store):
    def after_ack(self, messages: list[Message], through: int) -> list[Message]:
        return []


@breaks("ack.deletes-prefix")
class AckByPosition(Store):
    def after_ack(self, messages: list[Message], through: int) -> list[Message]:
        return messages[through:]


@breaks("ack.fenced")
class UnfencedAck(Store):
    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Any:
        box = self.box(scope, handle)
        return super().ack(scope, handle, box.lease.owner if box.lease else owner, up_to_seq)


@breaks("ack.fenced")
class RefusedAckStillDeletes(Store):
    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Any:
        verdict, box = super().ack(scope, handle, owner, up_to_seq), self.box(scope, handle)
        if not verdict["acked"]:
            box.messages = self.after_ack(box.messages, up_to_seq)
        return verdict


@breaks("lease.exclusive")
class OwnersFoldCase(Store):
    def holds(self, box: Box, owner: str) -> bool:
        return box.lease is not None and box.lease.owner.lower() == owner.lower()


@breaks("ack.reports")
class AckAnswersBareBoolean(Store):
    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Any:
        return super().ack(scope, handle, owner, up_to_seq)["acked"]


@breaks("ack.keeps-lease")
class PartialAckEndsLease(Store):
    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Any:
        verdict = super().ack(scope, handle, owner, up_to_seq)
        self.release_lease(scope, handle, owner)
        return verdict


@breaks("release.frees")
class ReleaseIgnored(Store):
    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        pass


@breaks("release.fenced")
class UnfencedRelease(Store):
    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        self.box(scope, handle).lease = None


@breaks("peek.counts")
class PeekHidesNewMail(Store):
    def peek_count(self, scope: str, handle: str) -> Any:
        box = self.box(scope, handle)
        return 0 if box.lease and not self.has_lapsed(box.lease, "peek-clock") else len(box.messages)


@breaks("peek.counts")
class PeekNeverSeesExpiry(Store):
    def has_lapsed(self, lease: Lease, clock: str) -> bool:
        return False


@breaks("drop.ends-box")
class DropKeepsNumbering(Store):
    def drop(self, scope: str, handle: str) -> None:
        high = self.box(scope, handle).high
        super().drop(scope, handle)
        self.box(scope, handle).high = high


@breaks("drop.ends-box")
class DropKeepsLease(Store):
    def drop(self, scope: str, handle: str) -> None:
        lease = self.box(scope, handle).lease
        super().drop(scope, handle)
        self.box(scope, handle).lease = lease


@breaks("drop.ends-box")
class DropIsAStub(Store):
    def drop(self, scope: str, handle: str) -> None:
        pass


@breaks("reap.by-age")
class ReapAtExactAge(Store):
    def is_old(self, age: float, max_age: int) -> bool:
        return age >= max_age


@breaks("reap.by-age")
class ZeroMaxAgeMeansNone(Store):
    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> Any:
        return super().reap(scope, now, max_age_ms=max_age_ms or None)


@breaks("reap.newest-message")
class ReapByLastMessage(Store):
    def age(self, box: Box, now: int) -> float:
        known = not math.isnan(super().age(box, now))
        return float(now - box.messages[-1]["sentAt"]) if known else math.nan


@breaks("reap.unknown-age")
class ReapSkipsUnknownAges(Store):
    def age(self, box: Box, now: int) -> float:
        return float(now - max((m["sentAt"] for m in box.messages if math.isfinite(m["sentAt"])), default=math.inf))


@breaks("reap.needs-max-age")
class ReapHasDefaultAge(Store):
    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> Any:
        return super().reap(scope, now, max_age_ms=86_400_000 if max_age_ms is None else max_age_ms)


@breaks("reap.counts")
class ReapCountsEmptyBoxes(Store):
    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> Any:
        empty = sum(not box.messages and box.high > 0 for box in self.in_scope(scope))
        return super().reap(scope, now, max_age_ms=max_age_ms) + empty * (max_age_ms is not None)
