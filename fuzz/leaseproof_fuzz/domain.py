"""The calls that a contract's author has declared, such as `names(2)` and a clock that does not go back.

The oracle judges more than those, since a log has real names and times. But whatever leaseproof makes up must stay
within them: outside, the author has not thought about the spec, and a sound store can fail it.
"""

from collections.abc import Iterator, Sequence

from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.faults import groups
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.values import Value


class Domain:
    """The traces that may stand in for an original one, as when it is shrunk."""

    def __init__(self, model: AnyModel, original: Sequence[Call]) -> None:
        self._model, contract = model, model.contract
        self._real_times = contract.scope.real_times(original)
        # A trace that was written by hand may be outside already. It may then stay as far outside as it is.
        self._undeclared = _undeclared_values(contract, original)
        self._clock_rises = _clock_rises(contract, original)

    def contains(self, calls: Sequence[Call]) -> bool:
        contract = self._model.contract
        return (
            self._model.admits(calls)
            and contract.scope.real_times(calls) <= self._real_times
            and _undeclared_values(contract, calls) <= self._undeclared
            and (not self._clock_rises or _clock_rises(contract, calls))
        )


def _arguments(contract: AnyContract, call: Call) -> Iterator[tuple[Shape, Value]]:
    operation = contract.operations.get(call.op)
    return zip(operation.parameters.values() if operation else (), call.args, strict=False)


def _undeclared_values(contract: AnyContract, calls: Sequence[Call]) -> set[Value]:
    if not any(
        shape.is_closed for operation in contract.operations.values() for shape in operation.parameters.values()
    ):
        return set()
    arguments = (pair for call in calls for pair in _arguments(contract, call))
    return {value for shape, value in arguments if shape.is_closed and value not in shape.values}


def _clock_rises(contract: AnyContract, calls: Sequence[Call]) -> bool:
    return list(with_rising_clock(contract, calls)) == list(calls)


def with_rising_clock(contract: AnyContract, calls: Sequence[Call]) -> Sequence[Call]:
    """Raises each `clock()` argument to the latest time given by a call that had returned by then."""
    if not any(shape.is_clock for operation in contract.operations.values() for shape in operation.parameters.values()):
        return calls
    mended, latest = [], 0
    for overlapping in groups(calls):
        earliest = latest
        for call in (calls[index] for index in overlapping):
            args = list(call.args)
            for position, (shape, value) in enumerate(_arguments(contract, call)):
                if shape.is_clock and type(value) is int:
                    args[position] = max(value, earliest)
                    latest = max(latest, value)
            mended.append(call._replace(args=tuple(args)))
    return mended
