"""The words that a spec is written in: clauses, open points, readings and steps."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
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


class Terms:
    """Collects a contract's clauses and points as its spec declares them."""

    def __init__(self, contract: str) -> None:
        self.contract = contract
        self.clauses: list[Clause] = []
        self.points: list[Point] = []
        self.needs: list[tuple[Clause | Point, str]] = []
        self.closed_by: dict[Point, str] = {}
        self.returns = self.clause("call.returns", "A valid call returns: it does not throw, hang or end its process.")
        self.synchronous: Clause | None = None
        self.sharing: Sharing | None = None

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
        name = f"{self.contract}.{name}"
        self.points.append(Point(name, question, plain, only_if, caution, strained=strained))
        return self.points[-1]

    def limit(self, name: str, values: str) -> Point:
        self.points.append(Point(f"{self.contract}.limit.{name}", values, ("accepted", "refused"), is_limit=True))
        return self.points[-1]

    def only_with(self, capability: str, *terms: Clause | Point) -> None:
        """These apply only to a target that has the capability. It may be written "one or another"."""
        self.needs += [(term, capability) for term in terms]

    def not_with(self, capability: str, *points: Point) -> None:
        """A target that has the capability has no choice at these."""
        self.closed_by |= dict.fromkeys(points, capability)

    def declare_synchronous(self) -> Clause:
        promise = "In JavaScript, a call that is declared synchronous returns no promise."
        self.synchronous = self.clause("call.synchronous", promise)
        self.only_with("promises", self.synchronous)
        return self.synchronous

    def declare_sharing(self, interrupted: str = "happened wholly or not at all") -> Sharing:
        """For a contract whose instances can outlive their process, and share their storage with others."""
        survives = f"A kill loses nothing that had returned. A call that it cut {interrupted}."
        recovers = "After a kill, the store opens and serves calls within the recovery bound."
        linearizable = "Calls from several processes act as if made one at a time, in real-time order."
        self.sharing = Sharing(
            self.clause("crash.survives", survives),
            self.clause("crash.recovers", recovers),
            self.clause("race.linearizable", linearizable),
        )
        self.only_with("durable", self.sharing.survives, self.sharing.recovers)
        self.only_with("crossProcessSafe", self.sharing.linearizable)
        return self.sharing
