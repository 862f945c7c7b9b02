"""Could a client of the unchanged contract tell that a design has changed?

A breadth-first search over calls, with the changed design in a backend's place and the contract as its oracle. A node
is a state of the changed design, with every state that the contract could then be in, under any reading.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from leaseproof_engines.oracle.readings import Explanations, Readings, branches, nearest, permitted
from leaseproof_spec.core.calls import Call, Outcome
from leaseproof_spec.core.contract import UndefinedUseError, UnfitTraceError
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Clause, Reading
from leaseproof_spec.core.values import Frozen, Opaque

_Explained: TypeAlias = frozenset[tuple[Readings, tuple[Hashable, ...]]]
_Node: TypeAlias = tuple[Hashable, _Explained]
Run: TypeAlias = list[tuple[Call, Outcome]]
_MOST_GUESSES = 4


class Alphabet(NamedTuple):
    calls: Sequence[Call]
    """They have no references."""
    opening: Sequence[Call] = ()
    """Made first, and not counted."""


@dataclass
class Refinement:
    contract: AnyModel
    changed: AnyModel
    reading: Reading
    """Of the changed design."""
    alphabet: Alphabet
    """An operation that the contract lacks is a call by some newer client, which an old one does not see."""
    most_calls: int
    states: int = 0
    transitions: int = 0
    reached: set[Clause] = field(default_factory=set)

    @property
    def unreached(self) -> list[Clause]:
        """The clauses that the change adds, and that no trace has met."""
        known = {clause.name for clause in (*self.contract.contract.terms.clauses, *self.reached)}
        return [clause for clause in self.changed.contract.terms.clauses if clause.name not in known]

    def counterexample(self, pause: Callable[[], None]) -> Run | None:
        """A shortest run that no reading explains. One reading is much quicker to follow, so that is tried first."""
        guess = self.reading
        for _ in range(_MOST_GUESSES):
            if not (run := self._search(Frozen({point: (option,) for point, option in guess.items()}), pause)):
                return None
            explanations = Explanations(self.contract, [permitted(self.contract)])
            if not all(explanations.extend(call, seen) for call, seen in run if self.contract.offers(call.op)):
                return run
            guess = nearest(explanations.candidates, guess)
        return self._search(permitted(self.contract), pause)

    def _search(self, readings: Readings, pause: Callable[[], None]) -> Run | None:
        first: _Node = self.changed.contract.start, frozenset([(readings, (self.contract.contract.start,))])
        level, seen = [(first, Run())], {first}
        for calls in [*([call] for call in self.alphabet.opening), *[self.alphabet.calls] * self.most_calls]:
            following = []
            for node, run in level:
                for call, outcome, child in self._children(node, run, calls):
                    self.transitions += 1
                    if not child[1]:
                        return [*run, (call, outcome)]
                    if child not in seen:
                        seen.add(child)
                        following.append((child, [*run, (call, outcome)]))
                self.states = len(seen)
                pause()
            level = following
        return None

    def _children(self, node: _Node, run: Run, calls: Sequence[Call]) -> Iterator[tuple[Call, Outcome, _Node]]:
        state, explained = node
        for call in calls:
            is_old = self.contract.offers(call.op)
            try:
                old = [each for each, _ in run if self.contract.offers(each.op)] + [call] * is_old
                self.contract.contract.admit(self.contract.capabilities, old)
                steps: Sequence[Any] = self.changed.successors(self.reading, state, call, None)
                self.reached.update(clause for step in steps for clause in (step.clause, *step.also))
            except UnfitTraceError:
                continue
            except UndefinedUseError as error:
                steps = [(state, Opaque(f"anything: {error}"))]
            for after, outcome, *_ in steps:
                with suppress(UndefinedUseError):  # the contract promises nothing from here on
                    yield call, outcome, (after, self._explain(explained, call, outcome) if is_old else explained)

    def _explain(self, explained: _Explained, call: Call, outcome: Outcome) -> _Explained:
        def step(states: Sequence[Hashable]) -> Callable[[Reading], list[Hashable]]:
            matching = self.contract.matching
            return lambda reading: [each.state for state in states for each in matching(reading, state, call, outcome)]

        return frozenset(branch for readings, states in explained for branch in branches(readings, step(states)))
