"""What a contract's generator is built from. The walker and Hypothesis drive the same generators."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from math import floor
from random import Random
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from leaseproof_fuzz.coverage import Situation
from leaseproof_spec.calls import Call, Outcome, resolve
from leaseproof_spec.model import LONG_TRACE, Model, UndefinedUseError, Way
from leaseproof_spec.terms import Point, Reading, State, Step
from leaseproof_spec.values import Opaque

T = TypeVar("T")
UNPREDICTABLE = Opaque("the contract says nothing")


class Draw:
    """A source of choices. `below(n)` gives a number from 0 to n - 1."""

    def __init__(self, below: Callable[[int], int]) -> None:
        self.below = below

    @staticmethod
    def seeded(seed: int | str) -> Draw:
        return _Seeded(seed)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def one_in(self, n: int) -> bool:
        return self.below(n) == n - 1

    def fork(self) -> Draw:
        """Any number of choices for the price of one, as Hypothesis allows an example only so many."""
        return Draw.seeded(self.below(2**32))


class _Seeded(Draw):
    def __init__(self, seed: int | str) -> None:
        # The one method whose output Python keeps the same between versions.
        random = self._random = Random(seed).random
        super().__init__(lambda n: floor(random() * n))

    def pick(self, options: Sequence[T]) -> T:
        return options[floor(self._random() * len(options))]

    def one_in(self, n: int) -> bool:
        return self._random() * n >= n - 1


class Script(list[Call]):
    """A trace written by hand."""

    def call(self, op: str, *args: Any) -> Self:
        self.append(Call(op, args))
        return self

    def scribbled(self) -> Self:
        self[-1] = self[-1]._replace(scribble=True)
        return self


class Walk(Generic[State]):
    """A trace under construction, with what the spec predicts for it. It never sees the target."""

    def __init__(self, model: Model[State], reading: Reading, calls: Iterable[Call] = ()) -> None:
        self.model = model
        self.reading = reading
        self.state = model.start
        self.calls: list[Call] = []
        self.path: list[Way[State]] = []
        self.predicted: list[Outcome] = []
        for call in calls:
            self.do(call.op, *call.args, scribble=call.scribble)

    def do(self, op: str, *args: Any, scribble: bool = False) -> Outcome:
        call = Call(op, args, scribble)
        try:
            way = self.model.ways(self.reading, self.state, resolve(call, self.predicted), None)[0]
        except UndefinedUseError:
            way = Step(self.state, UNPREDICTABLE, self.model.returns)
        self.state = way.state
        if len(self.path) > LONG_TRACE:
            self.path[-1] = self.path[-1]._replace(state=None)  # type: ignore[arg-type]
        self.calls.append(call)
        self.path.append(way)
        self.predicted.append(way.outcome)
        return way.outcome

    def do_if_defined(self, call: Call) -> bool:
        if self.do(call.op, *call.args, scribble=call.scribble) is UNPREDICTABLE:
            del self.calls[-1], self.path[-1], self.predicted[-1]
            return False
        return True

    def accepts(self, limits: Iterable[Point]) -> bool:
        return all(self.reading[limit] == "accepted" for limit in limits)


class Generator(ABC, Generic[State]):
    """Extends one walk, which may have begun elsewhere.

    Each move is a method that adds a call or a few, chosen by looking at the spec's state.
    """

    moves: ClassVar[Mapping[str, int]]
    """The name of each move, and its weight."""
    essential: ClassVar[tuple[str, ...]]
    """The moves without which a trace shows nothing. Swarming never leaves these out."""

    def __init__(self, walk: Walk[State], draw: Draw) -> None:
        self.walk = walk
        self.draw = draw

    def offers(self, move: str) -> bool:
        return True

    def play(self, move: str) -> None:
        getattr(self, move)()

    @abstractmethod
    def burst(self, size: int) -> None:
        """Do one thing `size` times or more, to get past page sizes, digit counts and compaction thresholds."""


class Round(NamedTuple):
    """One race. References count over the setup and then the racer's own script."""

    setup: Sequence[Call]
    racers: Sequence[Sequence[Call]]
    after: Sequence[Call]
    may_kill: bool = True
    """False if a call of `after` may rightly be refused, which after a kill would look like a stale lock."""
    in_turn: bool = False
    """The racers go one after another, and the first then makes the calls of `after`. That shows a stale cache."""
    doubt: str = ""
    """If the spec cannot explain this round, that is only a caution, in these words."""


class Workload(ABC):
    """Calls for kills and races. Their outcomes cannot be foreseen, so they are chosen without the spec's state."""

    writes: ClassVar[tuple[str, ...]]
    rounds_per_folder: ClassVar[int]

    def __init__(self, model: Model[Any], reading: Reading, draw: Draw) -> None:
        self.model, self.reading, self.draw = model, reading, draw
        self.numbers = count(1)
        self.doubts: list[str] = []
        """Those of its probes that the target failed."""

    def probes(self) -> Iterable[Round]:
        """Rounds that each have a `doubt`."""
        return ()

    @abstractmethod
    def churn(self, op: str) -> list[Call]:
        """Writes for a process that is about to be killed, with several of this kind among them."""

    @abstractmethod
    def recovery(self) -> list[Call]:
        """Look, write, reopen and look again, with calls that are never refused."""

    @abstractmethod
    def fixed_rounds(self) -> Iterable[Round]:
        """Every pair of operations."""

    @abstractmethod
    def round(self) -> Round: ...


class Kit(NamedTuple):
    """All that the engines need in order to check one contract."""

    model: type[Model[Any]]
    generator: type[Generator[Any]]
    probes: Callable[[Any], Iterable[Sequence[Call]]]
    """Given the model, short traces that tell its readings apart."""
    tour: Mapping[str, Callable[[Any], Iterable[Sequence[Call]]]]
    """Written cases, in named groups, that go through each list of awkward values. Unfit ones are passed over."""
    observe: Callable[[Walk[Any]], None]
    """Ends a walk by looking at all that it touched."""
    situation: Callable[[Any, Call], Situation]
    """Given the state before a call, what tells it from other calls under the same clause."""
    plain_words: Mapping[int, tuple[str, ...]] = {}
    """What a string in each argument position should shrink to."""
    workload: type[Workload] | None = None
    long_case: Callable[[Any], Sequence[Call]] | None = None
    """One that only a fast target has time for."""

    @property
    def name(self) -> str:
        return self.model.terms.contract
