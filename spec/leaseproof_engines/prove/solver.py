"""CrossHair, run on one skeleton of a machine's step. This leans on its internals, so its version is pinned."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from crosshair import smt
from crosshair.core_and_libs import AnalysisKind, MessageType, NoTracing, analyze_function, run_checkables
from crosshair.enforce import EnforcedConditions
from crosshair.libimpl.builtinslib import SymbolicBool, SymbolicBoundedInt, SymbolicInt
from crosshair.options import AnalysisOptionSet
from crosshair.statespace import context_statespace

from leaseproof_engines.prove.system import Goal, Skeleton, System, Trial
from leaseproof_spec.core.induction import Sort, Transition, Unknowns
from leaseproof_spec.core.showing import show_state

# By default CrossHair searches each callee for a contract to trust in place of its body. A proof must run the body.
EnforcedConditions.wants_codeobj = lambda self, codeobj: False  # type: ignore[method-assign]


class Solved(NamedTuple):
    paths: int
    counterexample: Transition | None = None
    doubt: str | None = None
    """With neither of these, the obligations are confirmed over all paths."""


class _Word:
    """One of a few strings. CrossHair's own strings are far slower."""

    def __init__(self, options: tuple[str, ...], index: Any) -> None:
        self.options, self.index = options, index

    def __str__(self) -> str:
        return next(word for at, word in enumerate(self.options) if self.index == at)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, _Word):
            return self.index == other.index if self.options == other.options else self == str(other)
        return other in self.options and self.index == self.options.index(other)

    def __hash__(self) -> int:
        return hash(str(self))


def _plain(value: Any, model: Any, known: dict[int, Any]) -> Any:
    """A symbolic value, as it is in one solution of the path's constraints."""
    if isinstance(value, _Word):
        return value.options[_plain(value.index, model, known)]
    if isinstance(value, SymbolicInt | SymbolicBool):
        if id(value) not in known:
            known[id(value)] = smt.to_python(smt.model_eval(model, value.var))
        return known[id(value)]
    if isinstance(value, list):
        return [_plain(item, model, known) for item in value]
    if isinstance(value, dict):
        return type(value)({key: _plain(item, model, known) for key, item in value.items()})
    if isinstance(value, Set):
        return frozenset(_plain(item, model, known) for item in value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_plain(item, model, known) for item in value])
    return value


class _Search:
    def __init__(self, system: System, goals: Sequence[Goal], skeleton: Skeleton) -> None:
        self.system = system
        self.goals = goals
        self.skeleton = skeleton
        self.samples: list[tuple[tuple[Any, ...], Transition | None]] = []
        """For each path, plain values that take it, and where CrossHair thinks that they lead."""
        self.unknowns: list[Any] = []
        self.trial = Trial(None, None, 0, ())

    def unknown(self, sort: Sort) -> Any:
        name = f"x{len(self.unknowns)}"
        if isinstance(sort, tuple):
            self.unknowns.append(_Word(sort, SymbolicBoundedInt(name, int, 0, len(sort) - 1)))
        else:
            self.unknowns.append(SymbolicBool(name) if sort is bool else SymbolicInt(name))
        return self.unknowns[-1]

    def draws_a_legal_trial(self) -> bool:
        with NoTracing():
            self.unknowns = []
            self.trial = self.system.arbitrary(Unknowns(self.skeleton.choices, self.unknown))
        try:
            return self.system.is_legal(self.trial)
        except Exception:  # CrossHair would take it for a no, and leave the trial out of the proof
            self._sample(None)
            return False

    def step_is_good(self) -> bool:
        try:
            transition = self.system.take(self.trial)
            is_good = transition is None or bool(all(goal.is_met(transition) for goal in self.goals))
        except Exception:  # if it is real, the replay raises it again
            transition, is_good = None, False
        self._sample(transition)
        return is_good

    def _sample(self, transition: Transition | None) -> None:
        with NoTracing():
            self.samples.append(_plain((tuple(self.unknowns), transition), context_statespace().witness(), {}))

    def replay(self, values: Sequence[Any]) -> Trial:
        rest = iter(values)
        return self.system.arbitrary(Unknowns(self.skeleton.choices, lambda _: next(rest)))


def solve(system: System, goals: Sequence[Goal], skeleton: Skeleton, seconds: float) -> Solved:
    search = _Search(system, goals, skeleton)

    def induction() -> _Search:
        """
        pre: search.draws_a_legal_trial()
        post: _.step_is_good()
        """
        return search

    options = AnalysisOptionSet([AnalysisKind.PEP316], per_condition_timeout=seconds, per_path_timeout=seconds)
    messages = run_checkables(analyze_function(induction, options))
    paths = len(search.samples)
    # CrossHair models Python, and can be wrong: in 0.0.117, `a | {comprehension}` swaps its sides.
    for values, predicted in search.samples:
        trial = search.replay(values)
        transition = system.take(trial)
        if system.is_legal(trial) and transition and not all(goal.is_met(transition) for goal in goals):
            return Solved(paths, transition)
        if transition != predicted:
            about = f"{show_state(trial.command)} on {show_state(trial.state)}"
            return Solved(paths, doubt=f"CrossHair and Python disagree about {about}")
    if [message.state for message in messages] == [MessageType.CONFIRMED]:
        return Solved(paths)
    answer = " ".join(message.message for message in messages)
    return Solved(paths, doubt=f'CrossHair answered "{answer.removesuffix(".")}"')
