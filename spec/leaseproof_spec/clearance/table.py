"""The ledger's table of operations. The first argument of each names a control folder inside the scratch folder."""

from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

from leaseproof_spec.authoring import (
    ANY,
    ANY_ERROR,
    FLAG,
    TEXT,
    WORD,
    Binding,
    Clause,
    Contract,
    Free,
    Frozen,
    Key,
    Point,
    Raised,
    Reading,
    Record,
    Situation,
    Step,
    Undefined,
    any_text,
    either,
    free,
    nothing,
    one_of,
    optional,
    record,
    such_that,
    whole,
    with_other_keys,
)
from leaseproof_spec.clearance import spec
from leaseproof_spec.clearance.records import ORIGIN_CLEARANCES_FILE
from leaseproof_spec.clearance.spec import Account, Event, Row
from leaseproof_spec.core.calls import Outcome, Stopped
from leaseproof_spec.core.values import FALSE, SURROGATE, TRUE, Value, strings_in

READ, OPEN = "readOriginClearances", "openOriginClearance"
MARK, SETTLE = "markOriginClearanceTombstoned", "settleOriginClearance"
READ_SPOILED, MARK_AND_READ = "readSpoiled", "markAndRead"
DAMAGE = ("garbage", "truncated", "empty", "nul-filled")
SPOILAGE = ("not-json", "null", "other-container", "rows-a-number", "row-a-number")
LONG_DETAIL = 60
"""A detail of more characters may be clipped in any way."""

NUL_TEXT = spec.terms.limit("nul-in-text", "NUL in a row or an event")
SURROGATE_TEXT = spec.terms.limit("surrogate-in-text", "A lone surrogate in a row or an event")

Ledger: TypeAlias = Account | None
"""None is a corrupt ledger."""
Folders: TypeAlias = Frozen[str, Ledger]
Steps: TypeAlias = list[Step[Any, Any]]

# Arguments. A search of every trace tries two clearances of one entry.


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


class Marking(NamedTuple):
    clearance_id: str
    now: int


class Settlement(NamedTuple):
    clearance_id: str
    event: Event
    keep_pending: bool


def _settlement(given: Any) -> Settlement:
    event = Event(given["to"], given["now"], given.only("eventId", "requestId", "detail"))
    return Settlement(given["clearanceId"], event, given.get("keepPending") is TRUE)


_A_ROW = {"entryId": "e", "requestId": "r", "reason": "why", "scope": "s", "slug": "a", "baseRev": "1", "origin": {}}
_ROW = (
    record(**_ROW_FIELDS)
    .decoded(lambda row: Row(row["clearanceId"], row["entryId"], row))
    .carrying("entryText")
    .trying(*[{"clearanceId": name, **_A_ROW, "at": 1, "entryText": "text"} for name in "cd"])
)
UNDER_FAULTS = {
    OPEN: [
        ({"clearanceId": name, **_A_ROW, "entryId": entry, "at": 1, "entryText": "text"},)
        for name, entry in zip("cdvwxyz", "eevwxyz", strict=True)
    ]
}
"""After a fault there must be a write that succeeds in any state, so there are rows for further entries too."""
_MARKING = (
    record(clearanceId=SAID, now=whole(0))
    .decoded(lambda given: Marking(given["clearanceId"], given["now"]))
    .trying(*[{"clearanceId": name, "now": now} for name in "cd" for now in (2, 3)])
)
_SETTLEMENT = (
    record(
        clearanceId=SAID,
        to=one_of("done", "failed"),
        requestId=SAID,
        eventId=SAID,
        now=whole(0),
        detail=optional(WORD),
        keepPending=optional(FLAG),
    )
    .decoded(_settlement)
    .carrying("detail", "eventId")
    .trying(
        *[
            {
                "clearanceId": name,
                "to": to,
                "requestId": "r",
                "eventId": f"{name}{number}",
                "now": 5,
                "keepPending": keep,
            }
            for name in "cd"
            for number, (to, keep) in enumerate([("done", False), ("failed", False), ("failed", True)])
        ]
    )
)

# Answers. Rows may come in any order, and with further keys.


def _declared_row(row: Value) -> Value:
    if not isinstance(row, Record) or not isinstance(events := row.get("events"), tuple):
        return row
    keys = ("eventId", "at", "to", "requestId", "detail")
    declared = tuple(event.only(*keys) if isinstance(event, Record) else event for event in events)
    return row.only(*_ROW_FIELDS, "status", "tombstonedAt").put("events", declared)


def _declared_rows(rows: Value) -> Value:
    if not isinstance(rows, tuple):
        return rows
    ordered = sorted(rows, key=lambda row: str(row.get("clearanceId")) if isinstance(row, Record) else "")
    return tuple(map(_declared_row, ordered))


def _listed_event(event: Event) -> Record:
    listed = Record(event.cargo, to=event.to, at=event.at)
    detail = listed.get("detail")
    return listed.put("detail", any_text(detail)) if isinstance(detail, str) and len(detail) > LONG_DETAIL else listed


def _listed_row(row: Row) -> Record:
    listed = Record(row.cargo, status=row.status, events=tuple(map(_listed_event, row.events)))
    return listed if row.tombstoned_at is None else listed.put("tombstonedAt", row.tombstoned_at)


def _rows(situation: Situation, step: Step[Ledger, Any], folders: Folders) -> Outcome:
    if type(step.outcome) is not tuple:
        return step.outcome  # type: ignore[no-any-return]
    return tuple(map(_listed_row, sorted(step.outcome, key=lambda row: row.clearance_id)))


def _nothing_or_error(situation: Situation, step: Step[Ledger, Any], folders: Folders) -> Outcome:
    if isinstance(step.outcome, Raised):
        return step.outcome
    return None if step.outcome else ANY_ERROR


def _tested_by_read(situation: Situation, step: Step[Ledger, Any]) -> tuple[Clause, ...]:
    account = situation.part
    if account is None:
        return ()
    tested = {
        spec.CUSTODY: bool(account),
        spec.VERBATIM: bool(account),
        spec.APPEND_ONLY: sum(len(row.events) for row in account) > 1,
        spec.DETACHED: situation.call.scribble,
        spec.ISOLATED: len(situation.state) > 1,
    }
    return tuple(clause for clause, is_tested in tested.items() if is_tested)


def _tested_by_reading_inside(situation: Situation, step: Step[Ledger, Any]) -> tuple[Clause, ...]:
    return (spec.LOCK_FREE,) if step.state != situation.part else ()


def _require_sound(situation: Situation) -> None:
    if situation.part is None:
        raise Undefined("the ledger is corrupt")


def _put(folders: Folders, ledger: Ledger, folder: str) -> Folders:
    return folders.without(folder) if ledger == () else folders.put(folder, ledger)


_IN_FOLDER = Binding(reach="function", key=Key({"folder": _FOLDER}, lambda folders, name: folders.get(name, ()), _put))
_READING = _IN_FOLDER.but(answer=_rows, view=_declared_rows)
_WRITING = _IN_FOLDER.but(answer=_nothing_or_error, view=nothing)
_BY_DRIVER = _IN_FOLDER.but(reach="script")

clearance = Contract(spec.terms, start=Folders(), binding=_IN_FOLDER.but(requires=_require_sound), checks_steps=False)

# A corrupt ledger. Every call on one throws, unless the backend is one whose writes go ahead.


def _may_go_ahead(situation: Situation) -> list[bool]:
    return [situation.part is None and situation.reading[spec.OVER_CORRUPT] != "throws"]


def _went_ahead(situation: Situation, seen: Outcome) -> list[bool]:
    return [False] if isinstance(seen, Raised | Stopped) else _may_go_ahead(situation)


_GOES_AHEAD = Free(_may_go_ahead, _went_ahead)


def _on_corrupt(goes_ahead: bool = False) -> Steps:
    if goes_ahead:
        raise Undefined("the target has written to a corrupt ledger")
    return [Step(None, ANY_ERROR, spec.CORRUPT)]


# The ledger's functions.


@clearance.operation(_READING.but(name=READ, also=_tested_by_read))
def read(ledger: Ledger) -> Steps:
    return _on_corrupt() if ledger is None else [spec.read(ledger)]


@clearance.operation(_WRITING.but(name=OPEN), row=_ROW, goes_ahead=_GOES_AHEAD)
def open_row(ledger: Ledger, row: Row, goes_ahead: bool = False) -> Steps:
    if ledger is None:
        return _on_corrupt(goes_ahead)
    return spec.ways_to_open(ledger, row)


@clearance.operation(_WRITING.but(name=MARK), marking=_MARKING, goes_ahead=_GOES_AHEAD)
def mark(ledger: Ledger, marking: Marking, goes_ahead: bool = False, *, reading: Reading) -> Steps:
    return _on_corrupt(goes_ahead) if ledger is None else [spec.mark(reading, ledger, *marking)]


@clearance.operation(_WRITING.but(name=SETTLE), settlement=_SETTLEMENT, goes_ahead=_GOES_AHEAD)
def settle(ledger: Ledger, settlement: Settlement, goes_ahead: bool = False, *, reading: Reading) -> Steps:
    if ledger is None:
        return _on_corrupt(goes_ahead)
    return spec.ways_to_settle(reading, ledger, *settlement)


# What the driver does around the ledger.


@clearance.operation(_BY_DRIVER)
def copy_folder(ledger: Ledger) -> Step[Ledger, None]:
    return Step(ledger, None, spec.ON_DISK)


@clearance.operation(
    _BY_DRIVER,
    kind=one_of(*DAMAGE).trying(),
    was_json=free(True, infer=lambda situation, seen: [seen != Record(wasJson=FALSE)]),
)
def damage_file(ledger: Ledger, kind: str, was_json: bool) -> Step[Ledger, Record]:
    if kind in ("truncated", "empty") and not was_json:
        raise Undefined("the ledger is not one JSON value, so a shorter file may be a valid one")
    return Step(None, with_other_keys({}), spec.RETURNS)


@clearance.operation(_READING.but(reach="script", needs=READ_SPOILED), kind=one_of(*SPOILAGE).trying("not-json"))
def read_spoiled(ledger: Ledger, kind: str) -> Steps:
    """Reads a copy of the folder in which the file is damaged. The answer is false if the file has no such part."""
    if ledger is None:
        return [Step(None, ANY_ERROR, spec.RETURNS), Step(None, ANY, spec.RETURNS)]
    return [
        Step(ledger, ANY_ERROR, spec.NEVER_LESS),
        Step(ledger, spec.read(ledger).outcome, spec.NEVER_LESS),
        Step(ledger, FALSE, spec.RETURNS),
    ]


@clearance.operation(
    _WRITING.but(reach="script", needs=MARK_AND_READ, also=_tested_by_reading_inside),
    marking=_MARKING,
    goes_ahead=_GOES_AHEAD,
)
def mark_and_read(ledger: Ledger, marking: Marking, goes_ahead: bool = False, *, reading: Reading) -> Steps:
    """A mark whose `now` reads the ledger."""
    return mark(ledger, marking, goes_ahead, reading=reading)


clearance.constant("ORIGIN_CLEARANCES_FILE", ORIGIN_CLEARANCES_FILE, spec.FILE_NAME)
