"""A Python target's answer to `describe`: its names, what kind of thing each is, and where it was defined."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any


def describe(names: Mapping[str, Any], store: object = None) -> dict[str, Any]:
    exports = {name: {"kind": _kind(value), "file": _file(value)} for name, value in names.items()}
    description = {"language": "python", "isModule": "__name__" in names, "exports": exports}
    if store is None:
        return description
    members = {name: _kind(inspect.getattr_static(store, name, None)) for name in dir(store)}
    return description | {"store": {"name": type(store).__name__, "file": _file(type(store)), "members": members}}


def _kind(value: object) -> str:
    """Goes by the type alone, since reading an attribute of a proxy object could run its code."""
    if type(value) is bool:
        return "true" if value else "false"
    if callable(value):
        return "function"
    if hasattr(type(value), "__get__"):
        return "getter"
    if value is None:
        return "none"
    return type(value).__name__


def _file(value: Any) -> str | None:
    """The file that defines a function or a class, or "" if that is unknown. None for plain data."""
    if not callable(value):
        return None
    try:
        value = inspect.unwrap(value.func if isinstance(value, partial) else value)
        return inspect.getfile(value if inspect.isroutine(value) or inspect.isclass(value) else type(value))
    except Exception:  # compiled code has no file, and a proxy may raise anything
        return ""
