"""What every mailbox store shares: validation, copying, age and the mount verdict."""

import json
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, cast

from leaseproof_reference.formats import StoredDataError, decoding
from leaseproof_spec.mailbox.records import (
    MAILBOX_CROSS_PROCESS_UNSAFE_CODE,
    MAILBOX_INVALID_PEER_META_CODE,
    MAILBOX_PEER_FROM_MODES,
    MAILBOX_PEER_NOTICE_STATES,
    MAILBOX_PEER_RECORD_KINDS,
    MailboxAppendMessage,
    MailboxCrossProcessVerdict,
    MailboxMessage,
    MailboxPeerMeta,
)


class MailboxStoreError(Exception):
    """Branch on `code`, not on this class: other backends raise their own."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


_Rule = tuple[str, Callable[[Any], bool]]
"""What a field must be, in words and as a test."""
_TEXT: _Rule = ("a non-empty string", lambda value: isinstance(value, str) and value != "")
_COUNT: _Rule = (
    "a whole number, 0 or more",
    lambda value: type(value) in (int, float) and value >= 0 and value % 1 == 0,
)


def _among(words: tuple[str, ...]) -> _Rule:
    return f"one of {', '.join(words)}", lambda value: isinstance(value, str) and value in words


_META_RULES: Mapping[str, _Rule] = {
    "fromSession": _TEXT,
    "fromRoot": _TEXT,
    "fromMode": _among(MAILBOX_PEER_FROM_MODES),
    "senderKey": _TEXT,
    "kind": _among(MAILBOX_PEER_RECORD_KINDS),
    "fromScope": _TEXT,
    "gateReceiptId": _TEXT,
    "notice": ("a dict with a state", lambda value: isinstance(value, dict) and "state" in value),
    "urgent": ("True or False", lambda value: isinstance(value, bool)),
}
_NOTICE_RULES: Mapping[str, _Rule] = {
    "state": _among(MAILBOX_PEER_NOTICE_STATES),
    "refSeq": _COUNT,
    "recipient": _TEXT,
    "dropReason": _TEXT,
    "finishedAt": _COUNT,
    "detail": _TEXT,
    "target": _TEXT,
}


def _enforce(rules: Mapping[str, _Rule], record: object, where: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise MailboxStoreError(MAILBOX_INVALID_PEER_META_CODE, f"{where} must be a dict")
    for key, value in record.items():
        if key not in rules:
            raise MailboxStoreError(MAILBOX_INVALID_PEER_META_CODE, f"{where} has an unknown key {key!r}")
        wanted, holds = rules[key]
        if not holds(value):
            raise MailboxStoreError(MAILBOX_INVALID_PEER_META_CODE, f"{where}.{key} must be {wanted}")
    return dict(record)


def _checked_meta(raw: object) -> MailboxPeerMeta:
    meta = _enforce(_META_RULES, raw, "peerMeta")
    if "notice" in meta:
        meta["notice"] = _enforce(_NOTICE_RULES, meta["notice"], "peerMeta.notice")
    return cast(MailboxPeerMeta, meta)


def read_mailbox_peer_meta(raw: object) -> MailboxPeerMeta | None:
    """A validated copy. Here None stands for an absent record; under a message's `peerMeta` key it is malformed."""
    return None if raw is None else _checked_meta(raw)


def clone_mailbox_peer_meta(meta: MailboxPeerMeta | None) -> MailboxPeerMeta | None:
    return None if meta is None else _cloned(meta)


def _cloned(meta: MailboxPeerMeta) -> MailboxPeerMeta:
    copy = meta.copy()
    if "notice" in copy:
        copy["notice"] = copy["notice"].copy()
    return copy


def detach_mailbox_message(message: MailboxMessage) -> MailboxMessage:
    copy = message.copy()
    if "hopChain" in copy:
        copy["hopChain"] = list(copy["hopChain"])
    if "peerMeta" in copy:
        copy["peerMeta"] = _cloned(copy["peerMeta"])
    return copy


def accept_message(msg: MailboxAppendMessage) -> MailboxAppendMessage:
    """The declared fields, validated and copied. A wrong type is refused now, before it can block a box."""
    kept = MailboxAppendMessage(content=msg["content"], sentAt=msg["sentAt"])
    if "peerMeta" in msg:
        kept["peerMeta"] = _checked_meta(msg["peerMeta"])
    if "from" in msg:
        kept["from"] = msg["from"]
    if "hopChain" in msg:
        if not isinstance(msg["hopChain"], list | tuple):
            raise TypeError("hopChain must be a list of strings")
        kept["hopChain"] = list(msg["hopChain"])
    if not all(isinstance(text, str) for text in (kept["content"], kept.get("from", ""), *kept.get("hopChain", ()))):
        raise TypeError("content, from and each hop of hopChain must be strings")
    if isinstance(kept["sentAt"], bool) or not isinstance(kept["sentAt"], int | float):
        raise TypeError("sentAt must be a number of milliseconds")
    return kept


def load_messages(where: object, records: Iterable[str | bytes], first_seq: int) -> list[MailboxMessage]:
    """Parse and check a box's stored messages. Their seqs have no gaps, since mail only leaves from the front."""
    messages: list[MailboxMessage] = []
    with decoding(where):
        for seq, data in enumerate(records, first_seq):
            record = json.loads(data)
            if record.get("seq", seq) != seq:
                raise StoredDataError(f"{where} is damaged: message {seq} is missing")
            try:
                messages.append({"seq": seq, **accept_message(record)})
            except MailboxStoreError as error:
                raise StoredDataError(f"{where} is damaged: {error}") from error
    return messages


def newest_sent_at(messages: Iterable[MailboxAppendMessage]) -> float | None:
    """None when the age is unknown: there is no message, or one has a non-finite `sentAt`."""
    times = [message["sentAt"] for message in messages]
    return max(times) if times and all(map(math.isfinite, times)) else None


def mailbox_cross_process_mount_verdict(store: object) -> MailboxCrossProcessVerdict:
    declared = getattr(store, "cross_process_safe", None)
    if declared is True:
        return {"ok": True}
    if declared is None:
        reason = "the store does not declare cross_process_safe"
    elif declared is False:
        reason = "the store declares that it works within one process only"
    else:
        reason = f"cross_process_safe must be True or False, not {declared!r}"
    return {"ok": False, "code": MAILBOX_CROSS_PROCESS_UNSAFE_CODE, "reason": reason}


def is_stale(messages: Sequence[MailboxMessage], now: int, max_age_ms: int) -> bool:
    """Whether there is mail, and all of it is too old. We look at the newest first, which usually decides it."""
    times = (message["sentAt"] for message in reversed(messages))
    return bool(messages) and all(math.isfinite(time) and now - time > max_age_ms for time in times)
