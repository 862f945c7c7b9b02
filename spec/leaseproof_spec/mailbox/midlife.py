"""A box whose past is unknown, as when a log begins in mid-life.

Each call is put to the spec in a state that is guessed from its own outcome, so no real past is ever ruled out. A claim
shows the whole box and a drop empties it, and from then on there is little or nothing to guess.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

from leaseproof_spec.core.aspects import After
from leaseproof_spec.core.calls import Invocation
from leaseproof_spec.core.terms import Reading
from leaseproof_spec.core.values import FALSE, MAX_SAFE_INTEGER, TRUE, Record
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.choices import World
from leaseproof_spec.mailbox.messages import claimed
from leaseproof_spec.mailbox.spec import Address, Box, Message
from leaseproof_spec.mailbox.table import address_of


class Unseen(NamedTuple):
    """It has what was appended since the start. Its lease is unknown, and so is its mail with a seq up to `floor`."""

    world: World
    floor: float = math.inf
    is_blind: bool = False
    """It never learns the lease either, so only the mail is judged."""


class Renewed(NamedTuple):
    """Its lease may have been there before, with a later deadline that the store has kept."""

    world: World


State: TypeAlias = World | Unseen | Renewed
ANY_BOX, ANY_MAIL = Unseen(World()), Unseen(World(), is_blind=True)


def after(step: After[World], address: Address, reading: Reading, state: State, op: Invocation) -> Iterable[State]:
    if isinstance(state, World):
        return step(reading, state, op)
    if isinstance(state, Renewed):
        return _renewed(step, address, reading, state.world, op)
    if address in state.world.store:
        return _unseen(step, address, reading, state, op)
    guesses = [state._replace(world=_with(state.world, address, Box(tombstoned=each))) for each in (False, True)]
    return [each for guess in guesses for each in _unseen(step, address, reading, guess, op)]


def _with(world: World, address: Address, box: Box) -> World:
    return World(world.store.put(address, box), world.clocks)


def _unseen(step: After[World], address: Address, reading: Reading, state: Unseen, op: Invocation) -> Iterable[State]:
    (world, floor, is_blind), box, seen = state, state.world.box(address), op.outcome

    def emptied_up_to(count: int) -> Unseen:
        return Unseen(_with(world, address, box._replace(messages=box.messages[count:])), 0, is_blind)

    match op.call.op:
        case "append" if floor == math.inf and op.is_unknown:
            return [state]  # it is among the older mail
        case "append" if floor == math.inf and type(seen) is int and seen > 0:
            world, floor = _with(world, address, box._replace(high=seen - 1)), seen - 1
        case "claimLease" if isinstance(seen, Record):
            messages = (*_older(seen, floor), *box.messages)
            box = box._replace(messages=messages, high=box.high or (messages[-1].seq if messages else 0))
            worlds = step(reading, _with(world, address, box), op)
            if is_blind:
                return [Unseen(_with(world, address, box), 0, is_blind)] if list(worlds) else []
            return map(Renewed, worlds) if reading[spec.EARLIER_RENEWAL] == "keeps-later" else worlds
        case "drop" if is_blind:
            floor = 0
        case "drop":
            return step(reading, world, op)
        case "ack" if op.is_unknown or _acked(op) is TRUE:
            covered = sum(message.seq <= op.call.args[3] for message in box.messages)
            return [state, *map(emptied_up_to, range(1, covered + 1))]
        case "reap" if op.is_unknown or seen == 1:
            return [state, emptied_up_to(len(box.messages))] if box.messages else [state]
        case _ if _tells_nothing(op):
            return [state]
    return [Unseen(each, floor, is_blind) for each in step(reading, world, op)]


def _older(batch: Record, floor: float) -> list[Message]:
    """In order and once each, whatever the batch says."""
    found: dict[int, Message] = {}
    for each in claimed(batch):
        seq, sent_at = each.get("seq"), each.get("sentAt")
        if type(seq) is int and 0 < seq <= floor:
            found[seq] = Message(seq, sent_at if type(sent_at) is int else None, each)
    return [found[seq] for seq in sorted(found)]


def _acked(op: Invocation) -> object:
    return op.outcome.get("acked") if isinstance(op.outcome, Record) else None


def _tells_nothing(op: Invocation) -> bool:
    """Some lease or some older mail would explain it."""
    match op.call.op:
        case "claimLease":
            return op.is_unknown or op.outcome is None
        case "peekCount" | "reap":
            return op.is_unknown or (type(op.outcome) is int and op.outcome >= 0)
        case "ack":
            return _acked(op) in (TRUE, FALSE)
    return False


def _renewed(step: After[World], address: Address, reading: Reading, world: World, op: Invocation) -> Iterable[State]:
    """The state keeps the earliest deadline that the lease can have. A call is also tried as if it had none."""
    box, clocks = world.box(address), world.clocks
    assert box.lease
    worlds = list(step(reading, world, op))
    if op.call.op != "claimLease" or op.call.args[2] != box.lease.owner:
        endless = _with(world, address, box._replace(lease=box.lease._replace(until=MAX_SAFE_INTEGER)))
        due = clocks.due.put(address, (spec.FOREVER, spec.FOREVER))
        for each in step(reading, endless._replace(clocks=clocks._replace(due=due)), op):
            changed = each.box(address)
            kept = changed._replace(lease=changed.lease and box.lease)
            worlds.append(_with(world, address, kept) if _is_held(each, address, box.lease.owner) else each)
    return [Renewed(each) if _is_held(each, address, box.lease.owner) else each for each in worlds]


def _is_held(world: World, address: Address, owner: str) -> bool:
    lease = world.box(address).lease
    return lease is not None and lease.owner == owner


def count_unjudged(history: Sequence[Invocation]) -> int:
    """The answers that come before their box is known, and that any past would explain."""
    known, count = set[Address](), 0
    for op in history:
        if (address := address_of(op.call)) and address not in known and not op.is_unknown:
            if op.call.op == "drop" or (op.call.op == "claimLease" and isinstance(op.outcome, Record)):
                known.add(address)
            count += _tells_nothing(op) or op.call.op == "releaseLease"
    return count
