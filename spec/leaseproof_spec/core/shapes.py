"""The arguments for which an operation is defined. Traces are held to these, and generators draw from them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from leaseproof_spec.core.calls import Ref
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.values import FALSE, MAX_SAFE_INTEGER, TRUE, UNDEFINED, Record, Value, freeze, show


class Shape(NamedTuple):
    description: str
    fits: Callable[[Value | Ref], bool]
    draw: Callable[[Draw], Value]
    keywords: tuple[str, ...] = ()
    """The fields of a trailing object of options, which Python takes as keywords."""
    values: tuple[Value, ...] = ()
    """Those that `explore` tries."""
    span: tuple[int, int] | None = None
    """The least and the greatest, if it is a range of whole numbers."""
    is_clock: bool = False
    echoes: bool = False
    """An earlier result is a likely value, as with a token."""
    is_closed: bool = False
    """Only its `values` may be generated or shrunk to, though others fit when they come from a log."""


def such_that(description: str, fits: Callable[[Value | Ref], bool], *examples: Value) -> Shape:
    return Shape(description, fits, lambda draw: draw.pick(examples), values=examples)


def whole(least: int, most: int = MAX_SAFE_INTEGER) -> Shape:
    examples = [n for n in (0, 1, 2, 3, least, least + 1, least + 2, 10, 1_000, most) if least <= n <= most]
    description = f"a whole number from {least} to {most}"
    shape = such_that(description, lambda v: type(v) is int and least <= v <= most, *dict.fromkeys(examples))
    return shape._replace(span=(least, most))


def integers(least: int, most: int) -> Shape:
    """`explore` tries all of a short range, and otherwise the first three and the last."""
    if not (type(least) is type(most) is int and -MAX_SAFE_INTEGER <= least <= most <= MAX_SAFE_INTEGER):
        raise ValueError("integers takes two whole numbers, the least first, that JavaScript can hold")
    values = tuple(range(least, most + 1)) if most - least < 5 else (least, least + 1, least + 2, most)

    def drawn(draw: Draw) -> int:
        return least + draw.below(min(most - least + 1, 10)) if draw.one_in(2) else draw.pick(values)

    return whole(least, most)._replace(draw=drawn, values=values, echoes=True)


def names(count: int) -> Shape:
    """So many strings: "A", "B" and so on."""
    if count not in range(1, 27):
        raise ValueError("names takes a count from 1 to 26")
    return text(*(chr(ord("A") + number) for number in range(count)))._replace(is_closed=True)


def clock() -> Shape:
    """The present time, as a whole number from 0. It never goes back, unless calls overlap."""
    return whole(0)._replace(values=(0,), is_clock=True)


def text(*examples: str) -> Shape:
    """Any string. Calls meet only if they draw from a few."""
    return such_that("a string", lambda v: type(v) is str, *examples)


def one_of(*values: Value) -> Shape:
    values = tuple(map(freeze, values))
    return such_that(" or ".join(map(show, values)), lambda v: v in values, *values)


def either(*shapes: Shape) -> Shape:
    description = " or ".join(shape.description for shape in shapes)
    return Shape(description, lambda v: any(s.fits(v) for s in shapes), lambda draw: draw.pick(shapes).draw(draw))


def optional(shape: Shape) -> Shape:
    return Shape(
        f"{shape.description}, if given",
        lambda v: v is UNDEFINED or shape.fits(v),
        lambda draw: shape.draw(draw) if draw.one_in(2) else UNDEFINED,
        values=(UNDEFINED, *shape.values),
        is_closed=shape.is_closed,
    )


def list_of(item: Shape, least: int = 0) -> Shape:
    return Shape(
        f"a {'non-empty ' if least else ''}list, each {item.description}",
        lambda v: type(v) is tuple and len(v) >= least and all(map(item.fits, v)),
        lambda draw: tuple(item.draw(draw) for _ in range(least + draw.below(4))),
    )


def record(**fields: Shape) -> Shape:
    def fits(value: Value | Ref) -> bool:
        if type(value) is not Record or not value.keys() <= fields.keys():
            return False
        return all(shape.fits(value.get(key, UNDEFINED)) for key, shape in fields.items())

    def drawn(draw: Draw) -> Value:
        values = {key: shape.draw(draw) for key, shape in fields.items()}
        return Record({key: value for key, value in values.items() if value is not UNDEFINED})

    return Shape("{" + "; ".join(f"{key}: {shape.description}" for key, shape in fields.items()) + "}", fits, drawn)


def options(**fields: Shape) -> Shape:
    """An object that may be left out, as may each of its fields."""
    return optional(record(**{key: optional(shape) for key, shape in fields.items()}))._replace(keywords=tuple(fields))


TEXT = text("a", "b", "")
WORD = such_that("a non-empty string", lambda v: type(v) is str and v != "", "a", "b")
FLAG = one_of(TRUE, FALSE)
ANYTHING = such_that("any value", lambda v: type(v) is not Ref, UNDEFINED, Record(), "a", 0, 1, TRUE, FALSE, ())
