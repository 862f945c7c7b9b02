"""Is there a fair run that stays among some states for ever? If so, here is one, as a way in and a loop.

A run may also stand still. Each edge has a bit for each class of fair step that it belongs to. A weak class is unfair
to a run that could always take it and never does, and a strong one to a run that could again and again. This is the
usual check for Streett conditions: take the strongly connected components, and from each one that starves a strong
class strike out the states that enable it.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple, TypeAlias

Edges: TypeAlias = Callable[[int], Sequence[tuple[int, int]]]
"""From a state to each next state, with the edge's bits."""
Path: TypeAlias = list[tuple[int, int, int]]
"""Each step is a state, the next, and the bits."""


class Lasso(NamedTuple):
    prefix: Path
    loop: Path
    """Empty if the run stands still."""


class Graph(NamedTuple):
    start: int
    edges: Edges
    weak: int
    strong: int

    def enabled(self, state: int) -> int:
        return reduce(or_, (bits for _, bits in self.edges(state)), 0)

    def starved(self, states: Iterable[int], taken: int) -> int:
        """The classes that are unfair to a run which visits just these states for ever, and takes just those steps."""
        enabled = list(map(self.enabled, states))
        return (self.weak & reduce(and_, enabled) | self.strong & reduce(or_, enabled)) & ~taken


class Search:
    """For a run on which `is_due` is true at some point, and `is_waiting` from that point on."""

    def __init__(
        self, graph: Graph, is_due: Callable[[int], bool], is_waiting: Callable[[int], bool], pause: Callable[[], None]
    ) -> None:
        self._graph, self._pause = graph, pause
        self._parents: dict[tuple[int, bool], tuple[tuple[int, bool], int] | None] = {}
        queue = deque([(graph.start, is_due(graph.start) and is_waiting(graph.start))])
        self._parents[queue[0]] = None
        while queue:
            state, owes = node = queue.popleft()
            for child, bits in graph.edges(state):
                if (reached := (child, (owes or is_due(child)) and is_waiting(child))) not in self._parents:
                    self._parents[reached] = node, bits
                    queue.append(reached)
            if len(self._parents) % 1024 == 0:
                pause()
        self.owing = [state for state, owes in self._parents if owes]
        """The states where something is still owed, nearest first."""

    def lasso(self) -> Lasso | None:
        """Of those with the shortest way in."""
        homes = {state: component for component in self._fair(self.owing) for state in component}
        entry = next((state for state in self.owing if state in homes), None)
        if entry is None:
            return None
        prefix, node = [], (entry, True)
        while parent := self._parents[node]:
            prefix.append((parent[0][0], node[0], parent[1]))
            node = parent[0]
        return Lasso(prefix[::-1], self._loop(entry, homes[entry]))

    def _fair(self, states: Collection[int]) -> Iterator[set[int]]:
        graph = self._graph
        for number, component in enumerate(_components(states, graph.edges)):
            inside = (bits for state in component for child, bits in graph.edges(state) if child in component)
            starved = graph.starved(component, reduce(or_, inside, 0))
            if not starved:
                yield component
            elif not starved & graph.weak:
                yield from self._fair([state for state in component if not graph.enabled(state) & starved])
            if number % 1024 == 0:
                self._pause()

    def _loop(self, entry: int, component: set[int]) -> Path:
        """It grows by one detour for each class that it starves."""
        graph, way, here = self._graph, Path(), entry
        while True:
            loop = way + ([] if here == entry else self._way(here, component, lambda child, bits: child == entry))
            starved = graph.starved([entry, *(step[1] for step in loop)], reduce(or_, (step[2] for step in loop), 0))
            if not starved:
                return loop
            bit = starved & -starved

            def mends(child: int, bits: int, bit: int = bit) -> bool:
                return bool(bits & bit or bit & graph.weak & ~graph.enabled(child))

            way += self._way(here, component, mends)
            here = way[-1][1]

    def _way(self, source: int, within: set[int], ends: Callable[[int, int], bool]) -> Path:
        ways, queue = {source: Path()}, deque([source])
        while True:
            state = queue.popleft()
            for child, bits in self._graph.edges(state):
                if child in within and ends(child, bits):
                    return [*ways[state], (state, child, bits)]
                if child in within and child not in ways:
                    ways[child] = [*ways[state], (state, child, bits)]
                    queue.append(child)


def _components(states: Collection[int], edges: Edges) -> Iterator[set[int]]:
    """Gabow's path-based algorithm, without recursion."""
    left, positions, path, roots = set(states), dict[int, int](), list[int](), list[int]()
    for first in states:
        stack: list[tuple[int | None, Iterator[tuple[int, int]]]] = [(None, iter([(first, 0)]))]
        while stack:
            state, children = stack[-1]
            for child, _ in children:
                if child in left:
                    left.remove(child)
                    roots.append(positions.setdefault(child, len(path)))
                    path.append(child)
                    stack.append((child, iter(edges(child))))
                    break
                while child in positions and roots[-1] > positions[child]:
                    roots.pop()
            else:
                stack.pop()
                if state is not None and roots[-1] == positions[state]:
                    component = set(path[roots[-1] :])
                    del path[roots.pop() :]
                    for each in component:
                        del positions[each]
                    yield component
