"""Random runs of a design whose states are too many to visit. What it finds is shrunk. A clean run proves nothing."""

import random
from collections.abc import Callable, Iterator, Sequence

from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.explorer import CutShortError, Explorer, Group
from leaseproof_engines.explore.packing import View
from leaseproof_engines.reduce import reduce
from leaseproof_spec.core.language import Event, Rule, Setup

_LENGTHS = (20, 50, 200)
_Move = tuple[Group, Event, int]
"""Where it comes from, what happens, and the next state."""


class Simulator(Explorer):
    def __init__(self, design: Design, setup: Setup, properties: Sequence[Rule], seed: int, runs: int) -> None:
        super().__init__(design, setup, [rule for rule in properties if rule.kind in ("always", "sometimes")])
        self._sought, self.properties = self.properties, properties
        self.doubts = {rule: "a random run cannot decide it" for rule in properties if rule not in self._sought}
        self.seed, self.runs, self._most_runs = seed, 0, runs
        self._chance = random.Random(seed)
        self._everything = View(self._packing, [*self._packing.singles, *self._packing.families])

    def _search(self, pause: Callable[[], None]) -> bool:
        while self.runs < self._most_runs and not self.broken:
            self.runs += 1
            self._simulate()
            pause()
        raise CutShortError("random runs prove nothing")

    def _options(self, group: Group, state: int) -> list[_Move]:
        scope = group.view.read(state) | {"setup": self.setup}
        return [(group, event, child) for event, child in self._moves(group, state, scope)]

    def _simulate(self) -> None:
        """Each run favours some actions, since others undo what they build up."""
        chance, state, run = self._chance, self._packing.start, list[_Move]()
        groups = [group for group in self._groups if group.actions]
        weights = [chance.choice((1, 8, 8, 40)) for _ in groups]
        for _ in range(chance.choice(_LENGTHS)):
            if options := self._options(chance.choices(groups, weights)[0], state):
                run.append(chance.choice(options))
                self.transitions, self.depth = self.transitions + 1, max(self.depth, len(run))
                for rule in self._sought:
                    if rule not in self.found and self._shows(rule, state, run[-1]):
                        self._keep(rule, run if rule.kind == "sometimes" else self._shrunk(rule, run))
                state = run[-1][2]

    def _shows(self, rule: Rule, state: int, move: _Move) -> bool:
        """Whether a step breaks an `always`, or reaches a `sometimes`. The start is judged with the first step."""
        read, wanted = self._everything.read, rule.kind == "sometimes"
        if rule.is_about_steps:
            scopes = [read(state) | read(move[2], "_after") | {"event": move[1]}]
        else:
            scopes = [read(move[2]), *[read(state)] * (state == self._packing.start)]
        return any(rule.is_true(scope | {"setup": self.setup}) == wanted for scope in scopes)

    def _keep(self, rule: Rule, run: Sequence[_Move]) -> None:
        states = [self._packing.start, *(child for _, _, child in run)]
        self.found[rule] = [
            self._stride(event, state, child) for state, (_, event, child) in zip(states, run, strict=False)
        ]

    def _shrunk(self, rule: Rule, run: list[_Move]) -> list[_Move]:
        while True:
            run = reduce(run, lambda moves: self._replayed(rule, moves))
            shorter = next(filter(None, (self._replayed(rule, moves) for moves in _without_a_pair(run))), None)
            if not shorter:
                return run
            run = shorter

    def _replayed(self, rule: Rule, wanted: Sequence[_Move]) -> list[_Move] | None:
        """Up to the failure, if there is one. Without an earlier step a seq may differ, so a like move stands in."""
        state, run = self._packing.start, list[_Move]()
        for group, event, _ in wanted:
            if alike := [move for move in self._options(group, state) if move[1][:2] == event[:2]]:
                run.append(max(alike, key=lambda move: _likeness(move[1], event)))
                if self._shows(rule, state, run[-1]):
                    return run
                state = run[-1][2]
        return None


def _likeness(one: Event, other: Event) -> tuple[object, ...]:
    return sum(a == b for a, b in zip(one.args, other.args, strict=False)), one.result == other.result


def _without_a_pair(run: list[_Move]) -> Iterator[list[_Move]]:
    for first in range(len(run) if len(run) < 30 else 0):
        yield from (run[:first] + run[first + 1 : second] + run[second + 1 :] for second in range(first + 1, len(run)))
