"""The shape of a test backend."""

from collections.abc import Callable, Iterator, Mapping
from random import Random
from typing import Any, ClassVar, NamedTuple, TypeVar

from leaseproof_spec.core.terms import Point, Terms


class Broken(NamedTuple):
    contract: str
    clause: str
    """The clause that a person would say it breaks, without the contract's name."""
    exports: Mapping[str, Any]


BROKEN: dict[str, Broken] = {}
"""Filled in by the modules that `everything` imports."""


class Backend:
    """A subclass for a contract takes each open point from `options`, and is made of small methods to override."""

    terms: ClassVar[Terms]
    options: ClassVar[Mapping[str, str]] = {}

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        raise NotImplementedError

    @classmethod
    def taking(cls, options: Mapping[str, str]) -> Mapping[str, Any]:
        chosen: type[Backend] = type("Conforming", (cls,), {"options": options})
        return chosen.exports()

    def option(self, name: str) -> str:
        point = next(point for point in self.terms.points if point.name.endswith(f".{name}"))
        applies = not point.only_if or self.option(short_name(point.only_if[0])) == point.only_if[1]
        return self.options.get(name, point.options[0]) if applies else point.options[0]


B = TypeVar("B", bound=Backend)


def breaks(clause: str) -> Callable[[type[B]], type[B]]:
    def register(backend: type[B]) -> type[B]:
        assert backend.__name__ not in BROKEN
        BROKEN[backend.__name__] = Broken(backend.terms.contract, clause, backend.exports())
        return backend

    return register


def breaks_by_export(name: str, clause: str, backend: type[Backend], **exports: Any) -> None:
    """For a fault in a helper or a constant, beside a backend that is sound."""
    assert name not in BROKEN
    BROKEN[name] = Broken(backend.terms.contract, clause, {**backend.exports(), **exports})


def short_name(point: Point) -> str:
    return point.name.partition(".")[2]


def alternative_options(terms: Terms) -> Iterator[dict[str, str]]:
    """For each option but the reference's, the fewest choices that bring it into play."""
    for point in terms.points:
        condition = {short_name(point.only_if[0]): point.only_if[1]} if point.only_if else {}
        yield from (condition | {short_name(point): option} for option in point.options[1:])


def random_options(terms: Terms, seed: int) -> dict[str, str]:
    random = Random(seed)
    return {short_name(point): random.choice(point.options) for point in terms.points}
