"""The rules about messages that both Python mailboxes share."""

import json
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

Record = dict[str, Any]
Checks = dict[str, Callable[[Any], bool]]


class InvalidPeerMeta(ValueError):
    code = "mailbox.invalid_peer_meta"


def _is_text(value: Any) -> bool:
    return isinstance(value, str) and value != ""


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def _one_of(*words: str) -> Callable[[Any], bool]:
    return lambda value: value in words


def _fits(value: Any, checks: Checks) -> bool:
    return isinstance(value, dict) and all(key in checks and checks[key](item) for key, item in value.items())


_NOTICE: Checks = {
    "state": _one_of("held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable"),
    "refSeq": lambda value: _is_finite(value) and value > 0 and value % 1 == 0,
    "finishedAt": lambda value: _is_finite(value) and value >= 0 and value % 1 == 0,
    **dict.fromkeys(["recipient", "dropReason", "detail", "target"], _is_text),
}
_PEER_META: Checks = {
    "fromMode": _one_of("bypass", "prompting"),
    "kind": _one_of("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
    "notice": lambda value: _fits(value, _NOTICE) and "state" in value,
    "urgent": lambda value: isinstance(value, bool),
    **dict.fromkeys(["fromSession", "fromRoot", "senderKey", "fromScope", "gateReceiptId"], _is_text),
}


def encode(message: Record) -> str:
    """Checks a message and gives it as ASCII JSON, in which NUL and lone surrogates are safe to store."""
    if "peerMeta" in message and not _fits(message["peerMeta"], _PEER_META):
        raise InvalidPeerMeta("peerMeta is malformed")
    fields = ("from", "content", "sentAt", "hopChain", "peerMeta")
    return json.dumps({field: message[field] for field in fields if field in message})


def leased_batch(rows: Iterable[tuple[int, str]]) -> Record:
    messages = [{**json.loads(body), "seq": seq} for seq, body in rows]
    return {"messages": messages, "maxSeq": messages[-1]["seq"]}


def is_too_old(sent_times: list[float], now: float, max_age_ms: float) -> bool:
    if not sent_times or not all(map(math.isfinite, sent_times)):
        return False
    return now - max(sent_times) > max_age_ms


def wall_clock() -> int:
    return time.time_ns() // 1_000_000
