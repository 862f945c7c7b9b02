"""Lists every sequence of answers that a conforming backend may give to a trace, under every permitted reading."""

from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_engines.oracle.readings import branches, permitted
from leaseproof_spec.core.aspects import Successor
from leaseproof_spec.core.calls import Call, Outcome, Raised, Ref, resolve
from leaseproof_spec.core.patterns import example_of, has_pattern
from leaseproof_spec.core.table import nothing, null_for_undefined
from leaseproof_spec.core.terms import Reading

GAP = 1_000
"""A backend may skip numbers, as in a mailbox's seqs. A skip of this size stands for a skip of any size."""
_SHORT_TRACE = 8
_MOST_SEQUENCES = 2_000

AnswerSequence: TypeAlias = tuple[Outcome, ...]
"""One answer for each call of a trace."""


class CannotListError(Exception):
    """The permitted answers are too many, or the contract leaves some part of them open."""


class PermittedAnswers:
    """Before the last call, it follows only the backends that throw exactly where the observed one did."""

    def __init__(self, oracle: Oracle, calls: Sequence[Call], seen: Sequence[Outcome]) -> None:
        self._model = oracle.model
        self._calls = calls
        self._seen = seen
        self._readings = permitted(oracle.model, strict=oracle.strict)
        self._referred_to = {arg.index for call in calls for arg in call.args if isinstance(arg, Ref)}
        self.may_skip: set[int] = set()
        """The indexes of the calls whose result is a number that a backend may make larger."""
        self.refusable: set[int] = set()
        """The indexes of the calls that a backend may either refuse or accept."""

        # A long trace has too many combinations of skips, so there either every call skips or none does.
        if len(calls) <= _SHORT_TRACE:
            self.sequences = self._search(gaps=[0, GAP])
        else:
            self.sequences = self._search(gaps=[0]) + self._search(gaps=[GAP])

    def _search(self, gaps: Sequence[int]) -> list[AnswerSequence]:
        # Each item is a set of readings, with the pairs of a state and the answers so far that those readings allow.
        frontier: list[tuple[Any, Any]] = [(self._readings, [(self._model.contract.start, ())])]
        for index in range(len(self._calls)):
            frontier = [
                branch
                for readings, paths in frontier
                for branch in branches(readings, partial(self._extend, index, paths, gaps))
            ]
            if sum(len(paths) for _, paths in frontier) > _MOST_SEQUENCES:
                raise CannotListError
        return [answers for _, paths in frontier for _, answers in paths]

    def _extend(
        self, index: int, paths: Sequence[tuple[Any, AnswerSequence]], gaps: Sequence[int], reading: Reading
    ) -> Iterator[Hashable]:
        """Each of the paths, after one more call."""
        is_last = index == len(self._calls) - 1
        threw = isinstance(self._seen[index], Raised)
        for state, answers in paths:
            call = resolve(self._calls[index], answers)
            if any(self._model.contract.limits(state, call)):
                self.refusable.add(index)
            for step in self._steps(index, reading, state, call, gaps):
                if is_last or isinstance(step.outcome, Raised) == threw:
                    self._require_definite(index, step.outcome)
                    yield step.state, (*answers, example_of(step.outcome))
                else:
                    self.refusable.add(index)

    def _steps(self, index: int, reading: Reading, state: Any, call: Call, gaps: Sequence[int]) -> list[Successor[Any]]:
        steps = self._model.successors(reading, state, call)
        if index == len(self._calls) - 1:
            gaps = [0]  # no later answer depends on this one
        elif isinstance(self._seen[index], Raised):
            # The spec offers a refusal at one of a backend's limits only once it is shown the error.
            return steps + self._model.successors(reading, state, call, self._seen[index])
        number = steps[0].outcome
        if type(number) is not int:
            return steps
        after_skip = self._model.successors(reading, state, call, number + GAP)
        if all(step in steps for step in after_skip):
            return steps
        self.may_skip.add(index)
        return [step for gap in gaps for step in (after_skip if gap else steps)]

    def _require_definite(self, index: int, outcome: Outcome) -> None:
        """Raises `CannotListError` if this outcome only stands for others, and the test would depend on which."""
        operation = self._model.contract.operations[self._calls[index].op]
        is_last = index == len(self._calls) - 1
        if any(choice.infer for choice in operation.free.values()):
            # The spec lists only a sample of an endless choice, such as an id that the backend makes up. `_steps`
            # covers one such choice, the mailbox's skipped seqs. Nothing is known of those in a user's operation.
            is_seq = not operation.is_checked and (type(outcome) is int or isinstance(outcome, Raised))
            if not is_seq:
                raise CannotListError
        if isinstance(outcome, Raised):
            return
        if has_pattern(outcome) and (is_last or index in self._referred_to):
            raise CannotListError
        # Our own views only drop keys, which a test does not assert. A user's view may treat any two answers as one.
        if is_last and operation.is_checked and operation.binding.view not in (null_for_undefined, nothing):
            raise CannotListError
