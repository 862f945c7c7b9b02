"""Arbitrary states and arguments for a proof, drawn from annotations and from shapes."""

from __future__ import annotations

import types
import typing
from collections.abc import Sequence
from typing import Any

from leaseproof_spec.core.induction import Unknowns
from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.table import Free

MOST_ITEMS = 2


class UnprovableError(Exception):
    """The design is beyond what a proof can follow. That says nothing against it."""


def of_type(draw: Unknowns, kind: Any, words: Sequence[str]) -> Any:
    """`words` are all that a string can be."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if kind in (int, bool):
        return draw.flag() if kind is bool else draw.number()
    if kind is str:
        return draw.one_of(*words)
    if kind is type(None):
        return None
    if origin is typing.Literal:
        return draw.one_of(*parts)
    if origin in (typing.Union, types.UnionType):
        return of_type(draw, draw.one_of(*parts), words)
    if origin is tuple and parts[1:] == (...,):
        return draw.up_to(MOST_ITEMS, lambda _: of_type(draw, parts[0], words))
    if origin is tuple:
        return tuple(of_type(draw, part, words) for part in parts)
    if origin is frozenset and parts == (str,):
        return frozenset(word for word in words if draw.one_of(False, True))
    if hasattr(kind, "_fields") and len(hints := _field_types(kind)) == len(kind._fields):
        return kind(*(of_type(draw, hint, words) for hint in hints.values()))
    raise UnprovableError(
        f"a state with a {getattr(kind, '__name__', kind)} cannot be drawn. Use a NamedTuple whose fields are annotated"
        " with int, bool, str, a Literal, a union, tuple[X, ...], frozenset[str] or another such NamedTuple"
    )


def _field_types(record: type) -> dict[str, Any]:
    try:
        return typing.get_type_hints(record)
    except NameError as error:
        raise UnprovableError(
            f"a {record.__name__} is drawn from its annotations, and {error}. Import it outside `if TYPE_CHECKING`"
        ) from error


def of_declaration(draw: Unknowns, name: str, declared: Shape | Free) -> Any:
    """A number is unbounded here. `fits` then narrows it."""
    if isinstance(declared, Shape):
        return draw.number() if declared.span else declared.decode(draw.one_of(*declared.values))
    if declared.clock_tolerance_ms is not None:
        return draw.number()
    if not declared.values:
        raise UnprovableError(f"the backend's choice of {name} is not one of a few fixed values, so it cannot be drawn")
    return draw.one_of(*declared.values)


def fits(shape: Shape, value: Any) -> bool:
    return shape.span is None or bool(shape.span[0] <= value <= shape.span[1])


def with_arbitrary_added_fields(draw: Unknowns, value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    items = [with_arbitrary_added_fields(draw, item) for item in value]
    added = getattr(value, "added_fields", ())
    for position, (name, default) in enumerate(added, len(value) - len(added)):
        if type(default) not in (int, bool):
            raise UnprovableError(f"the added field {name} is neither an int nor a bool, so it cannot be drawn")
        items[position] = of_type(draw, type(default), ())
    return tuple.__new__(type(value), items)
