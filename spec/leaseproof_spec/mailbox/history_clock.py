"""What a history says about a clock that follows the `now` of the calls.

All boxes share that clock, but each box is judged alone. So the bounds that `Clocks` keeps in a trace are worked out
here from the whole history. They hold for every order in which overlapping calls may have taken effect.
"""

import heapq
import math
from bisect import bisect_right
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import NamedTuple

from leaseproof_spec.core.calls import Invocation
from leaseproof_spec.core.values import Record
from leaseproof_spec.mailbox.choices import now_of
from leaseproof_spec.mailbox.clocks import UNKNOWN_TIME


class _Greatest(NamedTuple):
    """The greatest `now` so far, the process that gave it, and the greatest that any other process gave."""

    now: int = UNKNOWN_TIME
    process: Hashable = None
    by_others: int = UNKNOWN_TIME

    def after(self, now: int | None, process: Hashable) -> "_Greatest":
        if now is None or now <= self.by_others:
            return self
        if process == self.process:
            return _Greatest(max(now, self.now), process, self.by_others)
        if now > self.now:
            return _Greatest(now, process, self.now)
        return _Greatest(self.now, self.process, now)


class SharedClock:
    def __init__(self, history: Sequence[Invocation]) -> None:
        """The history is sorted by start."""
        self._history = history
        self._starts = [op.start for op in history]
        self._greatest = [_Greatest()]
        for op in history:
            self._greatest.append(self._greatest[-1].after(now_of(op.call), op.process))

    def at_most(self, op: Invocation) -> int:
        """The greatest `now` that the store can have been given when this call took effect."""
        at_start, at_end = self._greatest[self._begun_by(op.start)], self._greatest[self._begun_by(op.end)]
        # A later call of the same process takes effect later, unless this one was given up on.
        is_later = at_end.process == op.process and not op.is_unknown
        return max(at_start.now, at_end.by_others if is_later else at_end.now)

    def at_least(self, op: Invocation, floor: int) -> int:
        """The least that the clock can have shown, or `UNKNOWN_TIME` if that may be as low as `floor`."""
        first, last = self._begun_by(op.start), self._begun_by(op.end)
        least = self._least[first]
        if least <= floor or op.is_unknown:
            return UNKNOWN_TIME
        for other in self._history[first:last]:
            if other.process != op.process and (time := _sets_clock_to(other)) is not None:
                least = min(least, time)
        return least if least > floor else UNKNOWN_TIME

    def _begun_by(self, moment: float) -> int:
        return bisect_right(self._starts, moment)

    @cached_property
    def _least(self) -> list[int]:
        """As each call starts, the least time among the calls that may have been the last to set the clock.

        Stores differ on which calls set it, but a successful claim always does. So a call no longer counts once a
        successful claim has started after its end, and has returned.
        """
        found = [UNKNOWN_TIME]
        times: list[tuple[int, float]] = []  # a heap of each time, with the end of the call that gave it
        claims: list[tuple[float, float]] = []  # a heap of the successful claims under way, by end and start
        last_claim_start = -math.inf
        for op in self._history:
            while claims and claims[0][0] < op.start:
                last_claim_start = max(last_claim_start, heapq.heappop(claims)[1])
            if (time := _sets_clock_to(op)) is not None:
                heapq.heappush(times, (time, op.end))
                if op.call.op == "claimLease" and isinstance(op.outcome, Record):
                    heapq.heappush(claims, (op.end, op.start))
            while times and times[0][1] < last_claim_start:
                heapq.heappop(times)
            found.append(times[0][0] if times else UNKNOWN_TIME)
        return found


def _sets_clock_to(op: Invocation) -> int | None:
    return UNKNOWN_TIME if op.call.op == "reopen" else now_of(op.call)
