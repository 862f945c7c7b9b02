"""The values inside a call's arguments, each with the path that leads to it."""

from collections.abc import Iterator
from typing import Any, TypeAlias

from leaseproof_spec.core.values import Record

Path: TypeAlias = tuple[int | str, ...]

DROP = object()
"""Give this to `replaced` in place of a value, to remove the key from its record."""


def parts(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields each value nested in `value`, with its path. It does not look inside tuples of more than 8 items."""
    if path:
        yield path, value
    if isinstance(value, Record):
        for key, part in value.items():
            yield from parts(part, (*path, key))
    elif type(value) is tuple and len(value) <= 8:
        for index, part in enumerate(value):
            yield from parts(part, (*path, index))


def replaced(whole: Any, path: Path, part: Any) -> Any:
    """Returns a copy of `whole` that has `part` at the path."""
    key, rest = path[0], path[1:]
    new = replaced(whole[key], rest, part) if rest else part
    if isinstance(key, str):
        return whole.without(key) if new is DROP else whole.put(key, new)
    return (*whole[:key], new, *whole[key + 1 :])
