"""Is there one order of some overlapping calls that respects real time and that a model accepts?

This is Wing and Gong's search with Lowe's memo. The set of calls already placed is kept as an index and the few calls
before it that are still out, so the memo grows with the history's length and not with its square.
"""

import math
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

State = TypeVar("State", bound=Hashable)

STEPS_PER_TURN = 200


class Span(NamedTuple):
    process: Hashable
    start: float
    end: float
    optional: bool = False
    """It took effect within its span, or never."""


_Node: TypeAlias = tuple[int, tuple[int, ...], State]


def linearize(
    spans: Sequence[Span], start: State, successors: Callable[[State, int], Iterable[State]]
) -> Generator[None, None, int | None]:
    """Yields now and then, so that searches can take turns. Returns None if there is an order.

    Otherwise it returns the first call that no order gets past. `spans` are sorted by their start.
    """
    furthest = (-math.inf, 0)

    def children(reached: int, out: tuple[int, ...], state: State, due: float) -> Iterator[_Node[State]]:
        ready, waiting = [], set()
        for index in _overlapping(spans, reached, out, due):
            if spans[index].process not in waiting:
                ready.append(index)
            if not spans[index].optional:
                waiting.add(spans[index].process)
        for index in sorted(ready, key=lambda index: (spans[index].optional, spans[index].end)):
            began = spans[index].start
            left = tuple([i for i in (*out, *range(reached, index)) if i != index and spans[i].end >= began])
            for after in successors(state, index):
                if not (spans[index].optional and after == state):
                    yield max(reached, index + 1), left, after

    visited: set[_Node[State]] = set()
    stack: list[Iterator[_Node[State]]] = [iter([(0, (), start)])]
    while stack:
        node = next(stack[-1], None)
        if node is None:
            stack.pop()
            continue
        before = len(visited)
        visited.add(node)
        if len(visited) == before:
            continue
        due = _first_due(spans, node[0], node[1])
        if due is None:
            return None
        furthest = max(furthest, due)
        stack.append(children(*node, due[0]))
        if before % STEPS_PER_TURN == 0:
            yield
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
