"""What an emitted test is about: a trace, its target, and the answers that the target gave. Both languages use this."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from leaseproof.drivers.interface import Interface
from leaseproof.emit.expectations import Expectations
from leaseproof_spec.core.calls import Call, Outcome, Raised, Ref
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import UNDEFINED, Record, Value

MAY_REFUSE = "a backend may refuse this"
NEEDS_REFUSAL = "only a refusal leads to the case"
"""These two are comments for the places where an emitted test returns early, and passes."""

_SHORTEST_LOOP = 4


class SetupCall(NamedTuple):
    """A call before the last one."""

    call: Call
    variable: str | None
    """The name for its result, if that is used later."""
    threw: bool
    is_refusable: bool
    times: int = 1


class CallArguments(NamedTuple):
    positional: list[Any]
    options: Record | None
    """The object that the call ends with, if its operation takes one and the call gives it."""
    added: dict[str, Any]
    """The arguments that variants have added after the positional ones. One that is left out is `UNDEFINED`."""


class Subject(NamedTuple):
    title: str
    notes: Sequence[str]
    """Comments for the head of the file. Each is one line of printable ASCII."""
    target: str
    model: AnyModel
    interface: Interface
    calls: Sequence[Call]
    seen: Sequence[Outcome]

    def setup(self, expected: Expectations) -> Iterator[SetupCall]:
        """All but the last call. Many equal calls in a row become one, to be made in a loop."""
        referred_to = {arg.index for call in self.calls for arg in call.args if isinstance(arg, Ref)}
        used = expected.used_results | referred_to
        calls = [
            SetupCall(
                call,
                variable=variable_for(index) if index in used else None,
                threw=isinstance(self.seen[index], Raised),
                is_refusable=index in expected.refusable,
            )
            for index, call in enumerate(self.calls[:-1])
        ]
        for first, group in groupby(calls):
            equal_calls = list(group)
            if len(equal_calls) >= _SHORTEST_LOOP:
                yield first._replace(times=len(equal_calls))
            else:
                yield from equal_calls

    def arguments(self, call: Call) -> CallArguments:
        signature = self.interface["operations"][call.op]
        count = len(signature["required"]) + len(signature["optional"])
        positional = list(call.args[:count])
        if not signature["keywords"]:
            return CallArguments(positional, None, dict(zip(signature["added"], call.args[count:], strict=False)))
        options = dict(call.argument(count) or {})
        options.update(zip(signature["added"], call.args[count + 1 :], strict=False))
        given = Record({key: value for key, value in options.items() if value is not UNDEFINED})
        is_left_out = not given and not isinstance(call.argument(count), Record)
        return CallArguments(positional, None if is_left_out else given, {})


def variable_for(index: int) -> str:
    """The name under which a test keeps the result of a call."""
    return f"step{index + 1}"


def as_repetition(text: Value) -> tuple[str, int] | None:
    """A long string that repeats a few characters, as those characters and a count. None for any other value."""
    found = re.fullmatch(r"(.{1,3}?)\1{30,}", text, re.DOTALL) if isinstance(text, str) else None
    if found is None:
        return None
    unit = found[1]
    return unit, len(found[0]) // len(unit)


def indented(lines: Sequence[str], spaces: int) -> list[str]:
    return [" " * spaces + line for line in lines]
