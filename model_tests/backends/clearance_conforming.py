"""A ledger that takes any permitted option on request. It is written apart from the spec and from the reference."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backends.catalog import Backend
from leaseproof_spec.registry import contract

Rows = dict[str, Any]


class Ledger(Backend):
    terms = contract("clearance").terms

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        ledger = cls()
        return {
            "read_origin_clearances": ledger.read,
            "open_origin_clearance": ledger.open,
            "mark_origin_clearance_tombstoned": ledger.mark,
            "settle_origin_clearance": ledger.settle,
        }

    def __init__(self) -> None:
        self.cache: dict[str, Any] = {}

    def path(self, folder: str) -> Path:
        return Path(folder, "origin-clearances.json")

    def load(self, folder: str) -> Rows:
        rows = json.loads(self.path(folder).read_text()) if self.path(folder).exists() else {}
        if not isinstance(rows, dict) or not all(isinstance(row, dict) for row in rows.values()):
            raise ValueError("not a ledger")
        return rows

    def load_to_write(self, folder: str) -> Rows:
        try:
            return self.load(folder)
        except ValueError:
            if self.option("write-over-corrupt") == "throws":
                raise
            return {}

    def save(self, folder: str, rows: Rows) -> None:
        raw = json.dumps(rows, ensure_ascii=False).replace("\\\\", "")
        for limit, pattern in (("nul", r"\\u0000"), ("surrogate", "[\ud800-\udfff]")):
            if self.option(f"limit.{limit}-in-text") == "refused" and re.search(pattern, raw):
                raise ValueError(limit)
        self.path(folder).write_text(json.dumps(rows))

    def read(self, folder: str) -> list[Any]:
        return list(self.load(folder).values())[::-1]

    def blocks(self, other: Any, row: Any) -> bool:
        return bool(other["entryId"] == row["entryId"] and other["status"] == "pending")

    def open(self, folder: str, row: Any) -> None:
        rows = self.load_to_write(folder)
        if any(self.blocks(other, row) for other in rows.values()):
            raise ValueError("pending")
        self.save(folder, rows | {row["clearanceId"]: row | {"status": "pending", "events": []}})

    def may_mark(self, row: Any) -> bool:
        return row["status"] == "pending" and "tombstonedAt" not in row

    def mark(self, folder: str, given: Any) -> None:
        rows = self.load_to_write(folder)
        if given["clearanceId"] in rows or self.option("mark-unknown") == "refused":
            if self.may_mark(row := rows[given["clearanceId"]]):
                row["tombstonedAt"] = given["now"]()
            self.save(folder, rows)

    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        if row["status"] == "pending":
            row["events"].append(event)
            row["status"] = "pending" if keep_pending else event["to"]
        elif row["status"] == event["to"] and self.option("late-agreement") == "appended":
            row["events"].append(event)

    def settle(self, folder: str, given: Any) -> None:
        rows = self.load_to_write(folder)
        event = {key: given[key] for key in ("eventId", "to", "requestId")} | {"at": given["now"]()}
        event |= {"detail": given["detail"][:200]} if "detail" in given else {}
        self.note(rows[given["clearanceId"]], event, given.get("keepPending", False))
        self.save(folder, rows)
