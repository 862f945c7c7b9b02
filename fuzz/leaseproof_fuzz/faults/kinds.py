"""The kinds of fault: what turns each on, which clauses it exercises, and how much of the search it gets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from leaseproof_fuzz.faults import sweeps
from leaseproof_fuzz.faults.dry_runs import DryRuns
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.faults import RESTART


class FaultKind(NamedTuple):
    name: str
    title: str
    plans: Callable[[Runner, DryRuns, Draw], Sequence[sweeps.TracePlan]]
    first_turn_size: int
    """How many plans its short first turn runs, whatever the budget."""
    minimum: int
    """How many plans its sweep runs with the default budget, even on a slow machine."""
    share: float
    """Its part of the search time. A kind with none has no sweep, and runs all its plans in its first turn."""
    needs: tuple[str, ...] = ()
    """One of these capabilities, if there are any."""
    clauses: tuple[str, ...] = ()
    """Fields of `Sharing`."""
    strikes: str = ""
    """What its points must be: "files" or "sockets"."""

    @property
    def sweep_title(self) -> str:
        return f"the sweep of {self.title}"

    @property
    def stopped_title(self) -> str:
        return f"{self.title} after the first failure"


_DURABLE, _SHARED, _CONCURRENT = ("durable",), ("crossProcessSafe",), ("asynchronous", "threadSafe")
_CONNECTION = ("connection_honest", "connection_recovers")
KINDS = (
    FaultKind("turns", "turns between processes", sweeps.turns, 6, 20, 0.3, _SHARED),
    FaultKind("overlap", "overlapping calls", sweeps.overlap, 12, 50, 0.6, _CONCURRENT, ("overlap",)),
    FaultKind("io", "I/O errors", sweeps.io_errors, 14, 70, 1.1, _DURABLE, ("io_honest", "io_recovers"), "files"),
    FaultKind("connections", "lost connections", sweeps.connections, 5, 30, 0.7, (), _CONNECTION, "sockets"),
    FaultKind("races", "races", sweeps.races, 13, 125, 1.5, _SHARED, ("linearizable",)),
    FaultKind("kills", "kills", sweeps.kills, 5, 25, 1.3, _DURABLE, ("survives", "recovers")),
    FaultKind("power", "power cuts", sweeps.power, 3, 12, 0.7, _DURABLE, ("power",), "files"),
    FaultKind("upgrade", "an upgrade", sweeps.upgrade, 8, 20, 0.7, _DURABLE, ("upgrade",)),
    FaultKind("restarts", "server restarts", sweeps.restarts, 1, 3, 0.2, (RESTART,)),
    FaultKind("leaks", "leaks", sweeps.leaks, 4, 0, 0),
)
NAMES = (*(kind.name for kind in KINDS), "faults")
FLAGS = (*_CONCURRENT, *_DURABLE, *_SHARED)
"""A target with none of these gets no random faults."""
