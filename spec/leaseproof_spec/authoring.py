"""The words in which a contract of one's own is written. `docs/own-contracts.md` describes them."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from types import ModuleType
from typing import Any, TypeVar

from leaseproof_spec.core import contract as core
from leaseproof_spec.core.calls import Raised
from leaseproof_spec.core.contract import UndefinedUseError as Undefined
from leaseproof_spec.core.faults import REOPEN
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.shapes import Shape, clock, integers, names, one_of
from leaseproof_spec.core.terms import Clause, Step, Terms
from leaseproof_spec.core.values import Frozen, strings_in
from leaseproof_spec.review import drawing, language
from leaseproof_spec.review.induction import Draw, Machine
from leaseproof_spec.review.language import Bound, DesignError, Event, Moves, Rule
from leaseproof_spec.review.plain import Plain, require_hashable
from leaseproof_spec.review.rewiring import OWN

__all__ = ["Contract", "Frozen", "Raised", "Step", "Undefined", "clock", "integers", "names", "one_of"]

F = TypeVar("F", bound=Callable[..., Any])
_STATES_TRIED = 60
_FLAGS = ("durable", "crossProcessSafe", "threadSafe", "powerSafe")


class Table(core.Operations):
    """The operations of a contract that was written in these words."""


class Contract:
    """A name, a start, operations and properties. All else that the tools need is derived from those."""

    def __init__(self, name: str, *, start: Any) -> None:
        caller = inspect.stack(0)[1]
        self.name, self._start, self.place = name, start, f"{os.path.relpath(caller.filename)}:{caller.lineno}"
        if not (isinstance(name, str) and re.fullmatch("[a-z][a-z0-9]*(-[a-z0-9]+)*", name)):
            raise DesignError(f'{self.place}: a contract\'s name is in lower case, such as "lock" or "job-queue"')
        require_hashable(start, f"{self.place}: the start")
        self._terms = Terms(name)
        self._plains: dict[str, Plain] = {}
        self._rules: dict[str, Rule] = {}

    def clause(self, name: str, promise: str) -> Clause:
        if any(each.name == f"{self.name}.{name}" for each in self._terms.clauses):
            raise DesignError(f"there is a clause {name} already")
        return self._terms.clause(name, promise)

    def operation(self, *misplaced: object, **shapes: Shape) -> Callable[[F], F]:
        if misplaced:
            raise DesignError(
                "write @CONTRACT.operation(NAME=VALUES, ...), with the brackets even if it has no argument"
            )

        def add(function: F) -> F:
            function.__globals__[OWN] = True
            plain = Plain.of(function, shapes)
            if self._plains.setdefault(plain.op, plain) is not plain:
                raise plain.error("there is an operation of that name already")
            return function

        return add

    def _adding(self, word: Callable[[Callable[..., object]], Rule]) -> Callable[[F], F]:
        def add(function: F) -> F:
            rule = word(function)
            if self._rules.setdefault(rule.name, rule) is not rule:
                raise DesignError(f"there is a property {rule.name} already")
            return function

        return add

    def always(self, statement: str) -> Callable[[F], F]:
        return self._adding(language.always(statement))

    def sometimes(self, statement: str) -> Callable[[F], F]:
        return self._adding(language.sometimes(statement))

    def eventually(self, statement: str) -> Callable[[F], F]:
        return self._adding(language.eventually(statement))

    def leads_to(self, statement: str, *, whenever: Callable[..., object]) -> Callable[[F], F]:
        return self._adding(language.leads_to(statement, whenever=whenever))

    def weakly_fair(self, statement: str) -> Callable[[F], F]:
        return self._adding(language.weakly_fair(statement))

    def strongly_fair(self, statement: str) -> Callable[[F], F]:
        return self._adding(language.strongly_fair(statement))

    @cached_property
    def built(self) -> AnyContract:
        terms, plains = self._terms, list(self._plains.values())
        if not plains:
            raise DesignError(f"{self.place}: {self.name} has no operation. Add one with @CONTRACT.operation(...)")
        _try_out(self._start, plains)
        keeps = terms.clause("reopen.keeps", "A durable store keeps its state when reopened.")
        terms.only_with("durable", keeps)
        terms.declare_sharing()
        focus = core.Focus("state")
        operations = Table({plain.op: plain.operation(focus) for plain in plains})
        operations.add(REOPEN, reach="script", needs="durable", view=core.nothing)(
            lambda state: Step(state, None, keeps)
        )
        title = core.camel_case(f"-{self.name}")
        return core.Contract(
            terms,
            self._start,
            operations,
            core.Exports(f"create{title}", _FLAGS, destroy=f"destroy{title}"),
            focus=focus,
            design=self._design(plains),
            machines=[_machine(self._start, plains)],
        )

    def _design(self, plains: Sequence[Plain]) -> ModuleType:
        has_time = any(plain.has_clock for plain in plains)
        start = {"state": self._start, **({"now": 0} if has_time else {})}
        for rule in self._rules.values():
            for each in filter(None, (rule, rule.whenever)):
                each.variables(list(start))
        actions = [plain.action("state", has_time=True) for plain in plains] + [Rule("action", tick)] * has_time
        design = ModuleType(f"leaseproof_spec.own.{self.name}")
        vars(design).update({f"{rule.kind} {rule.name}": rule for rule in (*actions, *self._rules.values())})
        vars(design).update(
            start=lambda setup: start,
            POINTS=[],
            HORIZON=Bound("steps", 8, "calls and ticks in a run", most=100_000),
            outline=Rule("outline", lambda state: type(state).__name__ if state == self._start else "changed"),
        )
        return design


def tick(now: int) -> Moves:
    yield Event("time", "tick"), {"now": now + 1}


def _try_out(start: Any, plains: Sequence[Plain]) -> None:
    """Makes each call twice in the first few states, so that a mistake shows at once and in the author's terms."""
    states = [start]
    for number, state in enumerate(states):
        for plain in plains:
            for args in plain.choices(number // 4)[:50]:
                try:
                    first, second = (plain.checked_steps(state, args) for _ in range(2))
                except Undefined:
                    continue
                if first != second:
                    raise plain.error(
                        "it gave two different steps for one state and the same arguments. A step must be pure:"
                        " keep all that changes in the state, and make that a NamedTuple"
                    )
                states += [step.state for step in first if step.state not in states][: _STATES_TRIED - len(states)]


def _machine(start: Any, plains: Sequence[Plain]) -> Machine:
    values = tuple(shape.values for plain in plains for shape in plain.shapes.values())
    written = [(each, plain.function.__doc__) for plain in plains for each in plain.function.__code__.co_consts]
    constants = tuple(each for each, doc in written if isinstance(each, str) and each != doc)
    words = list(dict.fromkeys(strings_in((start, values, constants)))) or ["A"]
    calls = drawing.Calls(tuple(plains))

    def states(draw: Draw) -> Any:
        return drawing.of_type(draw, type(start), words)

    scope = f"any numbers, the strings {', '.join(map(repr, words))}, and tuples of up to {drawing.MOST_ITEMS}"
    return Machine(
        "state",
        {},
        scope,
        start,
        lambda draw: (states(draw), calls.arbitrary(draw)),
        calls.step,
        calls.allows,
        states=states,
        event=calls.event,
    )
