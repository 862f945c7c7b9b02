"""`peerMeta` records: valid ones, and each way to spoil one. The spec, not this file, says which is which."""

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
    notice = Record({key: text() for key in NOTICE_TEXTS}, state="dropped", refSeq=7, finishedAt=1_400_000_000_123)
    words = Record(fromMode="prompting", kind="delivery_notice", urgent=TRUE, notice=notice)
    return Record({key: text() for key in META_TEXTS}, **words)


def barely_valid() -> Iterator[Value]:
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


def doubtful() -> Iterator[Record]:
    """What the contract leaves open, all of it inside `notice`."""
    odd = (0, -1, 1.5, 1_400_000_000_123.25, *NON_FINITE)
    yield from (Record(notice=NOTICE.put(key, number)) for key in NOTICE_NUMBERS for number in odd)
    yield from (Record(notice=NOTICE.put(key, "")) for key in NOTICE_TEXTS)
    yield from (Record(notice=NOTICE.put(key, value)) for key, value in (("extra", "x"), ("kind", 7)))


def _spoilers(*valid: str) -> tuple[Value, ...]:
    """Every other type, falsy and truthy, and near misses of the valid words."""
    misses = (miss for word in valid[:1] for miss in (word.upper(), word + " ", word[:-1], (word,), ",".join(valid)))
    return (None, 0, 7, TRUE, FALSE, (), ("x",), Record(), *misses, *(("x", "", "constructor") if valid else ()))


def _spoiled_fields() -> Iterator[tuple[str, Value]]:
    yield from ((key, value) for key in META_TEXTS for value in (*_spoilers(), ""))
    yield from (("fromMode", value) for value in (*_spoilers(*MAILBOX_PEER_FROM_MODES), "peer_message"))
    yield from (("kind", value) for value in (*_spoilers(*MAILBOX_PEER_RECORD_KINDS), "bypass", "external"))
    yield from (("urgent", value) for value in (None, 0, 1, "", "true", (), Record()))
    yield from (("notice", value) for value in (*_spoilers(), "", "held", (NOTICE,), Record(refSeq=1)))
    yield from (("notice", Record(state=value)) for value in (*_spoilers(*MAILBOX_PEER_NOTICE_STATES), UNDEFINED))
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


SPOILED_FIELDS = tuple(_spoiled_fields())
NOT_RECORDS: tuple[Value, ...] = (None, "", "x", "{}", 0, 1, TRUE, FALSE, (), (Record(),), (("kind", "peer_message"),))
BARELY_VALID = tuple(barely_valid())
DOUBTFUL = tuple(doubtful())


def malformed() -> Iterator[Value]:
    yield from NOT_RECORDS
    yield from (Record({key: value}) for key, value in SPOILED_FIELDS)


def valid(draw: Draw, text: Callable[[], str]) -> Value:
    if draw.one_in(3):
        return draw.pick(BARELY_VALID)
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


def spoiled(draw: Draw, text: Callable[[], str]) -> Value:
    """One bad field among good ones, before them or after: a validator may stop early, or check only some kinds."""
    if draw.one_in(6):
        return draw.pick(NOT_RECORDS + DOUBTFUL)
    key, value = draw.pick(SPOILED_FIELDS)
    rest = valid(draw, text)
    rest = rest.without(key) if isinstance(rest, Record) else Record()
    return rest.put(key, value) if draw.one_in(2) else Record({key: value} | rest)
