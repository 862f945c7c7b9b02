"""The real clock, which the references use unless they are given another."""

import threading
import time
from collections.abc import Callable


def wall_clock_ms() -> int:
    return time.time_ns() // 1_000_000


class RealClock:
    """Each timer is a thread, which does not keep the process alive."""

    def now(self) -> int:
        return wall_clock_ms()

    def set_timeout(self, fn: Callable[[], None], ms: int) -> object:
        timer = threading.Timer(ms / 1000, fn)
        timer.daemon = True
        timer.start()
        return timer

    def clear_timeout(self, handle: object) -> None:
        if isinstance(handle, threading.Timer):
            handle.cancel()
