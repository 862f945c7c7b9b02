"""What a store's own clock may show.

`peekCount`, `ack` and a claim without `now` go by a clock that we can neither read nor set. So the state keeps bounds
on each kind of clock, and `spec.expired` is asked at both. A verdict therefore never depends on the machine's speed.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from leaseproof_spec.authoring import Call, Capabilities, Frozen, Point, Situation
from leaseproof_spec.core.calls import LONGEST_TRACE_MS
from leaseproof_spec.mailbox.spec import FOREVER, LATE_ACK, PEEK, Address, Lease, terms

_CLOCKS = "wall | time-since-claim | last-now"
PEEK_CLOCK = terms.reading("peek-clock", "The clock of peekCount", _CLOCKS, only_if=(PEEK, "visible"))
ACK_CLOCK = terms.reading(
    "ack-clock", "The clock of an ack that refuses expired leases", _CLOCKS, only_if=(LATE_ACK, "refused")
)

# Today lies between these two, 2017 and 2096. Generated times lie outside.
LONG_AGO, FAR_AHEAD = 1_500_000_000_000, 4_000_000_000_000
UNKNOWN_TIME = -1


def margin_ms(capabilities: Capabilities) -> int:
    """How long after its deadline a lease must be seen to have ended. Servers with their own clock tick coarsely."""
    return 1500 if capabilities.has("ownClock") else 40


class Clocks(NamedTuple):
    latest: int = UNKNOWN_TIME
    """The greatest `now` that the store was ever given."""
    recent: int = UNKNOWN_TIME
    """The least `now` since the last successful claim, as stores differ on which calls set the clock."""
    due: Frozen[Address, tuple[float, float]] = Frozen()
    """For each lease, the earliest and the latest real time at which it ends."""
    undated: bool = False
    """Claims come without `now`. The spec then sees each at time 0."""
    waited: int = 0
    """All that a trace knows of real time. It may really take an hour longer."""

    def told(self, now: int | None, capabilities: Capabilities) -> Clocks:
        """Even a call that changes no box can move a clock that follows `now`."""
        if now is None or capabilities.has("ownClock"):
            return self
        return Clocks(max(self.latest, now), min(self.recent, now), self.due, self.undated, self.waited)

    def granted(self, claim: Call, lease: Lease, *, keeps_later: bool) -> Clocks:
        """`keeps_later`: this renews a lease, in a store that keeps the later deadline by whichever clock."""
        address, ttl, now = claim.args[:2], claim.args[3], claim.argument(4)
        start, end = claim.span or (self.waited, self.waited)
        last = end + ttl
        if keeps_later:
            last = max(last, end + lease.until - (now or 0), self.due[address][1])
        due = self.due.put(address, (start + ttl, last))
        if now is None:
            return Clocks(self.latest, self.recent, due, True, self.waited)
        return Clocks(max(self.latest, now), now, due, False, self.waited)

    def bounds(self, situation: Situation, lease: Lease, kind: str = "time-since-claim") -> tuple[int, int]:
        """The earliest and the latest time that a clock of this kind can show, on the scale of `lease.until`.

        Neither is the deadline itself: a clock that we cannot read is never known to the millisecond.
        """
        until = lease.until
        if kind == "time-since-claim" or self.undated:
            earliest, latest = self._by_real_time(situation, until)
            # A clock that only a `now` moves stands still through a wait.
            return min(earliest, until - 1) if kind == "last-now" else earliest, latest
        if kind == "wall":
            earliest, latest = LONG_AGO, FAR_AHEAD
        elif situation.call.span and situation.capabilities.has("crossProcessSafe"):
            # In a history, each process may have a clock of its own, and use the wall's until it is given a `now`.
            earliest, latest = UNKNOWN_TIME, max(self.latest, FAR_AHEAD)
        else:
            earliest = self.recent
            latest = FOREVER if self.recent == UNKNOWN_TIME else max(self.latest, self.recent)
        return until - 1 if earliest == until else earliest, until + 1 if latest == until else latest

    def _by_real_time(self, situation: Situation, until: int) -> tuple[int, int]:
        first_end, last_end = self.due[situation.call.args[:2]]
        margin = margin_ms(situation.capabilities)
        start, end = situation.call.span or (self.waited, self.waited + LONGEST_TRACE_MS - margin)
        return until + _whole_ms(start - margin - last_end), until + _whole_ms(end + margin - first_end)


def _whole_ms(overdue: float) -> int:
    """Rounded away from 0. A lease that is not yet overdue has at least a millisecond left."""
    if overdue > 0:
        return math.ceil(min(overdue, FOREVER))
    return min(math.floor(max(overdue, -FOREVER)), -1)


def kind_of(clock: Point, situation: Situation) -> str | None:
    """The kind of clock that the reading gives a call, or None if under that reading the call looks at no clock."""
    assert clock.only_if
    point, option = clock.only_if
    if situation.reading[point] != option:
        return None
    return "time-since-claim" if situation.capabilities.has("ownClock") else situation.reading[clock]
