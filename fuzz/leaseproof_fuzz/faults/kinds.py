"""The kinds of fault: what turns each on, which clauses it exercises, and what plans its cases."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from leaseproof_fuzz.faults.cases import Case
from leaseproof_fuzz.faults.plans import crashes, errors, lifetime, overlap, races
from leaseproof_fuzz.faults.sites import Survey
from leaseproof_spec.core.faults import RESTART


class FaultKind(NamedTuple):
    name: str
    title: str
    cases: Callable[[Survey], Sequence[Case]]
    first_turn_size: int
    """How many cases of the plainest write it runs, whatever the budget."""
    needs: tuple[str, ...] = ()
    """One of these capabilities, if there are any."""
    clauses: tuple[str, ...] = ()
    """Fields of `FaultClauses`."""
    strikes: str = ""
    """What its points must be: "files", "sockets" or "statements"."""
    why_no_case: str = "it changes nothing"
    """Why an operation may have none."""
    is_solitary: bool = False
    """Its cases cannot be given to a worker."""

    @property
    def required_title(self) -> str:
        return f"the required set of {self.title}"


_DURABLE, _SHARED, _CONCURRENT = ("durable",), ("crossProcessSafe",), ("asynchronous", "threadSafe")
_CONNECTION = ("connection_honest", "connection_recovers")
_COMMUTES = "it commutes with every other call"
KINDS = (
    FaultKind("turns", "turns between processes", races.turns, 4, _SHARED, why_no_case=_COMMUTES),
    FaultKind("overlap", "overlapping calls", overlap.overlaps, 12, _CONCURRENT, ("overlap",), why_no_case=_COMMUTES),
    FaultKind(
        "io",
        "I/O errors",
        errors.io_errors,
        14,
        _DURABLE,
        ("io_honest", "io_recovers"),
        "files",
        "it makes no system call on the folder that can fail",
    ),
    FaultKind(
        "connections", "lost connections", errors.lost_connections, 5, (), _CONNECTION, "sockets", "it sends nothing"
    ),
    FaultKind("server-errors", "server errors", errors.server_errors, 3, (), (), "statements", "it sends no statement"),
    FaultKind(
        "races",
        "races",
        races.races,
        10,
        _SHARED,
        ("linearizable",),
        why_no_case=f"{_COMMUTES}, or has no point to pause at",
    ),
    FaultKind("kills", "kills", crashes.kills, 3, _DURABLE, ("survives", "recovers")),
    FaultKind("power", "power cuts", crashes.power_cuts, 1, _DURABLE, ("power",), "files"),
    FaultKind("upgrade", "an upgrade", lifetime.upgrades, 2, _DURABLE, ("upgrade",), is_solitary=True),
    FaultKind("restarts", "server restarts", errors.restarts, 1, (RESTART,), is_solitary=True),
)
LEAKS = FaultKind("leaks", "leaks", lifetime.leaks, 8)
"""Its first turn is all that there is of it."""
NAMES = (*(kind.name for kind in KINDS), LEAKS.name, "faults")
FLAGS = (*_CONCURRENT, *_DURABLE, *_SHARED)
"""A target with none of these gets no random faults."""
