"""What the engines ask of a backend, wherever it runs."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

from leaseproof_spec.core.calls import Call, Outcome
from leaseproof_spec.core.values import Record

if TYPE_CHECKING:  # a Python host imports this file, and starts once for each kill
    from leaseproof_fuzz.faults.scheduler import Scheduler


class TargetError(Exception):
    """The target could not be loaded or spoken to. That says nothing about its conformance."""


class CloseHungError(TargetError):
    """A trace's calls returned, and closing its instance did not."""

    calls: Sequence[Call] = ()


class Origin(NamedTuple):
    """Something that is checked, and the file that defines it."""

    name: str
    file: str
    role: str = "export"
    """Or "store", for the class of what a factory gave."""


class Session(Protocol):
    def run(self, calls: Sequence[Call]) -> list[Outcome]:
        """Continue the trace. The list ends early, at a `Stopped`, if a call hangs or kills the process."""


class Target(Protocol):
    timeout: float
    """Seconds that one call may take. The engines lower it once a target is known to hang."""
    remarks: list[str]
    """Trouble outside the contract's calls, such as a `close()` that throws."""
    scheduler: "Scheduler | None"
    """What plays traces with faults. Only a target that can be started again has one."""
    origins: dict[str, list[Origin]]
    """By contract, once its capabilities have been asked for. A program on stdio has none."""

    def contracts(self) -> Sequence[str]: ...

    def capabilities(self, contract: str) -> Record: ...

    def open(self, contract: str) -> AbstractContextManager[Session]:
        """A fresh instance on fresh storage. One is open at a time."""

    def restart(self) -> None:
        """Give the next session a fresh process, where there is one."""

    def close(self) -> None: ...


Factory: TypeAlias = Callable[[], AbstractContextManager[Target]]
"""How another process opens the target."""


def run_trace(target: Target, contract: str, calls: Sequence[Call]) -> list[Outcome]:
    with target.open(contract) as session:
        return session.run(calls)


def add_remark(remarks: list[str], text: str) -> None:
    """One of each kind, going by how it begins."""
    if not any(text[:20] == known[:20] for known in remarks):
        remarks.append(text)
