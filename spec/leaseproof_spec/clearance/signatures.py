"""The calls that a clearance trace may hold. The first argument names a control folder inside the scratch folder."""

from collections.abc import Mapping

from leaseproof_spec.shapes import FLAG, TEXT, WORD, Shape, one_of, optional, record, whole
from leaseproof_spec.values import FALSE, TRUE, Record, Value

READ, OPEN = "readOriginClearances", "openOriginClearance"
MARK, SETTLE = "markOriginClearanceTombstoned", "settleOriginClearance"
DAMAGE = ("garbage", "truncated", "empty", "nul-filled")
READ_SPOILED, MARK_AND_READ = "readSpoiled", "markAndRead"
SPOILAGE = ("not-json", "null", "other-container", "rows-a-number", "row-a-number")


def _is_json(value: Value) -> bool:
    if isinstance(value, Record | tuple):
        return all(map(_is_json, value.values() if isinstance(value, Record) else value))
    return value in (None, TRUE, FALSE) or isinstance(value, str | int | float)


_FOLDER = one_of("a", "b")
SAID = Shape(
    "a string that is not blank", lambda v: TEXT.fits(v) and v.strip(" \t\r\n\xa0\ufeff") != "" and not v.isspace()
)
_ROW = record(
    clearanceId=SAID,
    entryId=SAID,
    scope=WORD,
    slug=WORD,
    baseRev=WORD,
    origin=Shape("a JSON object", lambda v: isinstance(v, Record) and _is_json(v)),
    requestId=SAID,
    reason=SAID,
    at=whole(0),
    entryText=TEXT,
)
_SETTLEMENT = record(
    clearanceId=SAID,
    to=one_of("done", "failed"),
    requestId=SAID,
    eventId=SAID,
    now=whole(0),
    detail=optional(WORD),
    keepPending=optional(FLAG),
)

SIGNATURES: Mapping[str, tuple[Shape, ...]] = {
    READ: (_FOLDER,),
    OPEN: (_FOLDER, _ROW),
    MARK: (_FOLDER, record(clearanceId=SAID, now=whole(0))),
    SETTLE: (_FOLDER, _SETTLEMENT),
    "copyFolder": (_FOLDER,),
    "damageFile": (_FOLDER, one_of(*DAMAGE)),
    READ_SPOILED: (_FOLDER, one_of(*SPOILAGE)),
    MARK_AND_READ: (_FOLDER, record(clearanceId=SAID, now=whole(0))),
    "ORIGIN_CLEARANCES_FILE": (),
}
