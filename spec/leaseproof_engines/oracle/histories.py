"""Judging a history against a contract."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence, Set
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple, TypeAlias, TypeVar

from leaseproof_engines.oracle.joining import joined
from leaseproof_engines.oracle.linearize import Search, Span, linearize
from leaseproof_engines.oracle.readings import Readings, branches, nearest, permitted
from leaseproof_spec.core.aspects import Part
from leaseproof_spec.core.calls import Invocation, Outcome
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Reading, UndefinedUseError

T = TypeVar("T")
MOST_STALLS = 10_000
"""Turns that get no further. Each keeps a few hundred states, so this bounds the memory of one part's search."""
_MEMORY = 2_000
_WINDOWS = (3, 8, 20, 50, 200)
_PATIENCE = 25
_SHORT = 50

AnyPart: TypeAlias = Part[Any]
_Turns: TypeAlias = Generator[bool, None, T]
"""Each turn says whether it got further."""


class UndecidedError(Exception):
    """The time or the memory ran out."""


class Unexplained(NamedTuple):
    part: AnyPart
    at: int
    """The first call that no order gets past."""
    spared: Set[int] = frozenset()
    """The calls that may have taken effect outside the part."""

    @property
    def culprit(self) -> Invocation:
        return self.part.invocations[self.at]

    def so_far(self, since: int = 0) -> "Unexplained":
        """Without the calls that began after the culprit had ended, or that had ended before call `since` began."""
        operations, end = self.part.invocations, self.culprit.end
        start = operations[since].start
        kept = [index for index, op in enumerate(operations) if op.start <= end and op.end >= start]
        spared = {
            position
            for position, index in enumerate(kept)
            if index in self.spared or operations[index].start < start or operations[index].end > end
        }
        part = self.part._replace(invocations=[operations[index] for index in kept])
        return Unexplained(part, kept.index(self.at), spared)


def _spans(operations: Sequence[Invocation], spared: Set[int] = frozenset()) -> list[Span]:
    return [Span(op.process, op.start, op.end, op.is_unknown or i in spared) for i, op in enumerate(operations)]


def _under_one(part: AnyPart, reading: Reading) -> Search:
    """It has a short memory, so an order that it does not find may still exist."""
    calls = part.invocations
    return linearize(_spans(calls), part.start, lambda state, i: part.after(reading, state, calls[i]), _MEMORY)


def _until_stalled(search: Search, patience: int) -> _Turns[tuple[int | None, bool]]:
    """The call that it has not got past, if any, and whether the search is over. If not, it can be taken up again."""
    furthest, stalls = None, 0
    while stalls < patience:
        try:
            at = next(search)
        except StopIteration as done:
            return done.value, True
        stalls = stalls + 1 if at == furthest else 0
        furthest = at
        yield not stalls
    return furthest, False


def _first(searches: Iterable[_Turns[T | None]], deadline: float) -> T | None:
    """A search goes on while it gets further, and then waits. So a hard part cannot hide an easy violation."""
    fresh, waiting, gave_up = iter(searches), deque[tuple[_Turns[T | None], int]](), False
    while (search := next(fresh, None)) or waiting:
        search, stalls = (search, 0) if search else waiting.popleft()
        try:
            while next(search) and time.monotonic() <= deadline:
                pass
        except StopIteration as done:
            if done.value is not None:
                found: T = done.value
                return found
            continue
        if time.monotonic() > deadline:
            raise UndecidedError
        if stalls < MOST_STALLS:
            waiting.append((search, stalls + 1))
        else:
            gave_up = True
    if gave_up:
        raise UndecidedError
    return None


class HistoryOracle:
    def __init__(self, model: AnyModel, likely: Reading, *, strict: bool = False, uses_windows: bool = False) -> None:
        self._model, self._likely, self._readings = model, likely, permitted(model, strict=strict)
        self._uses_windows = uses_windows
        self._last_fit = likely
        """The reading that explained the part which passed last."""

    def judge(
        self, parts: Iterable[AnyPart], deadline: float = math.inf, passed: Callable[[AnyPart], None] = lambda _: None
    ) -> Unexplained | None:
        """Each part may be explained by a reading of its own."""
        return _first((self._search(part, passed) for part in parts), deadline)

    def judge_as_one_store(
        self, split: Callable[[], Iterable[AnyPart]], passed: Callable[[AnyPart], None] = lambda _: None
    ) -> Unexplained | None:
        """One reading must explain all the parts. They are made anew for each pass, as they may fill the memory.

        Most often the first pass shows that. Otherwise a part that the latest reading does not fit joins a group, and
        a search of that group gives the next reading to try.
        """
        explained_by: dict[int, Reading] = {}

        def search(number: int, part: AnyPart) -> _Turns[Unexplained | None]:
            found = yield from self._search(part, passed)
            explained_by[number] = self._last_fit
            return found

        if found := _first((search(number, part) for number, part in enumerate(split())), math.inf):
            return found
        group: dict[int, AnyPart] = {}
        while any(reading != self._likely for reading in explained_by.values()):
            for number, part in enumerate(split()):
                if explained_by[number] != self._likely and not self._fits_likely(part):
                    group[number] = part
                    break
                explained_by[number] = self._likely
            else:
                break
            if found := self.judge([joined(list(group.values()))]):
                return found
            explained_by |= dict.fromkeys(group, self._likely)
        return None

    def _fits_likely(self, part: AnyPart) -> bool:
        """False may also mean that the search was given up."""
        search = _under_one(part._replace(invocations=[op.timed() for op in part.invocations]), self._likely)
        with suppress(UndefinedUseError):
            return _first([_until_stalled(search, _PATIENCE)], math.inf) == (None, True)
        return False

    def explains(self, part: AnyPart, spared: Set[int], deadline: float) -> bool:
        ending = _first([_until_stalled(self._under_any(part, spared), MOST_STALLS)], deadline)
        if not (ending and ending[1]):
            raise UndecidedError
        return ending[0] is None

    def _under_any(self, part: AnyPart, spared: Set[int] = frozenset(), *, learns: bool = False) -> Search:
        latest = self._readings

        def successors(node: tuple[Readings, Hashable], index: int) -> Iterable[tuple[Readings, Hashable]]:
            nonlocal latest
            found = branches(node[0], lambda reading: part.after(reading, node[1], part.invocations[index]))
            latest = found[0][0] if found else latest
            return [(narrowed, state) for narrowed, states in found for state in states]

        at = yield from linearize(_spans(part.invocations, spared), (self._readings, part.start), successors)
        if learns and at is None:
            self._likely = nearest([latest], self._likely)
        return at

    def _search(self, part: AnyPart, passed: Callable[[AnyPart], None]) -> _Turns[Unexplained | None]:
        """One reading is much the quicker to follow, but only all of them can show a violation."""
        likely, operations = self._likely, [op.timed() for op in part.invocations]
        step, undefined = part.after, list[UndefinedUseError]()

        def after(reading: Reading, state: Hashable, op: Invocation) -> Iterable[Hashable]:
            # One order of the calls may leave the contract where another keeps to it.
            try:
                return list(step(reading, state, op))
            except UndefinedUseError as error:
                undefined[:] = [error]
                return ()

        part = part._replace(invocations=operations, after=after)
        quick = _under_one(part, likely)
        searches, suspects = deque([quick, self._under_any(part, learns=True)]), set[int]()
        while True:
            search = searches.popleft()
            at, is_over = yield from _until_stalled(search, _PATIENCE if search is quick else _PATIENCE // 5)
            if at is None:
                self._last_fit = likely if search is quick else self._likely
                passed(part)
                return None
            if at not in suspects and (window := (yield from self._window(Unexplained(part, at)))) and not undefined:
                return window
            suspects.add(at)
            if not is_over:
                searches.append(search)
            elif search is not quick:
                if undefined:
                    raise undefined[0]
                return Unexplained(part._replace(after=step), at)

    def _window(self, suspect: Unexplained) -> _Turns[Unexplained | None]:
        """If no earlier state at all would explain the last few calls, there is no need to try every earlier order."""
        if not self._uses_windows or suspect.at < _SHORT:
            return None
        for size, start in product([size for size in _WINDOWS if size < suspect.at], suspect.part.any_starts):
            window = suspect.so_far(suspect.at - size)
            window = window._replace(part=window.part._replace(start=start))
            at, is_over = yield from _until_stalled(self._under_any(window.part, window.spared), _PATIENCE)
            if is_over and at is not None:
                return window._replace(at=at)
        return None


def judge_history(
    model: AnyModel, history: Sequence[Invocation], likely: Reading, deadline: float = math.inf, *, strict: bool = False
) -> Unexplained | None:
    parts = model.parts(sorted(history, key=lambda op: op.start))
    return HistoryOracle(model, likely, strict=strict).judge(parts, deadline)


def allowed_instead(model: AnyModel, found: Unexplained, reading: Reading) -> list[Outcome]:
    """Some outcomes that the culprit might have had. This explains a verdict, and has no part in it."""
    operations, allowed = found.part.invocations, dict[Outcome, None]()

    def after(state: Hashable, index: int) -> Iterable[Hashable]:
        if index != found.at:
            return model.after(reading, state, operations[index])
        steps = model.candidates(reading, state, found.culprit.call, found.culprit.outcome)
        allowed[steps[0].outcome] = None
        return ()

    with suppress(UndecidedError, UndefinedUseError):
        search = linearize(_spans(operations), model.contract.start, after)
        _first([_until_stalled(search, MOST_STALLS)], time.monotonic() + 1)
    return [outcome for outcome in allowed if outcome != model.view(found.culprit.call, found.culprit.outcome)]
