"""Is there one order of some overlapping calls that respects real time and that a model accepts?

This is Wing and Gong's search with Lowe's memo. The set of calls already placed is kept as an index and the few calls
before it that are still out, so the memo grows with the history's length and not with its square.

A stray is a call that may take effect at any later time, or never. Strays pile up, so they are kept apart: a node says
only which have been used, and they are looked at only when nothing else fits.
"""

import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

State = TypeVar("State", bound=Hashable)

STEPS_PER_TURN = 200


class Span(NamedTuple):
    process: Hashable
    start: float
    end: float
    optional: bool = False
    """It took effect within its span, or never."""


Search: TypeAlias = Generator[int, None, int | None]
_Place: TypeAlias = tuple[int, tuple[int, ...]]
"""How many calls have been reached, and which of those are still out."""
_Node: TypeAlias = tuple[_Place, int, State]
"""The number has a bit for each stray that has been used."""


class _Memo(Generic[State]):
    def __init__(self) -> None:
        self._first: dict[_Place, _Node[State]] = {}
        self._all: dict[_Place, dict[State, list[int]]] = {}

    def is_new(self, node: _Node[State]) -> bool:
        """A node is no better than one like it that has used fewer strays."""
        place, used, state = node
        first = self._first.setdefault(place, node)
        if first is node:  # most places are passed once, and hashing a state takes as long as it is large
            return True
        if place not in self._all:
            self._all[place] = {first[2]: [first[1]]}
        earlier = self._all[place].setdefault(state, [])
        if any(each & used == each for each in earlier):
            return False
        earlier.append(used)
        return True


def linearize(
    spans: Sequence[Span], start: State, successors: Callable[[State, int], Iterable[State]], memory: int | None = None
) -> Search:
    """Returns None if there is an order, and otherwise the first call that none gets past. `spans` are sorted by start.

    Now and then it yields the furthest call yet, so that searches can take turns. With a `memory` it takes back no more
    than so many calls, so an order that it does not find may still exist.
    """
    strays = [index for index, span in enumerate(spans) if span.optional and span.end == math.inf]
    is_stray, stray_starts = set(strays), [spans[index].start for index in strays]

    def candidates(place: _Place, used: int, due: float) -> Iterator[tuple[int, int]]:
        # A process's calls take effect in the order of their starts. Those that start together may come in any order.
        ready, next_start = [], dict[Hashable, float]()
        for index in _overlapping(spans, *place, due):
            span = spans[index]
            if span.start <= next_start.get(span.process, math.inf) and index not in is_stray:
                ready.append(index)
            if not span.optional:
                next_start.setdefault(span.process, span.start)
        for index in sorted(ready, key=lambda index: (spans[index].optional, spans[index].end)):
            yield index, used
        for bit in reversed(range(bisect_right(stray_starts, due))):
            if not used >> bit & 1 and stray_starts[bit] <= next_start.get(spans[strays[bit]].process, math.inf):
                yield strays[bit], used | 1 << bit

    def children(place: _Place, used: int, state: State, due: float) -> Iterator[_Node[State]]:
        reached, out = place
        for index, now_used in candidates(place, used, due):
            began, passed = spans[index].start, [i for i in range(reached, index) if i not in is_stray]
            left = tuple([i for i in (*out, *passed) if i != index and spans[i].end >= began])
            for after in successors(state, index):
                if not (spans[index].optional and after == state):
                    yield (max(reached, index + 1), left), now_used, after

    furthest, steps, memo, memo_from = (-math.inf, 0), 0, _Memo[State](), 0
    stack: deque[Iterator[_Node[State]]] = deque([iter([((0, ()), 0, start)])], memory)
    while stack:
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
        elif memo.is_new(node):
            due = _first_due(spans, *node[0])
            if due is None:
                return None
            furthest, steps = max(furthest, due), steps + 1
            stack.append(children(*node, due[0]))
            if steps % STEPS_PER_TURN == 0:
                yield furthest[1]
                if memory and furthest[1] > memo_from + memory:
                    memo, memo_from = _Memo(), furthest[1]
    return furthest[1]


def _overlapping(spans: Sequence[Span], reached: int, out: tuple[int, ...], due: float) -> Iterator[int]:
    yield from out
    while reached < len(spans) and spans[reached].start <= due:
        yield reached
        reached += 1


def _first_due(spans: Sequence[Span], reached: int, out: tuple[int, ...]) -> tuple[float, int] | None:
    """The earliest end among the calls that must still be placed."""
    due = min([(spans[index].end, index) for index in out if not spans[index].optional], default=None)
    for index in range(reached, len(spans)):
        if due and spans[index].start > due[0]:
            break
        if not spans[index].optional and (due is None or spans[index].end < due[0]):
            due = (spans[index].end, index)
    return due
