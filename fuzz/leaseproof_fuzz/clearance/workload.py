"""Ledger calls for traces with faults."""

from leaseproof_fuzz.clearance.generator import row
from leaseproof_fuzz.generation import Scene, Workload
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

    def scene(self, start: str, *moves: str) -> Scene:
        name, padding = f"c{next(self.numbers)}", 40_000 if start == "large" else 0

        def opening(clearance: str = "", entry: str = "") -> Call:
            clearance = clearance or f"c{next(self.numbers)}"
            text = padded(f"text of {clearance}", padding)
            return Call(OPEN, ("a", row(clearance, entry or clearance, entryText=text)))

        def make(move: str) -> Call:
            number = next(self.numbers)
            if move.startswith("open"):
                return opening(entry=f"{name}-free" if move == "open-the-same" else "")
            if move in ("mark", "read"):
                return _READ if move == "read" else Call(MARK, ("a", Record(clearanceId=name, now=number)))
            event = Record(clearanceId=name, to="done" if move == "done" else "failed", requestId="r", now=number)
            return Call(SETTLE, ("a", Record(event, eventId=f"v{number}", keepPending=boolean(move == "keep-pending"))))

        setup = [] if start == "new" else [opening(name)]
        return Scene(setup, list(map(make, moves)), _READ, [opening(), opening()], [_READ])
