"""The mailbox's table of operations: from a call to the spec's commands, and from its answers to outcomes."""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias, cast

from leaseproof_spec.core.calls import WAIT, Call, Outcome, Raised, Ref, Stopped
from leaseproof_spec.core.contract import Context, Operations, Successor, nothing
from leaseproof_spec.core.shapes import (
    ANYTHING,
    TEXT,
    either,
    list_of,
    one_of,
    optional,
    options,
    record,
    such_that,
    text,
    whole,
)
from leaseproof_spec.core.terms import Clause, Step
from leaseproof_spec.core.values import (
    INFINITY,
    MAX_SAFE_INTEGER,
    NON_FINITE,
    UNDEFINED,
    Frozen,
    Record,
    Value,
    boolean,
)
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.backlog import LONG, Backlog
from leaseproof_spec.mailbox.clocks import ACK_CLOCK, LIVE, PEEK_CLOCK, Clocks
from leaseproof_spec.mailbox.limits import is_large_but_ordinary
from leaseproof_spec.mailbox.spec import NO_BOX, Address, Box, Store
from leaseproof_spec.mailbox.validation import well_formed

operations = Operations()

SCOPE, HANDLE, OWNER = text("s", "t"), text("h", "g"), text("A", "B")
FIELDS = {
    "from": optional(TEXT),
    "content": TEXT,
    "sentAt": either(whole(-MAX_SAFE_INTEGER), one_of(*NON_FINITE)),
    "hopChain": optional(list_of(TEXT)),
}
# A forwarded message still has the seq that its first box gave it.
_DRAFT = record(**FIELDS, peerMeta=ANYTHING, seq=optional(whole(1)))
_SEQ = either(whole(0), such_that("an earlier result", lambda v: type(v) is Ref, 1))
_MAX_AGE = either(whole(0), one_of(INFINITY))._replace(draw=whole(0).draw)


class World(NamedTuple):
    store: Store = Frozen()
    clocks: Clocks = Clocks()

    def box(self, address: Address) -> Box:
        return self.store.get(address, NO_BOX)


Steps: TypeAlias = Iterator[Successor[World]]


def address_of(call: Call) -> Address | None:
    """An operation that a variant has added is about one box too."""
    return call.args[:2] if call.op not in operations or "handle" in operations[call.op].parameters else None


def now_of(call: Call) -> int | None:
    names = operations[call.op].parameters if call.op in operations else ()
    return call.argument(list(names).index("now")) if "now" in names else None


def max_age_of(opts: Record | None) -> int | None:
    given = opts.get("maxAgeMs") if opts else None
    return spec.FOREVER if given is INFINITY else cast(int | None, given)


def _steps(world: World, command: spec.Command, context: Context, *also: Clause) -> Steps:
    if len(world.store) > 1 and not isinstance(command, spec.Reap | spec.Reopen):
        also += (spec.ISOLATED,)
    for store, answer, clause, others in spec.successors(context.reading, world.store, command):
        yield Step(World(store, world.clocks), _outcome(answer), clause, others + also)


def _outcome(answer: spec.Answer) -> Outcome:
    if answer is None or type(answer) is int or isinstance(answer, Raised):
        return answer
    if not isinstance(answer, int):
        # The seq goes first, where a reader looks for it.
        messages = tuple([Record({"seq": None, **message.cargo}, seq=message.seq) for message in answer])
        return Record(messages=messages, maxSeq=answer[-1].seq if answer else 0)
    return Record(acked=boolean(answer is True))


# A result may carry keys beyond the declared ones, as TypeScript's types allow. A `peerMeta` may not.


def _declared_lease(lease: Value) -> Value:
    if not isinstance(lease, Record) or not isinstance(messages := lease.get("messages"), tuple):
        return lease
    declared = [each.only("seq", *FIELDS, "peerMeta") if isinstance(each, Record) else each for each in messages]
    return lease.only("maxSeq").put("messages", tuple(declared))


def claimed(lease: Record) -> list[Record]:
    """The messages in a claim's result, as far as it is well formed."""
    messages = cast(Record, _declared_lease(lease)).get("messages")
    return [each for each in messages if isinstance(each, Record)] if isinstance(messages, tuple) else []


def _declared_ack(result: Value) -> Value:
    return result.only("acked") if isinstance(result, Record) else result


@operations.add(scope=SCOPE, handle=HANDLE, msg=_DRAFT)
def append(world: World, scope: str, handle: str, msg: Record, context: Context) -> Steps:
    address, seen, sent_at = (scope, handle), context.seen, msg["sentAt"]
    box = world.box(address)
    high = box.high
    if type(box.messages) is tuple and len(box.messages) > LONG:
        backlog = cast(spec.Batch, Backlog(box.messages))
        world = World(world.store.put(address, box._replace(messages=backlog)), world.clocks)
    gap = max(0, seen - high - 1) if type(seen) is int and seen <= MAX_SAFE_INTEGER else 0
    tested = []
    if "peerMeta" in msg:
        tested.append(spec.META_ACCEPTED)
    if context.call.scribble:
        tested.append(spec.COPY_IN)
    if is_large_but_ordinary(msg):
        tested.append(spec.ORDINARY)
    if not high and context.capabilities.has("tombstoneRecipient") and any(b.tombstoned for b in world.store.values()):
        tested.append(spec.TOMBSTONE_ONE)
    for is_valid in well_formed(context.reading, msg.get("peerMeta", UNDEFINED)):
        command = spec.Append(address, sent_at if type(sent_at) is int else None, msg, is_valid, gap)
        is_taken = is_valid and not box.tombstoned
        yield from _steps(world, command, context, *(tested if is_taken else ()))


@operations.add(scope=SCOPE, handle=HANDLE, owner=OWNER, ttl_ms=whole(1), now=optional(whole(0)), view=_declared_lease)
def claim_lease(
    world: World, scope: str, handle: str, owner: str, ttl: int, now: int | None, context: Context
) -> Steps:
    address, clocks = (scope, handle), world.clocks
    box = world.box(address)
    renews = box.lease is not None and box.lease.owner == owner
    # Without `now`, real time decides, and all that matters is on which side of the deadline it stands.
    by_real_time = now is None and box.lease is not None and not renews
    for lapsed in clocks.lapsed(address, box.lease, context) if by_real_time else LIVE:
        before = World(world.store.put(address, box._replace(lease=None)), clocks) if lapsed else world
        steps = _steps(before, spec.Claim(address, owner, ttl, now or 0), context)
        for number, (after, batch, clause, also) in enumerate(steps):
            lease = after.box(address).lease
            if lease and batch is not None:
                keeps_later = renews and context.reading[spec.EARLIER_RENEWAL] == "keeps-later"
                then = clocks.granted(address, lease, ttl, now, context, keeps_later)
                also += (spec.COPY_OUT,) if context.call.scribble else ()
            elif lease and number:  # an idle lease is renewed
                told = clocks.told(now, context)
                then = told.granted(address, lease, ttl, now, context, True)._replace(recent=told.recent)
            else:
                then = clocks.told(now, context)
            if by_real_time and box.messages:
                clause, also = spec.LEASE_EXPIRES if lapsed else spec.LEASE_EXCLUSIVE, (*also, spec.LEASE_OWN_CLOCK)
            yield Step(World(after.store, then), batch, clause, also)


def _is_late(world: World, address: Address, owner: str, context: Context) -> tuple[bool, ...]:
    lease = world.box(address).lease
    return world.clocks.lapsed(address, lease, context, ACK_CLOCK) if lease and lease.owner == owner else LIVE


@operations.add(scope=SCOPE, handle=HANDLE, owner=OWNER, up_to_seq=_SEQ, view=_declared_ack)
def ack(world: World, scope: str, handle: str, owner: str, up_to: int, context: Context) -> Steps:
    for lapsed in _is_late(world, (scope, handle), owner, context):
        yield from _steps(world, spec.Ack((scope, handle), owner, up_to, lapsed), context)


@operations.add(scope=SCOPE, handle=HANDLE, owner=OWNER, view=nothing)
def release_lease(world: World, scope: str, handle: str, owner: str, context: Context) -> Steps:
    lapsed = True in _is_late(world, (scope, handle), owner, context)
    return _steps(world, spec.Release((scope, handle), owner, lapsed), context)


@operations.add(scope=SCOPE, handle=HANDLE)
def peek_count(world: World, scope: str, handle: str, context: Context) -> Steps:
    address = scope, handle
    for lapsed in world.clocks.lapsed(address, world.box(address).lease, context, PEEK_CLOCK):
        yield from _steps(world, spec.Peek(address, lapsed), context)


@operations.add(scope=SCOPE, handle=HANDLE, view=nothing)
def drop(world: World, scope: str, handle: str, context: Context) -> Steps:
    return _steps(world, spec.Drop((scope, handle)), context)


@operations.add(scope=SCOPE, now=whole(0), opts=options(maxAgeMs=_MAX_AGE))
def reap(world: World, scope: str, now: int, opts: Record | None, context: Context) -> Steps:
    told = World(world.store, world.clocks.told(now, context))
    return _steps(told, spec.Reap(scope, now, max_age_of(opts)), context)


@operations.add(scope=SCOPE, handle=HANDLE, reach="script", needs="tombstoneRecipient", view=nothing)
def tombstone_recipient(world: World, scope: str, handle: str, context: Context) -> Steps:
    return _steps(world, spec.Tombstone((scope, handle)), context)


@operations.add(reach="script", needs="durable", view=nothing)
def reopen(world: World, context: Context) -> Steps:
    return _steps(World(world.store, world.clocks._replace(recent=-1)), spec.Reopen(), context)


@operations.add(WAIT, ms=whole(0, 60_000)._replace(draw=lambda draw: 1), reach="script")
def wait(world: World, ms: int) -> Successor[World]:
    return Step(World(world.store, world.clocks._replace(waited=world.clocks.waited + ms)), None, spec.RETURNS)


@operations.add(reach="script")
def cross_process_safe(world: World, context: Context) -> Successor[World]:
    is_proper = not isinstance(context.seen, Raised | Stopped) and spec.declares_properly(context.seen)
    return Step(world, context.seen if is_proper else UNDEFINED, spec.DECLARATION)


# Silent steps.


def swept(world: World, context: Context) -> list[World]:
    """Only a call on its own box can show that a lease was swept, so that is when to try it."""
    address, clocks = context.call.args[:2], world.clocks
    if not (address_of(context.call) and (lease := world.box(address).lease)):
        return []
    if clocks.undated:
        lapsed = True in clocks.lapsed(address, lease, context)
    else:
        lapsed = spec.expired(context.reading, lease.until, clocks.latest)
    box = spec.sweep(context.reading, world.store[address], lapsed)
    return [] if box is world.store[address] else [World(world.store.put(address, box), clocks)]


def told_before_refusing(world: World, context: Context) -> list[World]:
    """A store may note the `now` of a call that it then refuses."""
    now = now_of(context.call) if type(context.seen) is Raised else None
    return [] if now is None else [World(world.store, world.clocks.told(now, context))]
