"""What a store's own clock may say about a lease.

`peekCount`, `ack` and a claim without `now` go by a clock that the kit can neither read nor set. So this layer keeps
bounds on each kind of clock, and answers "has it lapsed?" with every answer that fits them. A verdict therefore never
depends on how fast the machine is.
"""

from __future__ import annotations

from typing import NamedTuple

from leaseproof_spec.mailbox.spec import LATE_ACK, PEEK, Address, Lease, point
from leaseproof_spec.values import Frozen

_CLOCKS = "wall | time-since-claim | last-now"
PEEK_CLOCK = point("peek-clock", "The clock of peekCount", _CLOCKS, only_if=(PEEK, "visible"))
ACK_CLOCK = point(
    "ack-clock", "The clock of an ack that refuses expired leases", _CLOCKS, only_if=(LATE_ACK, "refused")
)

# Today lies between these two, 2017 and 2096. Generated times lie outside.
LONG_AGO, FAR_AHEAD = 1_500_000_000_000, 4_000_000_000_000
LONGEST_TRACE_MS = 3_600_000

LIVE, LAPSED, EITHER = (False,), (True,), (False, True)


class Clocks(NamedTuple):
    latest: int = -1
    """The greatest `now` that the store was ever given."""
    recent: int = -1
    """The least `now` since the last successful claim, as stores differ on which calls set the clock. -1 is unknown."""
    due: Frozen[Address, tuple[float, float]] = Frozen()
    """For each lease, the earliest and the latest real time at which it ends."""
    undated: bool = False
    """Claims come without `now`. The spec then sees each at time 0."""
    span: tuple[float, float] = (0, 0)
    """When the present call takes effect. A trace counts only its waits, and may really take an hour longer."""
    slack: int = LONGEST_TRACE_MS

    def told(self, now: int) -> Clocks:
        return self._replace(latest=max(self.latest, now), recent=min(self.recent, now))

    def granted(self, address: Address, lease: Lease, ttl: int, now: int | None, *, keeps_later: bool) -> Clocks:
        """`keeps_later`: this renews a lease, in a store that keeps the later deadline by whichever clock."""
        start, end = self.span
        last = max(end + ttl, end + lease.until - (now or 0), self.due[address][1]) if keeps_later else end + ttl
        due = self.due.put(address, (start + ttl, last))
        if now is None:
            return Clocks(self.latest, self.recent, due, True, self.span, self.slack)
        return Clocks(max(self.latest, now), now, due, False, self.span, self.slack)

    def waited(self, ms: int) -> Clocks:
        return self._replace(span=(self.span[0] + ms, self.span[1] + ms))

    def reopened(self) -> Clocks:
        return self._replace(recent=-1)

    def lapsed(self, clock: str, address: Address, lease: Lease, margin: int) -> tuple[bool, ...]:
        if clock == "time-since-claim" or self.undated:
            (first, last), (start, end) = self.due[address], self.span
            if start > last + margin:
                # A clock that only a `now` moves stands still through a wait.
                return EITHER if clock == "last-now" else LAPSED
            return LIVE if end + max(self.slack, margin) <= first else EITHER
        if clock == "last-now":
            unreached = self.recent >= 0 and self.latest < lease.until
            return LAPSED if self.recent > lease.until else LIVE if unreached else EITHER
        return LAPSED if lease.until < LONG_AGO else LIVE if lease.until > FAR_AHEAD else EITHER
