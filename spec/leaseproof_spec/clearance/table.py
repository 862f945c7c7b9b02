"""The ledger's table of operations. The first argument of each names a control folder inside the scratch folder."""

from collections.abc import Iterator
from typing import TypeAlias

from leaseproof_spec.clearance import spec
from leaseproof_spec.clearance.records import ORIGIN_CLEARANCES_FILE
from leaseproof_spec.clearance.spec import Account, Event, Row
from leaseproof_spec.core.calls import Outcome, Raised, Stopped
from leaseproof_spec.core.contract import Context, Operations, Successor, UndefinedUseError, nothing
from leaseproof_spec.core.shapes import FLAG, TEXT, WORD, either, one_of, optional, record, such_that, whole
from leaseproof_spec.core.terms import Point, Step
from leaseproof_spec.core.values import FALSE, SURROGATE, TRUE, Frozen, Record, Value, strings_in

operations = Operations()

READ, OPEN = "readOriginClearances", "openOriginClearance"
MARK, SETTLE = "markOriginClearanceTombstoned", "settleOriginClearance"
READ_SPOILED, MARK_AND_READ = "readSpoiled", "markAndRead"
DAMAGE = ("garbage", "truncated", "empty", "nul-filled")
SPOILAGE = ("not-json", "null", "other-container", "rows-a-number", "row-a-number")
LONG_DETAIL = 60
"""A detail of more characters may be clipped in any way."""

NUL_TEXT = spec.terms.limit("nul-in-text", "NUL in a row or an event")
SURROGATE_TEXT = spec.terms.limit("surrogate-in-text", "A lone surrogate in a row or an event")

Folders: TypeAlias = Frozen[str, Account | None]
"""None is a corrupt ledger."""
Steps: TypeAlias = Iterator[Successor[Folders]]


def limits_of(value: Value) -> Iterator[Point]:
    for text in strings_in(value):
        if "\0" in text:
            yield NUL_TEXT
        if SURROGATE.search(text):
            yield SURROGATE_TEXT


def _is_json(value: object) -> bool:
    if isinstance(value, Record | tuple):
        return all(map(_is_json, value.values() if isinstance(value, Record) else value))
    return value in (None, TRUE, FALSE) or isinstance(value, str | int | float)


def _is_said(value: object) -> bool:
    return type(value) is str and value.strip(" \t\r\n\xa0\ufeff") != "" and not value.isspace()


SAID = such_that("a string that is not blank", _is_said, "a", "b")
_FOLDER = one_of("a", "b")
_ROW_FIELDS = {
    **dict.fromkeys(("clearanceId", "entryId"), SAID),
    **dict.fromkeys(("requestId", "reason"), either(SAID, one_of(""))),
    **dict.fromkeys(("scope", "slug", "baseRev"), WORD),
    "origin": such_that("a JSON object", lambda v: isinstance(v, Record) and _is_json(v), Record()),
    "at": whole(0),
    "entryText": TEXT,
}
_MARKING = record(clearanceId=SAID, now=whole(0))
_SETTLEMENT = record(
    clearanceId=SAID,
    to=one_of("done", "failed"),
    requestId=SAID,
    eventId=SAID,
    now=whole(0),
    detail=optional(WORD),
    keepPending=optional(FLAG),
)


def _refusal(seen: Outcome) -> Raised:
    """Any error will do."""
    return seen if isinstance(seen, Raised) else Raised(None)


# Reading. Rows may come in any order, and with further keys.


def _declared_row(row: Value, long_details: dict[Value, Value]) -> Value:
    if not isinstance(row, Record) or not isinstance(events := row.get("events"), tuple):
        return row
    kept = []
    for event in events:
        if isinstance(event, Record):
            event = event.only("eventId", "at", "to", "requestId", "detail")
            if event.get("eventId") in long_details and isinstance(event.get("detail"), str):
                event = event.put("detail", long_details[event["eventId"]])
        kept.append(event)
    return row.only(*_ROW_FIELDS, "status", "tombstonedAt").put("events", tuple(kept))


def _declared(rows: Value) -> Value:
    if not isinstance(rows, tuple):
        return rows
    ordered = sorted(rows, key=lambda row: str(row.get("clearanceId")) if isinstance(row, Record) else "")
    return tuple(_declared_row(row, {}) for row in ordered)


def _listed(row: Row) -> Record:
    events = tuple([Record(event.cargo, to=event.to, at=event.at) for event in row.events])
    listed = Record(row.cargo, status=row.status, events=events)
    return listed if row.tombstoned_at is None else listed.put("tombstonedAt", row.tombstoned_at)


def _rows(account: Account, seen: Outcome) -> Value:
    rows = tuple(map(_listed, sorted(account, key=lambda row: row.clearance_id)))
    details = {event.cargo["eventId"]: event.cargo.get("detail") for row in account for event in row.events}
    long = {key: detail for key, detail in details.items() if isinstance(detail, str) and len(detail) > LONG_DETAIL}
    viewed = _declared(seen) if long and isinstance(seen, tuple) else None
    is_clipped = isinstance(viewed, tuple) and tuple(_declared_row(row, dict(long)) for row in viewed) == rows
    return viewed if is_clipped else rows


@operations.add(READ, folder=_FOLDER, reach="function", view=_declared)
def read(folders: Folders, folder: str, context: Context) -> Successor[Folders]:
    account = folders.get(folder, ())
    if account is None:
        return Step(folders, _refusal(context.seen), spec.CORRUPT)
    tested = {
        spec.CUSTODY: bool(account),
        spec.VERBATIM: bool(account),
        spec.APPEND_ONLY: sum(len(row.events) for row in account) > 1,
        spec.DETACHED: context.call.scribble,
        spec.ISOLATED: len(folders) > 1,
    }
    return Step(
        folders, _rows(account, context.seen), spec.OPENS if account else spec.EMPTY, tuple(filter(tested.get, tested))
    )


# Writing.


def _write(folders: Folders, folder: str, command: spec.Command, context: Context) -> Successor[Folders]:
    account, seen = folders.get(folder, ()), context.seen
    if account is None:
        if not isinstance(seen, Raised | Stopped) and context.reading[spec.OVER_CORRUPT] != "throws":
            raise UndefinedUseError("the target has written to a corrupt ledger")
        return Step(folders, _refusal(seen), spec.CORRUPT)
    after, is_accepted, clause, _ = spec.step(context.reading, account, command)
    return Step(folders.put(folder, after) if after else folders, None if is_accepted else _refusal(seen), clause)


@operations.add(OPEN, folder=_FOLDER, row=record(**_ROW_FIELDS), reach="function", view=nothing)
def open_row(folders: Folders, folder: str, row: Record, context: Context) -> Steps:
    yield _write(folders, folder, spec.Open(Row(str(row["clearanceId"]), str(row["entryId"]), row)), context)
    if "" in (row["requestId"], row["reason"]):  # it may be refused, but never filled in
        yield Step(folders, _refusal(context.seen), spec.VERBATIM)


@operations.add(MARK, folder=_FOLDER, given=_MARKING, reach="function", view=nothing)
def mark(folders: Folders, folder: str, given: Record, context: Context) -> Successor[Folders]:
    assert isinstance(given["now"], int)
    return _write(folders, folder, spec.Mark(str(given["clearanceId"]), given["now"]), context)


@operations.add(SETTLE, folder=_FOLDER, given=_SETTLEMENT, reach="function", view=nothing)
def settle(folders: Folders, folder: str, given: Record, context: Context) -> Steps:
    assert isinstance(given["now"], int)
    event = Event(str(given["to"]), given["now"], given.only("eventId", "requestId", "detail"))
    command = spec.Settle(str(given["clearanceId"]), event, given.get("keepPending") is TRUE)
    yield (step := _write(folders, folder, command, context))
    if command.keep_pending and step.clause is spec.ONE_WINNER:
        yield step._replace(state=folders)  # an agreeing event that is not terminal need not be appended


# What the driver does around the ledger.


@operations.add(folder=_FOLDER, reach="script")
def copy_folder(folders: Folders, folder: str) -> Successor[Folders]:
    return Step(folders, None, spec.ON_DISK)


@operations.add(folder=_FOLDER, kind=one_of(*DAMAGE), reach="script")
def damage_file(folders: Folders, folder: str, kind: str, context: Context) -> Successor[Folders]:
    if context.seen == Record(wasJson=FALSE) and kind in ("truncated", "empty"):
        raise UndefinedUseError("the ledger is not one JSON value, so a shorter file may be a valid one")
    return Step(folders.put(folder, None), context.seen if isinstance(context.seen, Record) else Record(), spec.RETURNS)


@operations.add(folder=_FOLDER, kind=one_of(*SPOILAGE), reach="script", needs=READ_SPOILED, view=_declared)
def read_spoiled(folders: Folders, folder: str, kind: str, context: Context) -> Steps:
    """Reads a copy of the folder in which the file is damaged. The answer is false if it has no such part."""
    account = folders.get(folder, ())
    if account is None or context.seen is FALSE:
        whatever = _declared(context.seen) if isinstance(context.seen, tuple) else context.seen
        yield Step(folders, whatever, spec.RETURNS)
    else:
        yield Step(folders, _refusal(context.seen), spec.NEVER_LESS)
        yield Step(folders, _rows(account, context.seen), spec.NEVER_LESS)


@operations.add(folder=_FOLDER, given=_MARKING, reach="script", needs=MARK_AND_READ, view=nothing)
def mark_and_read(folders: Folders, folder: str, given: Record, context: Context) -> Successor[Folders]:
    """A mark whose `now` reads the ledger."""
    step = mark(folders, folder, given, context)
    return step._replace(also=(spec.LOCK_FREE,)) if step.state != folders else step


operations.constant("ORIGIN_CLEARANCES_FILE", ORIGIN_CLEARANCES_FILE, spec.FILE_NAME)
