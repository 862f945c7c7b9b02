"""How a variant changes a spec without touching it.

A function that is marked `@replaceable` looks itself up among the changes that are in force. Those are held in a
context variable, which a changed contract sets while one of its steps or rules runs. So a changed design and the
original live side by side in one process, and every module that calls the function sees the change.
"""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import cache, wraps
from types import MappingProxyType
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Fields: TypeAlias = tuple[tuple[str, Any], ...]
"""The names of some added fields, each with its default."""


class Changes(NamedTuple):
    functions: Mapping[object, Callable[..., Any]]
    """By the replaceable function, what is called in its place."""
    records: Mapping[type, type]
    """By record class, a subclass that has the added fields."""
    arguments: Mapping[str, Any] = {}
    """The added arguments of the call under way. The spec's own functions do not pass them on."""

    def run(self, function: Callable[P, T], /, *args: P.args, **keywords: P.kwargs) -> T:
        token = _in_force.set(self)
        try:
            return function(*args, **keywords)
        finally:
            _in_force.reset(token)


UNCHANGED = Changes({}, MappingProxyType({}))
_in_force = ContextVar("changes", default=UNCHANGED)
in_force = _in_force.get
REPLACEABLE: dict[Callable[..., Any], Callable[..., Any]] = {}
"""Each replaceable function, with its own body."""


def replaceable(function: Callable[P, T]) -> Callable[P, T]:
    """Marks a rule of a protocol, which a variant may change with `@replaces`."""

    @wraps(function)
    def marked(*args: P.args, **keywords: P.kwargs) -> T:
        return in_force().functions.get(marked, function)(*args, **keywords)  # type: ignore[no-any-return]

    REPLACEABLE[marked] = function
    return marked


def with_arguments(arguments: Mapping[str, Any], function: Callable[P, T], /, *args: P.args, **keywords: P.kwargs) -> T:
    """Calls a function as part of a call that was given these added arguments."""
    return in_force()._replace(arguments=arguments).run(function, *args, **keywords)


# Records with added fields.


@cache
def extended(record: Any, fields: Fields) -> type:
    """A subclass of a NamedTuple with more fields. While it is in force, calling the record makes one of these."""
    _redirect_constructor(record)
    defaults = [*record._field_defaults.values(), *dict(fields).values()]
    longer = namedtuple(record.__name__, [*record._fields, *dict(fields)], defaults=defaults)  # type: ignore[misc]
    members = {
        "__slots__": (),
        "__reduce__": lambda self: (_restored, (record, fields, tuple(self))),
        "added_fields": fields,
        "_field_defaults": longer._field_defaults,
    }
    return type(record.__name__, (longer, record), members)


@cache
def _redirect_constructor(record: Any) -> None:
    """Only a record that some variant extends pays for the lookup."""
    construct = record.__new__

    def construct_in_force(cls: type, /, *args: object, **keywords: object) -> object:
        longer = in_force().records.get(cls)
        return longer(*args, **keywords) if longer else construct(cls, *args, **keywords)

    record.__new__ = staticmethod(construct_in_force)


def _restored(record: type, fields: Fields, values: tuple[Any, ...]) -> object:
    return extended(record, fields)(*values)


def with_added_fields(value: Any, records: Mapping[type, type]) -> Any:
    """A state that was made before any change was in force, with each record in it extended."""
    if isinstance(value, dict):
        return type(value)({key: with_added_fields(part, records) for key, part in value.items()})
    if not isinstance(value, tuple | frozenset):
        return value
    parts = [with_added_fields(part, records) for part in value]
    if type(value) in records:
        return records[type(value)](*parts)
    return getattr(type(value), "_make", type(value))(parts)
