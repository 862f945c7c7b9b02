"""The words with which a variant adds to a design: state, arguments, results, operations and clauses."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.review.language import DesignError
from leaseproof_spec.review.plain import Plain, require_hashable

unnamed: list[object] = []
"""What the variant that is being loaded has said without giving it a name."""


class Extension(NamedTuple):
    record: type
    fields: tuple[tuple[str, Any], ...]


class Variable(NamedTuple):
    start: Any


class Arguments(NamedTuple):
    op: str
    shapes: Mapping[str, Shape]


class Result(NamedTuple):
    op: str
    function: Callable[[Any], Any]


class NewOperation(NamedTuple):
    contract: str
    plain: Plain


class Waiver(NamedTuple):
    name: str
    why: str


def extends(record: type, /, **defaults: Any) -> None:
    """Adds fields to a record of a spec or a design. A step that makes the record afresh gives them their defaults."""
    if not (isinstance(record, type) and hasattr(record, "_fields")):
        raise DesignError("extends takes a record of a spec, as in extends(spec.Box, token=0)")
    if taken := [name for name in defaults if hasattr(record, name)]:
        raise DesignError(f"{record.__name__} has {taken[0]} already. Give the new field another name")
    require_hashable(tuple(defaults.values()), f"a default for {record.__name__}")
    unnamed.append(Extension(record, tuple(defaults.items())))


def variable(start: Any) -> Variable:
    """`seen = variable(frozenset())` gives the actions and properties of `explore` a variable called `seen`."""
    require_hashable(start, "a variable's start")
    return Variable(start)


def clause(name: str, promise: str) -> Clause:
    """Its name begins with the contract's."""
    return Clause(name, promise)


def argument(op: str, /, **shapes: Shape) -> None:
    """Adds arguments at the end of an operation, given as "CONTRACT.OPERATION", or narrows one that it has.

    A replacement that has a last parameter of that name gets the value, or None if the caller left it out.
    """
    if wrong := [name for name, shape in shapes.items() if not isinstance(shape, Shape)]:
        raise DesignError(f"the argument {wrong[0]} needs its values: names(2), integers(1, 5), one_of(...) or clock()")
    unnamed.append(Arguments(op, shapes))


def returns(op: str) -> Callable[[Callable[[Any], Any]], Result]:
    """Adds a key to an operation's result, if that is a record. The function has its name, and takes the new state."""
    return lambda function: Result(op, function)


def operation(contract: str, /, **shapes: Shape) -> Callable[[Callable[..., Any]], NewOperation]:
    """Adds an operation. Its state is the contract's focus, such as one box, which a caller then names first."""
    if not isinstance(contract, str):
        raise DesignError('an operation needs its contract: write @operation("CONTRACT")')
    return lambda function: NewOperation(contract, Plain.of(function, shapes))


def waives(name: str, why: str) -> None:
    """Leaves out a property that makes no sense after the change. The report says so."""
    unnamed.append(Waiver(name, why))


@cache
def extended(record: Any, fields: tuple[tuple[str, Any], ...]) -> type:
    defaults = [*record._field_defaults.values(), *dict(fields).values()]
    longer = namedtuple(record.__name__, [*record._fields, *dict(fields)], defaults=defaults)  # type: ignore[misc]
    members = {"__slots__": (), "__reduce__": lambda self: (_restored, (record, fields, tuple(self))), "_added": fields}
    return type(record.__name__, (longer, record), members)


def _restored(record: type, fields: tuple[tuple[str, Any], ...], values: tuple[Any, ...]) -> object:
    return extended(record, fields)(*values)
