"""Says what the steps of a failing trace did to the spec's state."""

from collections.abc import Container
from typing import Any

from leaseproof_fuzz.failure import Failure
from leaseproof_spec.core.model import LONG_TRACE
from leaseproof_spec.core.showing import changes
from leaseproof_spec.core.values import Record, show

_MOST_CHANGES = 8
_MOST_CHARACTERS = 300


def state_changes(failure: Failure, indices: range) -> list[str]:
    """A line for each part of the state that the steps with these indices changed."""
    assert failure.diagnosis
    mismatch = failure.diagnosis.mismatch
    contract = failure.model.contract
    # The spec has no state after the last call, which it does not allow.
    if indices.stop == len(mismatch.calls) or len(mismatch.calls) > LONG_TRACE:
        return []
    states = [contract.start, *(step.state for step in mismatch.path)]
    before = _as_dicts(states[indices.start], contract.blame.bookkeeping)
    after = _as_dicts(states[indices.stop], contract.blame.bookkeeping)
    lines = [line[:_MOST_CHARACTERS].replace(".[", "[", 1) for line in changes(before, after)]
    return lines if len(lines) <= _MOST_CHANGES else [*lines[:_MOST_CHANGES], "..."]


def _as_dicts(state: Any, hidden_fields: Container[str]) -> Any:
    """The state as nested dicts, which `changes` compares key by key."""
    if hasattr(state, "_asdict"):
        fields = state._asdict().items()
        return {name: _as_dicts(value, hidden_fields) for name, value in fields if name not in hidden_fields}
    if isinstance(state, dict) and type(state) is not Record:
        return {show(key): _as_dicts(value, hidden_fields) for key, value in state.items()}
    if type(state) is tuple and all(hasattr(item, "_asdict") for item in state):
        # Key each record by its first field, such as a seq. By position, removing one would seem to change the rest.
        keys = [item[0] for item in state]
        if len(set(keys)) < len(keys):
            keys = list(range(len(state)))
        return {key: _as_dicts(item, hidden_fields) for key, item in zip(keys, state, strict=True)}
    return show(state) if isinstance(state, str) else state
