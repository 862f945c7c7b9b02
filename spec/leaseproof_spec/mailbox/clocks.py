"""What a store's own clock may say about a lease.

`peekCount`, `ack` and a claim without `now` go by a clock that we can neither read nor set. So this layer keeps bounds
on each kind of clock, and answers "has it lapsed?" with every answer that fits them. A verdict therefore never depends
on how fast the machine is.
"""

from __future__ import annotations

from typing import NamedTuple

from leaseproof_spec.core.contract import Capabilities, Context
from leaseproof_spec.core.terms import Point
from leaseproof_spec.core.values import Frozen
from leaseproof_spec.mailbox.spec import LATE_ACK, PEEK, Address, Lease, point

_CLOCKS = "wall | time-since-claim | last-now"
PEEK_CLOCK = point("peek-clock", "The clock of peekCount", _CLOCKS, only_if=(PEEK, "visible"))
ACK_CLOCK = point(
    "ack-clock", "The clock of an ack that refuses expired leases", _CLOCKS, only_if=(LATE_ACK, "refused")
)

# Today lies between these two, 2017 and 2096. Generated times lie outside.
LONG_AGO, FAR_AHEAD = 1_500_000_000_000, 4_000_000_000_000
LONGEST_TRACE_MS = 3_600_000

LIVE, LAPSED, EITHER = (False,), (True,), (False, True)


def margin_ms(capabilities: Capabilities) -> int:
    """How long after its deadline a lease must be seen to have ended. Servers with their own clock tick coarsely."""
    return 1500 if capabilities.has("ownClock") else 40


class Clocks(NamedTuple):
    latest: int = -1
    """The greatest `now` that the store was ever given."""
    recent: int = -1
    """The least `now` since the last successful claim, as stores differ on which calls set the clock. -1 is unknown."""
    due: Frozen[Address, tuple[float, float]] = Frozen()
    """For each lease, the earliest and the latest real time at which it ends."""
    undated: bool = False
    """Claims come without `now`. The spec then sees each at time 0."""
    waited: int = 0
    """All that a trace knows of real time. It may really take an hour longer."""

    def told(self, now: int | None, context: Context) -> Clocks:
        """Even a call that changes no box can move a clock that follows `now`."""
        if now is None or context.capabilities.has("ownClock"):
            return self
        return Clocks(max(self.latest, now), min(self.recent, now), self.due, self.undated, self.waited)

    def granted(
        self, address: Address, lease: Lease, ttl: int, now: int | None, context: Context, keeps_later: bool
    ) -> Clocks:
        """`keeps_later`: this renews a lease, in a store that keeps the later deadline by whichever clock."""
        start, end = context.call.span or (self.waited, self.waited)
        last = max(end + ttl, end + lease.until - (now or 0), self.due[address][1]) if keeps_later else end + ttl
        due = self.due.put(address, (start + ttl, last))
        if now is None:
            return Clocks(self.latest, self.recent, due, True, self.waited)
        return Clocks(max(self.latest, now), now, due, False, self.waited)

    def lapsed(
        self, address: Address, lease: Lease | None, context: Context, clock: Point | None = None
    ) -> tuple[bool, ...]:
        """By real time, or by the kind of clock that the reading gives for `clock`."""
        reading = context.reading
        if not lease or (clock and clock.only_if and reading[clock.only_if[0]] != clock.only_if[1]):
            return LIVE
        kind = reading[clock] if clock and not context.capabilities.has("ownClock") else "time-since-claim"
        if kind == "time-since-claim" or self.undated:
            (first, last), margin = self.due[address], margin_ms(context.capabilities)
            start, end = context.call.span or (self.waited, self.waited + LONGEST_TRACE_MS - margin)
            if start > last + margin:
                # A clock that only a `now` moves stands still through a wait.
                return EITHER if kind == "last-now" else LAPSED
            return LIVE if end + margin <= first else EITHER
        if kind == "last-now":
            if context.call.span and context.capabilities.has("crossProcessSafe"):
                # In a history, each process may have a clock of its own, and use the wall's until it is given a `now`.
                return LIVE if lease.until > max(self.latest, FAR_AHEAD) else EITHER
            if self.recent > lease.until:
                return LAPSED
            return LIVE if self.recent >= 0 and self.latest < lease.until else EITHER
        if lease.until < LONG_AGO:
            return LAPSED
        return LIVE if lease.until > FAR_AHEAD else EITHER
