"""Arbitrary states and calls for a proof, where nobody has written them by hand: from annotations, and from shapes."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from leaseproof_spec.core.contract import Focus, UndefinedUseError
from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.terms import Reading
from leaseproof_spec.review.induction import Case, Draw, Machine, UnprovableError
from leaseproof_spec.review.language import Event
from leaseproof_spec.review.plain import Invoke, Plain, argument_of

MOST_ITEMS = 2


def of_type(draw: Draw, kind: Any, words: Sequence[str]) -> Any:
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


def of_shape(draw: Draw, shape: Shape) -> Any:
    """A number is unbounded here. `fits` then narrows it."""
    return draw.number() if shape.span else argument_of(draw.one_of(*shape.values))


def fits(shape: Shape, value: Any) -> bool:
    return shape.span is None or bool(shape.span[0] <= value <= shape.span[1])


@dataclass(frozen=True, eq=False)
class Calls:
    """Operations in plain Python, as the commands of a machine."""

    plains: Sequence[Plain]

    @cached_property
    def _plains(self) -> dict[str, Plain]:
        return {plain.op: plain for plain in self.plains}

    def arbitrary(self, draw: Draw) -> Invoke:
        plain = draw.one_of(*self._plains.values())
        return Invoke(plain.op, tuple(of_shape(draw, shape) for shape in plain.shapes.values()))

    def allows(self, state: Any, command: Invoke) -> bool:
        if not all(map(fits, self._plains[command.op].shapes.values(), command.args)):
            return False
        try:
            return bool(self._plains[command.op].steps(state, command.args))
        except UndefinedUseError:
            return False

    def step(self, reading: Reading, state: Any, command: Invoke) -> Sequence[Any]:
        first, *others = self._plains[command.op].steps(state, command.args)
        if others:
            raise UnprovableError(f"{command.op} permits several steps, and a proof follows only one")
        return first

    def event(self, case: Case) -> Event:
        return self._plains[case.command.op].event(case.command.args, case.outcome)


class _Given(NamedTuple):
    """A command, with the arguments that a variant has added. Each comes with whether the caller gives it."""

    command: Any
    added: tuple[tuple[str, bool, Any], ...]


class _Lazy(dict[str, Any]):
    """Asking only when a step looks keeps the paths few."""

    def get(self, key: str, default: Any = None) -> Any:
        is_given, value = super().get(key, (False, None))
        return value if is_given else default


def _with_added_fields(draw: Draw, value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    items = [_with_added_fields(draw, item) for item in value]
    for position, (name, default) in enumerate(added := getattr(value, "_added", ()), len(value) - len(added)):
        if type(default) not in (int, bool):
            raise UnprovableError(f"the added field {name} is neither an int nor a bool, so it cannot be drawn")
        items[position] = of_type(draw, type(default), ())
    return tuple.__new__(type(value), items)


def widened(
    machine: Machine,
    focus: Focus,
    plains: Sequence[Plain],
    shapes: Mapping[str, Shape],
    giving: Callable[[Mapping[str, Any]], AbstractContextManager[None]],
) -> Machine:
    """A machine that also draws the fields, arguments and operations that variants have added."""
    calls, states = Calls(plains), machine.states
    if plains and not (states and machine.name == focus.variable):
        return replace(machine, doubt=f"it cannot take the added operation {plains[0].op}")

    def arbitrary(draw: Draw) -> tuple[Any, Any]:
        if plains and states and draw.one_of(False, True):
            state, command = states(draw), calls.arbitrary(draw)
        else:
            state, command = machine.arbitrary(draw)
        added = tuple((name, draw.flag(), of_shape(draw, shape)) for name, shape in shapes.items())
        return _with_added_fields(draw, state), _Given(command, added) if added else command

    def is_added(command: Any) -> bool:
        return isinstance(command, Invoke) and any(command.op == plain.op for plain in plains)

    def allows(state: Any, command: Any) -> bool:
        if isinstance(command, _Given):
            return allows(state, command.command)
        return (calls.allows if is_added(command) else machine.allows)(state, command)

    def step(reading: Reading, state: Any, command: Any) -> Sequence[Any]:
        if isinstance(command, _Given):
            with giving(_Lazy({name: (is_given, value) for name, is_given, value in command.added})):
                return step(reading, state, command.command)
        return (calls.step if is_added(command) else machine.step)(reading, state, command)

    def event(own: Callable[[Case], Event], case: Case) -> Event:
        return (calls.event if is_added(case.command) else own)(case)

    return replace(
        machine,
        arbitrary=arbitrary,
        allows=allows,
        step=step,
        event=machine.event and partial(event, machine.event),
        plainly=lambda command: command.command if isinstance(command, _Given) else command,
    )
