"""Could a client of the unchanged contract tell that a design has changed?

The changed design takes a backend's place, and the contract is its oracle. A breadth-first search makes every sequence
of a few calls from the table. Its nodes are a state of the changed design, with every state that the contract could
then be in. After that come the written cases that `check` runs, which have more values and reach every operation.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from leaseproof_engines.oracle.frontier import Frontier
from leaseproof_engines.oracle.readings import nearest, permitted
from leaseproof_engines.reduce import reduce
from leaseproof_spec.core.calls import Call, Outcome, resolve
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.patterns import example_of
from leaseproof_spec.core.table import NO_STATE
from leaseproof_spec.core.terms import Clause, Reading, UndefinedUseError, UnfitTraceError
from leaseproof_spec.core.trial import sample_calls
from leaseproof_spec.core.values import Opaque

Answered: TypeAlias = list[tuple[Call, Outcome]]
"""Calls, each with what the changed design answers."""
_MOST_GUESSES = 4
_TIMES = (0, 1, 2, 1_000)
"""For a call that is given the present time."""


@dataclass
class Refinement:
    contract: AnyModel
    changed: AnyModel
    """An operation that only this has is a call by some newer client, which an old one does not see."""
    reading: Reading
    """Of the changed design."""
    most_calls: int
    states: int = 0
    transitions: int = 0
    reached: set[Clause] = field(default_factory=set)
    affected: set[str] = field(default_factory=set)
    """The operations in which a variant's replacement has run."""

    @cached_property
    def alphabet(self) -> list[Call]:
        """The calls of the search. An old client makes them as the unchanged table has them."""
        operations = self.changed.contract.operations | self.contract.contract.operations
        stateful = [each for each in operations.values() if each.key is not NO_STATE]
        return list(dict.fromkeys(call for now in _TIMES for each in stateful for call in sample_calls(each, now)))

    @property
    def left_out(self) -> list[str]:
        """The operations on the state that only the written cases make."""
        searched = {call.op for call in (*self.contract.contract.opening, *self.alphabet)}
        operations = self.contract.contract.operations.values()
        return [each.name for each in operations if each.key is not NO_STATE and each.name not in searched]

    @property
    def unreached(self) -> list[Clause]:
        """The clauses that the change adds, and that no trace has met."""
        return [clause for clause in self.changed.contract.terms.added if clause not in self.reached]

    def counterexample(self, cases: Iterable[Sequence[Call]], pause: Callable[[], None]) -> Answered | None:
        """A run that no reading explains. If the search finds one, it is a shortest."""
        if run := self._search_each_reading(pause):
            return run
        for calls in cases:
            pause()
            if run := self._noticeable(calls):
                return self._noticeable(reduce([call for call, _ in run], self._up_to_the_difference))
        return None

    def _up_to_the_difference(self, calls: Sequence[Call]) -> list[Call] | None:
        run = self._noticeable(calls) if self.contract.admits(calls) else None
        return [call for call, _ in run] if run else None

    def _noticeable(self, calls: Sequence[Call]) -> Answered | None:
        """The changed design's plainest answers to these calls, up to the first that no reading explains."""
        state, made, answers = self.changed.contract.start, list[Call](), list[Outcome]()
        for call in calls:
            made.append(resolve(call, answers))
            state, answer = next(self._answers(state, made[-1]))
            answers.append(answer)
        if Frontier.under(self.contract, self.reading).follow(made, answers).is_explained:
            return None
        followed = Frontier.among(self.contract, [permitted(self.contract)]).follow(made, answers)
        return None if followed.is_explained else list(zip(followed.calls, followed.seen, strict=True))

    def _search_each_reading(self, pause: Callable[[], None]) -> Answered | None:
        """One reading is much quicker to follow than all, so a few are tried alone first."""
        guess, every_reading = self.reading, Frontier.among(self.contract, [permitted(self.contract)])
        for _ in range(_MOST_GUESSES):
            run = self._search(Frontier.under(self.contract, guess), pause)
            if not run:
                return None
            followed = every_reading.follow(*zip(*self.as_an_old_client_sees(run), strict=True))
            if not followed.is_explained:
                return run
            guess = nearest(followed.frontier.candidates, guess)
        return self._search(every_reading, pause)

    def as_an_old_client_sees(self, run: Answered) -> Answered:
        return [(call, answer) for call, answer in run if self.contract.offers(call.op)]

    def _search(self, start: Frontier, pause: Callable[[], None]) -> Answered | None:
        level = [(self.changed.contract.start, start, Answered())]
        seen: set[Hashable] = {(self.changed.contract.start, start.identity)}
        turns = [[call] for call in self.contract.contract.opening] + [self.alphabet] * self.most_calls
        for calls in turns:
            following = []
            for state, frontier, run in level:
                for call in self._admitted(run, calls):
                    for after, answer in self._answers(state, call):
                        self.transitions += 1
                        then = frontier.advance(call, answer) if self.contract.offers(call.op) else frontier
                        if not then:
                            return [*run, (call, answer)]
                        # Where the contract says nothing, no later answer can contradict it.
                        if not then.undefined and (node := (after, then.identity)) not in seen:
                            seen.add(node)
                            following.append((after, then, [*run, (call, answer)]))
                self.states = len(seen)
                pause()
            level = following
        return None

    def _admitted(self, run: Answered, calls: Sequence[Call]) -> Iterator[Call]:
        earlier = [call for call, _ in self.as_an_old_client_sees(run)]
        for call in calls:
            try:
                if self.contract.offers(call.op):
                    self.contract.contract.scope.admit(self.contract.capabilities, [*earlier, call])
            except UnfitTraceError:
                continue
            yield call

    def _answers(self, state: Hashable, call: Call) -> Iterator[tuple[Hashable, Outcome]]:
        """What the changed design may do. Where it says nothing, it may answer anything."""
        variants = self.changed.contract.variants
        assert variants
        calls_before = variants.call_count
        try:
            steps = self.changed.successors(self.reading, state, call)
        except UndefinedUseError as error:
            yield state, Opaque(f"anything: {error}")
            return
        if variants.call_count > calls_before:
            self.affected.add(call.op)
        for step in steps:
            self.reached.update((step.clause, *step.also))
            yield step.state, example_of(step.outcome)
