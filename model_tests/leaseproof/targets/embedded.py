"""A target that runs in this process: the reference, or a factory from a pytest suite."""

import math
import signal
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from leaseproof.drivers.backend import PythonBackend
from leaseproof.targets.declarations import capabilities_of
from leaseproof.targets.description import Description
from leaseproof.targets.interfaces import interfaces
from leaseproof.targets.scratch import Scratch
from leaseproof_fuzz.faults.scheduler import Scheduler
from leaseproof_fuzz.target import Origin, add_remark
from leaseproof_spec.core.calls import Call, Outcome, Stopped, seconds_allowed
from leaseproof_spec.core.values import Record
from leaseproof_spec.review.variants import Variants


class _CallTimeout(KeyboardInterrupt):
    """A call took too long. It is a KeyboardInterrupt so that no `except Exception` or event loop swallows it."""


def _interrupt(*_: object) -> None:
    raise _CallTimeout


class EmbeddedTarget:
    def __init__(self, exports: Mapping[str, Any], timeout: float = math.inf, variants: Variants | None = None) -> None:
        self.timeout = timeout
        self.remarks: list[str] = []
        self.scheduler: Scheduler | None = None
        self.origins: dict[str, list[Origin]] = {}
        self.backend = PythonBackend(exports, interfaces(variants))
        self._scratch = Scratch()
        self._instance_capabilities: dict[str, Any] = {}
        """The capabilities that the open instance declares."""

    def contracts(self) -> Sequence[str]:
        return list(self.backend.contracts)

    def capabilities(self, contract: str) -> Record:
        with self.open(contract):
            declared = self.backend.contracts[contract] | self._instance_capabilities
            description = Description(self.backend.describe())
            self.origins[contract] = description.origins(contract)
            self.remarks += description.cautions(contract, declared, self.backend.contracts)
            return capabilities_of(contract, declared)

    @contextmanager
    def open(self, contract: str) -> Iterator["EmbeddedTarget"]:
        with self._scratch.folder() as folder:
            try:
                self._instance_capabilities = self.backend.open(contract, folder)
                yield self
            finally:
                if problem := self.backend.close(contract, folder):
                    add_remark(self.remarks, f"Closing an instance failed: {problem}")

    def run(self, calls: Sequence[Call]) -> list[Outcome]:
        seen = self._run(calls)
        self._scratch.disk_space.require(seen)
        return seen

    def _run(self, calls: Sequence[Call]) -> list[Outcome]:
        if self.timeout == math.inf or threading.current_thread() is not threading.main_thread():
            return [self.backend.call(call) for call in calls]
        seen: list[Outcome] = []
        # pytest-timeout may be using the alarm, so its handler and timer are put back afterwards.
        handler = signal.signal(signal.SIGALRM, _interrupt)
        remaining, interval = signal.getitimer(signal.ITIMER_REAL)
        try:
            for call in calls:
                signal.setitimer(signal.ITIMER_REAL, seconds_allowed(call, self.timeout))
                seen.append(self.backend.call(call))
        except _CallTimeout:
            seen.append(Stopped(hung=True, detail=f"no answer within {self.timeout:g} s"))
        except SystemExit as error:
            seen.append(Stopped(hung=False, detail=f"it raised {error!r}"))
        finally:
            signal.setitimer(signal.ITIMER_REAL, remaining, interval)
            signal.signal(signal.SIGALRM, handler)
        return seen

    def restart(self) -> None:
        """There is no process to replace."""

    def close(self) -> None:
        try:
            self.backend.exports.close()
            if self.scheduler:
                self.scheduler.close()
        finally:
            self._scratch.close()
