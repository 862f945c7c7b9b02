"""Ledgers with one fault each."""

import json
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from backends.catalog import breaks, breaks_by_export
from backends.clearance_conforming import Ledger, Rows


@breaks("read.empty")
class MissingFileThrows(Ledger):
    def read(self, folder: str) -> list[Any]:
        self.path(folder).stat()
        return super().read(folder)


@breaks("read.corrupt-throws")
class CorruptReadsAsEmpty(Ledger):
    def load(self, folder: str) -> Rows:
        with suppress(ValueError):
            return super().load(folder)
        return {}


@breaks("read.corrupt-throws")
class EmptyFileReadsAsEmpty(Ledger):
    def load(self, folder: str) -> Rows:
        return {} if self.path(folder).exists() and not self.path(folder).stat().st_size else super().load(folder)


@breaks("read.detached")
class HandsOutItsCache(Ledger):
    def read(self, folder: str) -> list[Any]:
        text = folder + (self.path(folder).read_text() if self.path(folder).exists() else "")
        return list(self.cache.setdefault(text, super().read(folder)))


@breaks("read.own-folder")
class OneFileForAllFolders(Ledger):
    def path(self, folder: str) -> Path:
        return super().path(folder) if super().path(folder).exists() else super().path(str(Path(folder).parent))


@breaks("open.appends")
class OpenReplacesSettledRow(Ledger):
    def save(self, folder: str, rows: Rows) -> None:
        super().save(
            folder, {row["clearanceId"]: row for row in {row["entryId"]: row for row in rows.values()}.values()}
        )


@breaks("open.write-ahead")
class MarkStaysInMemory(Ledger):
    def mark(self, folder: str, given: Any) -> None:
        row = self.load(folder)[given["clearanceId"]]
        if self.may_mark(row):
            self.cache.setdefault(folder, {}).setdefault(row["clearanceId"], given["now"]())

    def read(self, folder: str) -> list[Any]:
        marks = self.cache.get(folder, {})
        return [row | ({"tombstonedAt": marks[key]} if key in marks else {}) for key, row in self.load(folder).items()]


@breaks("open.one-pending")
class PendingRowsQueueUp(Ledger):
    def blocks(self, other: Any, row: Any) -> bool:
        return False


@breaks("open.one-pending")
class SettledRowStillBlocks(Ledger):
    def blocks(self, other: Any, row: Any) -> bool:
        return bool(other["entryId"] == row["entryId"])


@breaks("open.one-pending")
class PendingIsPerScope(Ledger):
    def blocks(self, other: Any, row: Any) -> bool:
        return super().blocks(other, row) and other["scope"] == row["scope"]


@breaks("row.custody")
class CustodyIsTrimmed(Ledger):
    def open(self, folder: str, row: Any) -> None:
        super().open(folder, row | {"entryText": row["entryText"].strip()})


@breaks("row.custody")
class CustodyDroppedWhenFailed(Ledger):
    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        super().note(row, event, keep_pending)
        row["entryText"] = "" if row["status"] == "failed" else row["entryText"]


@breaks("row.verbatim")
class OriginLosesNulls(Ledger):
    def open(self, folder: str, row: Any) -> None:
        super().open(
            folder, row | {"origin": {key: value for key, value in row["origin"].items() if value is not None}}
        )


@breaks("mark.records")
class MarksInSeconds(Ledger):
    def mark(self, folder: str, given: Any) -> None:
        super().mark(folder, given | {"now": lambda: given["now"]() // 1000 * 1000})


@breaks("mark.first-wins")
class LastMarkWins(Ledger):
    def may_mark(self, row: Any) -> bool:
        return bool(row["status"] == "pending")


@breaks("mark.first-wins")
class MarkAtZeroIsNoMark(Ledger):
    def may_mark(self, row: Any) -> bool:
        return row["status"] == "pending" and not row.get("tombstonedAt")


@breaks("mark.settled-is-final")
class MarksSettledRows(Ledger):
    def may_mark(self, row: Any) -> bool:
        return "tombstonedAt" not in row


@breaks("settle.terminal")
class EventNamesTheOpener(Ledger):
    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        super().note(row, event | {"requestId": row["requestId"]}, keep_pending)


@breaks("settle.single-winner")
class LateVerdictOverwrites(Ledger):
    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        row["status"] = "pending"
        super().note(row, event, keep_pending)


@breaks("settle.keep-pending")
class KeepPendingIgnored(Ledger):
    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        super().note(row, event, False)


@breaks("settle.unknown")
class UnknownIsIgnored(Ledger):
    def settle(self, folder: str, given: Any) -> None:
        with suppress(KeyError):
            super().settle(folder, given)


@breaks("events.append-only")
class KeepsTheLastHundredEvents(Ledger):
    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        super().note(row, event, keep_pending)
        del row["events"][:-100]


@breaks("read.never-less")
class WrongShapeReadsAsEmpty(Ledger):
    def load(self, folder: str) -> Rows:
        is_odd = self.path(folder).exists() and not isinstance(json.loads(self.path(folder).read_text()), dict)
        return {} if is_odd else super().load(folder)


@breaks("read.never-less")
class DamagedRowsLeftOut(Ledger):
    def load(self, folder: str) -> Rows:
        rows = json.loads(self.path(folder).read_text()) if self.path(folder).exists() else {}
        return {key: row for key, row in rows.items() if isinstance(row, dict)}


@breaks("read.lock-free")
class ReadWaitsForTheWriter(Ledger):
    lock = threading.Lock()

    def mark(self, folder: str, given: Any) -> None:
        with self.lock:
            super().mark(folder, given)

    def read(self, folder: str) -> list[Any]:
        # It gives up soon, or each step of a shrink would take a whole timeout.
        if not self.lock.acquire(timeout=0.01):
            raise TimeoutError("the ledger is locked")
        self.lock.release()
        return super().read(folder)


@breaks("call.returns")
class DetailIsRequired(Ledger):
    def settle(self, folder: str, given: Any) -> None:
        super().settle(folder, given | {"detail": given["detail"]})


breaks_by_export("FileNameMisspelt", "helper.constants", Ledger, ORIGIN_CLEARANCES_FILE="origin_clearances.json")
