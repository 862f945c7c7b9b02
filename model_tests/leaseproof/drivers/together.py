"""Calls that overlap on one instance, as tasks or on threads. The twin of together.mjs."""

import asyncio
import sys
import sysconfig
import threading
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

from leaseproof_spec.core.calls import Call

_NOT_THEIRS = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<")
_QUIET_SECONDS = 0.01


async def as_tasks(calls: Sequence[Call], perform: Callable[[int], Awaitable[None]]) -> None:
    """A turn is one round of the event loop."""
    tasks: list[asyncio.Future[None]] = []
    for index, call in enumerate(calls):
        running = [task for task in tasks if not task.done()]
        if call.overlap == "return" and running:
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        for _ in range(call.overlap if isinstance(call.overlap, int) and running else 0):
            await asyncio.sleep(0)
        tasks.append(asyncio.ensure_future(perform(index)))
    await asyncio.gather(*tasks)


class _Thread(threading.Thread):
    """A turn is one line of the backend's own code. At the chosen one, this stands still and lets the next call run."""

    def __init__(self, perform: Callable[[Callable[[], int]], None], returned: threading.Event) -> None:
        super().__init__(daemon=True)
        self._perform, self._returned = perform, returned
        self.lines = 0
        self.is_counted = False
        """Counting is slow, so only a staggered call and the one after it pay for that."""
        self.next: tuple[int, _Thread] | None = None
        self.go = threading.Event()
        self.error: Exception | None = None

    def run(self) -> None:
        self.go.wait()
        if self.next and not self.next[0]:
            self.next[1].go.set()
        if self.is_counted:
            sys.settrace(self._trace)
        try:
            self._perform(lambda: self.lines)
        except Exception as error:  # `on_threads` raises it, since a call with no answer would read as a hang
            self.error = error
        finally:
            sys.settrace(None)
            self._returned.set()
            if self.next:
                self.next[1].go.set()

    def _trace(self, frame: FrameType, event: str, arg: object) -> Any:
        file = frame.f_code.co_filename
        if "/leaseproof_spec/" in file or (file.startswith(_NOT_THEIRS) and "-packages/" not in file):
            return None
        self.lines += event == "line"
        if event == "line" and self.next and self.next[0] == self.lines:
            self.next[1].overtake()
        return self._trace

    def overtake(self) -> None:
        """Until it has returned, or seems to be waiting for a lock."""
        self.go.set()
        for _ in range(10):
            before = self.lines
            self.join(_QUIET_SECONDS)
            if self.lines == before > 0 or not self.is_alive():
                return


def on_threads(calls: Sequence[Call], perform: Callable[[int, Callable[[], int]], None]) -> None:
    """`perform` gets the call's index, and what tells it how many turns the call took."""
    returned = threading.Event()
    threads = [_Thread(partial(perform, index), returned) for index in range(len(calls))]
    for earlier, later, call in zip(threads, threads[1:], calls[1:], strict=False):
        if call.overlap == "return":
            later.go = returned
        else:
            earlier.next = int(call.overlap or 0), later
            if call.overlap:
                earlier.is_counted = later.is_counted = True
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    for thread in threads:
        thread.start()
    threads[0].go.set()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(interval)
    for thread in threads:
        if thread.error:
            raise thread.error
