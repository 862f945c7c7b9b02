"""Answers the requests of docs/protocol.md for a Python backend, in the process that loaded it."""

import asyncio
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from leaseproof.drivers import together
from leaseproof.drivers.base import Driver, driver_class
from leaseproof.drivers.boundary import DriverError, arose_in_our_code, blame_backend, details_of, is_ours
from leaseproof.drivers.describe import describe
from leaseproof.drivers.exports import TargetExports
from leaseproof.drivers.interface import Interface
from leaseproof.drivers.values import awaited, raised, scribble, snapshot
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Call, Outcome, resolve
from leaseproof_spec.core.values import PLAIN, thaw

STACKS = "LEASEPROOF_STACKS"
"""With this variable set, a host prints the stack of each call that throws."""


class PythonBackend:
    """A loaded module, with at most one open instance at a time."""

    def __init__(self, names: Mapping[str, Any], interfaces: Mapping[str, Interface]) -> None:
        self.exports = TargetExports(names)
        self._interfaces = interfaces
        self.contracts: dict[str, dict[str, object]] = {}
        """The contracts that the module implements, each with its capabilities."""
        for contract in interfaces:
            capabilities = self._new_driver(contract).capabilities()
            if capabilities is None:
                continue
            if self.exports.unsupported:
                capabilities["unsupported"] = self.exports.unsupported
            self.contracts[contract] = capabilities
        if not self.contracts:
            wanted = "".join(f"\n  {contract}: {self._new_driver(contract).expects()}" for contract in interfaces)
            raise TargetError(f"it exports nothing that leaseproof knows. Define, at the top level:{wanted}")
        self._instance_capabilities: dict[str, dict[str, bool]] = {}
        """By contract, the capabilities that its first instance showed."""
        self._driver: Driver | None = None
        self._results: list[Outcome] = []

    def _new_driver(self, contract: str, directory: str = "") -> Driver:
        interface = self._interfaces[contract]
        return driver_class(interface)(self.exports, interface, directory)

    @property
    def instance(self) -> object:
        return self._driver.store if self._driver else None

    def open(self, contract: str, directory: str) -> dict[str, bool]:
        """Makes an instance, and gives the capabilities that only an instance shows."""
        self._driver = self._new_driver(contract, directory)
        self._results = []
        try:
            self._driver.open()
            if contract not in self._instance_capabilities:
                capabilities = self._driver.examine()
                if self._driver.is_asynchronous:
                    capabilities["asynchronous"] = True
                self._instance_capabilities[contract] = capabilities
        except TargetError:
            raise
        except Exception as error:
            _raise_if_ours(error)
            raise TargetError(f"creating an instance failed:\n{users_traceback(error)}") from error
        return self._instance_capabilities[contract]

    def describe(self) -> dict[str, Any]:
        return describe(self.exports.names, self.instance)

    def call(self, call: Call) -> Outcome:
        assert self._driver
        args = [arg if type(arg) in PLAIN else thaw(arg) for arg in resolve(call, self._results).args]
        result = None
        outcome: Outcome
        try:
            result = self.exports.wait_for(self._driver.call(call.op, args))
            outcome = snapshot(result)
        except (Exception, asyncio.CancelledError) as error:
            outcome = self._outcome_of_error(error)
        _raise_bugs_in_callbacks(self._driver)
        if call.scribble:
            with blame_backend:
                scribble((args, result))
        self._results.append(outcome)
        return outcome

    def _outcome_of_error(self, error: BaseException) -> Outcome:
        _raise_if_ours(error)
        if STACKS in os.environ:
            print(users_traceback(error, most=30), file=sys.stderr)
        return raised(error)

    def call_together(self, calls: Sequence[Call], reply: Callable[[int, Outcome, int | None], None]) -> None:
        """`reply` gets a call's index, its outcome, and how many turns it took if that is known."""
        driver = self._driver
        assert driver

        async def as_task(index: int) -> None:
            try:
                result = driver.call(calls[index].op, list(map(thaw, calls[index].args)))
                outcome: Outcome = snapshot(await awaited(result))
            except (Exception, asyncio.CancelledError) as error:
                outcome = self._outcome_of_error(error)
            _raise_bugs_in_callbacks(driver)
            reply(index, outcome, None)

        if driver.is_asynchronous:
            try:
                self.exports.wait_for(driver.errors.watch(together.as_tasks(calls, as_task)))
            finally:
                _raise_bugs_in_callbacks(driver)
        else:
            together.on_threads(calls, lambda index, turns: reply(index, self.call(calls[index]), turns()))

    def restart_server(self) -> str | None:
        """Gives a message if it failed."""
        try:
            self.exports.wait_for(self.exports.get("restartServer")())
        except Exception as error:
            return users_traceback(error)
        return None

    def close(self, contract: str, directory: str, *, keep: bool = False) -> str | None:
        """Closes the instance, and unless `keep` is set, removes its data. Gives a message if that failed."""
        # With no instance open, this process is asked to clean up after one that was killed.
        driver = self._driver or self._new_driver(contract, directory)
        self._driver = None
        try:
            try:
                driver.close()
            finally:
                if not keep:
                    driver.destroy()
        except Exception as error:
            _raise_if_ours(error)
            return raised(error).message
        return None


def _raise_if_ours(error: BaseException) -> None:
    if is_ours(error):
        raise DriverError.saying(details_of(error)) from error


def _raise_bugs_in_callbacks(driver: Driver) -> None:
    """The backend may have caught an exception from one of the driver's callbacks, so the driver keeps them."""
    kept = driver.errors.copy()
    del driver.errors[: len(kept)]  # a call on another thread may have added one since
    for error in kept:
        if arose_in_our_code(error):
            raise DriverError.saying(details_of(error)) from error


def users_traceback(error: BaseException, most: int = 5) -> str:
    """The last few frames of an error's traceback, leaving out leaseproof's own."""
    ours = str(Path(__file__).parents[1])
    all_frames = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in all_frames if not frame.filename.startswith((ours, "<frozen"))]
    return "".join([*traceback.format_list(frames[-most:]), *traceback.format_exception_only(error)]).rstrip()
