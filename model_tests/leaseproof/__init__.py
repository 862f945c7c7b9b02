"""Conformance checks for backends of the mailbox, holds, landing and clearance contracts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leaseproof.machine import state_machine
    from leaseproof.pytest_suite import suite

__all__ = ["state_machine", "suite"]
_HOMES = {"state_machine": "leaseproof.machine", "suite": "leaseproof.pytest_suite"}


def __getattr__(name: str) -> object:
    # Every Python target's process imports this package, and should not pay for pytest and Hypothesis.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
