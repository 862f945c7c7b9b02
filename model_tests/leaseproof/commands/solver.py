"""CrossHair, run on one shape of a machine's step. This leans on its internals, so its version is pinned."""

from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from crosshair import smt
from crosshair.core_and_libs import AnalysisKind, MessageType, NoTracing, analyze_function, run_checkables
from crosshair.enforce import EnforcedConditions
from crosshair.libimpl.builtinslib import SymbolicBool, SymbolicBoundedInt, SymbolicInt
from crosshair.options import AnalysisOptionSet
from crosshair.statespace import context_statespace

from leaseproof_spec.review.changes import show
from leaseproof_spec.review.induction import Case, Claimed, Draw, Kind, Machine, Obligation, Shape

# By default CrossHair searches each callee for a contract to trust in place of its body. A proof must run the body.
EnforcedConditions.wants_codeobj = lambda self, codeobj: False  # type: ignore[method-assign]


class Solved(NamedTuple):
    paths: int
    counterexample: Case | None = None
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
    def __init__(self, machine: Machine, obligations: Sequence[Obligation | Claimed], shape: Shape) -> None:
        self.machine, self.obligations, self.shape = machine, obligations, shape
        self.samples: list[tuple[tuple[Any, ...], Case | None]] = []
        """For each path, plain values that take it, and where CrossHair thinks that they lead."""
        self.unknowns: list[Any] = []
        self.drawn: tuple[Any, Any] = (None, None)

    def unknown(self, kind: Kind) -> Any:
        name = f"x{len(self.unknowns)}"
        if isinstance(kind, tuple):
            self.unknowns.append(_Word(kind, SymbolicBoundedInt(name, int, 0, len(kind) - 1)))
        else:
            self.unknowns.append(SymbolicBool(name) if kind is bool else SymbolicInt(name))
        return self.unknowns[-1]

    def draws_a_legal_case(self) -> bool:
        with NoTracing():
            self.unknowns = []
            self.drawn = self.machine.arbitrary(Draw(self.shape.choices, self.unknown))
        try:
            return self.machine.is_legal(*self.drawn)
        except Exception:  # CrossHair would take it for a no, and leave the case out of the proof
            self._sample(None)
            return False

    def step_is_good(self) -> bool:
        try:
            case = self.machine.take(*self.drawn)
            is_good = bool(all(each.is_met(case) for each in self.obligations))
        except Exception:  # if it is real, the replay raises it again
            case, is_good = None, False
        self._sample(case)
        return is_good

    def _sample(self, case: Case | None) -> None:
        with NoTracing():
            self.samples.append(_plain((tuple(self.unknowns), case), context_statespace().witness(), {}))

    def replay(self, values: Sequence[Any]) -> Case:
        rest = iter(values)
        return self.machine.take(*self.machine.arbitrary(Draw(self.shape.choices, lambda _: next(rest))))


def solve(machine: Machine, obligations: Sequence[Obligation | Claimed], shape: Shape, seconds: float) -> Solved:
    search = _Search(machine, obligations, shape)

    def induction() -> _Search:
        """
        pre: search.draws_a_legal_case()
        post: _.step_is_good()
        """
        return search

    options = AnalysisOptionSet([AnalysisKind.PEP316], per_condition_timeout=seconds, per_path_timeout=seconds)
    messages = run_checkables(analyze_function(induction, options))
    paths = len(search.samples)
    # CrossHair models Python, and can be wrong: in 0.0.117, `a | {comprehension}` swaps its sides.
    for values, predicted in search.samples:
        case = search.replay(values)
        if machine.is_legal(case.before, case.command) and not all(each.is_met(case) for each in obligations):
            return Solved(paths, case)
        if case != predicted:
            return Solved(
                paths, doubt=f"CrossHair and Python disagree about {show(case.command)} on {show(case.before)}"
            )
    if [message.state for message in messages] == [MessageType.CONFIRMED]:
        return Solved(paths)
    answer = " ".join(message.message for message in messages)
    return Solved(paths, doubt=f'CrossHair answered "{answer.removesuffix(".")}"')
