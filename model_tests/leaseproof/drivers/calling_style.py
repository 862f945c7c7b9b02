"""Lets one driver serve both Python backends that are `async` and those that are plain functions.

The driver is written as coroutines. For a backend of plain functions they never suspend, so they need no event loop.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from leaseproof.drivers.boundary import UnmarkedErrors, blame_backend


class CallingStyle:
    def __init__(self, is_async: bool, errors: UnmarkedErrors) -> None:
        self.is_async = is_async
        self._errors = errors

    async def pause(self, ms: int = 0) -> None:
        """Waits this long. For an async backend, even a pause of 0 lets its other tasks run."""
        if self.is_async:
            with blame_backend:  # it fails only if the backend runs a callback outside an event loop
                await asyncio.sleep(ms / 1000)
        elif ms:
            time.sleep(ms / 1000)

    def callback(self, function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        """A coroutine function of the driver, as the kind of function that the backend expects."""

        async def as_coroutine(*args: object, **keywords: object) -> Any:
            with blame_backend:  # this only binds the arguments, which are the backend's
                coroutine = function(*args, **keywords)
            return await self._errors.watch(coroutine)

        def as_plain_function(*args: object, **keywords: object) -> Any:
            return self.run(as_coroutine(*args, **keywords))

        return as_coroutine if self.is_async else as_plain_function

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        """For an async backend, gives the coroutine to be awaited. Otherwise runs it, and gives its result."""
        if self.is_async:
            return coroutine
        try:
            coroutine.send(None)
        except StopIteration as done:
            return done.value
        with blame_backend:
            raise TypeError("a plain function of the backend returned something to await; declare it async")
