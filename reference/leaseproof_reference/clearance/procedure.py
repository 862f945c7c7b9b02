"""Removes a note's origin marker, by deleting the note and adding it again without the marker.

The ledger gets a row with the note's text first. So a crash while the note is gone loses nothing.
"""

import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias

from leaseproof_reference.clearance.ledger import ClearanceLedger, ClearanceRefusedError
from leaseproof_reference.clock import wall_clock_ms
from leaseproof_spec.clearance.records import (
    CONFLICT_CODE,
    NOT_FOUND_CODE,
    NOT_MARKED_CODE,
    UNATTRIBUTED_CODE,
    MemoryEntryOrigin,
    OriginClearanceDraft,
    OriginClearanceRow,
    OriginClearanceShadow,
)
from leaseproof_spec.landing.records import AdmitLandings, Note, NotePatch, NoteStore

SplitOrigin: TypeAlias = Callable[[str], tuple[MemoryEntryOrigin, str] | None]
"""A marked note's origin and its text without the marker, or None if it has no marker."""


class OriginClearError(Exception):
    def __init__(self, code: str, message: str, shadow: OriginClearanceShadow | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.shadow = shadow


def first_line_origin(text: str) -> tuple[MemoryEntryOrigin, str] | None:
    """The marker is a first line of the form `origin: {...}`."""
    first, _, rest = text.partition("\n")
    return (json.loads(first.removeprefix("origin:")), rest) if first.startswith("origin: {") else None


def clear_entry_origin(
    store: NoteStore,
    ledger: ClearanceLedger,
    entry_id: str,
    *,
    request_id: str,
    reason: str,
    admit: AdmitLandings | None = None,
    split_origin: SplitOrigin = first_line_origin,
    now: Callable[[], int] = wall_clock_ms,
) -> str:
    """Returns the clearance's id. After a crash or a rejection, the same call resumes it."""
    if not request_id.strip() or not reason.strip():
        raise ValueError("a clearance needs a request_id and a reason")
    rows = [row for row in ledger.read() if row["entryId"] == entry_id]
    note = next((note for note in store.list_notes() if note["id"] == entry_id), None)
    split = split_origin(note["text"]) if note else None

    pending = next((row for row in rows if row["status"] == "pending"), None)
    if pending:
        _Clearance(store, ledger, pending, request_id, admit, now).resume(note, is_marked=split is not None)
        return pending["clearanceId"]
    if note is None:
        raise OriginClearError(NOT_FOUND_CODE, f"there is no note {entry_id!r}")
    if split is None:
        raise OriginClearError(NOT_MARKED_CODE, f"{entry_id!r} has no origin marker", _shadow(rows))
    row: OriginClearanceDraft = {
        "clearanceId": str(uuid.uuid4()),
        "entryId": entry_id,
        "scope": note["scope"],
        "slug": note["slug"],
        "baseRev": note["rev"],
        "origin": split[0],
        "requestId": request_id,
        "reason": reason,
        "at": now(),
        "entryText": split[1],
    }
    try:
        ledger.open(row)
    except ClearanceRefusedError as error:
        raise OriginClearError(CONFLICT_CODE, str(error)) from error
    _Clearance(store, ledger, row, request_id, admit, now).tombstone()
    return row["clearanceId"]


def _shadow(rows: list[OriginClearanceRow]) -> OriginClearanceShadow | None:
    """Who last cleared this note and when, which explains why it has no marker now."""
    done = [row for row in rows if row["status"] == "done"]
    return {"requestId": done[-1]["requestId"], "settledAt": done[-1]["events"][-1]["at"]} if done else None


@dataclass
class _Clearance:
    """The steps that are left once a clearance has its row in the ledger."""

    store: NoteStore
    ledger: ClearanceLedger
    row: OriginClearanceDraft
    request_id: str
    admit: AdmitLandings | None
    now: Callable[[], int]

    def resume(self, note: Note | None, *, is_marked: bool) -> None:
        """Work out from the row and the note how far an earlier attempt got, and go on from there."""
        we_deleted_it = "tombstonedAt" in self.row
        if note is None and we_deleted_it:
            self._record_again()
        elif note is None:
            self._fail(UNATTRIBUTED_CODE, "the note is gone, and nothing shows that this clearance deleted it")
        elif note["rev"] == self.row["baseRev"]:
            self.ledger.flush()
            self.tombstone()
        elif we_deleted_it and not is_marked:
            self._settle("done", f"already recorded at {note['slug']}")
        else:
            self._fail(CONFLICT_CODE, "the note has changed since the clearance was opened")

    def tombstone(self) -> None:
        """Delete the note, record that in the ledger, and add the note again."""
        patch = self._patch("delete")
        patch["baseRev"] = self.row["baseRev"]
        if self.store.apply_patches([patch], admit=self.admit)["conflicts"]:
            self._fail(CONFLICT_CODE, "the note changed before it could be deleted")
        self.ledger.mark_tombstoned(clearance_id=self.row["clearanceId"], now=self.now)
        self._record_again()

    def _record_again(self) -> None:
        patch = self._patch("add")
        patch["text"] = self.row["entryText"]
        try:
            report = self.store.apply_patches([patch], admit=self.admit)
        except Exception as error:
            self._settle("failed", f"recording it again failed: {error!r}", keep_pending=True)
            raise
        if report["conflicts"]:
            self._fail(CONFLICT_CODE, "its id is in use again", keep_pending=True)
        self._settle("done", "recorded again")

    def _patch(self, op: Literal["add", "delete"]) -> NotePatch:
        return {"op": op, "id": self.row["entryId"], "scope": self.row["scope"], "slug": self.row["slug"]}

    def _settle(self, to: Literal["done", "failed"], detail: str, *, keep_pending: bool = False) -> None:
        self.ledger.settle(
            clearance_id=self.row["clearanceId"],
            to=to,
            request_id=self.request_id,
            event_id=str(uuid.uuid4()),
            now=self.now,
            detail=detail,
            keep_pending=keep_pending,
        )

    def _fail(self, code: str, why: str, *, keep_pending: bool = False) -> NoReturn:
        self._settle("failed", why, keep_pending=keep_pending)
        raise OriginClearError(code, f"{why}; its text is kept on clearance {self.row['clearanceId']}")
