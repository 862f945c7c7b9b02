"""The words with which a variant adds to a design: state, arguments, results, operations and clauses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from leaseproof_spec.core.checks import declared_parameters, require_hashable, require_pure
from leaseproof_spec.core.replacing import Fields, extended, in_force
from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.table import Free
from leaseproof_spec.core.terms import Clause, DesignError

unnamed: list[object] = []
"""What the variant that is being loaded has said without giving it a name."""


class Variable(NamedTuple):
    start: Any


class AddedArguments(NamedTuple):
    op: str
    shapes: Mapping[str, Shape]


class AddedResult(NamedTuple):
    op: str
    function: Callable[[Any], Any]


class AddedOperation(NamedTuple):
    contract: str
    function: Callable[..., Any]
    declared: Mapping[str, Shape | Free]


class Waiver(NamedTuple):
    name: str
    why: str


def extends(record: type, /, **defaults: Any) -> None:
    """Adds fields to a record of a spec or a design. They keep their values until a step makes the record afresh."""
    if not (isinstance(record, type) and hasattr(record, "_fields")):
        raise DesignError("extends takes a record of a spec, as in extends(spec.Box, token=0)")
    if taken := [name for name in defaults if hasattr(record, name)]:
        raise DesignError(f"{record.__name__} has {taken[0]} already. Give the new field another name")
    require_hashable(tuple(defaults.values()), f"a default for {record.__name__}")
    # The table is that of the variants which are being loaded, so the rest of this one makes the longer record too.
    records = in_force().records
    if isinstance(records, dict):
        earlier: Fields = getattr(records.get(record), "added_fields", ())
        records[record] = extended(record, (*earlier, *defaults.items()))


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
    unnamed.append(AddedArguments(op, shapes))


def returns(op: str) -> Callable[[Callable[[Any], Any]], AddedResult]:
    """Adds a key to an operation's result, if that is a record. The function has its name, and takes the new state."""
    return lambda function: AddedResult(op, function)


def operation(contract: str, /, **declared: Shape | Free) -> Callable[[Callable[..., Any]], AddedOperation]:
    """Adds an operation. Its state is one part, such as a box. If parts have keys, a caller gives the key first."""
    if not isinstance(contract, str):
        raise DesignError('an operation needs its contract: write @operation("CONTRACT")')

    def add(function: Callable[..., Any]) -> AddedOperation:
        declared_parameters(function, declared)
        require_pure(function)
        return AddedOperation(contract, function, declared)

    return add


def waives(name: str, why: str) -> None:
    """Leaves out a property that makes no sense after the change. The report says so."""
    unnamed.append(Waiver(name, why))
