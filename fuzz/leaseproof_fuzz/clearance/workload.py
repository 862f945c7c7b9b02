"""Ledger calls for traces with faults."""

from leaseproof_fuzz.clearance.generator import row
from leaseproof_fuzz.generation import Scenario, Workload
from leaseproof_fuzz.words import padded
from leaseproof_spec.clearance.table import MARK, OPEN, READ, SETTLE
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.values import Record, boolean

_READ = Call(READ, ("a",))


class ClearanceWorkload(Workload):
    singles = (
        *(("pending", move) for move in ("open", "open-the-same", "mark", "done", "failed", "keep-pending", "read")),
        ("new", "open"),
        ("large", "open"),
    )
    cycle = ("keep-pending",)
    storing = (OPEN, MARK, SETTLE)

    def scene(self, start: str, *moves: str) -> Scenario:
        name = f"c{next(self.numbers)}"
        padding = 40_000 if start == "large" else 0

        def open_call(clearance: str = "", entry: str = "") -> Call:
            clearance = clearance or f"c{next(self.numbers)}"
            text = padded(f"text of {clearance}", padding)
            return Call(OPEN, ("a", row(clearance, entry or clearance, entryText=text)))

        def call_for(move: str) -> Call:
            number = next(self.numbers)
            if move.startswith("open"):
                return open_call(entry=f"{name}-free" if move == "open-the-same" else "")
            if move == "read":
                return _READ
            if move == "mark":
                return Call(MARK, ("a", Record(clearanceId=name, now=number)))
            event = Record(clearanceId=name, to="done" if move == "done" else "failed", requestId="r", now=number)
            return Call(SETTLE, ("a", Record(event, eventId=f"v{number}", keepPending=boolean(move == "keep-pending"))))

        setup = [] if start == "new" else [open_call(name)]
        calls = [call_for(move) for move in moves]
        return Scenario(setup, calls, read=_READ, writes=[open_call(), open_call()], look=[_READ])
