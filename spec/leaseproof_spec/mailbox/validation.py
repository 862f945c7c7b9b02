"""Which `peerMeta` records a store must accept, must refuse, or may treat either way."""

from collections.abc import Iterator

from leaseproof_spec.core.shapes import FLAG, WORD, one_of, optional, record, such_that
from leaseproof_spec.core.terms import Point, Reading
from leaseproof_spec.core.values import NON_FINITE, UNDEFINED, Record, Value, defined
from leaseproof_spec.mailbox.records import (
    MAILBOX_PEER_FROM_MODES,
    MAILBOX_PEER_NOTICE_STATES,
    MAILBOX_PEER_RECORD_KINDS,
)
from leaseproof_spec.mailbox.spec import terms

# "varies" lets a store tell the cases of one row apart, refusing NaN, say, and admitting 1.5.
UNKNOWN_KEY = terms.reading(
    "notice-unknown-key",
    "An unknown key inside notice",
    "refused | admitted! | varies!",
    caution="An unknown key inside notice is admitted, though the contract refuses unknown keys so that typos show.",
)
EMPTY_STRING = terms.reading("notice-empty-string", "An empty string inside notice", "refused | admitted | varies")
ODD_NUMBER = terms.reading(
    "notice-odd-number", "A negative, fractional or non-finite number inside notice", "refused | admitted | varies"
)
REF_SEQ_ZERO = terms.reading(
    "notice-ref-seq-zero", "A notice with refSeq 0, which no message has", "admitted | refused"
)

META_TEXTS = ("fromSession", "fromRoot", "senderKey", "fromScope", "gateReceiptId")
NOTICE_TEXTS = ("recipient", "dropReason", "detail", "target")
NOTICE_NUMBERS = ("refSeq", "finishedAt")


def _is_notice(notice: object) -> bool:
    # Whether the state fits the record's kind is the drain's business, not the store's.
    return (
        isinstance(notice, Record)
        and notice.get("state") in MAILBOX_PEER_NOTICE_STATES
        and all(isinstance(notice.get(key, ""), str) for key in NOTICE_TEXTS)
        and all(isinstance(n := notice.get(key, 0), int | float) or n in NON_FINITE for key in NOTICE_NUMBERS)
    )


_META = record(
    **dict.fromkeys(META_TEXTS, optional(WORD)),
    fromMode=optional(one_of(*MAILBOX_PEER_FROM_MODES)),
    kind=optional(one_of(*MAILBOX_PEER_RECORD_KINDS)),
    urgent=optional(FLAG),
    notice=optional(such_that("a notice", _is_notice)),
)


def _doubts(notice: Record) -> Iterator[Point]:
    for key, value in notice.items():
        if key in NOTICE_NUMBERS:
            if not isinstance(value, int) or value < 0:
                yield ODD_NUMBER
            elif key == "refSeq" and value == 0:
                yield REF_SEQ_ZERO
        elif key not in (*NOTICE_TEXTS, "state"):
            yield UNKNOWN_KEY
        elif value == "":
            yield EMPTY_STRING


def well_formed(reading: Reading, meta: Value) -> tuple[bool, ...]:
    """The answers that a store may give. A key whose value is `undefined` is absent, and so is such a `peerMeta`."""
    if meta is UNDEFINED:
        return (True,)
    meta = defined(meta)
    if not isinstance(meta, Record) or not _META.fits(meta):
        return (False,)
    notice = meta.get("notice")
    answers = {reading[doubt] for doubt in _doubts(notice)} if isinstance(notice, Record) else set()
    if "refused" in answers:
        return (False,)
    return (False, True) if "varies" in answers else (True,)
