"""A contract with what its variants have added, for `check` and for `prove`. `design.py` does it for `explore`."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from leaseproof_spec.core.contract import Context, Focus, Mismatch, Operation, UndefinedUseError, camel_case
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.shapes import Shape, optional
from leaseproof_spec.core.terms import Clause, Step
from leaseproof_spec.core.values import UNDEFINED, Record, Value, freeze
from leaseproof_spec.review.additions import Arguments, NewOperation, Result
from leaseproof_spec.review.drawing import widened
from leaseproof_spec.review.language import DesignError
from leaseproof_spec.review.plain import argument_of


class Current(threading.local):
    """The added arguments of the call under way. They pass by the spec's own functions, which know nothing of them."""

    values: Mapping[str, Any] = {}

    @contextmanager
    def given(self, values: Mapping[str, Any]) -> Iterator[None]:
        before, self.values = self.values, values
        try:
            yield
        finally:
            self.values = before


def amended(contract: AnyContract, additions: Sequence[object], current: Current) -> AnyContract:
    """`contract` is a rewired copy. Its table is changed in place, since its own functions look there too."""
    prefix, operations = f"{contract.name}.", contract.operations
    plains = [each.plain for each in additions if isinstance(each, NewOperation) and each.contract == contract.name]
    for plain in plains:
        if not operations:
            raise plain.error(f"{contract.name} is a design alone, so it takes an @action and no operation")
        if plain.op in operations:
            raise plain.error(f"{contract.name} has that operation already. To change it, use @replaces")
        operations[plain.op] = plain.operation(contract.focus)
    for each in additions:
        if isinstance(each, Arguments | Result) and each.op.startswith(prefix):
            op = camel_case(each.op.removeprefix(prefix))
            if op not in operations:
                raise DesignError(f"{contract.name} has no operation {op}; it has {', '.join(operations)}")
            if isinstance(each, Arguments):
                operations[op] = _with_arguments(operations[op], each.shapes, current)
            else:
                operations[op] = _with_result(operations[op], each, contract.focus)
    known = contract.terms.clauses
    clauses = [each for each in additions if isinstance(each, Clause) and each.name.startswith(prefix)]
    clauses = [each for each in dict.fromkeys(clauses) if each not in known]
    if taken := {each.name for each in clauses} & {each.name for each in known}:
        raise DesignError(f"there is a clause {min(taken)} already")
    terms = copy.copy(contract.terms)
    terms.clauses, terms.added = [*known, *clauses], clauses
    shapes = {name: shape for operation in operations.values() for name, shape in operation.added.items()}
    machines = [widened(machine, contract.focus, plains, shapes, current.given) for machine in contract.machines]
    blame = contract.blame
    if clauses or plains:
        blame = blame._replace(
            symptom=lambda mismatch: _own_clause(mismatch, clauses) or contract.blame.symptom(mismatch),
            culprit=partial(_culprit, contract, clauses),
        )
    return replace(contract, terms=terms, machines=machines, blame=blame)


def _own_clause(mismatch: Mismatch[Any], clauses: Sequence[Clause]) -> Clause | None:
    return mismatch.expected[0].clause if mismatch.expected[0].clause in clauses else None


def _culprit(
    contract: AnyContract, clauses: Sequence[Clause], mismatch: Mismatch[Any], shown: Clause, without: Any
) -> Clause:
    return shown if shown in clauses else contract.blame.culprit(mismatch, shown, without)


def _steps(operation: Operation, state: object, args: Sequence[Value], context: Context) -> list[Step[Any, Any]]:
    steps: Any = operation.step(state, *args, **({"context": context} if operation.takes_context else {}))
    return [steps] if type(steps) is Step else list(steps)


@dataclass(frozen=True, eq=False)
class _WithArguments:
    base: Operation
    added: tuple[str, ...]
    narrowed: Mapping[str, Shape]
    current: Current

    def __call__(self, state: object, *args: Value, context: Context) -> list[Step[Any, Any]]:
        for name, arg in zip(self.base.parameters, args, strict=False):
            if name in self.narrowed and not self.narrowed[name].fits(UNDEFINED if arg is None else arg):
                raise UndefinedUseError(f"in the changed design, {name} must be {self.narrowed[name].description}")
        count = len(self.base.parameters)
        values = dict(zip(self.added, map(argument_of, args[count:]), strict=True))
        with self.current.given({**self.current.values, **values}):
            return _steps(self.base, state, args[:count], context)


def _with_arguments(base: Operation, shapes: Mapping[str, Shape], current: Current) -> Operation:
    narrowed = {name: shape for name, shape in shapes.items() if name in base.parameters}
    added = {name: shape for name, shape in shapes.items() if name not in narrowed}
    if added and any(shape.keywords for shape in base.parameters.values()):
        raise DesignError(f"{base.name} ends with its options, so nothing can follow them. Add an operation instead")
    parameters = {**base.parameters, **narrowed, **{name: optional(shape) for name, shape in added.items()}}
    step = _WithArguments(base, tuple(added), narrowed, current)
    return replace(base, step=step, parameters=parameters, added={**base.added, **added})


def _with_result(base: Operation, result: Result, focus: Focus) -> Operation:
    key = camel_case(result.function.__name__)

    def completed(step: Step[Any, Any], args: Sequence[Value]) -> Step[Any, Any]:
        if not isinstance(step.outcome, Record):
            return step
        value = freeze(result.function(focus.get(step.state, *args[: len(focus.parameters)])))
        return step._replace(outcome=step.outcome.put(key, value))

    def steps(state: object, *args: Value, context: Context) -> list[Step[Any, Any]]:
        return [completed(step, args) for step in _steps(base, state, args, context)]

    def view(seen: Value) -> Value:
        viewed = base.view(seen) if base.view else seen
        return Record(viewed | seen.only(key)) if isinstance(viewed, Record) and isinstance(seen, Record) else viewed

    return replace(base, step=steps, view=view)
