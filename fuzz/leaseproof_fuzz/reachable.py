"""A breadth-first search of a contract's table, for the shortest traces to what its calls can do."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from leaseproof_engines.oracle.frontier import AnySuccessor
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Reading, UndefinedUseError


class Reached(NamedTuple):
    """One call in one state."""

    way: tuple[Call, ...]
    """The shortest trace to that state."""
    state: Any
    call: Call
    step: AnySuccessor


def step_or_none(model: AnyModel, reading: Reading, state: Any, call: Call) -> AnySuccessor | None:
    """The plainest step. None where the contract says nothing about the call."""
    try:
        return model.predict(reading, state, call)
    except UndefinedUseError:
        return None


def reachable(
    model: AnyModel,
    reading: Reading,
    calls_after: Callable[[Sequence[Call]], Iterable[Call]],
    most_states: int,
    allows: Callable[[Reached], bool] = lambda reached: True,
    leads_on: Callable[[Reached], bool] = lambda reached: True,
) -> Iterator[Reached]:
    """Gives each step that it `allows`, and searches further from those of which `leads_on` holds.

    Past `most_states`, it still follows a step that is the first to cite its clause, as that may lead to more.
    """
    ways: dict[Hashable, tuple[Call, ...]] = {model.contract.start: ()}
    states, cited = [model.contract.start], set()
    for state in states:
        way = ways[state]
        for call in calls_after(way):
            step = step_or_none(model, reading, state, call)
            if step is None or not allows(reached := Reached(way, state, call, step)):
                continue
            yield reached
            is_wanted = len(states) < most_states or (call.op, step.clause) not in cited
            cited.add((call.op, step.clause))
            if is_wanted and step.state not in ways and leads_on(reached):
                ways[step.state] = (*way, call)
                states.append(step.state)
