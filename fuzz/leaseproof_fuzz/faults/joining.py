"""Making a schema on a server costs more than most cases. So several can share one, each under its own keys."""

from collections.abc import Sequence

from leaseproof_fuzz.shrink import joined
from leaseproof_spec.core.calls import WAIT, Call
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.faults import KILL, OLD


def can_join(contract: AnyContract, calls: Sequence[Call]) -> bool:
    """It can if each call names a key that we may rename, and nothing in it bears on the other cases."""
    if not contract.key.parameters:
        return False
    name, shape = next(iter(contract.key.parameters.items()))
    if shape.is_closed or not all(shape.fits(f"{value}1") for value in shape.values):
        return False
    for call in calls:
        parameters = contract.operations[call.op].parameters if call.op in contract.operations else {}
        has_clock = any(each.is_clock for each in parameters.values())
        is_apart = call.by == OLD or (call.fault and call.fault.kind == KILL)
        if (call.op != WAIT and name not in parameters) or has_clock or is_apart:
            return False
    return True


def in_one_trace(contract: AnyContract, traces: Sequence[Sequence[Call]]) -> list[Call]:
    name = next(iter(contract.key.parameters))

    def renamed(call: Call, number: int) -> Call:
        named = zip(contract.operations[call.op].parameters, call.args, strict=False)
        return call._replace(args=tuple(f"{arg}{number}" if each == name else arg for each, arg in named))

    return joined([renamed(call, number) for call in calls] for number, calls in enumerate(traces, 1))
