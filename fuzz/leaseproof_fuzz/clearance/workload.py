"""Ledger calls for kills and races."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, product

from leaseproof_fuzz.clearance.generator import row
from leaseproof_fuzz.generation import Round, Workload
from leaseproof_fuzz.words import padded
from leaseproof_spec.clearance.spec import LOCK_FREE
from leaseproof_spec.clearance.wire import MARK, OPEN, READ, SETTLE
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.core.values import Record, boolean

_MOVES = ("open-another", "open-the-same", "mark", "done", "failed", "keep-pending", "read")
_READ = Call(READ, ("a",))


class ClearanceWorkload(Workload):
    writes = (OPEN, MARK, SETTLE)
    rounds_per_folder = 5

    def _open(self, name: str, entry: str | None = None, padding: int = 0) -> Call:
        return Call(OPEN, ("a", row(name, entry or name, entryText=padded(f"text of {name}", padding))))

    def _call(self, move: str, name: str, entry: str) -> Call:
        number = next(self.numbers)
        if move.startswith("open"):
            return self._open(f"c{number}", entry if move == "open-the-same" else None)
        if move in ("mark", "read"):
            return _READ if move == "read" else Call(MARK, ("a", Record(clearanceId=name, now=number)))
        event = Record(clearanceId=name, to="done" if move == "done" else "failed", requestId="r", now=number)
        return Call(SETTLE, ("a", Record(event, eventId=f"v{number}", keepPending=boolean(move == "keep-pending"))))

    def churn(self, op: str) -> list[Call]:
        calls, padding = list[Call](), self.draw.pick((0, 0, 5_000))
        for name in (f"c{next(self.numbers)}" for _ in range(6)):
            calls.append(self._open(name, padding=padding))
            calls += [self._call(move, name, name) for move in ("mark", self.draw.pick(_MOVES[3:6]))]
        return calls

    def recovery(self) -> list[Call]:
        return [_READ, self._open(f"c{next(self.numbers)}"), _READ]

    def stalls(self) -> Iterator[tuple[Call, Call, Clause]]:
        return ((self._open(f"c{next(self.numbers)}", padding=5_000), _READ, LOCK_FREE) for _ in range(4))

    def fixed_rounds(self) -> Iterator[Round]:
        yield from map(self._pair, combinations_with_replacement(_MOVES, 2))
        yield from (self._pair(pair)._replace(in_turn=True) for pair in product(_MOVES[::2], _MOVES[:-1]))

    def round(self) -> Round:
        return self._pair((self.draw.pick(_MOVES), self.draw.pick(_MOVES)))

    def _pair(self, pair: tuple[str, ...]) -> Round:
        name = f"c{next(self.numbers)}"
        entry = f"{name}-free" if pair[0] == pair[1] else name
        racers = [[self._call(move, name, entry)] for move in pair * self.draw.pick((1, 2))]
        return Round([self._open(name)], racers, self.recovery())
