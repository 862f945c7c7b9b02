"""What each operation of each reference store costs with 10,000 records, against 1,000."""

import json
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import typer

from leaseproof_reference.clearance import ClearanceLedger
from leaseproof_reference.disk import Disk
from leaseproof_reference.holds import create_peer_held_queue
from leaseproof_reference.landing import FileNoteStore, InMemoryNoteStore
from leaseproof_reference.mailbox import FileMailboxStore, InMemoryMailboxStore, SqliteMailboxStore
from leaseproof_reference.mailbox.postgres import PostgresMailboxStore
from leaseproof_spec.clearance.records import ORIGIN_CLEARANCES_FILE
from tools import postgres

Operations = dict[str, Callable[[int], object]]
"""Each gets the number of its turn. One whose name ends in * returns or removes every record."""
_TURNS = 15
_NOW = 5 * 10**12


class _Unflushed(Disk):
    """A flush costs the same at any size, and would hide what does not."""

    def fsync(self, descriptor: int) -> None:
        pass


def _mailbox(store: Any, size: int) -> Operations:
    message = {"content": "x" * 200, "sentAt": _NOW}
    for _ in range(size):
        store.append("s", "h", message)
    return {
        "append": lambda _: store.append("s", "h", message),
        "claim*": lambda _: store.claim_lease("s", "h", "A", 1_000, _NOW),
        "refused claim": lambda _: store.claim_lease("s", "h", "B", 1_000, _NOW),
        "ack of one": lambda turn: store.ack("s", "h", "A", turn + 1),
        "release": lambda _: store.release_lease("s", "h", "A"),
        "peek": lambda _: store.peek_count("s", "h"),
        "idle reap": lambda _: store.reap("s", _NOW, max_age_ms=1),
        "drop of another": lambda _: (store.append("s", "g", message), store.drop("s", "g")),
    }


def _notes(store: Any, size: int) -> Operations:
    def patch(op: str, name: object) -> Any:
        return {"op": op, "id": str(name), "scope": "s", "slug": f"n{name}", "text": "x"}

    store.apply_patches([patch("add", number) for number in range(size)])
    one_by_one: Operations = {
        op: partial(lambda op, turn: store.apply_patches([patch(op, f"x{turn}")]), op)
        for op in ("add", "update", "delete")
    }
    return one_by_one | {"list*": lambda _: store.list_notes()}


def _ledger(folder: Path, size: int) -> Operations:
    def row(name: object) -> Any:
        names = dict.fromkeys(("clearanceId", "entryId", "requestId", "reason", "scope", "slug"), f"c{name}")
        return names | {"baseRev": "1", "entryText": "x", "origin": {}, "at": 0, "status": "pending", "events": []}

    folder.mkdir()
    (folder / ORIGIN_CLEARANCES_FILE).write_text(json.dumps({"format": 1, "rows": list(map(row, range(size)))}))
    ledger = ClearanceLedger(folder, disk=_Unflushed())
    return {
        "open": lambda turn: ledger.open(row(f"x{turn}")),
        "mark": lambda turn: ledger.mark_tombstoned(clearance_id=f"c{turn}", now=int),
        "settle": lambda turn: ledger.settle(clearance_id=f"c{turn}", to="done", request_id="r", event_id="e", now=int),
        "read*": lambda _: ledger.read(),
    }


def _holds(size: int) -> Operations:
    def hold(seq: int) -> None:
        queue.hold({"seq": seq, "box": "h", "content": "x", "sentAt": 0, "cause": "mode-mismatch"})

    queue: Any = create_peer_held_queue("k", cap=size)
    sink = SimpleNamespace(judge=lambda entry: {"verdict": "hold", "cause": entry["cause"]})
    queue.configure(sink=sink, dialog_expiry_ms=None)
    for seq in range(size):
        hold(seq)
    return {
        "hold that evicts": lambda turn: hold(size + turn),
        "settle": lambda turn: queue.settle(size - turn, "deny"),
        "decisions": lambda _: queue.decisions(),
        "rejudge*": lambda _: queue.rejudge(),
        "list*": lambda _: queue.list(),
    }


def _stores(folder: Path, url: str, size: int, stack: ExitStack) -> Iterator[tuple[str, Operations]]:
    yield "memory mailbox", _mailbox(InMemoryMailboxStore(), size)
    yield "file mailbox", _mailbox(FileMailboxStore(folder / "mail", disk=_Unflushed()), size)
    yield "SQLite mailbox", _mailbox(stack.enter_context(SqliteMailboxStore(folder / "mail.db")), size)
    yield "PostgreSQL mailbox", _mailbox(stack.enter_context(PostgresMailboxStore(url, schema=f"s{size}")), size)
    yield "held queue", _holds(size)
    yield "memory notes", _notes(InMemoryNoteStore(), size)
    yield "file notes", _notes(FileNoteStore(folder / "notes", disk=_Unflushed()), size)
    yield "ledger", _ledger(folder / "ledger", size)


def _seconds(operation: Callable[[int], object], turn: int) -> float:
    began = time.perf_counter()
    operation(turn)
    return time.perf_counter() - began


def main() -> None:
    with ExitStack() as stack:
        url = stack.enter_context(postgres.server())["DATABASE_URL"]
        folders = {size: Path(stack.enter_context(tempfile.TemporaryDirectory())) for size in (1_000, 10_000)}
        both = [_stores(folder, url, size, stack) for size, folder in folders.items()]
        for (store, small), (_, large) in zip(*both, strict=True):
            ratios = []
            for name in small:
                turns = [(_seconds(small[name], turn), _seconds(large[name], turn)) for turn in range(_TURNS)]
                few, many = map(statistics.median, zip(*turns, strict=True))
                ratios.append(f"{name} {many / few:.1f}")
            print(f"{store}: {', '.join(ratios)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
