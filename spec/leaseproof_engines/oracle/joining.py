"""Parts of a history that are judged together, because one reading has to explain them all."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from leaseproof_spec.core.aspects import Part
from leaseproof_spec.core.calls import Invocation
from leaseproof_spec.core.terms import Reading

_States = tuple[Hashable, ...]


def joined(parts: Sequence[Part[Any]]) -> Part[_States]:
    """Its state has one entry for each part, and the `step` of each call says which part it came from."""

    def after(reading: Reading, states: _States, op: Invocation) -> Iterator[_States]:
        assert op.step is not None
        for state in parts[op.step].after(reading, states[op.step], op):
            yield (*states[: op.step], state, *states[op.step + 1 :])

    calls = [op._replace(step=number) for number, part in enumerate(parts) for op in part.invocations]
    start = tuple(part.start for part in parts)
    is_midlife = any(part.start in part.any_starts for part in parts)
    return Part(sorted(calls, key=lambda op: op.start), after, start, (start,) if is_midlife else ())


def without_copies(operations: Sequence[Invocation]) -> list[Invocation]:
    """A call that belongs to several of the joined parts, such as a reap, is kept once."""
    first_part: dict[Hashable, int | None] = {}
    return [op for op in operations if first_part.setdefault((op.process, op.start, op.call), op.step) == op.step]
