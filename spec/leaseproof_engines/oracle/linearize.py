"""Checks linearizability: whether some order of overlapping calls respects real time and is accepted by a model.

This is Wing and Gong's search with Lowe's memoisation. The set of calls already placed in the order is kept as an
index, and the few calls before that index that are still unplaced. So the memo grows with the history's length and
not with its square.

An open-ended call is one that may take effect at any later time, or never. Such calls accumulate, so they are kept
separately: a node records only which of them have been used, and they are tried only after every other call.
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
    """If true, the call either took effect within its span or never did."""


Search: TypeAlias = Generator[int, None, int | None]
"""A search that can be paused. See `linearize` for what it yields and returns."""
_Position: TypeAlias = tuple[int, tuple[int, ...]]
"""How many calls have been reached, and which of those are still unplaced."""
_Node: TypeAlias = tuple[_Position, int, State]
"""A position in the history, a bit for each open-ended call that has been used, and the model's state."""


class _Memo(Generic[State]):
    def __init__(self) -> None:
        self._first: dict[_Position, _Node[State]] = {}
        self._all: dict[_Position, dict[State, list[int]]] = {}

    def is_new(self, node: _Node[State]) -> bool:
        """Records the node. It is not new if its position and state were reached with a subset of its used calls."""
        position, used, state = node
        first = self._first.setdefault(position, node)
        if first is node:  # most positions are visited only once, and hashing a large state is slow
            return True
        if position not in self._all:
            self._all[position] = {first[2]: [first[1]]}
        earlier = self._all[position].setdefault(state, [])
        if any(each & used == each for each in earlier):
            return False
        earlier.append(used)
        return True


def linearize(
    spans: Sequence[Span],
    start: State,
    successors: Callable[[State, int], Iterable[State]],
    max_backtrack: int | None = None,
) -> Search:
    """Returns None if there is a valid order, and otherwise the index of the first call that no order gets past.

    `spans` must be sorted by start. Every so often the search yields the furthest call that it has reached, so that
    several searches can take turns. With `max_backtrack`, it undoes at most that many calls, so it may miss an order.
    """
    open_ended = [index for index, span in enumerate(spans) if span.optional and span.end == math.inf]
    open_ended_set = set(open_ended)
    open_ended_starts = [spans[index].start for index in open_ended]

    def candidates(position: _Position, used: int, due: float) -> Iterator[tuple[int, int]]:
        # A process's calls take effect in the order of their starts. Those that start together may come in any order.
        ready = []
        next_start: dict[Hashable, float] = {}
        for index in _overlapping(spans, *position, due):
            span = spans[index]
            if span.start <= next_start.get(span.process, math.inf) and index not in open_ended_set:
                ready.append(index)
            if not span.optional:
                next_start.setdefault(span.process, span.start)
        for index in sorted(ready, key=lambda index: (spans[index].optional, spans[index].end)):
            yield index, used
        for bit in reversed(range(bisect_right(open_ended_starts, due))):
            if used & (1 << bit):
                continue
            index = open_ended[bit]
            if open_ended_starts[bit] <= next_start.get(spans[index].process, math.inf):
                yield index, used | (1 << bit)

    def children(position: _Position, used: int, state: State, due: float) -> Iterator[_Node[State]]:
        reached, unplaced = position
        for index, now_used in candidates(position, used, due):
            began = spans[index].start
            skipped = [i for i in range(reached, index) if i not in open_ended_set]
            still_unplaced = tuple([i for i in (*unplaced, *skipped) if i != index and spans[i].end >= began])
            for after in successors(state, index):
                if not (spans[index].optional and after == state):
                    yield (max(reached, index + 1), still_unplaced), now_used, after

    furthest = (-math.inf, 0)  # the end and the index of the furthest call that was due to be placed
    steps = 0
    memo = _Memo[State]()
    memo_from = 0
    root: _Node[State] = ((0, ()), 0, start)
    stack: deque[Iterator[_Node[State]]] = deque([iter([root])], maxlen=max_backtrack)
    while stack:
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
        elif memo.is_new(node):
            due = _first_due(spans, *node[0])
            if due is None:
                return None
            furthest = max(furthest, due)
            steps += 1
            stack.append(children(*node, due[0]))
            if steps % STEPS_PER_TURN == 0:
                yield furthest[1]
                if max_backtrack and furthest[1] > memo_from + max_backtrack:
                    memo = _Memo()
                    memo_from = furthest[1]
    return furthest[1]


def _overlapping(spans: Sequence[Span], reached: int, unplaced: tuple[int, ...], due: float) -> Iterator[int]:
    """Yields the calls that could be placed next: the unplaced ones, and later ones that start no later than `due`."""
    yield from unplaced
    while reached < len(spans) and spans[reached].start <= due:
        yield reached
        reached += 1


def _first_due(spans: Sequence[Span], reached: int, unplaced: tuple[int, ...]) -> tuple[float, int] | None:
    """Returns the end and the index of the call that ends first, among those that must still be placed."""
    due = min([(spans[index].end, index) for index in unplaced if not spans[index].optional], default=None)
    for index in range(reached, len(spans)):
        if due and spans[index].start > due[0]:
            break
        if not spans[index].optional and (due is None or spans[index].end < due[0]):
            due = (spans[index].end, index)
    return due
