"""Looks inside the spec's states, whatever contract they are of: how two differ, and how one could be damaged."""

from collections.abc import Container, Iterator, Mapping
from typing import Any, NamedTuple

from leaseproof_spec.core.values import Frozen


class Change(NamedTuple):
    fields: tuple[str, ...]
    """The fields that lead to it. Keys and positions are left out, so the same change to two records is one."""
    how: str


def _is_record(value: object) -> bool:
    return isinstance(value, tuple) and hasattr(value, "_fields")


def changes(before: Any, after: Any, ignored: Container[str], fields: tuple[str, ...] = ()) -> Iterator[Change]:
    """What a step did, such as "messages shrinks" and "lease is cleared". `ignored` has the fields to pass over."""
    if before is after or before == after:
        return
    if _is_record(before) and type(before) is type(after):
        for name, old, new in zip(before._fields, before, after, strict=True):
            if name not in ignored:
                yield from changes(old, new, ignored, (*fields, name))
    elif isinstance(before, Mapping | tuple | frozenset) and type(before) is type(after):
        yield from _changes_of_size(len(before), len(after), fields)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            for key in before.keys() & after.keys():
                yield from changes(before[key], after[key], ignored, fields)
        if isinstance(before, tuple) and len(before) == len(after):
            for old, new in zip(before, after, strict=True):
                yield from changes(old, new, ignored, fields)
        elif len(before) == len(after) and set(before) != set(after):
            yield Change(fields, "changes")
    elif before is None:
        yield Change(fields, "is set")
    else:
        yield Change(fields, "is cleared" if after is None else "changes")


def _changes_of_size(before: int, after: int, fields: tuple[str, ...]) -> Iterator[Change]:
    if after > before:
        yield Change(fields, "grows" if before else "starts")
    elif after < before:
        yield Change(fields, "shrinks" if after else "empties")
    if abs(after - before) > 1:
        yield Change(fields, "by several")


def damaged(value: Any, ignored: Container[str] = ()) -> Iterator[Any]:
    """Copies of a state with one thing wrong in each, as a faulty store might hold it. Some may be nonsense.

    `ignored` has the state's own fields that are to be left alone.
    """
    if _is_record(value):
        for name, part in zip(value._fields, value, strict=True):
            if name not in ignored:
                yield from (value._replace(**{name: each}) for each in damaged(part))
    elif isinstance(value, Frozen):
        for key, part in value.items():
            yield value.without(key)
            yield from (value.put(key, each) for each in damaged(part))
    elif isinstance(value, tuple) and value:
        yield value[:-1]
        yield from ((each, *value[1:]) for each in damaged(value[0]))
    elif isinstance(value, frozenset):
        yield from (value - {member} for member in sorted(value, key=repr))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int) and value:
        yield 0
    elif isinstance(value, str):
        yield f"{value}?"
