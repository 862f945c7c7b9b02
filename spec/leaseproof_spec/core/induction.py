"""The words that a proof is written in. `leaseproof_engines.prove` carries it out.

A machine's invariants are proved together, by induction: they are true at the start, and a step from any state where
all are true keeps them true. Its other obligations are about one such step. Each names a foil: a variant that the
prover must refute, or else the proof may be vacuous.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from leaseproof_spec.core.language import Event
from leaseproof_spec.core.terms import Reading

T = TypeVar("T")
Predicate = TypeVar("Predicate", bound=Callable[..., bool])
Sort: TypeAlias = type[int] | tuple[str, ...]
"""What an unknown is: an int, a bool, or one of some words."""


class Unknowns:
    """Builds an arbitrary state or command. Its unknowns are symbolic in a proof, and plain in a replay.

    `choices` answers each `one_of` in turn, and so fixes the finite part of what is built.
    """

    def __init__(self, choices: Sequence[int], make: Callable[[Sort], Any]) -> None:
        self._choices = iter(choices)
        self._make = make
        self.widths: list[int] = []
        """How many options each `one_of` had."""
        self.count = 0

    def _unknown(self, sort: Sort) -> Any:
        self.count += 1
        return self._make(sort)

    def number(self) -> int:
        return cast(int, self._unknown(int))

    def flag(self) -> bool:
        return cast(bool, self._unknown(bool))

    def word(self, *options: str) -> str:
        """Unlike `one_of`, it multiplies only the paths that look at it."""
        return cast(str, self._unknown(options))

    def name(self) -> str:
        """An int stands for any name, where names are only compared."""
        return cast(str, self._unknown(int))

    def one_of(self, *options: T) -> T:
        self.widths.append(len(options))
        return options[next(self._choices, 0)]

    def either(self, *makers: Callable[[], Any]) -> Any:
        return self.one_of(*makers)()

    def maybe(self, make: Callable[[], T]) -> T | None:
        return make() if self.one_of(False, True) else None

    def up_to(self, most: int, make: Callable[[int], T]) -> tuple[T, ...]:
        """`make` gets 1, 2 and so on."""
        return tuple([make(number + 1) for number in range(self.one_of(*range(most + 1)))])


class Transition(NamedTuple):
    before: Any
    command: Any
    outcome: Any
    after: Any


@dataclass(frozen=True, eq=False)
class Obligation:
    function: Callable[..., bool]
    statement: str
    foil: str
    is_invariant: bool

    @property
    def name(self) -> str:
        return self.function.__name__.replace("_", "-")

    def is_met(self, transition: Transition) -> bool:
        return self.function(transition.after) if self.is_invariant else self.function(*transition)


class SmallSteps(NamedTuple):
    """For a proof about the steps inside a call, or about a procedure that makes several calls."""

    arbitrary: Callable[[Unknowns], tuple[Any, Any]]
    """A state and a command."""
    step: Callable[[Reading, Any, Any], Sequence[Any]]
    """Gives the next state and the outcome."""


@dataclass(eq=False)
class Machine:
    """One part of a contract's state, and what to prove of it. Its commands come from the table of operations.

    A function that takes `Unknowns` must not branch on one, and each of its choices must admit a legal state.
    """

    name: str
    reading: Reading
    scope: str
    """What can be drawn, in words. Nothing outside it is proved."""
    start: Any
    states: Callable[[Unknowns], Any] | None
    """Draws a part of the state. None if the machine is about something else, and so takes no operation."""
    values: Mapping[str, Callable[[Unknowns], Any]] = field(default_factory=dict)
    """By a parameter's name, how to draw it, where its declaration does not say."""
    leaves_out: tuple[str, ...] = ()
    """The operations that are not steps of the protocol."""
    small_steps: SmallSteps | None = None
    """These take the place of the contract's own operations."""
    allows: Callable[[Any, Any], bool] = lambda state, command: True
    """The spec's own assumptions about a state and a command."""
    event: Callable[[Transition], Event] | None = None
    """A step as the design's properties see it."""
    obligations: list[Obligation] = field(default_factory=list)

    def invariant(self, statement: str, *, foil: str) -> Callable[[Predicate], Predicate]:
        """Its function takes a state."""
        return self._obligation(statement, foil, is_invariant=True)

    def every_step(self, statement: str, *, foil: str) -> Callable[[Predicate], Predicate]:
        """Its function takes the fields of a `Transition`."""
        return self._obligation(statement, foil, is_invariant=False)

    def _obligation(self, statement: str, foil: str, *, is_invariant: bool) -> Callable[[Predicate], Predicate]:
        def add(function: Predicate) -> Predicate:
            self.obligations.append(Obligation(function, statement, foil, is_invariant))
            return function

        return add
