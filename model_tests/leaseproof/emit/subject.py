"""What a test is written about, in either language."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from leaseproof.drivers.base import Interface
from leaseproof.emit.expectations import Expectations
from leaseproof_spec.core.calls import Call, Outcome, Raised, Ref, call_to_json, resolve
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import Value, to_json

DRIVEN = (
    "The contract has callbacks or files, so a part of leaseproof's driver comes first. The test is at the end.",
    "It asserts that a run which the contract forbids does not happen again.",
)
REFUSAL, ACCEPTANCE = "a backend may refuse this", "only a refusal leads to the case"


class Step(NamedTuple):
    index_: int
    call: Call
    times: int
    is_named: bool
    """Its result is used later."""
    threw: bool
    is_refusable: bool


class Subject(NamedTuple):
    title: str
    notes: Sequence[str]
    """For the head of the file. Each is one line of printable ASCII."""
    target: str
    model: AnyModel
    interface: Interface
    calls: Sequence[Call]
    seen: Sequence[Outcome]

    def setup(self, expected: Expectations) -> Iterator[Step]:
        """All but the last call. A run of equal ones is one step."""
        named = expected.results | {arg.index for call in self.calls for arg in call.args if isinstance(arg, Ref)}
        steps = [
            Step(index, call, 1, index in named, isinstance(self.seen[index], Raised), index in expected.refusable)
            for index, call in enumerate(self.calls[:-1])
        ]
        for _, run in groupby(steps, lambda step: step if step.is_named else step[1:]):
            first, *rest = run
            yield from [first._replace(times=1 + len(rest))] if rest[2:] else [first, *rest]

    def script(self) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
        """Each call with its outcome, as on the wire. Of an error, only the code is bound."""
        for call, outcome in zip(self.calls, self.seen, strict=True):
            result: Any = outcome
            told = {"threw": outcome.code} if isinstance(outcome, Raised) else {"ok": to_json(result)}
            yield call_to_json(resolve(call, self.seen)), told

    def table(self) -> dict[str, object]:
        used = {call.op for call in self.calls}
        return {**self.interface, "operations": {k: v for k, v in self.interface["operations"].items() if k in used}}


def repeated(text: Value) -> tuple[str, int] | None:
    found = re.fullmatch(r"(.{1,3}?)\1{30,}", text, re.DOTALL) if isinstance(text, str) else None
    return found and (found[1], len(found[0]) // len(found[1]))
