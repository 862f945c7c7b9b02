"""The ledger: one file, replaced whole under a lock. So readers need no lock.

It holds `{"format": 1, "rows": [...], "checksum": "..."}`. The checksum may be absent, since the earlier release writes
none. Damage to the word "checksum" therefore turns the check off, but leaves the rows as they were.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NoReturn, TypeAlias

from leaseproof_reference.disk import Disk, Folder
from leaseproof_reference.formats import StoredDataError, decoding, require_format, require_seal, seal
from leaseproof_spec.clearance.records import (
    ORIGIN_CLEARANCES_FILE,
    OriginClearanceDraft,
    OriginClearanceEvent,
    OriginClearanceRow,
)

FORMAT = 1
MAX_DETAIL_CHARACTERS = 2_000

_Path: TypeAlias = str | os.PathLike[str]
_Fields: TypeAlias = Mapping[str, Callable[[Any], bool]]


def _is_nonblank_text(value: Any) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_time(value: Any) -> bool:
    return type(value) in (int, float)


_EVENT: _Fields = {
    "eventId": _is_nonblank_text,
    "requestId": _is_nonblank_text,
    "at": _is_time,
    "to": lambda value: value in ("done", "failed"),
    "detail": lambda value: isinstance(value, str | None),
}
_ROW: _Fields = {
    **dict.fromkeys(("clearanceId", "entryId", "requestId", "reason"), _is_nonblank_text),
    **dict.fromkeys(("scope", "slug", "baseRev", "entryText"), lambda value: isinstance(value, str)),
    "origin": lambda value: isinstance(value, dict),
    "at": _is_time,
    "tombstonedAt": lambda value: value is None or _is_time(value),
    "status": lambda value: value in ("pending", "done", "failed"),
    "events": lambda value: isinstance(value, list) and not any(_bad_field(event, _EVENT) for event in value),
}


def _bad_field(record: Any, fields: _Fields) -> str | None:
    """The name of the first field whose value fails its test, if there is one."""
    return next((key for key, fits in fields.items() if not (isinstance(record, dict) and fits(record.get(key)))), None)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


class ClearanceRefusedError(ValueError):
    """The ledger has refused a change, and is unchanged."""


class ClearanceLedger:
    """Threads and processes on one machine can share it. A damaged file is never written over."""

    def __init__(self, control_dir: _Path, *, disk: Disk | None = None) -> None:
        self._folder = Folder(control_dir, disk)

    def read(self) -> list[OriginClearanceRow]:
        data = self._folder.read(ORIGIN_CLEARANCES_FILE)
        path = self._folder.path / ORIGIN_CLEARANCES_FILE
        if data is None:
            return []
        with decoding(path):
            account = json.loads(data, parse_constant=_refuse_constant)
        require_format(path, account.get("format") if isinstance(account, dict) else None, FORMAT)
        if "checksum" in account:
            require_seal(path, data, ORIGIN_CLEARANCES_FILE)
        rows = account.get("rows")
        if not isinstance(rows, list) or any(_bad_field(row, _ROW) for row in rows):
            raise StoredDataError(f"{path} is damaged: it does not hold a list of clearances")
        if len({row["clearanceId"] for row in rows}) != len(rows):
            raise StoredDataError(f"{path} is damaged: two clearances have one id")
        if any(row["status"] != "pending" and not row["events"] for row in rows):
            raise StoredDataError(f"{path} is damaged: a settled clearance has no event")
        return rows

    def flush(self) -> None:
        """Call this before relying on a row that another process wrote: it may have died before the row was durable."""
        self._folder.flush()

    @contextmanager
    def _editing(self) -> Iterator[list[OriginClearanceRow]]:
        """Yield the rows under the lock, and save them unless the caller raises."""
        self._folder.create()
        with self._folder.locked(f"{ORIGIN_CLEARANCES_FILE}.lock"):
            rows = self.read()
            yield rows
            try:
                data = seal({"format": FORMAT, "rows": rows}, ORIGIN_CLEARANCES_FILE, allow_nan=False)
            except (TypeError, ValueError) as error:
                raise ClearanceRefusedError(f"a row must be JSON: {error}") from error
            self._folder.replace(ORIGIN_CLEARANCES_FILE, data)

    def open(self, row: OriginClearanceDraft) -> None:
        opened: OriginClearanceRow = {**row, "status": "pending", "events": []}
        _require_fields(opened, _ROW)
        with self._editing() as rows:
            for other in rows:
                if other["clearanceId"] == row["clearanceId"]:
                    raise ClearanceRefusedError(f"there is a clearance {row['clearanceId']!r} already")
                if other["entryId"] == row["entryId"] and other["status"] == "pending":
                    raise ClearanceRefusedError(f"clearance {other['clearanceId']!r} is pending; resume that one")
            rows.append(opened)

    def mark_tombstoned(self, *, clearance_id: str, now: Callable[[], int]) -> None:
        with self._editing() as rows:
            row = _find_row(rows, clearance_id)
            if row["status"] == "pending" and "tombstonedAt" not in row:
                row["tombstonedAt"] = now()
                _require_fields(row, _ROW | {"tombstonedAt": _is_time})  # type: ignore[operator]

    def settle(
        self,
        *,
        clearance_id: str,
        to: Literal["done", "failed"],
        request_id: str,
        event_id: str,
        now: Callable[[], int],
        detail: str | None = None,
        keep_pending: bool = False,
    ) -> None:
        with self._editing() as rows:
            row = _find_row(rows, clearance_id)
            if row["status"] != "pending":
                return
            if any(event["eventId"] == event_id for event in row["events"]):
                raise ClearanceRefusedError(f"there is an event {event_id!r} already")
            event: OriginClearanceEvent = {"eventId": event_id, "at": now(), "to": to, "requestId": request_id}
            if detail is not None:
                event["detail"] = detail[:MAX_DETAIL_CHARACTERS]
            _require_fields(event, _EVENT)
            row["events"].append(event)
            if not keep_pending:
                row["status"] = to


def _require_fields(record: object, fields: _Fields) -> None:
    if key := _bad_field(record, fields):
        raise ClearanceRefusedError(f"{key} is missing, blank or of the wrong type")


def _find_row(rows: list[OriginClearanceRow], clearance_id: str) -> OriginClearanceRow:
    for row in rows:
        if row["clearanceId"] == clearance_id:
            return row
    raise ClearanceRefusedError(f"there is no clearance {clearance_id!r}")


def read_origin_clearances(control_dir: _Path) -> list[OriginClearanceRow]:
    return ClearanceLedger(control_dir).read()


def open_origin_clearance(control_dir: _Path, row: OriginClearanceDraft) -> None:
    ClearanceLedger(control_dir).open(row)


def mark_origin_clearance_tombstoned(control_dir: _Path, *, clearance_id: str, now: Callable[[], int]) -> None:
    ClearanceLedger(control_dir).mark_tombstoned(clearance_id=clearance_id, now=now)


def settle_origin_clearance(control_dir: _Path, **settlement: Any) -> None:
    """Takes the keywords of `ClearanceLedger.settle`."""
    ClearanceLedger(control_dir).settle(**settlement)
