"""What a store may choose during a call, and the record of its clock that those choices depend on."""

from __future__ import annotations

from typing import Any, NamedTuple

from leaseproof_spec.authoring import Call, Free, Frozen, Point, Raised, Situation, Step, free
from leaseproof_spec.core.calls import Outcome, Stopped
from leaseproof_spec.core.faults import REOPEN
from leaseproof_spec.core.values import FALSE, MAX_SAFE_INTEGER, TRUE, UNDEFINED
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.clocks import ACK_CLOCK, PEEK_CLOCK, UNKNOWN_TIME, Clocks, kind_of
from leaseproof_spec.mailbox.spec import Address, Box, Store
from leaseproof_spec.mailbox.validation import well_formed


class World(NamedTuple):
    """The whole state."""

    store: Store = Frozen()
    clocks: Clocks = Clocks()

    def box(self, address: Address) -> Box:
        return self.store.get(address) or Box()


def now_of(call: Call) -> int | None:
    position = {"claimLease": 4, "reap": 1}.get(call.op)
    return call.argument(position) if position else None


# Whether a lease has lapsed.


def _lapsed_by(clock: Point, situation: Situation) -> list[bool]:
    lease = situation.part.lease
    kind = lease and kind_of(clock, situation)
    if not kind:
        return [False]
    bounds = situation.state.clocks.bounds(situation, lease, kind)
    return sorted({spec.expired(situation.reading, lease.until, now) for now in bounds})


def _lapsed_for_holder(situation: Situation) -> list[bool]:
    """To anyone else's ack or release, it makes no difference."""
    lease = situation.part.lease
    return _lapsed_by(ACK_CLOCK, situation) if lease and lease.owner == situation.call.args[2] else [False]


def _lapsed_for_sweep(situation: Situation) -> list[bool]:
    """A store may sweep as soon as any call has told it of a time past the deadline."""
    lease, clocks = situation.part.lease, situation.state.clocks
    if not lease:
        return []
    latest = clocks.bounds(situation, lease)[1] if clocks.undated else clocks.latest
    return [True] if spec.expired(situation.reading, lease.until, latest) else []


def _elapsed(situation: Situation) -> list[int]:
    """For a rival's claim with no `now`: the real time since the lease was granted, on each side of its deadline."""
    lease, call = situation.part.lease, situation.call
    if not lease or lease.owner == call.args[2] or now_of(call) is not None:
        return [0]
    bounds = situation.state.clocks.bounds(situation, lease)
    by_answer = {spec.expired(situation.reading, lease.until, now): now for now in bounds}
    # While the lease is live, the exact time does not matter, and taking 0 leaves the state as it is.
    if False in by_answer and not spec.expired(situation.reading, lease.until, 0):
        by_answer[False] = 0
    return list(by_answer.values())


LAPSED_AT_PEEK = Free(lambda situation: _lapsed_by(PEEK_CLOCK, situation))
LAPSED_AT_ACK = Free(_lapsed_for_holder)
LAPSED_AT_SWEEP = Free(_lapsed_for_sweep)
ELAPSED = Free(_elapsed)

# The other choices.


def _gap_before(situation: Situation, seq: Outcome) -> list[int]:
    is_a_seq = type(seq) is int and seq <= MAX_SAFE_INTEGER
    return [max(0, seq - situation.part.high - 1) if is_a_seq else 0]


def _as_declared(situation: Situation, seen: Outcome) -> list[Outcome]:
    return [UNDEFINED if isinstance(seen, Raised | Stopped) else seen]


GAP = free(0, infer=_gap_before)
WELL_FORMED = Free(lambda situation: well_formed(situation.reading, situation.call.args[2].get("peerMeta", UNDEFINED)))
DECLARED = free(UNDEFINED, TRUE, FALSE, infer=_as_declared)


def track_clocks(situation: Situation, step: Step[Any, Any], world: World) -> World:
    """Notes what a call has told the store of the time, and when a lease that it granted will really end."""
    call, clocks = situation.call, world.clocks
    if call.op == "claimLease":
        return World(world.store, _after_claim(situation, step, clocks))
    if call.op == "reap":
        return World(world.store, clocks.told(now_of(call), situation.capabilities))
    if call.op == REOPEN:
        return World(world.store, clocks._replace(recent=UNKNOWN_TIME))
    return world


def _after_claim(situation: Situation, step: Step[Box, Any], clocks: Clocks) -> Clocks:
    claim, before, after = situation.call, situation.part.lease, step.state.lease
    is_holder = before is not None and before.owner == claim.args[2]
    if after and step.outcome is not None and not isinstance(step.outcome, Raised):
        keeps_later = is_holder and situation.reading[spec.EARLIER_RENEWAL] == "keeps-later"
        return clocks.granted(claim, after, keeps_later=keeps_later)
    told = clocks.told(now_of(claim), situation.capabilities)
    if after and is_holder and after is not before:  # a lease on an empty box is renewed
        return told.granted(claim, after, keeps_later=True)._replace(recent=told.recent)
    return told
