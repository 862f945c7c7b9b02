"""Summarises the mailbox's state before a call, so that coverage can tell one situation from another."""

from collections.abc import Hashable

from leaseproof_fuzz.coverage import Abstraction, few, near
from leaseproof_spec.core.calls import Call
from leaseproof_spec.mailbox.choices import World
from leaseproof_spec.mailbox.table import address_of


def abstraction(world: World, call: Call) -> Abstraction:
    if call.op == "reap":
        return _reap(world, call)
    if not address_of(call):
        return Abstraction(None, any(box.lease for box in world.store.values()))
    box = world.box(call.args[:2])
    lease, messages = box.lease, box.messages
    boundaries: list[Hashable] = []
    if call.scribble:
        boundaries.append(("scribbled",))
    if lease and call.op == "claimLease" and (now := call.argument(4)) is not None:
        boundaries += near("now and the deadline", now, lease.until)
        ttl = call.args[3]
        if now + ttl < lease.until:
            boundaries.append(("an earlier deadline",))
    if lease and call.op == "ack":
        boundaries += near("upToSeq and maxSeq", call.args[3], lease.max_seq)
        boundaries += near("upToSeq and the first seq", call.args[3], messages[0].seq if messages else 0)
    lease_summary = None
    if lease:
        caller_is_holder = call.args[2:3] == (lease.owner,)
        covers_a_message = bool(messages) and messages[0].seq <= lease.max_seq
        has_newer_mail = box.high > lease.max_seq
        lease_summary = (caller_is_holder, covers_a_message, has_newer_mail)
    shape = (few(len(messages)), box.high > len(messages), lease_summary, box.tombstoned)
    return Abstraction(call.args[:2], shape, boundaries)


def _reap(world: World, call: Call) -> Abstraction:
    boxes = {address: box for address, box in world.store.items() if address[0] == call.args[0] and box.messages}
    max_age = (call.argument(2) or {}).get("maxAgeMs")
    boundaries: list[Hashable] = []
    for box in boxes.values():
        times = [message.sent_at for message in box.messages if message.sent_at is not None]
        if times and max_age is not None:
            boundaries += near("age and maxAgeMs", call.args[1] - max(times), max_age)
            if max(times) != times[-1]:
                boundaries.append(("the newest is not the last",))
    shape = few(len(boxes)), any(box.lease for box in boxes.values()), len(world.store) > len(boxes)
    return Abstraction(next(iter(boxes), None), shape, boundaries)
