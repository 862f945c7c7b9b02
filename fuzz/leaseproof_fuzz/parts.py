"""The values inside a call's arguments, each with the path that leads to it."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from leaseproof_spec.core.values import Record

Path: TypeAlias = tuple[int | str, ...]

DROP = object()
"""In place of a value: remove its key."""


def parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if path:
        yield path, value
    if isinstance(value, Record) or (type(value) is tuple and len(value) <= 8):
        for key, part in value.items() if isinstance(value, Record) else enumerate(value):
            yield from parts(part, (*path, key))


def replaced(whole: Any, path: Path, part: Any) -> Any:
    key, rest = path[0], path[1:]
    new = replaced(whole[key], rest, part) if rest else part
    if isinstance(key, str):
        return whole.without(key) if new is DROP else whole.put(key, new)
    return (*whole[:key], new, *whole[key + 1 :])
