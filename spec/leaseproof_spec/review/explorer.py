"""Breadth-first search of every state of a design.

What an action does to a state depends only on the variables that it names. So its moves are worked out, and held to the
properties, once for each combination of their values, and kept as the bits that they flip.
"""

import gc
import math
import resource
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from leaseproof_spec.core.terms import Point
from leaseproof_spec.review.design import Design
from leaseproof_spec.review.language import DesignError, Event, Rule, Setup
from leaseproof_spec.review.packing import Packing, Slot, View
from leaseproof_spec.review.variants import blaming

_STATES_PER_TURN = 500
_STEPS_REMEMBERED = 30_000


class Stride(NamedTuple):
    event: Event
    before: Mapping[str, Any]
    after: Mapping[str, Any]


class _CutShortError(Exception):
    pass


_Known = tuple[int, tuple[int, ...], tuple[tuple[int, ...], ...]]
"""The count of moves, their flips, and those that each recoverability property may use. Plain tuples unpack fastest."""


class _Group:
    """The rules that see the same variables."""

    def __init__(self, view: View) -> None:
        self.view = view
        self.actions: list[Rule] = []
        self.properties: list[Rule] = []
        self.known: dict[int, _Known] = {}


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Explorer:
    def __init__(self, design: Design, setup: Setup, properties: Sequence[Rule], *, draws: bool = False) -> None:
        self.design, self.setup, self.properties = design, setup, properties
        self.transitions = self.depth = 0
        self.found: dict[Rule, list[Stride]] = {}
        """A shortest run that breaks each property; for a `sometimes`, one that shows it."""
        self.cut_short: str | None = None
        self.is_complete = False
        self.idle_choices = [point for point, option in setup.choices.items() if option != point.options[0]]
        """The chosen readings that have yet to change a step."""
        self.arrows: set[tuple[str, str, str]] = set()
        self._draws = draws
        self._packing = packing = Packing(design.start(setup))
        self._parents = {packing.start: packing.start}
        self._goals = [rule for rule in properties if rule.kind == "recoverable"]
        self._on_steps = [rule for rule in properties if rule.is_about_steps]
        watched = set[str]().union(*map(packing.variables, self._on_steps + [design.outline] * draws))
        self._watched = View(packing, watched)
        self._groups = self._grouped(watched)
        self._alike: dict[_Known, _Known] = {}  # most are equal to an earlier one, and sharing them saves memory
        self._judged: set[tuple[Event, int, int]] = set()  # steps, as the properties see them

    def _grouped(self, watched: set[str]) -> list[_Group]:
        packing = self._packing
        groups: dict[tuple[frozenset[str], Slot | None], _Group] = {}

        def group(names: set[str], member: Slot | None = None) -> _Group:
            return groups.setdefault((frozenset(names), member), _Group(View(packing, names, member)))

        for rule in self.properties:
            names = packing.variables(rule)  # for every rule, so that a misspelt name is refused before the search
            if not rule.is_about_steps and rule.kind != "recoverable":
                group(names).properties.append(rule)
        for rule in self.design.actions:
            names = packing.variables(rule)
            members = [
                slot for name in names & packing.plurals.keys() for slot in packing.families[packing.plurals[name]]
            ]
            for member in members or [None]:  # type: ignore[list-item]
                group(names | watched, member).actions.append(rule)
        return list(groups.values())

    @property
    def states(self) -> int:
        return len(self._parents)

    @property
    def broken(self) -> list[Rule]:
        return sorted((rule for rule in self.found if rule.kind != "sometimes"), key=lambda rule: len(self.found[rule]))

    def sketch(self, state: int | None = None) -> str:
        scope = self._watched.read(self._packing.start if state is None else state)
        return str(self.design.outline.call(scope | {"setup": self.setup}))

    def run(
        self,
        seconds: float = math.inf,
        mebibytes: float = math.inf,
        progress: Callable[[], None] = lambda: None,
        *,
        grace: float = math.inf,
    ) -> None:
        """`grace` is how many more states to visit after a violation. A broken design can have far more states."""
        deadline, sound = time.monotonic() + seconds, 0

        def pause() -> None:
            nonlocal sound
            progress()
            if not self.broken:
                sound = self.states
            elif self.states > sound + grace:
                raise _CutShortError("the search ended soon after its first violation; --keep-going decides the rest")
            if time.monotonic() > deadline:
                raise _CutShortError(f"the search ran out of its {seconds:g} s; raise --budget, or lower a bound")
            if peak_bytes() > mebibytes * 2**20:
                raise _CutShortError(f"the search ran out of its {mebibytes:g} MiB; raise --memory, or lower a bound")

        gc.disable()  # nothing here is garbage, and looking for some takes a fifth of the time
        try:
            with blaming(self.design.variants.names):
                try:
                    if self._search(pause):
                        for index, goal in enumerate(self._goals):
                            self._recover(index, goal, pause)
                        self.is_complete = True
                except _CutShortError as error:
                    self.cut_short = str(error)
        finally:
            gc.enable()

    def _search(self, pause: Callable[[], None]) -> bool:
        """False if it ended early, with nothing left to find."""
        parents, level = self._parents, [self._packing.start]
        groups = [(group.view.mask, group.known, group) for group in self._groups]
        while True:
            following: list[int] = []
            for start in range(0, len(level), _STATES_PER_TURN):
                transitions = 0
                for state in level[start : start + _STATES_PER_TURN]:
                    for mask, known, group in groups:
                        moves, flips, _ = known.get(state & mask) or self._learn(group, state)
                        transitions += moves
                        for flip in flips:
                            if (child := state ^ flip) not in parents:
                                parents[child] = state
                                following.append(child)
                self.transitions += transitions
                if len(self._judged) > _STEPS_REMEMBERED:
                    self._judged.clear()
                if len(self.found) == len(self.properties) and not self._draws:
                    return False
                pause()
            if not (level := following):
                return True
            self.depth += 1

    def _moves(self, group: _Group, state: int, scope: Mapping[str, Any]) -> Iterator[tuple[Event, int]]:
        for rule in group.actions:
            for event, changes in rule.call(scope):
                for name in changes:
                    if name not in rule.parameters or name == "setup":
                        raise DesignError(f"{rule.function.__name__} changes {name}, so it must take it as a parameter")
                yield event, group.view.write(state, changes)

    def _learn(self, group: _Group, state: int) -> _Known:
        """States come in order of depth, so the first to show something is among the nearest."""
        scope = group.view.read(state)
        scope["setup"] = self.setup
        for rule in group.properties:
            if rule not in self.found and rule.is_true(scope) == (rule.kind == "sometimes"):
                self.found[rule] = self._path(state)
        self.idle_choices = [point for point in self.idle_choices if not self._depends(group, state, scope, point)]
        moves, flips, watched = 0, list[tuple[int, Event]](), self._watched.mask
        for event, child in self._moves(group, state, scope):
            moves += 1
            if (seen := (event, state & watched, child & watched)) not in self._judged:
                self._judged.add(seen)
                self._judge(event, state, child, scope)
            if child != state:
                flips.append((child ^ state, event))
        helpful = [tuple([flip for flip, event in flips if goal.by(event)]) for goal in self._goals]
        known = moves, tuple(dict(flips)), tuple(helpful)
        known = group.known[state & group.view.mask] = self._alike.setdefault(known, known)
        return known

    def _depends(self, group: _Group, state: int, scope: dict[str, Any], point: Point) -> bool:
        usual = replace(self.setup, reading={**self.setup.reading, point: point.options[0]})
        return set(self._moves(group, state, scope)) != set(self._moves(group, state, scope | {"setup": usual}))

    def _judge(self, event: Event, state: int, child: int, scope: dict[str, Any]) -> None:
        scope["event"] = event
        scope.update(self._watched.read(child, "_after"))
        for rule in self._on_steps:
            if rule.is_true(scope) == (rule.kind == "sometimes"):
                self.found[rule] = [*self._path(state), self._stride(event, state, child)]
                self._on_steps = [other for other in self._on_steps if other is not rule]
        if self._draws:
            self.arrows.add((self.sketch(state), self.sketch(child), event.action))

    def _recover(self, index: int, goal: Rule, pause: Callable[[], None]) -> None:
        """Strike out the states with a way to the goal, deepest first, until no more go."""
        view, reached = View(self._packing, self._packing.variables(goal)), dict[int, bool]()
        for state in self._parents:
            if state & view.mask not in reached:
                reached[state & view.mask] = goal.is_true(view.read(state) | {"setup": self.setup})
        order = [state for state in reversed(self._parents) if not reached[state & view.mask]]
        stuck = set(order)
        groups = [(group.view.mask, group.known) for group in self._groups if group.actions]

        def has_way_out(state: int) -> bool:
            for mask, known in groups:
                for flip in known[state & mask][2][index]:
                    if state ^ flip not in stuck:
                        return True
            return False

        while order:
            for number, state in enumerate(order):
                if has_way_out(state):
                    stuck.remove(state)
                if number % (20 * _STATES_PER_TURN) == 0:
                    pause()
            if len(stuck) == len(order):
                self.found[goal] = self._path(order[-1])
                return
            order = [state for state in order if state in stuck]

    def _stride(self, event: Event, state: int, child: int) -> Stride:
        return Stride(event, self._packing.unpack(state), self._packing.unpack(child))

    def _path(self, state: int) -> list[Stride]:
        strides = []
        while (parent := self._parents[state]) != state:
            moves = (
                move
                for group in self._groups
                for move in self._moves(group, parent, group.view.read(parent) | {"setup": self.setup})
            )
            event = next((event for event, child in moves if child == state), None)
            if event is None:
                raise DesignError("an action gave different moves for the same state. It must be a pure function")
            strides.append(self._stride(event, parent, state))
            state = parent
        return strides[::-1]
