import threading
from collections.abc import Callable
from contextlib import suppress


def from_another_thread(call: Callable[[], object]) -> None:
    """A re-entrant lock would let a call on this thread through. A backend that is bound to one thread may raise."""

    def reach() -> None:
        with suppress(Exception):
            call()

    thread = threading.Thread(target=reach, daemon=True)
    thread.start()
    thread.join()
