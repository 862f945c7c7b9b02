"""An operation that is one function of plain Python, and how `check`, `explore` and `prove` each get at it.

The function takes a state and its arguments, and gives a `Step`, or several where several are permitted.
"""

from __future__ import annotations

import dis
import os
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from types import ModuleType
from typing import Any, NamedTuple

from leaseproof_spec.core.calls import Outcome, Raised
from leaseproof_spec.core.contract import Focus, Operation, UndefinedUseError, camel_case
from leaseproof_spec.core.faults import OWN_STEPS
from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.signatures import signature_of
from leaseproof_spec.core.terms import Clause, Step
from leaseproof_spec.core.values import PLAIN, UNDEFINED, Opaque, Record, Value, freeze, thaw
from leaseproof_spec.review.changes import show
from leaseproof_spec.review.language import DesignError, Event, Moves, Rule, place_of

_IMPURE = {
    **dict.fromkeys(("time", "datetime"), "Take the time as an argument: now=clock()"),
    **dict.fromkeys(("random", "secrets", "uuid"), "Return a list with a Step for each permitted outcome"),
}
_MOST_CHOICES = 2_000


class Invoke(NamedTuple):
    """A call of one, as a command in a proof."""

    op: str
    args: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Plain:
    function: Callable[..., Any]
    shapes: Mapping[str, Shape]
    name: str
    place: str

    @staticmethod
    def of(function: Callable[..., Any], shapes: Mapping[str, Shape]) -> Plain:
        """Refuses what can be seen to be wrong without running it."""
        name, taken = function.__name__, list(signature_of(function).parameters)[1:]
        made = Plain(function, {each: shapes[each] for each in taken if each in shapes}, name, place_of(function))
        if wrong := [each for each, shape in shapes.items() if not (isinstance(shape, Shape) and shape.values)]:
            raise made.error(f"{wrong[0]} needs its values: names(2), integers(1, 5), one_of(...) or clock()")
        if set(taken) != set(shapes):
            ours, theirs = (", ".join(each) or "nothing" for each in (shapes, taken))
            raise made.error(f"after the state it takes {theirs}, but its decorator has {ours}. Spell them alike")
        if made.op in (*OWN_STEPS, "wait"):
            raise made.error("that name is leaseproof's own. Choose another")
        for instruction in dis.get_instructions(function):
            used = function.__globals__.get(instruction.argval) if instruction.opname == "LOAD_GLOBAL" else None
            home = used.__name__ if isinstance(used, ModuleType) else getattr(used, "__module__", "")
            home = instruction.argval if instruction.opname == "IMPORT_NAME" else home
            fix = "Keep it in the state" if instruction.opname == "STORE_GLOBAL" else _IMPURE.get(home)
            if fix and instruction.positions:
                place = f"{made.place.rpartition(':')[0]}:{instruction.positions.lineno}"
                raise DesignError(f"{place}: {name} must be pure, so it cannot use {instruction.argval}. {fix}")
        return made

    @property
    def op(self) -> str:
        return camel_case(self.name)

    def error(self, text: str) -> DesignError:
        return DesignError(f"{self.place}: {self.name}: {text}")

    def steps(self, state: Any, args: Sequence[Any]) -> list[Step[Any, Any]]:
        try:
            given = self.function(state, *args)
            steps = [given] if isinstance(given, Step) or not isinstance(given, list | Iterator) else list(given)
        except (UndefinedUseError, DesignError):
            raise
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            file = frames[min(1, len(frames) - 1)].filename
            line = [frame.lineno for frame in frames if frame.filename == file][-1]
            raise DesignError(
                f"{os.path.relpath(file)}:{line}: {self.name}({', '.join(map(show, args))}) fails in the state"
                f" {show(state)}: {type(error).__name__}: {error}\nTo refuse a call, return"
                ' Step(state, Raised("code"), CLAUSE). To leave it undefined, raise Undefined("why")'
            ) from error
        if not steps or not all(isinstance(step, Step) and isinstance(step.clause, Clause) for step in steps):
            raise self.error(f"it gave {given!r:.80}. Return Step(state, result, CLAUSE) on every path")
        return steps

    def checked_steps(self, state: Any, args: Sequence[Any]) -> list[Step[Any, Any]]:
        """Also refuses a state that cannot be remembered, and a result that no backend could give."""
        steps = self.steps(state, args)
        for step in steps:
            require_hashable(step.state, f"{self.place}: {self.name} gives a state that")
            if isinstance(outcome_of(step.outcome), Opaque):
                raise self.error(f"its result {step.outcome!r:.60} is no JSON value. Use a dict, a list, or a number")
        return steps

    def choices(self, now: int = 0) -> list[tuple[Any, ...]]:
        """The arguments that `explore` tries."""
        values = [(now,) if shape.is_clock else list(map(argument_of, shape.values)) for shape in self.shapes.values()]
        choices = list(product(*values))
        if len(choices) > _MOST_CHOICES:
            raise self.error(f"its arguments have over {_MOST_CHOICES:,} combinations. Give them fewer values")
        return choices

    @property
    def has_clock(self) -> bool:
        return any(shape.is_clock for shape in self.shapes.values())

    def operation(self, focus: Focus) -> Operation:
        return Operation(self.op, _OnTheWire(self, focus), {**focus.parameters, **self.shapes}, view=_nothing_is_null)

    def action(self, variable: str, *, has_time: bool = False) -> Rule:
        """Without time, the present is always 0."""
        variables = (variable, "now") if has_time and self.has_clock else (variable,)
        return Rule("action", _InTheDesign(self, variables))

    def event(self, args: Sequence[Any], outcome: Any) -> Event:
        result = outcome if isinstance(outcome, Raised) else _hashable(outcome)
        return Event("client", self.name.replace("_", "-"), tuple(args), result)


def require_hashable(state: object, subject: str) -> None:
    try:
        hash(state)
    except TypeError as error:
        fix = "Use a NamedTuple, with a tuple for a list, a frozenset for a set, and Frozen for a dict"
        raise DesignError(f"{subject} cannot be hashed ({error}). {fix}") from error


def argument_of(value: Value) -> Any:
    """As Python has it, but hashable."""
    return value if type(value) in PLAIN or isinstance(value, Record | tuple) else thaw(value)


def outcome_of(result: Any) -> Outcome:
    return result if isinstance(result, Raised) else freeze(result._asdict() if hasattr(result, "_asdict") else result)


def _hashable(result: Any) -> Any:
    if isinstance(result, dict):
        return Record({key: _hashable(each) for key, each in result.items()})
    return tuple(map(_hashable, result)) if isinstance(result, list) else result


def _nothing_is_null(result: Value) -> Value:
    return None if result is UNDEFINED else result


@dataclass(frozen=True, eq=False)
class _OnTheWire:
    plain: Plain
    focus: Focus

    def __call__(self, state: object, *args: Value) -> list[Step[object, Outcome]]:
        focus, count = self.focus, len(self.focus.parameters)
        steps = self.plain.checked_steps(focus.get(state, *args[:count]), list(map(argument_of, args[count:])))
        return [
            Step(focus.put(state, step.state, *args[:count]), outcome_of(step.outcome), *step[2:]) for step in steps
        ]


@dataclass(frozen=True, eq=False)
class _InTheDesign:
    plain: Plain
    variables: tuple[str, ...]

    @property
    def __name__(self) -> str:
        return self.plain.name

    def __call__(self, state: object, now: int = 0) -> Moves:
        for args in self.plain.choices(now):
            try:
                steps = self.plain.checked_steps(state, args)
            except UndefinedUseError:
                continue
            yield from ((self.plain.event(args, step.outcome), {self.variables[0]: step.state}) for step in steps)
