"""Conformance checks for backends of the mailbox, holds, landing and clearance contracts."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from leaseproof.machine import state_machine
    from leaseproof.pytest_suite import suite

__all__ = ["state_machine", "suite"]
_HOMES = {"state_machine": "leaseproof.machine", "suite": "leaseproof.pytest_suite"}


def require_posix() -> None:
    """Call this before importing the rest of the package, which elsewhere fails with an obscure error."""
    if not hasattr(os, "killpg"):  # every target runs in a process group, which only POSIX systems have
        raise ImportError("leaseproof needs a POSIX system, such as Linux or macOS. On Windows, run it inside WSL.")


def __getattr__(name: str) -> object:
    # Every Python target's process imports this package, and should not pay for pytest and Hypothesis.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    require_posix()
    return getattr(import_module(_HOMES[name]), name)
