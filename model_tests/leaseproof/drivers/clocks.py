"""A clock that a trace advances by hand, and a test of a backend's real clock. The twin of clocks.mjs."""

import asyncio
import heapq
import math
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

from leaseproof.drivers.boundary import blame_backend

TIMER_TIMEOUT_MS = 5_000
"""How long after it is due a real timer may still fire."""


class VirtualClock:
    def __init__(self, now: int = 0) -> None:
        self._now = now
        self._due: list[tuple[float, int]] = []
        """A heap of times with their handles. A timer that was cleared stays here until it is due."""
        self._timers: dict[object, Callable[[], object]] = {}
        self._handles = count()  # starts at 0, to catch a backend that tests a handle for truth

    def now(self) -> int:
        return self._now

    def set_timeout(self, fn: Callable[[], object], ms: float) -> object:
        handle = next(self._handles)
        self._timers[handle] = fn
        with blame_backend:
            due = self._now + max(ms, 0)
        heapq.heappush(self._due, (due, handle))
        return handle

    def clear_timeout(self, handle: object) -> None:
        with blame_backend:
            self._timers.pop(handle, None)

    def pending(self) -> set[object]:
        """The handles of the timers that have neither fired nor been cleared."""
        return set(self._timers)

    def advance(self, ms: int, wait_for: Callable[[object], object]) -> None:
        """Fires each timer at its own time. `wait_for` gets what the timer returns, which may be a coroutine."""
        end = self._now + ms
        while self._due and self._due[0][0] <= end:
            due, handle = heapq.heappop(self._due)
            if fn := self._timers.pop(handle, None):
                self._now = math.ceil(due)
                with blame_backend:
                    wait_for(fn())
        self._now = end


async def wait_until(has_happened: Callable[[], bool], timeout_ms: int) -> None:
    """Counts its own short sleeps, so time in which this process could not run is not held against the backend."""
    for _ in range(timeout_ms // 10):
        if has_happened():
            return
        await asyncio.sleep(0.01)


def is_wall_time(ms: object) -> bool:
    """Whether this is within a minute of the present, in milliseconds since 1970."""
    return isinstance(ms, int | float) and -60_000 < ms - round(time.time() * 1000) < 60_000


async def try_real_clock(clock: Any) -> dict[str, bool]:
    """Sets two timers and clears the earlier one. This runs on the event loop, since a clock may use that."""
    kept_timer_ran = threading.Event()
    cleared_timer_ran = threading.Event()
    began = time.monotonic()
    with blame_backend:
        clock.clear_timeout(clock.set_timeout(cleared_timer_ran.set, 200))
        clock.set_timeout(kept_timer_ran.set, 250)
    await wait_until(kept_timer_ran.is_set, TIMER_TIMEOUT_MS)
    with blame_backend:
        now = clock.now()
    return {
        "nowIsWallTime": is_wall_time(now),
        "timerRan": kept_timer_ran.is_set() and time.monotonic() > began + 0.2,
        "clearedTimerRan": cleared_timer_ran.is_set(),
    }
