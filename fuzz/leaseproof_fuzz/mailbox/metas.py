"""`peerMeta` records: valid ones, and each way to make one invalid. The spec decides which are in fact valid."""

from collections.abc import Callable, Iterator

from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.values import FALSE, MAX_SAFE_INTEGER, NON_FINITE, TRUE, UNDEFINED, Record, Value
from leaseproof_spec.mailbox.records import (
    MAILBOX_PEER_FROM_MODES,
    MAILBOX_PEER_NOTICE_STATES,
    MAILBOX_PEER_RECORD_KINDS,
)
from leaseproof_spec.mailbox.validation import META_TEXTS, NOTICE_NUMBERS, NOTICE_TEXTS

NOTICE = Record(state="held")
NUMBERS = (1, 7, 2**31, 1_400_000_000_123, MAX_SAFE_INTEGER)


def full(text: Callable[[], str]) -> Record:
    """Returns a valid record that has every field. Each free-text field gets its value from `text`."""
    notice = Record({key: text() for key in NOTICE_TEXTS}, state="dropped", refSeq=7, finishedAt=1_400_000_000_123)
    words = Record(fromMode="prompting", kind="delivery_notice", urgent=TRUE, notice=notice)
    return Record({key: text() for key in META_TEXTS}, **words)


def valid_edge_cases() -> Iterator[Value]:
    yield from (Record(), UNDEFINED, Record(urgent=FALSE), Record(urgent=TRUE), Record(notice=NOTICE))
    yield Record(dict.fromkeys((*META_TEXTS, "fromMode", "kind", "urgent", "notice"), UNDEFINED))
    yield Record(notice=Record(dict.fromkeys((*NOTICE_TEXTS, *NOTICE_NUMBERS), UNDEFINED), state="idle"))
    yield from (Record({key: " "}) for key in META_TEXTS)
    yield from (Record(fromMode=mode) for mode in MAILBOX_PEER_FROM_MODES)
    for kind in MAILBOX_PEER_RECORD_KINDS:
        yield from (Record(kind=kind), Record(kind=kind, urgent=TRUE, notice=NOTICE))
    for state in MAILBOX_PEER_NOTICE_STATES:
        yield from (Record(kind=kind, notice=Record(state=state)) for kind in ("idle_notice", "delivery_notice"))
    yield Record(notice=NOTICE.put("finishedAt", 0))
    yield from (Record(notice=NOTICE.put(key, number)) for key in NOTICE_NUMBERS for number in NUMBERS)


def unspecified() -> Iterator[Record]:
    """Yields records that a store may accept or refuse. The field in question is always inside `notice`."""
    odd = (0, -1, 1.5, 1_400_000_000_123.25, *NON_FINITE)
    yield from (Record(notice=NOTICE.put(key, number)) for key in NOTICE_NUMBERS for number in odd)
    yield from (Record(notice=NOTICE.put(key, "")) for key in NOTICE_TEXTS)
    yield from (Record(notice=NOTICE.put(key, value)) for key, value in (("extra", "x"), ("kind", 7)))


def _wrong_values(*valid: str) -> tuple[Value, ...]:
    """Returns a falsy and a truthy value of each wrong type. Given a field's valid words, it adds near misses."""
    values: list[Value] = [None, 0, 7, TRUE, FALSE, (), ("x",), Record()]
    if valid:
        word = valid[0]
        values += [word.upper(), word + " ", word[:-1], (word,), ",".join(valid), "x", "", "constructor"]
    return tuple(values)


def _invalid_fields() -> Iterator[tuple[str, Value]]:
    yield from ((key, value) for key in META_TEXTS for value in (*_wrong_values(), ""))
    yield from (("fromMode", value) for value in (*_wrong_values(*MAILBOX_PEER_FROM_MODES), "peer_message"))
    yield from (("kind", value) for value in (*_wrong_values(*MAILBOX_PEER_RECORD_KINDS), "bypass", "external"))
    yield from (("urgent", value) for value in (None, 0, 1, "", "true", (), Record()))
    yield from (("notice", value) for value in (*_wrong_values(), "", "held", (NOTICE,), Record(refSeq=1)))
    yield from (("notice", Record(state=value)) for value in (*_wrong_values(*MAILBOX_PEER_NOTICE_STATES), UNDEFINED))
    yield from (("notice", NOTICE.put(key, value)) for key in NOTICE_TEXTS for value in (None, 0, 7, TRUE, Record()))
    yield from (("notice", NOTICE.put(key, value)) for key in NOTICE_NUMBERS for value in (None, "1", "", TRUE, (1,)))
    unknown = (
        "extra",
        "",
        "FromSession",
        "from_session",
        "state",
        "from",
        "__proto__",
        "constructor",
        "toString",
        "_x",
    )
    yield from ((key, "x") for key in unknown)
    yield from (("extra", value) for value in (None, "", 0, FALSE, Record()))


INVALID_FIELDS = tuple(_invalid_fields())
NOT_RECORDS: tuple[Value, ...] = (None, "", "x", "{}", 0, 1, TRUE, FALSE, (), (Record(),), (("kind", "peer_message"),))
VALID_EDGE_CASES = tuple(valid_edge_cases())
UNSPECIFIED = tuple(unspecified())


def malformed() -> Iterator[Value]:
    yield from NOT_RECORDS
    yield from (Record({key: value}) for key, value in INVALID_FIELDS)


def valid(draw: Draw, text: Callable[[], str]) -> Value:
    if draw.one_in(3):
        return draw.pick(VALID_EDGE_CASES)
    meta = Record({key: text() or "x" for key in META_TEXTS if draw.one_in(3)})
    if draw.one_in(2):
        meta["kind"] = draw.pick(MAILBOX_PEER_RECORD_KINDS)
    if draw.one_in(3):
        meta["fromMode"] = draw.pick(MAILBOX_PEER_FROM_MODES)
    if draw.one_in(2):
        meta["urgent"] = draw.pick((TRUE, FALSE))
    if draw.one_in(2):
        notice = Record({key: text() or "x" for key in NOTICE_TEXTS if draw.one_in(3)})
        notice |= {key: draw.pick(NUMBERS) for key in NOTICE_NUMBERS if draw.one_in(2)}
        meta["notice"] = notice.put("state", draw.pick(MAILBOX_PEER_NOTICE_STATES))
    return meta


def invalid(draw: Draw, text: Callable[[], str]) -> Value:
    """Usually returns a record with one bad field, placed before or after some good ones.

    The position and the other fields vary because a validator may stop early, or check only some kinds of record.
    """
    if draw.one_in(6):
        return draw.pick(NOT_RECORDS + UNSPECIFIED)
    key, value = draw.pick(INVALID_FIELDS)
    rest = valid(draw, text)
    rest = rest.without(key) if isinstance(rest, Record) else Record()
    return rest.put(key, value) if draw.one_in(2) else Record({key: value} | rest)
