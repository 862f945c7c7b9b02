"""Tests whether a backend holds its lock while it runs a callback."""

import threading
from collections.abc import Callable
from contextlib import suppress


def from_another_thread(call: Callable[[], object]) -> None:
    """Makes a call on a new thread, and waits for it. It hangs if the call needs a lock that this thread holds.

    A re-entrant lock would let a call on this thread through. Errors are ignored, since a backend may be bound to one
    thread.
    """

    def call_and_ignore_errors() -> None:
        with suppress(Exception):
            call()

    thread = threading.Thread(target=call_and_ignore_errors, daemon=True)
    thread.start()
    thread.join()
