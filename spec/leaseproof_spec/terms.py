"""The words that a spec is written in: clauses, open points, readings and steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeAlias, TypeVar

State = TypeVar("State")
Result = TypeVar("Result", covariant=True)


_DECLARED: dict[tuple[str, str], _Term] = {}


class _Term:
    """Terms are compared by identity, so one that goes to another process must arrive as that process's own."""

    name: str

    def __post_init__(self) -> None:
        _DECLARED.setdefault((type(self).__name__, self.name), self)

    def __reduce__(self) -> tuple[object, ...]:
        return _declared, (type(self), self.name, vars(self))


def _declared(kind: type, name: str, fields: dict[str, object]) -> object:
    return _DECLARED.get((kind.__name__, name)) or kind(**fields)


@dataclass(frozen=True, eq=False)
class Clause(_Term):
    """One promise of a contract. `inferred` marks a promise that the declarations imply but do not state."""

    name: str
    promise: str
    inferred: bool = False


@dataclass(frozen=True, eq=False)
class Point(_Term):
    """A question that a contract leaves open. The reference takes the first option."""

    name: str
    question: str
    options: tuple[str, ...]
    only_if: tuple[Point, str] | None = None
    """The question arises only when that other point has that option."""
    caution: str = ""
    """What to tell a backend that takes a strained option."""
    is_limit: bool = False
    """The point is a class of exotic values, which a backend may refuse."""
    strained: tuple[str, ...] = ()
    """The options that are permitted, but sit badly with a sentence of the contract."""


Reading: TypeAlias = Mapping[Point, str]


def reference_reading(points: Iterable[Point]) -> dict[Point, str]:
    return {point: point.options[0] for point in points}


class Step(NamedTuple, Generic[State, Result]):
    """What a command leads to, the clause that says so, and the other clauses that it puts to the test."""

    state: State
    outcome: Result
    clause: Clause
    also: tuple[Clause, ...] = ()


class Sharing(NamedTuple):
    """What a backend promises once it declares `durable` or `crossProcessSafe`."""

    survives: Clause
    recovers: Clause
    linearizable: Clause


@dataclass
class Terms:
    """Collects a contract's clauses and points as its spec declares them."""

    contract: str
    clauses: list[Clause] = field(default_factory=list)
    points: list[Point] = field(default_factory=list)

    def clause(self, name: str, promise: str, *, inferred: bool = False) -> Clause:
        self.clauses.append(Clause(f"{self.contract}.{name}", promise, inferred))
        return self.clauses[-1]

    def point(
        self, name: str, question: str, options: str, *, only_if: tuple[Point, str] | None = None, caution: str = ""
    ) -> Point:
        """`options` is written "first | second | third!", where the mark says that an option draws the caution."""
        written = options.split(" | ")
        plain = tuple(option.removesuffix("!") for option in written)
        strained = tuple(option for option in plain if option not in written)
        self.points.append(Point(f"{self.contract}.{name}", question, plain, only_if, caution, strained=strained))
        return self.points[-1]

    def synchronous(self) -> Clause:
        return self.clause("call.synchronous", "In JavaScript, a call that is declared synchronous returns no promise.")

    def sharing(self, interrupted: str = "happened wholly or not at all") -> Sharing:
        return Sharing(
            self.clause("crash.survives", f"A kill loses nothing that had returned. A call that it cut {interrupted}."),
            self.clause("crash.recovers", "After a kill, the store opens and serves calls within the recovery bound."),
            self.clause(
                "race.linearizable", "Calls from several processes act as if made one at a time, in real-time order."
            ),
        )

    def limit(self, name: str, values: str) -> Point:
        self.points.append(Point(f"{self.contract}.limit.{name}", values, ("accepted", "refused"), is_limit=True))
        return self.points[-1]
