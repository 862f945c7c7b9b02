"""The drain: one pass that leases a box, delivers or holds each message, and acks what is done. Any store will do."""

from collections.abc import Set
from typing import Literal, NamedTuple, Protocol, TypeAlias

from leaseproof_reference.holds.queue import HeldQueue
from leaseproof_spec.holds.records import CrossSessionInboundVerdict, PeerHeldDraft, PeerHeldEntry, PeerHeldQueue
from leaseproof_spec.mailbox.records import MailboxMessage, MailboxStore

__all__ = ["DrainReport", "Recipient", "Route", "drain"]

Route: TypeAlias = Literal["delivered", "refused", "dropped", "notice", "notice_unrouted", "subscription", "frame"]
Stop: TypeAlias = Literal["rate_limited", "unreadable"]

_NOTICE_STATES = {
    "idle_notice": {"idle", "exited", "unavailable", "expired"},
    "delivery_notice": {"held", "denied", "expired", "delivered", "refused", "dropped"},
}


class Recipient(Protocol):
    session_id: str

    def gate(self, message: MailboxMessage) -> Literal["admitted", "rate_limited", "dropped"]: ...

    def judge(self, message: MailboxMessage) -> CrossSessionInboundVerdict: ...

    def decode(self, content: str) -> object | None:
        """An engine frame, or None if this engine cannot read its version."""

    def receive(self, route: Route, message: MailboxMessage, frame: object | None) -> None:
        """Act on a record: show it, register its sender, or tell its sender that it was refused."""


class DrainReport(NamedTuple):
    routed: list[tuple[int, Route]]
    """The seq of each message that the recipient received, with its route, in the order of receipt."""
    held: list[int]
    """The seqs that this pass put into the held queue."""
    stopped: tuple[int, Stop] | None
    """If the pass stopped early, the seq at which it did, and why."""
    acked_through: int
    """0 if nothing was acked, or if the store refused."""


class _Routed(NamedTuple):
    route: Route
    message: MailboxMessage
    frame: object | None = None

    @property
    def is_urgent(self) -> bool:
        return self.route == "delivered" and _is_urgent(self.message)


def _is_urgent(record: MailboxMessage | PeerHeldEntry) -> bool:
    return record.get("peerMeta", {}).get("urgent", False)


def drain(
    store: MailboxStore,
    scope: str,
    handle: str,
    *,
    queue: PeerHeldQueue,
    settled: set[int],
    recipient: Recipient,
    owner: str,
    ttl_ms: int,
    now: int | None = None,
) -> DrainReport | None:
    """Make one pass over a box. Return None if the box is empty or leased elsewhere.

    `settled` is this function's memory of records that it dealt with but could not yet ack. Start it empty, and keep
    it for as long as `queue`, which must be configured and must record deliveries among its decisions. If a callback
    raises, the lease is released, and the next pass takes up whatever was not yet received.
    """
    lease = store.claim_lease(scope, handle, owner, ttl_ms, now)
    if lease is None:
        return None

    def deliver(records: list[_Routed]) -> None:
        for each in records:
            recipient.receive(*each)
            settled.add(each.message["seq"])

    try:
        seqs = [message["seq"] for message in lease["messages"]]
        queue.reconcile(set(seqs))
        settled.intersection_update(seqs)
        known = settled | set(queue.decisions()) | {entry["seq"] for entry in queue.list()}
        fresh = [message for message in lease["messages"] if message["seq"] not in known]
        routed, to_hold, stopped = _classify(fresh, handle, recipient)
        urgent = [each for each in routed if each.is_urgent]
        others = [each for each in routed if not each.is_urgent]

        # Judging the queue again delivers what it releases, so it comes after the urgent records. It comes before the
        # new holds, which could otherwise evict an entry that was about to be released.
        deliver(urgent)
        _rejudge(queue)
        for entry in to_hold:
            queue.hold(entry)
        deliver(others)

        up_to = _last_seq_to_ack(seqs, settled | set(queue.decisions()))
        if up_to and store.ack(scope, handle, owner, up_to)["acked"]:
            queue.forget_decisions([seq for seq in queue.decisions() if seq <= up_to])
            settled.difference_update([seq for seq in seqs if seq <= up_to])
        else:
            up_to = 0
        routes = [(each.message["seq"], each.route) for each in urgent + others]
        return DrainReport(routes, [entry["seq"] for entry in to_hold], stopped, up_to)
    finally:
        store.release_lease(scope, handle, owner)


def _rejudge(queue: PeerHeldQueue) -> None:
    """The contract gives no way to ask a queue for its urgent entries first, so another queue keeps its own order."""
    if isinstance(queue, HeldQueue):
        queue.rejudge(first=_is_urgent)
    else:
        queue.rejudge()


def _last_seq_to_ack(seqs: list[int], done: Set[int]) -> int:
    """The highest seq up to which every message is done, or 0. An ack cannot skip a message."""
    first_not_done = next((index for index, seq in enumerate(seqs) if seq not in done), len(seqs))
    return seqs[first_not_done - 1] if first_not_done else 0


def _classify(
    messages: list[MailboxMessage], handle: str, recipient: Recipient
) -> tuple[list[_Routed], list[PeerHeldDraft], tuple[int, Stop] | None]:
    """Sort the messages into those to route now and those to hold. The third result is as `DrainReport.stopped`."""
    routed: list[_Routed] = []
    held: list[PeerHeldDraft] = []
    for message in messages:
        meta = message.get("peerMeta", {})
        kind = meta.get("kind", "peer_message")
        if kind == "engine_frame":
            frame = recipient.decode(message["content"])
            if frame is None:
                return routed, held, (message["seq"], "unreadable")
            routed.append(_Routed("frame", message, frame))
        elif kind == "idle_subscription":
            routed.append(_Routed("subscription", message))
        elif kind in _NOTICE_STATES:
            fits = "notice" in meta and meta["notice"]["state"] in _NOTICE_STATES[kind]
            routed.append(_Routed("notice" if fits else "notice_unrouted", message))
        else:
            # A foreign record never passed the send gate, and is not put through it now.
            is_foreign = "peerMeta" not in message or "hopChain" not in message
            admission = "admitted" if is_foreign else recipient.gate(message)
            if admission == "rate_limited":
                return routed, held, (message["seq"], admission)
            if is_foreign:
                message = {**message, "hopChain": []}
            if admission == "dropped":
                routed.append(_Routed("dropped", message))
            elif meta.get("fromRoot") == recipient.session_id:
                routed.append(_Routed("delivered", message))
            else:
                answer = recipient.judge(message)
                if answer["verdict"] == "hold":
                    held.append({**message, "box": handle, "cause": answer["cause"]})
                else:
                    routed.append(_Routed("delivered" if answer["verdict"] == "accept" else "refused", message))
    return routed, held, None
