"""Random runs of a design that has too many states to visit. A failing run is shrunk. Passing runs prove nothing."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.explorer import CutShortError, Explorer, Group
from leaseproof_engines.explore.packing import View
from leaseproof_engines.reduce import reduce
from leaseproof_spec.core.language import Event, Rule, Setup

_LENGTHS = (20, 50, 200)
_MAX_LENGTH_FOR_PAIRS = 29
"""Shrinking tries removing every pair of moves only from runs this short, as the number of pairs is quadratic."""


class _Move(NamedTuple):
    group: Group
    """The group of actions that offered this move."""
    event: Event
    next_state: int


class Simulator(Explorer):
    def __init__(self, design: Design, setup: Setup, properties: Sequence[Rule], seed: int, runs: int) -> None:
        super().__init__(design, setup, [rule for rule in properties if rule.kind in ("always", "sometimes")])
        # The report lists every property, including those that a random run cannot check.
        self._checkable = self.properties
        self.properties = properties
        self.doubts = {rule: "a random run cannot decide it" for rule in properties if rule not in self._checkable}
        self.seed = seed
        self.runs = 0
        self._max_runs = runs
        self._random = random.Random(seed)
        self._all_variables = View(self._packing, [*self._packing.singles, *self._packing.families])

    def _search(self, pause: Callable[[], None]) -> bool:
        while self.runs < self._max_runs and not self.broken:
            self.runs += 1
            self._simulate()
            pause()
        raise CutShortError("random runs prove nothing")

    def _enabled_moves(self, group: Group, state: int) -> list[_Move]:
        scope = group.view.read(state) | {"setup": self.setup}
        return [_Move(group, event, child) for event, child in self._moves(group, state, scope)]

    def _simulate(self) -> None:
        """Makes one run. It favours a random subset of the actions, since some undo what others build up."""
        state = self._packing.start
        run: list[_Move] = []
        groups = [group for group in self._groups if group.actions]
        weights = [self._random.choice((1, 8, 8, 40)) for _ in groups]
        for _ in range(self._random.choice(_LENGTHS)):
            [group] = self._random.choices(groups, weights)
            enabled = self._enabled_moves(group, state)
            if not enabled:
                continue
            move = self._random.choice(enabled)
            run.append(move)
            self.transitions += 1
            self.depth = max(self.depth, len(run))
            for rule in self._checkable:
                if rule not in self.found and self._is_witness(rule, state, move):
                    self._record(rule, run if rule.kind == "sometimes" else self._shrunk(rule, run))
            state = move.next_state

    def _is_witness(self, rule: Rule, state: int, move: _Move) -> bool:
        """Whether a step breaks an `always`, or reaches a `sometimes`. The start is judged with the first step."""
        read = self._all_variables.read
        if rule.is_about_steps:
            scopes = [read(state) | read(move.next_state, "_after") | {"event": move.event}]
        else:
            scopes = [read(move.next_state)]
            if state == self._packing.start:
                scopes.append(read(state))
        wanted = rule.kind == "sometimes"
        return any(rule.is_true(scope | {"setup": self.setup}) == wanted for scope in scopes)

    def _record(self, rule: Rule, run: Sequence[_Move]) -> None:
        state = self._packing.start
        steps = []
        for move in run:
            steps.append(self._stride(move.event, state, move.next_state))
            state = move.next_state
        self.found[rule] = steps

    def _shrunk(self, rule: Rule, run: list[_Move]) -> list[_Move]:
        while True:
            run = reduce(run, lambda moves: self._replayed(rule, moves))
            for candidate in _without_a_pair(run):
                if shorter := self._replayed(rule, candidate):
                    run = shorter
                    break
            else:
                return run

    def _replayed(self, rule: Rule, wanted: Sequence[_Move]) -> list[_Move] | None:
        """Replays the moves, and returns the run up to the step that breaks the rule, or None if no step does.

        Removing an earlier step can change a later one's arguments, such as a seq. So each move is replaced by the
        most similar enabled move with the same actor and action, and is skipped if there is none.
        """
        state = self._packing.start
        run: list[_Move] = []
        for group, event, _ in wanted:
            similar = [
                move
                for move in self._enabled_moves(group, state)
                if move.event.actor == event.actor and move.event.action == event.action
            ]
            if not similar:
                continue
            closest = max(similar, key=lambda move: _similarity(move.event, event))
            run.append(closest)
            if self._is_witness(rule, state, closest):
                return run
            state = closest.next_state
        return None


def _similarity(one: Event, other: Event) -> tuple[int, bool]:
    equal_arguments = sum(a == b for a, b in zip(one.args, other.args, strict=False))
    return equal_arguments, one.result == other.result


def _without_a_pair(run: list[_Move]) -> Iterator[list[_Move]]:
    """Yields the run with each pair of moves removed. Some moves can only go together, like a claim and its release."""
    if len(run) > _MAX_LENGTH_FOR_PAIRS:
        return
    for first, second in combinations(range(len(run)), 2):
        yield run[:first] + run[first + 1 : second] + run[second + 1 :]
