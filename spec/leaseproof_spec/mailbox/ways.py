"""From a call on the wire to the spec's commands, one for each choice that a store may make, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from itertools import product
from typing import NamedTuple

from leaseproof_spec.calls import WAIT, Call, Outcome, Raised
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.clocks import ACK_CLOCK, LIVE, PEEK_CLOCK, Clocks
from leaseproof_spec.mailbox.limits import LONG_TEXT_CHARACTERS, of_message
from leaseproof_spec.mailbox.spec import NO_BOX, Address, Box, Lease, Store
from leaseproof_spec.mailbox.validation import well_formed
from leaseproof_spec.model import Way
from leaseproof_spec.terms import Point, Reading, Step
from leaseproof_spec.values import MAX_SAFE_INTEGER, Frozen, Record, boolean

OUTLIVED = spec.point(
    "outlived-lease", "A lease whose deadline some call's now has passed, before any takeover", "kept | may-be-swept"
)
IDLE_LEASE = spec.point(
    "idle-lease",
    "A lease that covers nothing or has lapsed, after a claim, ack, release or reap that does nothing else",
    "untouched | may-change",
)

# How long after its deadline a lease must be seen to have ended. Servers with their own clock tick coarsely.
MARGIN_MS, OWN_CLOCK_MARGIN_MS = 40, 1500

ON_BOX = ("append", "claimLease", "ack", "releaseLease", "peekCount", "drop", "tombstoneRecipient")

_ACKED = {flag: Record(acked=boolean(flag)) for flag in (False, True)}


class World(NamedTuple):
    store: Store = Frozen()
    clocks: Clocks = Clocks()

    def box(self, address: Address) -> Box:
        return self.store.get(address, NO_BOX)

    def with_lease(self, address: Address, lease: Lease | None) -> World:
        return World(self.store.put(address, self.box(address)._replace(lease=lease)), self.clocks)


class Ways:
    def __init__(self, *, own_clock: bool) -> None:
        self._own_clock = own_clock
        self.margin = OWN_CLOCK_MARGIN_MS if own_clock else MARGIN_MS
        self.on_box: Mapping[str, Callable[[Reading, World, Call, Outcome], Iterator[Way[World]]]] = {
            "append": self._append,
            "claimLease": self._claim,
            "ack": self._ack,
            "releaseLease": self._release,
            "peekCount": self._peek,
            "drop": self._drop,
            "tombstoneRecipient": self._tombstone,
        }
        self.on_store: Mapping[str, Callable[[Reading, World, Call], Iterator[Way[World]]]] = {
            "reap": self._reap,
            "reopen": self._reopen,
            WAIT: self._wait,
        }

    def may_be_swept(self, reading: Reading, world: World, address: Address, lease: Lease) -> bool:
        if world.clocks.undated:
            over = self._lapsed(reading, None, world, address) != LIVE
        else:
            over = spec.expired(reading, lease.until, world.clocks.latest)
        return over and reading[OUTLIVED] == "may-be-swept"

    def told(self, world: World, call: Call) -> World:
        """Even a call that changes no box can move a clock that follows `now`."""
        now = call.argument({"claimLease": 4, "reap": 1}.get(call.op, 9))
        return world if now is None or self._own_clock else World(world.store, world.clocks.told(now))

    def _lapsed(self, reading: Reading, clock: Point | None, world: World, address: Address) -> tuple[bool, ...]:
        lease = world.box(address).lease
        if not lease or (clock and clock.only_if and reading[clock.only_if[0]] != clock.only_if[1]):
            return LIVE
        kind = reading[clock] if clock and not self._own_clock else "time-since-claim"
        return world.clocks.lapsed(kind, address, lease, self.margin)

    def _append(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        address, message = call.args[:2], call.args[2]
        cargo = call.argument(2)
        sent_at = message["sentAt"] if type(message["sentAt"]) is int else None
        gap = max(0, seen - world.box(address).high - 1) if type(seen) is int and seen <= MAX_SAFE_INTEGER else 0
        for valid in well_formed(reading, cargo["peerMeta"]) if "peerMeta" in cargo else (True,):
            store, answer, why, also = spec.step(reading, world.store, spec.Append(address, sent_at, cargo, valid, gap))
            if isinstance(answer, spec.Refusal):
                yield Step(world, Raised(answer.code), why, also)
                continue
            if "peerMeta" in cargo or call.scribble:
                also += (spec.META_ACCEPTED,) * ("peerMeta" in cargo) + (spec.COPY_IN,) * call.scribble
            if len(cargo["content"]) > LONG_TEXT_CHARACTERS and not any(of_message(cargo)):
                also += (spec.ORDINARY,)
            yield Step(World(store, world.clocks), answer, why, also)

    def _claim(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        address, owner, ttl, now = call.args[:2], call.args[2], call.args[3], call.argument(4)
        held = world.box(address).lease
        renews = held is not None and held.owner == owner
        # Without `now`, real time decides, and all that matters is on which side of the deadline it stands.
        by_real_time = now is None and held is not None and not renews
        for lapsed in self._lapsed(reading, None, world, address) if by_real_time else LIVE:
            before = world.with_lease(address, None) if lapsed else world
            command = spec.Claim(address, owner, ttl, now or 0)
            store, batch, why, also = spec.step(reading, before.store, command)
            if by_real_time and why is not spec.CLAIM_EMPTY:
                why, also = spec.LEASE_EXPIRES if lapsed else spec.LEASE_EXCLUSIVE, (*also, spec.LEASE_OWN_CLOCK)
            if not isinstance(batch, tuple):
                yield Step(self.told(before, call), None, why, also)
                continue
            lease = store[address].lease
            assert lease
            keeps_later = renews and reading[spec.EARLIER_RENEWAL] == "keeps-later"
            clocks = world.clocks.granted(address, lease, ttl, now, keeps_later=keeps_later)
            outcome = Record(messages=tuple(map(_served, batch)), maxSeq=lease.max_seq)  # type: ignore[arg-type]
            yield Step(World(store, clocks), outcome, why, also + (spec.COPY_OUT,) * call.scribble)
        if held and not world.box(address).messages and reading[IDLE_LEASE] == "may-change":
            told = self.told(world, call)
            yield Step(told.with_lease(address, None), None, spec.CLAIM_EMPTY)
            if renews:
                for until in {(now or 0) + ttl, max((now or 0) + ttl, held.until)}:
                    renewed = held._replace(until=until)
                    clocks = told.clocks.granted(address, renewed, ttl, now, keeps_later=True)._replace(recent=-1)
                    yield Step(World(told.store, clocks).with_lease(address, renewed), None, spec.CLAIM_EMPTY)

    def _ack(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        address, owner, up_to = call.args[:2], call.args[2], call.args[3]
        box = world.box(address)
        held = box.lease if box.lease and box.lease.owner == owner else None
        for lapsed in self._lapsed(reading, ACK_CLOCK, world, address) if held else LIVE:
            store, acked, why, also = spec.step(reading, world.store, spec.Ack(address, owner, up_to, lapsed))
            after, outcome = World(store, world.clocks), _ACKED[acked is True]
            yield Step(after, outcome, why, also)
            if held and len(after.box(address).messages) == len(box.messages):
                covers_nothing = not box.messages or box.messages[0].seq > held.max_seq
                if (lapsed or covers_nothing) and reading[IDLE_LEASE] == "may-change":
                    yield Step(
                        world.with_lease(address, None if after.box(address).lease else held), outcome, why, also
                    )

    def _release(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        way = _plain(reading, world, spec.Release(call.args[:2], call.args[2]))
        yield way
        # A store that refuses late acks may well put the same fence before a release.
        late = way.clause is spec.RELEASE_FREES and self._lapsed(reading, ACK_CLOCK, world, call.args[:2]) != LIVE
        if late and reading[IDLE_LEASE] == "may-change":
            yield way._replace(state=world)

    def _peek(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        for lapsed in self._lapsed(reading, PEEK_CLOCK, world, call.args):
            yield _plain(reading, world, spec.Peek(call.args, lapsed))

    def _drop(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        yield _plain(reading, world, spec.Drop(call.args))

    def _tombstone(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        yield _plain(reading, world, spec.Tombstone(call.args))

    def _reap(self, reading: Reading, world: World, call: Call) -> Iterator[Way[World]]:
        scope, now, options = call.args[0], call.args[1], call.argument(2) or {}
        max_age = options.get("maxAgeMs")
        command = spec.Reap(scope, now, max_age if type(max_age) is int else None)
        way = _plain(reading, self.told(world, call), command)
        yield way
        idle = [a for a, box in world.store.items() if box.lease and not box.messages and a[0] == scope]
        if idle and reading[spec.AFTER_REAP] == "ends" and reading[IDLE_LEASE] == "may-change":
            for ended in product((False, True), repeat=min(len(idle), 6)):
                after = way.state
                for address, ends in zip(idle, ended, strict=False):
                    after = after.with_lease(address, None) if ends else after
                yield way._replace(state=after)

    def _reopen(self, reading: Reading, world: World, call: Call) -> Iterator[Way[World]]:
        yield _plain(reading, World(world.store, world.clocks.reopened()), spec.Reopen())

    def _wait(self, reading: Reading, world: World, call: Call) -> Iterator[Way[World]]:
        yield Step(World(world.store, world.clocks.waited(call.args[0])), None, spec.RETURNS)


def _served(message: spec.Message) -> Record:
    return Record({"seq": None, **message.cargo}, seq=message.seq)  # first, where a reader looks for it


def _plain(reading: Reading, world: World, command: spec.Command) -> Way[World]:
    store, answer, why, also = spec.step(reading, world.store, command)
    assert answer is None or isinstance(answer, int)
    return Step(World(store, world.clocks), answer, why, also)
