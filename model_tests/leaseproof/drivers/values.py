"""Handles the results and errors that a Python backend gives."""

import inspect
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from leaseproof.drivers.boundary import blame_backend
from leaseproof_spec.core.calls import Raised
from leaseproof_spec.core.values import PLAIN, Value, freeze


async def awaited(result: Any) -> Any:
    """The result of a call on the backend, which may be a plain function or a coroutine."""
    with blame_backend:
        return await result if inspect.isawaitable(result) else result


async def await_call(function: Callable[..., Any], *args: object) -> Any:
    with blame_backend:
        return await awaited(function(*args))


def snapshot(given: object) -> Value:
    """An immutable copy of something that the backend gave. If reading it fails, that is the backend's fault."""
    with blame_backend:
        return freeze(given)


def raised(error: BaseException) -> Raised:
    """An exception as the outcome of a call. If it has no code, the message says where it was raised."""
    code = getattr(error, "code", None)
    try:
        message = f"{type(error).__name__}: {error!s:.300}"
    except Exception:  # its `__str__` is the backend's code too
        message = type(error).__name__
    if isinstance(code, str):
        return Raised(str.__str__(code), message)  # the plain string, even for a member of an enum
    *_, (frame, line) = traceback.walk_tb(error.__traceback__)
    return Raised(None, f"{message} ({Path(frame.f_code.co_filename).name}:{line})")


def scribble(structure: object) -> None:
    """Overwrites every list and dict in a structure, as a caller is free to. That exposes a store which shares one."""
    pending = [structure]
    visited = set()
    while pending:
        part = pending.pop()
        if id(part) in visited or not isinstance(part, (dict, list, tuple)):
            continue
        visited.add(id(part))
        children = part.values() if isinstance(part, dict) else part
        pending += [child for child in children if type(child) not in PLAIN]
        try:
            if isinstance(part, dict):
                part.update(dict.fromkeys([*part, "scribbled"], "scribbled"))
            elif isinstance(part, list):
                part[:] = ["scribbled"] * (len(part) + 1)
        except (TypeError, RuntimeError):
            pass  # a read-only result is as good as a copy
