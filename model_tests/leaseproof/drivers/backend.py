"""A Python backend, called in the process that loaded it."""

import asyncio
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from leaseproof.drivers.base import Driver, Exports, raised, scribble
from leaseproof.drivers.contracts import DRIVERS
from leaseproof.drivers.describe import describe
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.calls import WAIT, Call, Outcome, resolve
from leaseproof_spec.values import PLAIN, freeze, thaw


class Backend:
    def __init__(self, names: Mapping[str, Any]) -> None:
        self.exports = Exports(names)
        found = {contract: driver.capabilities(self.exports) for contract, driver in DRIVERS.items()}
        self.contracts = {contract: offered for contract, offered in found.items() if offered is not None}
        if not self.contracts:
            wanted = "".join(f"\n  {contract}: {driver.expects}" for contract, driver in DRIVERS.items())
            raise TargetError(f"it exports nothing that leaseproof knows. Define, at the top level:{wanted}")
        self._examined: dict[str, dict[str, Any]] = {}
        self._driver: Driver | None = None
        self._results: list[Outcome] = []

    def open(self, contract: str, directory: str) -> dict[str, Any]:
        self._driver, self._results = DRIVERS[contract](self.exports, directory), []
        try:
            self._driver.open()
            if contract not in self._examined:
                self._examined[contract] = self._driver.examine()
        except TargetError:
            raise
        except Exception as error:
            raise TargetError(f"creating an instance failed:\n{users_traceback(error)}") from error
        return self._examined[contract]

    def describe(self) -> dict[str, Any]:
        return describe(self.exports.names, self._driver and self._driver.store)

    def call(self, call: Call) -> Outcome:
        assert self._driver
        args = [arg if type(arg) in PLAIN else thaw(arg) for arg in resolve(call, self._results).args]
        result = None
        outcome: Outcome
        try:
            if call.op == WAIT:
                self.exports.wait(args[0])
            else:
                result = self.exports.settle(self._driver.call(call.op, args))
            outcome = freeze(result)
        except (Exception, asyncio.CancelledError) as error:
            outcome = raised(error)
        if call.scribble:
            scribble((args, result))
        self._results.append(outcome)
        return outcome

    def close(self, contract: str, directory: str, *, keep: bool = False) -> str | None:
        """What went wrong, if anything did."""
        driver, self._driver = self._driver or DRIVERS[contract](self.exports, directory), None
        try:
            try:
                driver.close()
            finally:
                if not keep:
                    driver.destroy()
        except Exception as error:
            return raised(error).message
        return None


def users_traceback(error: BaseException) -> str:
    ours = str(Path(__file__).parents[1])
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith((ours, "<frozen"))]
    return "".join([*traceback.format_list(frames[-5:]), *traceback.format_exception_only(error)]).rstrip()
