"""Makes a target from the arguments that a user passes to `suite` or `state_machine`."""

import os
from collections.abc import Callable, Mapping
from functools import wraps
from types import ModuleType

from leaseproof.drivers.interface import python_name
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof.targets.resolve import open_target
from leaseproof_fuzz.target import Target
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.signatures import signature_of
from leaseproof_spec.registry import add, checkable

Backend = str | os.PathLike[str] | ModuleType | Callable[..., object]
"""A target's name as on the command line, a module, or a factory."""
Fixtures = Callable[[str], object]
"""Gives the value of the pytest fixture with this name."""


def _no_fixtures(name: str) -> object:
    raise TypeError(f"a state machine has no fixtures, so give the factory's parameter {name} a default")


class TargetArguments:
    """The arguments are checked at once, and the target is opened later, when a test runs."""

    def __init__(
        self, contract: str | AnyContract, backend: Backend, exports: Mapping[str, object], timeout: float
    ) -> None:
        contract = contract if isinstance(contract, str) else add(contract)
        if contract not in checkable():
            raise ValueError(f"there is no contract {contract!r}; choose from {', '.join(checkable())}")
        self.contract = checkable()[contract]
        self.name = os.fspath(backend) if isinstance(backend, str | os.PathLike) else None
        self._backend = backend
        self._exports = exports
        self._timeout = timeout
        if self.name and exports:
            raise TypeError(f"{self.name} runs in a process of its own, so it must export {', '.join(exports)} itself")
        if unknown := exports.keys() - set(map(python_name, self.contract.exported)):
            raise TypeError(f"the {contract} contract has no export {min(unknown)}")
        if not (self.name or self.contract.exports.factory or isinstance(backend, ModuleType)):
            raise TypeError(f"the {contract} contract is a set of functions, so pass their module")

    def open(self, fixtures: Fixtures = _no_fixtures) -> Target:
        """Open the target. The caller must close it."""
        if self.name:
            return open_target(self.name, self._timeout)
        if isinstance(self._backend, ModuleType):
            return EmbeddedTarget({**vars(self._backend), **self._exports}, self._timeout)
        wanted = self.contract.exports
        factories = [python_name(name) for name in (wanted.factory, wanted.destroy) if name]
        offered = {factories[0]: self._backend, **self._exports}
        for name in factories:
            if callable(function := offered.get(name)):
                offered[name] = _with_fixtures(function, wanted.factory_takes, fixtures)
        return EmbeddedTarget(offered, self._timeout)


def _with_fixtures(function: Callable[..., object], takes: tuple[str, ...], fixtures: Fixtures) -> object:
    """Wrap a factory so that its extra parameters get pytest fixtures.

    `takes` names the parameters that the contract supplies. Any other parameter without a default is a fixture.
    """
    parameters = signature_of(function).parameters
    named = [each for each in parameters.values() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    required = [each.name for each in named if each.default is each.empty]
    fixture_values = {name: fixtures(name) for name in required if name not in takes}

    @wraps(function, updated=())  # so that the report names the user's file
    def wrapper(*args: object, **keywords: object) -> object:
        given = dict(zip(takes, args, strict=False)) | keywords
        return function(**fixture_values, **{name: value for name, value in given.items() if name in parameters})

    return wrapper
