"""The names that a Python target exports."""

import asyncio
import inspect
from collections.abc import Mapping
from typing import Any

from leaseproof.drivers.boundary import blame_backend
from leaseproof.drivers.interface import python_name
from leaseproof_fuzz.target import TargetError

_NEVER_AWAITABLE = (type(None), int, dict, list)
"""The commonest results. Testing for these is much quicker than `inspect.isawaitable`."""


class TargetExports:
    """A target's exports, looked up by the contract's camelCase names, and the event loop that runs its coroutines."""

    def __init__(self, names: Mapping[str, Any]) -> None:
        self.names = names
        self._runner: asyncio.Runner | None = None

    def get(self, declared: str | None) -> Any:
        return self.names.get(python_name(declared)) if declared else None

    @property
    def unsupported(self) -> list[str]:
        """The operations that the target says it leaves out."""
        names = self.get("unsupported") or []
        if not isinstance(names, list | tuple | set | frozenset) or not all(type(name) is str for name in names):
            raise TargetError(f'unsupported must be a list of names, such as ["reap"], not {names!r:.60}')
        return sorted(names)

    def supports(self, op: str) -> bool:
        return {op, python_name(op)}.isdisjoint(self.unsupported)

    def present(self, *declared: str) -> dict[str, bool]:
        """Those of these names that are exported, as capabilities."""
        return {name: True for name in declared if self.get(name) is not None}

    def flags(self, *declared: str) -> dict[str, bool]:
        """Those of these names that are exported as True, as capabilities."""
        for name in declared:
            if not isinstance(self.get(name), bool | None):
                raise TargetError(f"{python_name(name)} must be True or False, not {self.get(name)!r:.60}")
        return {name: True for name in declared if self.get(name)}

    def wait_for(self, result: Any) -> Any:
        """Runs a coroutine to its end. Any other result is returned as it is.

        The loop runs only meanwhile, so a backend of plain functions is free to run a loop of its own.
        """
        if type(result) in _NEVER_AWAITABLE or not inspect.isawaitable(result):
            return result
        if self._runner is None:
            self._runner = asyncio.Runner()
        with blame_backend:
            return self._runner.get_loop().run_until_complete(result)

    def close(self) -> None:
        if self._runner:
            self._runner.close()
