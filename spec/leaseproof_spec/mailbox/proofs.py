"""What `leaseproof prove` shows of a box."""

from itertools import pairwise

from leaseproof_spec.authoring import Command, Machine, Record, Transition, Unknowns
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.messages import Draft
from leaseproof_spec.mailbox.spec import Box, Lease, Message
from leaseproof_spec.review import Event


def arbitrary_box(draw: Unknowns) -> Box:
    messages = draw.up_to(3, lambda _: Message(draw.number(), draw.maybe(draw.number), Record()))
    lease = draw.maybe(lambda: Lease("A", draw.number(), draw.number()))
    return Box(messages, draw.number(), lease, draw.flag())


def allows(box: Box, command: Command) -> bool:
    return bool(command.free.get("gap", 0) >= 0)


def event(transition: Transition) -> Event:
    """With the arguments and the result that the design's own action would give it."""
    _, (op, args, _), result, _ = transition
    match op:
        case "append":
            return Event("sender", "append", ("m", args[0].sent_at), result)
        case "claimLease":
            owner, _, now = args
            return Event(owner, "claim", (owner, now), tuple([each.seq for each in result]) if result else "null")
        case "ack":
            return Event(args[0], "ack", args, result)
        case "releaseLease":
            return Event(args[0], "release", args)
        case "reapBox":
            return Event("janitor", "reap", args[1:], result)
        case "tombstoneRecipient":
            return Event("janitor", "tombstone")
    return Event("janitor" if op == "drop" else "store", op.removesuffix("Box").removesuffix("Count"))


BOX = Machine(
    "box",
    reference_reading(spec.terms.points),
    "any seqs and times, and up to 3 messages",
    Box(),
    arbitrary_box,
    {
        "msg": lambda draw: Draft(draw.maybe(draw.number), Record()),
        "now": Unknowns.number,
        "max_age": lambda draw: draw.maybe(draw.number),
        "up_to_seq": Unknowns.number,
        "gap": Unknowns.number,
        "well_formed": Unknowns.flag,
        "lapsed": Unknowns.flag,
        "elapsed": lambda draw: 0,  # any time may pass, as `now` is arbitrary
    },
    allows=allows,
    event=event,
)


def _gone(before: Box, after: Box) -> list[Message]:
    return [message for message in before.messages if not any(message.seq == kept.seq for kept in after.messages)]


@BOX.invariant("Seqs rise, and no message or lease names one that is yet to be given out.", foil="reap-restarts-seq")
def numbered(box: Box) -> bool:
    seqs = [0, *[message.seq for message in box.messages], box.high + 1]
    return all(a < b for a, b in pairwise(seqs)) and (box.lease is None or box.lease.max_seq <= box.high)


@BOX.every_step("Between drops, an append's seq is above every earlier one.", foil="reap-restarts-seq")
def seq_never_reused(before: Box, command: Command, answer: object, after: Box) -> bool:
    if command.op == "append" and isinstance(answer, int):
        return before.high < answer <= after.high
    return command.op == "drop" or before.high <= after.high


@BOX.every_step("Only drop, reap or the holder's ack of its seq removes a message.", foil="unfenced-ack")
def only_the_holder_deletes(before: Box, command: Command, answer: object, after: Box) -> bool:
    if command.op == "ack" and before.lease and before.lease.owner == command.args[0]:
        up_to = command.args[1]
        return all(message.seq <= up_to for message in _gone(before, after))
    return command.op in ("drop", "reapBox") or not _gone(before, after)


@BOX.every_step("A rival neither sees mail under a live lease, nor changes the lease.", foil="claim-ignores-lease")
def lease_is_exclusive(before: Box, command: Command, answer: object, after: Box) -> bool:
    if not before.lease or command.op not in ("claimLease", "ack", "releaseLease"):
        return True
    is_holder = command.args[0] == before.lease.owner
    if is_holder or (command.op == "claimLease" and command.args[2] >= before.lease.until):
        return True
    return not answer and after.lease == before.lease


@BOX.every_step("Reap removes no message that is young, or of unknown age.", foil="reap-by-last-message")
def young_mail_survives(before: Box, command: Command, answer: object, after: Box) -> bool:
    if command.op != "reapBox":
        return True
    now, max_age = command.args
    return all(
        message.sent_at is not None and max_age is not None and now - message.sent_at > max_age
        for message in _gone(before, after)
    )
