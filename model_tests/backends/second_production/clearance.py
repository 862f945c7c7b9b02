"""A clearance ledger in one JSON file, which writers replace by rename while they hold a file lock."""

import fcntl
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from backends.second_production.switch import chosen_fault

ORIGIN_CLEARANCES_FILE = "origin-clearances.json"
durable = True
cross_process_safe = True
power_safe = True

faults = {
    "pending-checked-before-lock": (
        "Open looks for a pending row before it takes the lock, so two processes that open the same entry at once"
        " both succeed."
    ),
    "mark-saves-stale-rows": (
        "Mark reads the ledger before it takes the lock and saves that copy, so a row or a settlement that another"
        " process wrote in between is lost."
    ),
    "settle-in-two-saves": (
        "Settle saves the event and then the status, so a kill or an error between the two leaves a terminal event"
        " on a row that is still pending."
    ),
    "backup-by-rename": (
        "A save moves the ledger to a backup before it moves the new one in, so a reader in between sees an empty"
        " account, and a kill there loses every row."
    ),
    "synced-before-flushed": (
        "A save calls fsync while the text is still in Python's buffer, so a power cut after the call has returned"
        " leaves an empty or partial ledger."
    ),
    "leftover-draft-blocks-saves": (
        "The draft is created exclusively under a fixed name, so one that a killed writer left makes every later"
        " write fail."
    ),
    "reader-removes-draft": (
        "A read removes any draft as the leftover of a crash, so a valid write that another process has under way"
        " fails at its rename."
    ),
    "folder-sync-error-ignored": (
        "A save ignores every error from syncing the folder, so after an I/O error there the call returns, and a"
        " power cut takes its row away."
    ),
}
FAULT = chosen_fault(faults)

DRAFT_FILE = f"{ORIGIN_CLEARANCES_FILE}.tmp"
TEXT_FIELDS = ("clearanceId", "entryId", "scope", "slug", "baseRev", "requestId", "reason", "entryText")

Row = dict[str, Any]


def _is_row(row: object) -> bool:
    return (
        isinstance(row, dict)
        and all(isinstance(row.get(field), str) for field in TEXT_FIELDS)
        and row.get("status") in ("pending", "done", "failed")
        and isinstance(row.get("events"), list)
    )


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _load(folder: Path) -> list[Row]:
    try:
        text = (folder / ORIGIN_CLEARANCES_FILE).read_bytes()
    except FileNotFoundError:
        return []
    rows = json.loads(text)
    if not isinstance(rows, list) or not all(map(_is_row, rows)):
        raise ValueError(f"the ledger in {folder} is corrupt")
    # The writer may not have synced its rename yet, and no answer may rest on rows that a power cut can take back.
    _sync_folder(folder)
    return rows


def _save(folder: Path, rows: list[Row]) -> None:
    ledger, draft = folder / ORIGIN_CLEARANCES_FILE, folder / DRAFT_FILE
    if len(rows) == 1:
        # Whoever made the folder may have died before syncing its name.
        _sync_folder(folder.parent)
    try:
        with draft.open("x" if FAULT == "leftover-draft-blocks-saves" else "w") as file:
            file.write(json.dumps(rows))
            if FAULT != "synced-before-flushed":
                file.flush()
            os.fsync(file.fileno())
        if FAULT == "backup-by-rename":
            with suppress(FileNotFoundError):
                ledger.replace(ledger.with_suffix(".bak"))
        draft.replace(ledger)
    except FileExistsError:
        raise  # The draft is not this call's to remove.
    except OSError:
        draft.unlink(missing_ok=True)
        raise
    try:
        _sync_folder(folder)
    except OSError:
        if FAULT != "folder-sync-error-ignored":
            raise


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    _make_folder(folder)
    with FileIO(folder / f"{ORIGIN_CLEARANCES_FILE}.lock", "a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def _find(rows: list[Row], clearance_id: str) -> Row:
    for row in rows:
        if row["clearanceId"] == clearance_id:
            return row
    raise LookupError(f"no clearance has the id {clearance_id!r}")


def _refuse_if_pending(rows: list[Row], entry_id: str) -> None:
    if any(row["entryId"] == entry_id and row["status"] == "pending" for row in rows):
        raise ValueError(f"the entry {entry_id!r} already has a pending clearance")


def read_origin_clearances(control_dir: str) -> list[Row]:
    if FAULT == "reader-removes-draft":
        Path(control_dir, DRAFT_FILE).unlink(missing_ok=True)
    return _load(Path(control_dir))


def open_origin_clearance(control_dir: str, row: Row) -> None:
    folder = Path(control_dir)
    opened = {**row, "status": "pending", "events": []}
    if not _is_row(opened):
        raise ValueError(f"a row needs a string for each of {', '.join(TEXT_FIELDS)}")
    if FAULT == "pending-checked-before-lock":
        _refuse_if_pending(_load(folder), row["entryId"])
    with _locked(folder):
        rows = _load(folder)
        if FAULT != "pending-checked-before-lock":
            _refuse_if_pending(rows, row["entryId"])
        _save(folder, [*rows, opened])


def mark_origin_clearance_tombstoned(control_dir: str, clearance_id: str, now: Callable[[], float]) -> None:
    folder = Path(control_dir)
    early_rows = _load(folder) if FAULT == "mark-saves-stale-rows" else None
    with _locked(folder):
        rows = _load(folder) if early_rows is None else early_rows
        row = _find(rows, clearance_id)
        if row["status"] == "pending" and "tombstonedAt" not in row:
            row["tombstonedAt"] = now()
            _save(folder, rows)


def settle_origin_clearance(
    control_dir: str,
    clearance_id: str,
    to: str,
    request_id: str,
    event_id: str,
    now: Callable[[], float],
    detail: str | None = None,
    keep_pending: bool | None = None,
) -> None:
    if to not in ("done", "failed"):
        raise ValueError(f"a clearance is settled to done or failed, not to {to!r}")
    folder = Path(control_dir)
    with _locked(folder):
        rows = _load(folder)
        row = _find(rows, clearance_id)
        if row["status"] != "pending":
            return
        event = {"eventId": event_id, "at": now(), "to": to, "requestId": request_id}
        if detail is not None:
            event["detail"] = detail
        row["events"].append(event)
        if not keep_pending:
            if FAULT == "settle-in-two-saves":
                _save(folder, rows)
            row["status"] = to
        _save(folder, rows)
