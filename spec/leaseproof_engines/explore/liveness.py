"""Finds a counterexample to a liveness property: a fair run that waits for ever. It is a lasso, a prefix and a loop.

A run may also stutter, that is, stay in one state for ever. Each edge has one bit for each fairness class that it
belongs to. A run starves a weak class if the class is always enabled and never taken. It starves a strong class if the
class is enabled infinitely often and never taken. A fair run starves no class.

This is the usual check for Streett conditions: take the strongly connected components, and from each one that starves
a strong class, remove the states that enable that class and look again.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import reduce
from operator import and_, or_
from typing import NamedTuple, TypeAlias

Edges: TypeAlias = Callable[[int], Sequence[tuple[int, int]]]
"""Gives each successor of a state, with the fairness bits of the edge that leads to it."""
Path: TypeAlias = list[tuple[int, int, int]]
"""Each step is a state, the next state, and the edge's fairness bits."""


class Lasso(NamedTuple):
    prefix: Path
    loop: Path
    """This is empty if the run stutters."""


class Graph(NamedTuple):
    start: int
    edges: Edges
    weak: int
    """The bits of the weakly fair classes."""
    strong: int
    """The bits of the strongly fair classes."""

    def enabled(self, state: int) -> int:
        """Returns the bits of the classes that have an edge out of this state."""
        return reduce(or_, (bits for _, bits in self.edges(state)), 0)

    def starved(self, states: Iterable[int], taken: int) -> int:
        """Returns the classes that a run starves if it loops through these states and takes only those in `taken`."""
        enabled = list(map(self.enabled, states))
        always_enabled = reduce(and_, enabled)
        sometimes_enabled = reduce(or_, enabled)
        return ((self.weak & always_enabled) | (self.strong & sometimes_enabled)) & ~taken


class Search:
    """Searches for a fair run on which `is_due` is true at some point, and `is_waiting` from that point on."""

    def __init__(
        self, graph: Graph, is_due: Callable[[int], bool], is_waiting: Callable[[int], bool], pause: Callable[[], None]
    ) -> None:
        self._graph = graph
        self._pause = pause
        # A node of this breadth-first search is a state, and whether the run has been waiting since `is_due` held.
        self._parents: dict[tuple[int, bool], tuple[tuple[int, bool], int] | None] = {}
        queue = deque([(graph.start, is_due(graph.start) and is_waiting(graph.start))])
        self._parents[queue[0]] = None
        while queue:
            node = queue.popleft()
            state, is_pending = node
            for child, bits in graph.edges(state):
                reached = (child, (is_pending or is_due(child)) and is_waiting(child))
                if reached not in self._parents:
                    self._parents[reached] = node, bits
                    queue.append(reached)
            if len(self._parents) % 1024 == 0:
                pause()
        self.owing = [state for state, is_pending in self._parents if is_pending]
        """The states that a run can reach while it is still waiting, with those nearest to the start first."""

    def lasso(self) -> Lasso | None:
        """Returns a counterexample with the shortest possible prefix, or None if there is none."""
        component_of = {state: component for component in self._fair_components(self.owing) for state in component}
        entry = next((state for state in self.owing if state in component_of), None)
        if entry is None:
            return None
        prefix = []
        node = (entry, True)
        while link := self._parents[node]:
            parent, bits = link
            prefix.append((parent[0], node[0], bits))
            node = parent
        return Lasso(prefix[::-1], self._loop(entry, component_of[entry]))

    def _fair_components(self, states: Collection[int]) -> Iterator[set[int]]:
        graph = self._graph
        for number, component in enumerate(_components(states, graph.edges)):
            inside = (bits for state in component for child, bits in graph.edges(state) if child in component)
            starved = graph.starved(component, reduce(or_, inside, 0))
            if not starved:
                yield component
            elif not starved & graph.weak:
                yield from self._fair_components([state for state in component if not graph.enabled(state) & starved])
            if number % 1024 == 0:
                self._pause()

    def _loop(self, entry: int, component: set[int]) -> Path:
        """Builds a fair loop from `entry` back to itself, by adding one detour for each class that is still starved."""
        graph = self._graph
        detours: Path = []
        here = entry
        while True:
            loop = list(detours)
            if here != entry:
                loop += self._shortest_path(here, component, lambda child, bits: child == entry)
            visited = [entry, *(child for _, child, _ in loop)]
            taken = reduce(or_, (bits for _, _, bits in loop), 0)
            starved = graph.starved(visited, taken)
            if not starved:
                return loop
            lowest_bit = starved & -starved

            def satisfies_class(child: int, bits: int, bit: int = lowest_bit) -> bool:
                """Whether the step takes the class or, for a weak class, leads to a state where it is disabled."""
                return bool(bits & bit or bit & graph.weak & ~graph.enabled(child))

            detours += self._shortest_path(here, component, satisfies_class)
            _, here, _ = detours[-1]

    def _shortest_path(self, source: int, within: set[int], ends: Callable[[int, int], bool]) -> Path:
        """Returns a shortest path from `source` that stays `within` these states and whose last step passes `ends`."""
        paths: dict[int, Path] = {source: []}
        queue = deque([source])
        while True:
            state = queue.popleft()
            for child, bits in self._graph.edges(state):
                if child in within and ends(child, bits):
                    return [*paths[state], (state, child, bits)]
                if child in within and child not in paths:
                    paths[child] = [*paths[state], (state, child, bits)]
                    queue.append(child)


def _components(states: Collection[int], edges: Edges) -> Iterator[set[int]]:
    """Yields the strongly connected components among these states, by Gabow's path-based algorithm, iteratively."""
    unvisited = set(states)
    path: list[int] = []  # the visited states that are not yet in a component
    positions: dict[int, int] = {}  # the index of each of those in `path`
    roots: list[int] = []  # the indexes in `path` at which a component may begin
    for first in states:
        stack: list[tuple[int | None, Iterator[tuple[int, int]]]] = [(None, iter([(first, 0)]))]
        while stack:
            state, children = stack[-1]
            for child, _ in children:
                if child in unvisited:
                    unvisited.remove(child)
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
