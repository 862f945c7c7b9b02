"""Makes calls that overlap on one instance, as tasks or on threads. The twin of together.mjs.

A call's `overlap` says when it starts. With "return", that is as soon as any running call has returned. With a number,
it is that many turns after the previous call began.
"""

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

_NOT_THE_BACKEND = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<")
"""How the file names of the standard library, of leaseproof and of generated code begin."""
_POLL_SECONDS = 0.01


async def as_tasks(calls: Sequence[Call], perform: Callable[[int], Awaitable[None]]) -> None:
    """`perform` gets the call's index. A turn is one round of the event loop."""
    tasks: list[asyncio.Future[None]] = []
    for index, call in enumerate(calls):
        running = [task for task in tasks if not task.done()]
        if running and call.overlap == "return":
            await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
        elif running and isinstance(call.overlap, int):
            for _ in range(call.overlap):
                await asyncio.sleep(0)
        tasks.append(asyncio.ensure_future(perform(index)))
    await asyncio.gather(*tasks)


class _CallThread(threading.Thread):
    """Makes one call. A turn is one line of the backend's own code. At the chosen line, it lets the next call run."""

    def __init__(self, perform: Callable[[Callable[[], int]], None], any_returned: threading.Event) -> None:
        super().__init__(daemon=True)
        self._perform = perform
        self._any_returned = any_returned
        self.may_start = threading.Event()
        self.lines_run = 0
        self.counts_lines = False
        """Counting is slow, so it is done only by a call that is to pause, and by the one that runs meanwhile."""
        self.next_call: _CallThread | None = None
        self.pause_at_line = 0
        """With 0, the next call starts at once, and this one does not pause."""
        self.error: Exception | None = None

    def run(self) -> None:
        self.may_start.wait()
        if self.next_call and self.pause_at_line == 0:
            self.next_call.may_start.set()
        if self.counts_lines:
            sys.settrace(self._trace)
        try:
            self._perform(lambda: self.lines_run)
        except Exception as error:  # `on_threads` raises it, since a call with no answer would look like a hang
            self.error = error
        finally:
            sys.settrace(None)
            self._any_returned.set()
            if self.next_call:
                self.next_call.may_start.set()

    def _trace(self, frame: FrameType, event: str, arg: object) -> Any:
        file = frame.f_code.co_filename
        if "/leaseproof_spec/" in file or (file.startswith(_NOT_THE_BACKEND) and "-packages/" not in file):
            return None
        if event == "line":
            self.lines_run += 1
            if self.next_call and self.lines_run == self.pause_at_line:
                self.next_call.run_until_blocked()
        return self._trace

    def run_until_blocked(self) -> None:
        """Lets this call start. Waits until it has returned, or has stopped running lines, as when it needs a lock."""
        self.may_start.set()
        for _ in range(10):
            lines_before = self.lines_run
            self.join(_POLL_SECONDS)
            is_blocked = lines_before > 0 and self.lines_run == lines_before
            if is_blocked or not self.is_alive():
                return


def on_threads(calls: Sequence[Call], perform: Callable[[int, Callable[[], int]], None]) -> None:
    """`perform` gets the call's index, and a function that says how many turns the call has taken."""
    any_returned = threading.Event()
    threads = [_CallThread(partial(perform, index), any_returned) for index in range(len(calls))]
    for earlier, later, call in zip(threads, threads[1:], calls[1:], strict=False):
        if call.overlap == "return":
            later.may_start = any_returned
            continue
        earlier.next_call = later
        if call.overlap:
            earlier.pause_at_line = int(call.overlap)
            earlier.counts_lines = True
            later.counts_lines = True
    usual_interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # so that Python switches between the threads often
    for thread in threads:
        thread.start()
    threads[0].may_start.set()
    for thread in threads:
        thread.join()
    sys.setswitchinterval(usual_interval)
    for thread in threads:
        if thread.error:
            raise thread.error
