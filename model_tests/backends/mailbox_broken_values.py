"""Mailboxes with one fault each, in how they treat values, names and storage."""

import copy
import math
import re
import struct
import unicodedata
from typing import Any

from backends.catalog import breaks, breaks_by_export
from backends.mailbox_conforming import INVALID, Box, Message, Store
from leaseproof_reference.mailbox import MailboxStoreError, mailbox_cross_process_mount_verdict


@breaks("message.verbatim")
class StripsNul(Store):
    def stored(self, msg: Message) -> Message:
        return super().stored(msg) | {"content": msg["content"].replace("\0", "")}


@breaks("message.verbatim")
class ReplacesSurrogates(Store):
    def stored(self, msg: Message) -> Message:
        return super().stored(msg) | {"content": msg["content"].encode(errors="replace").decode()}


@breaks("message.verbatim")
class CutsLongContent(Store):
    def stored(self, msg: Message) -> Message:
        return super().stored(msg) | {"content": msg["content"][:65_535]}


@breaks("message.verbatim")
class SentAtAsSingleFloat(Store):
    def stored(self, msg: Message) -> Message:
        return super().stored(msg) | {"sentAt": struct.unpack("f", struct.pack("f", msg["sentAt"]))[0]}


@breaks("message.verbatim")
class HopsJoinedByComma(Store):
    def stored(self, msg: Message) -> Message:
        hops = msg.get("hopChain")
        return super().stored(msg) | ({"hopChain": ",".join(hops).split(",")} if hops else {})


class _AltersNoticeNumbers(Store):
    """It admits odd numbers inside a notice, and stores what `altered` makes of them."""

    options = {"notice-odd-number": "admitted"}  # noqa: RUF012

    def altered(self, key: str, number: float) -> float | None:
        raise NotImplementedError

    def stored(self, msg: Message) -> Message:
        kept = super().stored(msg)
        notice = kept.get("peerMeta", {}).get("notice", {})
        for key in notice.keys() & {"refSeq", "finishedAt"}:
            notice[key] = self.altered(key, notice[key])
        return kept


@breaks("message.verbatim")
class InfiniteFinishedAtBecomesNull(_AltersNoticeNumbers):
    def altered(self, key: str, number: float) -> float | None:
        return None if key == "finishedAt" and number == math.inf else number


@breaks("message.verbatim")
class FractionalRefSeqRounded(_AltersNoticeNumbers):
    options = {"notice-odd-number": "varies"}  # noqa: RUF012

    def altered(self, key: str, number: float) -> float | None:
        return round(number) if key == "refSeq" else number


@breaks("message.verbatim")
class NegativeRefSeqWraps(_AltersNoticeNumbers):
    def altered(self, key: str, number: float) -> float | None:
        return number % 2**32 if key == "refSeq" and -math.inf < number < 0 else number


@breaks("reap.by-age")
class InfiniteMaxAgeReapsEverything(Store):
    """It casts Infinity to a 64-bit integer, as x86 does."""

    def is_old(self, age: float, max_age: int) -> bool:
        return age > (max_age if math.isfinite(max_age) else -(2**63))


@breaks("claim.whole-batch")
class ForwardedSeqWins(Store):
    def stored(self, msg: Message) -> Message:
        return copy.deepcopy(msg)


@breaks("message.absent-stays-absent")
class EmptyHopChainDropped(Store):
    def stored(self, msg: Message) -> Message:
        return {key: value for key, value in super().stored(msg).items() if value != []}


@breaks("message.absent-stays-absent")
class AbsentFromBecomesNull(Store):
    def stored(self, msg: Message) -> Message:
        return {"from": None} | super().stored(msg)


@breaks("copy.arguments")
class SharesArguments(Store):
    def stored(self, msg: Message) -> Message:
        return {key: value for key, value in msg.items() if key != "seq"}


@breaks("copy.arguments")
class SharesNoticeOfArgument(Store):
    def stored(self, msg: Message) -> Message:
        return {key: copy.copy(value) for key, value in msg.items() if key != "seq"}


@breaks("copy.results")
class SharesResults(Store):
    def served(self, messages: list[Message]) -> list[Message]:
        return [dict(message) for message in messages]


@breaks("meta.refused")
class NoValidation(Store):
    def validate(self, meta: Any) -> None:
        pass


@breaks("meta.refused")
class NullMetaIsAbsent(Store):
    def validate(self, meta: Any) -> None:
        if meta is not None:
            super().validate(meta)


@breaks("meta.refused")
class UrgentMayBeANumber(Store):
    def validate(self, meta: Any) -> None:
        super().validate(meta | {"urgent": True} if isinstance(meta, dict) and meta.get("urgent") == 1 else meta)


@breaks("meta.refused")
class RefusesWithoutCode(Store):
    def validate(self, meta: Any) -> None:
        try:
            super().validate(meta)
        except MailboxStoreError as error:
            raise ValueError("bad peerMeta") from error


@breaks("meta.accepted")
class EnforcesKindPairing(Store):
    def validate(self, meta: Any) -> None:
        super().validate(meta)
        if meta.get("kind") == "idle_notice" and meta.get("notice", {}).get("state") == "denied":
            raise MailboxStoreError(INVALID, "not an idle state")


@breaks("refusal.no-side-effect")
class RefusalBurnsSeq(Store):
    def append(self, scope: str, handle: str, msg: Message) -> Any:
        try:
            return super().append(scope, handle, msg)
        except MailboxStoreError:
            self.box(scope, handle).high += 1
            raise


@breaks("tombstone.refuses")
class TombstoneIgnored(Store):
    def tombstone(self, scope: str, handle: str) -> None:
        pass


@breaks("tombstone.enqueue-only")
class TombstoneWipes(Store):
    def tombstone(self, scope: str, handle: str) -> None:
        super().tombstone(scope, handle)
        self.box(scope, handle).messages = []


@breaks("tombstone.one-recipient")
class TombstoneCoversScope(Store):
    def append(self, scope: str, handle: str, msg: Message) -> Any:
        if any(box.tombstoned for box in self.in_scope(scope)):
            self.tombstone(scope, handle)
        return super().append(scope, handle, msg)


@breaks("box.isolated")
class KeyJoinedByColon(Store):
    def key(self, scope: str, handle: str) -> Any:
        return f"{scope}:{handle}"


@breaks("box.isolated")
class KeyJoinedByNul(Store):
    def key(self, scope: str, handle: str) -> Any:
        return f"{scope}\0{handle}"


@breaks("box.isolated")
class HandlesFoldCase(Store):
    def key(self, scope: str, handle: str) -> Any:
        return scope, handle.lower()


@breaks("box.isolated")
class HandlesNormalised(Store):
    def key(self, scope: str, handle: str) -> Any:
        return scope, unicodedata.normalize("NFC", handle)


@breaks("box.isolated")
class HandlesCutAt63(Store):
    def key(self, scope: str, handle: str) -> Any:
        return scope, handle[:63]


@breaks("box.isolated")
class ReapByPrefix(Store):
    def in_scope(self, scope: str) -> list[Box]:
        return [box for box in self.boxes.values() if box.scope.startswith(scope)]


@breaks("box.isolated")
class ReapByLike(Store):
    def in_scope(self, scope: str) -> list[Box]:
        return [box for box in self.boxes.values() if re.fullmatch(re.escape(scope).replace("_", "."), box.scope)]


@breaks("reopen.keeps")
class HighWaterMarkNotSaved(Store):
    def __init__(self, boxes: dict[Any, Box]) -> None:
        super().__init__(boxes)
        for box in boxes.values():
            box.high = box.messages[-1]["seq"] if box.messages else 0


@breaks("reopen.keeps")
class LineSeparatorLosesRecord(Store):
    def __init__(self, boxes: dict[Any, Box]) -> None:
        super().__init__(boxes)
        for box in boxes.values():
            box.messages = [message for message in box.messages if "\u2028" not in message["content"]]


@breaks("call.returns")
class ThrowsOnWideTimes(Store):
    def stored(self, msg: Message) -> Message:
        if math.isfinite(msg["sentAt"]):
            struct.pack("i", msg["sentAt"])
        return super().stored(msg)


@breaks("call.returns")
class ThrowsOnUnknownBox(Store):
    def drop(self, scope: str, handle: str) -> None:
        del self.boxes[self.key(scope, handle)]


@breaks("mount.declaration")
class DeclaresSafetyInWords(Store):
    cross_process_safe = "yes"


@breaks("message.ordinary-size")
class RefusesContentOver255(Store):
    def append(self, scope: str, handle: str, msg: Message) -> Any:
        if len(msg["content"]) > 255:
            raise ValueError("too long for its column")
        return super().append(scope, handle, msg)


@breaks("box.isolated")
class NamesCutAt63Bytes(Store):
    def key(self, scope: str, handle: str) -> Any:
        return tuple(name.encode(errors="surrogatepass")[:63] for name in (scope, handle))


def _mounts_if_truthy(store: object) -> Any:
    return {"ok": True} if getattr(store, "cross_process_safe", None) else mailbox_cross_process_mount_verdict(store)


breaks_by_export("MountsIfTruthy", "mount.verdict", Store, mailbox_cross_process_mount_verdict=_mounts_if_truthy)
breaks_by_export("ReaderOnlyCopies", "helper.read-meta", Store, read_mailbox_peer_meta=copy.deepcopy)
breaks_by_export("CloneIsShallow", "helper.clone-meta", Store, clone_mailbox_peer_meta=copy.copy)
breaks_by_export("DetachIsShallow", "helper.detach", Store, detach_mailbox_message=copy.copy)
breaks_by_export("NewestIsTheLast", "helper.newest-sent-at", Store, newest_sent_at=lambda mail: mail[-1]["sentAt"])
breaks_by_export(
    "ErrorLosesMessage", "helper.error", Store, MailboxStoreError=lambda code, _: MailboxStoreError(code, "")
)
breaks_by_export("OneModeMissing", "helper.constants", Store, MAILBOX_PEER_FROM_MODES=("bypass",))
