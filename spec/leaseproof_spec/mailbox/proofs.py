"""What `leaseproof prove` shows of a box."""

from itertools import pairwise

from leaseproof_spec.core.terms import Reading, reference_reading
from leaseproof_spec.core.values import Frozen, Record
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.design import ADDRESS
from leaseproof_spec.mailbox.spec import Answer, Box, Command, Lease, Message
from leaseproof_spec.review.induction import Case, Draw, Machine
from leaseproof_spec.review.language import Event


def arbitrary(draw: Draw) -> tuple[Box, Command]:
    """Owners are only ever compared, so the holder and one other stand for all."""
    command: Command = draw.either(
        lambda: spec.Append(ADDRESS, draw.maybe(draw.number), Record(), draw.flag(), draw.number()),
        lambda: spec.Claim(ADDRESS, draw.one_of("A", "B"), draw.number(), draw.number()),
        lambda: spec.Ack(ADDRESS, draw.one_of("A", "B"), draw.number(), draw.flag()),
        lambda: spec.Reap(ADDRESS[0], draw.number(), draw.maybe(draw.number)),
        lambda: spec.Release(ADDRESS, draw.one_of("A", "B")),
        lambda: spec.Peek(ADDRESS, draw.flag()),
        lambda: draw.one_of(spec.Drop(ADDRESS), spec.Tombstone(ADDRESS), spec.Reopen()),
    )
    return arbitrary_box(draw), command


def arbitrary_box(draw: Draw) -> Box:
    messages = draw.up_to(3, lambda _: Message(draw.number(), draw.maybe(draw.number), Record()))
    lease = draw.maybe(lambda: Lease("A", draw.number(), draw.number()))
    return Box(messages, draw.number(), lease, draw.flag())


def step(reading: Reading, box: Box, command: Command) -> tuple[Box, Answer]:
    store, answer, _, _ = spec.step(reading, Frozen({ADDRESS: box}), command)
    return store[ADDRESS], answer


def allows(box: Box, command: Command) -> bool:
    if isinstance(command, spec.Claim):
        return command.ttl > 0
    return command.gap >= 0 if isinstance(command, spec.Append) else True


def event(case: Case) -> Event:
    """With the arguments and the result that the design's own action would give it."""
    match case.command:
        case spec.Append(sent_at=sent_at):
            return Event("sender", "append", ("m", sent_at), case.outcome)
        case spec.Claim(owner=owner, now=now):
            return Event(owner, "claim", (owner, now), tuple([m.seq for m in case.outcome]) if case.outcome else "null")
        case spec.Ack(owner=owner, up_to=up_to):
            return Event(owner, "ack", (owner, up_to), case.outcome)
        case spec.Release(owner=owner):
            return Event(owner, "release", (owner,))
        case spec.Reap(max_age=max_age):
            return Event("janitor", "reap", (max_age,), case.outcome)
    return Event("store" if isinstance(case.command, spec.Reopen) else "janitor", type(case.command).__name__.lower())


BOX = Machine(
    "box",
    reference_reading(spec.terms.points),
    "any seqs and times, and up to 3 messages",
    Box(),
    arbitrary,
    step,
    allows,
    states=arbitrary_box,
    event=event,
)


def _gone(before: Box, after: Box) -> list[Message]:
    return [message for message in before.messages if not any(message.seq == kept.seq for kept in after.messages)]


@BOX.invariant("Seqs rise, and no message or lease names one that is yet to be given out.", foil="reap-restarts-seq")
def numbered(box: Box) -> bool:
    seqs = [0, *[message.seq for message in box.messages], box.high + 1]
    return all(a < b for a, b in pairwise(seqs)) and (box.lease is None or box.lease.max_seq <= box.high)


@BOX.every_step("Between drops, an append's seq is above every earlier one.", foil="reap-restarts-seq")
def seq_never_reused(before: Box, command: Command, answer: Answer, after: Box) -> bool:
    if isinstance(command, spec.Append) and isinstance(answer, int):
        return before.high < answer <= after.high
    return isinstance(command, spec.Drop) or before.high <= after.high


@BOX.every_step("Only drop, reap or the holder's ack of its seq removes a message.", foil="unfenced-ack")
def only_the_holder_deletes(before: Box, command: Command, answer: Answer, after: Box) -> bool:
    if isinstance(command, spec.Ack) and before.lease and before.lease.owner == command.owner:
        return all(message.seq <= command.up_to for message in _gone(before, after))
    return isinstance(command, spec.Drop | spec.Reap) or not _gone(before, after)


@BOX.every_step("A rival neither sees mail under a live lease, nor changes the lease.", foil="claim-ignores-lease")
def lease_is_exclusive(before: Box, command: Command, answer: Answer, after: Box) -> bool:
    if not (before.lease and isinstance(command, spec.Claim | spec.Ack | spec.Release)):
        return True
    if command.owner == before.lease.owner or (isinstance(command, spec.Claim) and command.now >= before.lease.until):
        return True
    return not answer and after.lease == before.lease


@BOX.every_step("Reap removes no message that is young, or of unknown age.", foil="reap-by-last-message")
def young_mail_survives(before: Box, command: Command, answer: Answer, after: Box) -> bool:
    return not isinstance(command, spec.Reap) or all(
        message.sent_at is not None and command.max_age is not None and command.now - message.sent_at > command.max_age
        for message in _gone(before, after)
    )
