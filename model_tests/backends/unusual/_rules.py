"""The mailbox's sequential rules, shared by the Python stores in this folder.

The state maps each box's address to that box as JSON text. Text is immutable, so a shallow copy of the state is a
snapshot, and nothing that a caller holds can alias what is stored. A store supplies `run`, which applies one operation.
"""

import json
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
Record = dict[str, Any]
Boxes = dict[str, str]


class Mailbox(ABC):
    cross_process_safe = False

    @abstractmethod
    def run(self, operation: Callable[[Boxes], Result]) -> Result:
        """Let the operation edit the state atomically, and return its result once that state is on disk."""

    def append(self, scope: str, handle: str, msg: Record) -> int:
        if "peerMeta" in msg and not fits(PEER_META, msg["peerMeta"]):
            raise InvalidPeerMetaError("peerMeta is malformed")

        def edit(box: Record) -> int:
            seq: int = box["lastSeq"] + 1
            box["lastSeq"] = seq
            box["messages"].append({**msg, "seq": seq})
            return seq

        return self.run_on_box(scope, handle, edit)

    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: float | None = None) -> Record | None:
        def edit(box: Record) -> Record | None:
            moment = time.time() * 1000 if now is None else now
            if not box["messages"] or (is_leased(box, moment) and not is_held_by(box, owner)):
                return None
            box["lease"] = {"owner": owner, "expiresAt": moment + ttl_ms, "maxSeq": box["lastSeq"]}
            return {"messages": box["messages"], "maxSeq": box["lastSeq"]}

        return self.run_on_box(scope, handle, edit)

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Record:
        def edit(box: Record) -> Record:
            if not is_held_by(box, owner):
                return {"acked": False}
            box["messages"] = [message for message in box["messages"] if message["seq"] > up_to_seq]
            if up_to_seq >= box["lease"]["maxSeq"]:
                box["lease"] = None
            return {"acked": True}

        return self.run_on_box(scope, handle, edit)

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        def edit(box: Record) -> None:
            if is_held_by(box, owner):
                box["lease"] = None

        self.run_on_box(scope, handle, edit)

    def peek_count(self, scope: str, handle: str) -> int:
        def count(box: Record) -> int:
            leased_through = box["lease"]["maxSeq"] if is_leased(box, time.time() * 1000) else 0
            return sum(message["seq"] > leased_through for message in box["messages"])

        return self.run_on_box(scope, handle, count)

    def drop(self, scope: str, handle: str) -> None:
        self.run(lambda boxes: boxes.pop(json.dumps([scope, handle]), None))

    def reap(self, scope: str, now: int, *, max_age_ms: float | None = None) -> int:
        def operation(boxes: Boxes) -> int:
            cleared = 0
            for address in [address for address in boxes if json.loads(address)[0] == scope]:
                box = json.loads(boxes[address])
                times = [message["sentAt"] for message in box["messages"]]
                has_known_age = bool(times) and all(map(math.isfinite, times))
                if max_age_ms is not None and has_known_age and now - max(times) > max_age_ms:
                    # lastSeq stays, or an old ack could delete a new message.
                    boxes[address] = json.dumps({**box, "messages": []})
                    cleared += 1
            return cleared

        return self.run(operation)

    def run_on_box(self, scope: str, handle: str, edit: Callable[[Record], Result]) -> Result:
        address = json.dumps([scope, handle])

        def operation(boxes: Boxes) -> Result:
            box = json.loads(boxes.get(address, '{"lastSeq": 0, "messages": [], "lease": null}'))
            result = edit(box)
            if box["lastSeq"] > 0:
                boxes[address] = json.dumps(box)
            return result

        return self.run(operation)


def is_leased(box: Record, now: float) -> bool:
    return box["lease"] is not None and now < box["lease"]["expiresAt"]


def is_held_by(box: Record, owner: str) -> bool:
    return box["lease"] is not None and box["lease"]["owner"] == owner


def changes_between(before: Boxes, after: Boxes) -> dict[str, str | None]:
    """Return the boxes that differ. A dropped box maps to None."""
    return {address: after.get(address) for address in before | after if before.get(address) != after.get(address)}


def with_changes(boxes: Boxes, changes: dict[str, str | None]) -> Boxes:
    return {address: box for address, box in {**boxes, **changes}.items() if box is not None}


class InvalidPeerMetaError(ValueError):
    code = "mailbox.invalid_peer_meta"


NOTICE = {
    "state": ("held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable"),
    **dict.fromkeys(("recipient", "dropReason", "detail", "target"), str),
    **dict.fromkeys(("refSeq", "finishedAt"), int),
}
PEER_META = {
    **dict.fromkeys(("fromSession", "fromRoot", "senderKey", "fromScope", "gateReceiptId"), str),
    "fromMode": ("bypass", "prompting"),
    "kind": ("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
    "urgent": bool,
    "notice": NOTICE,
}


def fits(rule: Any, value: Any) -> bool:
    if isinstance(rule, tuple):
        return value in rule
    if rule is int:
        return type(value) is int and value >= 0
    if not isinstance(rule, dict):
        return type(value) is rule and value != ""
    if not isinstance(value, dict) or (rule is NOTICE and "state" not in value):
        return False
    return all(key in rule and fits(rule[key], item) for key, item in value.items())
