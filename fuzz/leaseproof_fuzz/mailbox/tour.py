"""The mailbox's tour: written-out traces that reach every clause and try each list of edge cases, whatever the seed.

`observe` adds calls that read every box to the end of each trace, so a trace here stops at the call that it tests.
"""

from collections.abc import Iterator
from functools import partial
from itertools import count

from leaseproof_fuzz import words
from leaseproof_fuzz.mailbox import metas
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL, PAST, SOME_DAY
from leaseproof_fuzz.mailbox.script import BOX, MailboxTrace
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import FALSE, MAX_SAFE_INTEGER, NON_FINITE, TRUE, UNDEFINED, Record, Value
from leaseproof_spec.mailbox import helpers, limits
from leaseproof_spec.mailbox.records import MAILBOX_TOMBSTONED_RECIPIENT_CODE

_LATER = FUTURE + LONG_TTL + 1


def _rich_message() -> Record:
    numbers = count()
    return Record({"from": "sender"}, hopChain=("b", "a", "b"), peerMeta=metas.full(lambda: f"text{next(numbers)}"))


def leases(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    yield new().peek().claim("A").ack("A", 0).release("A").drop().reap().send()
    yield new().send().ack("A", 1).release("A")
    yield new().send(2).claim("A").claim("B").ack("B", 2).release("B")
    yield new().send(2).claim("A").send().peek().claim("A").peek()
    yield new().send(3).claim("A").ack("A", 1).peek().claim("B").ack("A", 2)
    yield new().send().claim("A").ack("A", 1).claim("A").send()
    yield new().send().claim("A").release("A").peek().ack("A", 1).claim("B").release("A")
    yield new().send().claim("A").claim("B", at=_LATER).ack("A", 1).release("A")
    yield new().send().claim("A").claim("A", at=FUTURE + 5)
    yield new().send(2).claim("A").drop().peek().send().ack("A", 1)
    yield new().send().claim("A", at=0, ttl=100)
    yield new().send().claim("A", at=MAX_SAFE_INTEGER - 10, ttl=8)
    for edge in words.EDGES:
        yield new().send(sentAt=edge).claim("A", at=edge, ttl=1_000)
        yield new().send().claim("A", at=FUTURE, ttl=edge + 1)


def clocks(model: AnyModel) -> Iterator[MailboxTrace]:
    undated = partial(MailboxTrace, model, undated=True)
    yield undated().send().claim("A").claim("B").peek().ack("A", 1)
    yield undated().send().claim("A", ttl=20).wait_for_expiry(20).peek().claim("B").ack("A", 1)
    if model.has("ownClock"):
        # Only a wait ends such a store's lease, and the walker never waits.
        yield undated().send().claim("A", ttl=20).wait_for_expiry(20).claim("B").release("A").claim("C")
        yield undated().send().claim("A").claim("B", ttl=20).wait_for_expiry(20).claim("B")
    # This lease has expired by every kind of clock at once.
    expired = (
        MailboxTrace(model).send().claim("A", ttl=20, at=PAST).wait_for_expiry(20).reap(max_age=FUTURE, at=PAST + 1_000)
    )
    yield expired.on(("s", "g")).send().claim("B", at=PAST + 1_000).on(BOX).peek()


def reaping(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    yield new().send().reap()
    yield new().send().reap().reap()
    yield new().send(sentAt=FUTURE).reap()
    yield new().send().claim("A").ack("A", 1).reap()
    yield new().send(2).claim("A").reap().send().ack("A", 2)
    yield new().send(2).on(("s", "g")).send().on(("s", "f")).send(sentAt=FUTURE).on(("t", "h")).send().on(BOX).reap()
    yield new().send().call("reap", "s", SOME_DAY).call("reap", "s", SOME_DAY, Record())
    yield new().send().send(sentAt=FUTURE).send().reap()
    yield new().send(sentAt=FUTURE).send().claim("A").ack("A", 1).reap()
    yield from (new().send().send(sentAt=time).send().reap() for time in NON_FINITE)
    yield from (new().send(sentAt=time).reap() for time in (*NON_FINITE, -1))
    for edge in words.EDGES:
        yield new().send(sentAt=edge).reap(1_000, at=edge + 1_000).reap(1_000, at=edge + 1_001)
        yield new().send(sentAt=5).reap(edge, at=edge + 5).reap(edge, at=edge + 6)


def messages(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    yield new().send(**{"from": ""}, content="", sentAt=0, hopChain=(), peerMeta=Record())
    yield new().send(**{"from": UNDEFINED}, hopChain=UNDEFINED, peerMeta=UNDEFINED)
    yield new().send(sentAt=MAX_SAFE_INTEGER).send(sentAt=0).send(3, content="same").send(seq=1)
    yield new().send().send(peerMeta=Record(kind="peer_message", urgent=TRUE)).send()
    yield new().send(**_rich_message()).scribbled()
    yield new().send(**_rich_message()).claim("A").scribbled().claim("A").scribbled()
    yield new().send(hopChain=(), peerMeta=Record()).scribbled().claim("A").scribbled()
    ordinary = new()
    for text in words.AWKWARD + words.LONG[:-1]:
        if any(limits.of_text(text)):
            # A store may refuse this value. It gets a trace of its own, so that a refusal hides nothing else.
            yield new().send_everywhere(text).send(content=text).reopen_if_durable()
        else:
            ordinary.send_everywhere(text)
    yield ordinary.reopen_if_durable()
    yield new().send(content=words.LONG[-1]).reopen_if_durable()


def peer_meta(model: AnyModel) -> Iterator[MailboxTrace]:
    accepted = MailboxTrace(model)
    refused = MailboxTrace(model).send().claim("A")
    for meta in metas.VALID_EDGE_CASES:
        accepted.send(peerMeta=meta)
    for meta in metas.malformed():
        refused.send(peerMeta=meta)
    yield from (accepted, refused, MailboxTrace(model).send(peerMeta="x").reap())
    yield MailboxTrace(model).send().send(peerMeta="x", sentAt=FUTURE).reap()


def names(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    # The first two traces try all the look-alike names at once, in case the tour runs out of time.
    handles, scopes = new(), new()
    for name in dict.fromkeys(name for twins in words.TWINS for name in twins if not any(limits.of_name(name))):
        handles.on(("s", name)).send()
        scopes.on((name, "h")).send()
    yield from (handles, scopes)
    for first, second in words.related_pairs():
        trace = new().on(second).send().on(first).send()
        if first[0] == second[0]:
            yield trace.claim("A").drop()
        else:
            yield trace.reap()
    for first_owner, second_owner in words.TWINS[::2]:
        yield new().send().claim(first_owner).claim(second_owner).ack(second_owner, 1).release(second_owner)
    for name in words.AWKWARD:
        yield new().on((name, name)).send().claim(name).reopen_if_durable().ack(name, 0).reap()
        # A store may spell "no holder" as a string, which a caller can then pass for its own name.
        unleased = new().send(2).reopen_if_durable().ack(name, 1).claim("A").release("A").ack(name, 1)
        yield unleased.claim("A").send().ack("A", 2).ack(name, 3)


def tombstones(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    yield new().tombstone().send()
    yield new().send(2).tombstone().send().peek().claim("A").ack("A", 1).release("A").claim("B").reap()
    yield new().send().claim("A").tombstone().claim("B").drop()
    yield new().tombstone().on(("s", "g")).send().on(("t", "h")).send()
    for separator in words.SEPARATORS[:6]:
        first, second = words.shifted(separator)
        yield new().on(first).tombstone().on(second).send()


def reopening(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    yield new().send(2).reopen().send().reopen()
    yield new().send(3).claim("A").ack("A", 2).reopen()
    yield new().send(2).claim("A").ack("A", 2).reopen().reopen()
    yield new().send().claim("A").release("A").reopen()
    yield new().send(2).reap().reopen().reopen()
    yield new().send(2).drop().reopen()
    yield new().send(peerMeta="x").reopen()
    yield from (new().send(sentAt=time).reopen().reap() for time in NON_FINITE)


def bursts(model: AnyModel) -> Iterator[MailboxTrace]:
    new = partial(MailboxTrace, model)
    for size in (11, 101, 1_001):
        yield new().send(size).reopen_if_durable().peek().claim("A").ack("A", 2).claim("A").ack("A", size - 1)
    many = new()
    for number in range(101):
        many.on(("s", f"box{number}")).send()
    yield many.reap()


def exports(model: AnyModel) -> Iterator[MailboxTrace]:
    def calls(op: str, *arguments: object) -> MailboxTrace:
        trace = MailboxTrace(model)
        for argument in arguments:
            trace.call(op, argument)
        return trace

    yield from (MailboxTrace(model).call(op) for op in ("crossProcessSafe", *helpers.CONSTANTS))
    yield MailboxTrace(model).call("MailboxStoreError", MAILBOX_TOMBSTONED_RECIPIENT_CODE, "why")
    yield calls("mailboxCrossProcessMountVerdict", TRUE, FALSE, UNDEFINED, None, 1, 0, "true", "", Record(), (TRUE,))
    rich = _rich_message()
    yield calls("readMailboxPeerMeta", rich["peerMeta"], *metas.VALID_EDGE_CASES, *metas.malformed())
    yield calls("cloneMailboxPeerMeta", rich["peerMeta"], UNDEFINED, Record(), Record(urgent=FALSE))
    bare = Record(seq=1, content="", sentAt=0)
    yield calls("detachMailboxMessage", bare, Record(bare | rich), Record(bare, hopChain=(), peerMeta=Record()))
    time_lists: list[tuple[Value, ...]] = [(0,), (9, 10, 2), (-2, -1)]
    for time in NON_FINITE:
        time_lists += [(time,), (1, time, 2)]
    batches = [tuple(bare.put("sentAt", time) for time in times) for times in time_lists]
    yield calls("newestSentAt", *batches)
