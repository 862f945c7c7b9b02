"""A lease covers a message and not its box, as in most brokers. So a rival can take newer mail at once."""

from leaseproof_spec.mailbox import design, spec
from leaseproof_spec.review import (
    Step,
    always,
    argument,
    clause,
    extends,
    integers,
    replaces,
    sometimes,
    strongly_fair,
    waives,
)

extends(spec.Message, holder=None, until=0)
argument("mailbox.claimLease", now=integers(0, 2**53 - 1))  # it can no longer be left out

TAKES_FREE = clause("mailbox.each.takes-free", "A claim leases the messages that are free, expired or its owner's.")
ACKS_OWN = clause("mailbox.each.acks-own", "An ack deletes its owner's messages up to upToSeq, and says if it had any.")
RELEASES_OWN = clause("mailbox.each.releases-own", "A release frees its owner's messages.")


@replaces(spec.claim)
def claim(original, reading, box, owner, ttl, now):
    taken = {m.seq for m in box.messages if m.holder in (None, owner) or m.until <= now}
    messages = tuple(m._replace(holder=owner, until=now + ttl) if m.seq in taken else m for m in box.messages)
    return Step(box._replace(messages=messages), tuple(m for m in messages if m.seq in taken) or None, TAKES_FREE)


@replaces(spec.ack)
def ack(original, reading, box, owner, up_to, lapsed):
    rest = tuple(m for m in box.messages if m.holder != owner or m.seq > up_to)
    return Step(box._replace(messages=rest), rest != box.messages, ACKS_OWN)


@replaces(spec.release)
def release(original, box, owner):
    messages = tuple(m._replace(holder=None, until=0) if m.holder == owner else m for m in box.messages)
    return Step(box._replace(messages=messages), None, RELEASES_OWN)


# For `explore`, whose times count from now.


@replaces(design.tick)
def tick(original):
    for event, changes in original():
        messages = tuple(m._replace(until=max(m.until - 1, 0)) for m in changes["box"].messages)
        yield event, changes | {"box": changes["box"]._replace(messages=messages)}


@always("An ack never deletes mail that is leased to someone else.")
def leased_mail_is_safe(event, box, box_after):
    return event.action != "ack" or all(m in box_after.messages or m.holder == event.args[0] for m in box.messages)


@sometimes("Two consumers hold mail of one box at once.")
def shared_box(box):
    return len({m.holder for m in box.messages if m.until > 0}) > 1


@strongly_fair("If mail is leased again and again, a holder at some time acks some of it before the deadline.")
def acks_in_time(event, box):
    if event.action != "ack":
        return False
    owner, up_to = event.args
    return any(m.holder == owner and m.until > 0 and m.seq <= up_to for m in box.messages)


waives("ack-tells-the-truth", "a rival's mail may now stay behind a true answer")
waives("takeover", "a box has no lease of its own")
waives("reap-under-lease", "a box has no lease of its own")
