"""Trying out a user's contract as it loads, so that a mistake shows at once and in the author's terms."""

from collections.abc import Iterable
from itertools import product
from math import prod

from leaseproof_spec.core import checks
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.table import Operation
from leaseproof_spec.core.terms import DesignError, Point, Reading, UndefinedUseError

_STATES_TRIED = 60
_CALLS_TRIED = 50
_MOST_COMBINATIONS = 2_000


def sample_calls(operation: Operation, now: int = 0) -> list[Call]:
    """A call for each combination of the few values that its shapes offer, all about one part of the state."""
    shapes = {**operation.arguments, **operation.narrowed}.values()
    values = [(now,) if shape.is_clock else shape.values for shape in shapes]
    if prod(map(len, values)) > _MOST_COMBINATIONS:
        text = f"its arguments have over {_MOST_COMBINATIONS:,} combinations. Give them fewer values"
        raise checks.mistake_in(operation.step, text)
    return [Call(operation.name, (*operation.key.example, *args)) for args in product(*values)]


def require_values(operation: Operation) -> None:
    for name, shape in operation.arguments.items():
        if not shape.values:
            text = f"{name} needs a few values for `explore` to try. Add .trying(VALUE, ...) to its shape"
            raise checks.mistake_in(operation.step, text)


class _Option(str):
    """The option of a reading, which refuses to be compared with a word that is none of the reading's options."""

    point: Point
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and str(other) not in self.point.options:
            options = ", ".join(self.point.options)
            raise DesignError(f'a step tests the reading {self.point.name} for "{other}". Its options are: {options}')
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def _watchful_reading(points: Iterable[Point]) -> Reading:
    reading = {point: _Option(point.options[0]) for point in points}
    for point, option in reading.items():
        option.point = point
    return reading


def try_out(contract: AnyContract) -> None:
    """Checks the names that its properties use, and makes each call twice in the first few states."""
    model, reading = Model.fullest(contract), _watchful_reading(contract.terms.points)
    operations = [each for each in contract.operations.values() if each.is_checked]
    for operation in operations:
        require_values(operation)
    has_time = any(each.uses_time for each in (*operations, *contract.silent_steps.values()))
    for rule in contract.properties.values():
        for each in filter(None, (rule, rule.whenever)):
            each.variables(["state", "now"] if has_time else ["state"])
    states = [contract.start]
    for number, state in enumerate(states):
        for operation in operations:
            for call in sample_calls(operation, now=number // 4)[:_CALLS_TRIED]:
                try:
                    first = model.successors(reading, state, call)
                    second = model.successors(reading, state, call)
                except UndefinedUseError:
                    continue
                if first != second:
                    raise checks.mistake_in(
                        operation.step,
                        "it gave two different steps for one state and the same arguments. A step must be pure:"
                        " keep all that changes in the state, and make that a NamedTuple",
                    )
                new = [step.state for step in first if step.state not in states]
                states += new[: _STATES_TRIED - len(states)]
