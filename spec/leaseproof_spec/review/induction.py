"""The words that a proof is written in.

A machine's invariants are proved together, by induction: they are true at the start, and a step from any state where
all are true keeps them true. Its other obligations are about one such step. Each names a foil: a variant that the
prover must refute, or else the proof may be vacuous.
"""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from leaseproof_spec.core.terms import Reading
from leaseproof_spec.review.language import Event, Rule

T = TypeVar("T")
Claim = TypeVar("Claim", bound=Callable[..., bool])
Kind: TypeAlias = type[int] | tuple[str, ...]
"""What an unknown is: an int, a bool, or one of some words."""
_GUESSES = 20


class UnprovableError(Exception):
    """The design is beyond what a proof can follow. That says nothing against it."""


class Shape(NamedTuple):
    """The finite part of a case. CrossHair is slow at choosing, so it gets one shape at a time."""

    unknowns: int
    choices: tuple[int, ...]


class Draw:
    """Builds a case of one shape. Its unknowns are symbolic for a proof, and plain to replay a counterexample."""

    def __init__(self, choices: Sequence[int], unknown: Callable[[Kind], Any]) -> None:
        self._choices, self._make = iter(choices), unknown
        self.widths: list[int] = []
        self.unknowns = 0

    def _unknown(self, kind: Kind) -> Any:
        self.unknowns += 1
        return self._make(kind)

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


class Case(NamedTuple):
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

    def is_met(self, case: Case) -> bool:
        return self.function(case.after) if self.is_invariant else self.function(*case)


@dataclass(frozen=True, eq=False)
class Claimed:
    """An `@always` of a user's, as an obligation. It has no foil: the start shows that its premises can be met."""

    rule: Rule
    scope: Callable[[Case], Mapping[str, Any]]
    invariants: Sequence[Rule]
    """The user's own, which may be assumed of the state before."""
    foil = ""
    is_invariant = False

    @property
    def name(self) -> str:
        return self.rule.name

    @property
    def statement(self) -> str:
        return self.rule.statement

    def is_met(self, case: Case) -> bool:
        """As an implication, since CrossHair cannot tell a premise that is never met from one that it gave up on."""
        scope = self.scope(case)
        if not all(each.is_true(scope) for each in self.invariants):
            return True
        return self.rule.is_true(scope if self.rule.is_about_steps else self.scope(case._replace(before=case.after)))


@dataclass(eq=False)
class Machine:
    name: str
    reading: Reading
    scope: str
    """What `arbitrary` can draw. Nothing outside it is proved."""
    start: Any
    arbitrary: Callable[[Draw], tuple[Any, Any]]
    """A state and a command. It must not branch on an unknown, and each shape must admit a legal case."""
    step: Callable[[Reading, Any, Any], Sequence[Any]]
    """Gives the next state and the outcome."""
    allows: Callable[[Any, Any], bool] = lambda state, command: True
    """The spec's own assumptions about a command."""
    obligations: list[Obligation] = field(default_factory=list)
    states: Callable[[Draw], Any] | None = None
    """Draws a state alone, for the operations that a variant adds."""
    event: Callable[[Case], Event] | None = None
    """A step as the design's properties see it."""
    plainly: Callable[[Any], Any] = lambda command: command
    """A command as the obligations see it."""
    doubt: str | None = None
    """Why nothing can be proved."""

    def invariant(self, statement: str, *, foil: str) -> Callable[[Claim], Claim]:
        """Its function takes a state."""
        return self._obligation(statement, foil, is_invariant=True)

    def every_step(self, statement: str, *, foil: str) -> Callable[[Claim], Claim]:
        """Its function takes the fields of a `Case`."""
        return self._obligation(statement, foil, is_invariant=False)

    def _obligation(self, statement: str, foil: str, *, is_invariant: bool) -> Callable[[Claim], Claim]:
        def add(function: Claim) -> Claim:
            self.obligations.append(Obligation(function, statement, foil, is_invariant))
            return function

        return add

    def shapes(self) -> list[Shape]:
        """All of them, smallest first."""
        shapes: list[Shape] = []
        waiting: list[tuple[int, ...]] = [()]
        for choices in waiting:
            draw = Draw(choices, lambda kind: kind[0] if isinstance(kind, tuple) else kind())
            self.arbitrary(draw)
            if len(draw.widths) == len(choices):
                shapes.append(Shape(draw.unknowns, choices))
            else:
                waiting += [(*choices, option) for option in range(draw.widths[len(choices)])]
        return sorted(shapes)

    def suspects_first(self, obligations: Sequence[Obligation | Claimed]) -> Iterator[Shape]:
        """All shapes, beginning with those on which a few plain guesses fail. That only saves time."""
        chance = random.Random(0)

        def guess(kind: Kind) -> Any:
            return chance.choice(kind) if isinstance(kind, tuple) else kind(chance.randrange(2 if kind is bool else 5))

        rest = []
        for shape in self.shapes():
            drawn = (self.arbitrary(Draw(shape.choices, guess)) for _ in range(_GUESSES))
            cases = (self.take(*each) for each in drawn if self.is_legal(*each))
            if all(each.is_met(case) for case in cases for each in obligations):
                rest.append(shape)
            else:
                yield shape
        yield from rest

    def meets_invariants(self, state: Any) -> bool:
        return all(each.function(state) for each in self.obligations if each.is_invariant)

    def is_legal(self, state: Any, command: Any) -> bool:
        return self.allows(state, command) and self.meets_invariants(state)

    def take(self, state: Any, command: Any) -> Case:
        after, outcome, *_ = self.step(self.reading, state, command)
        return Case(state, self.plainly(command), outcome, after)
