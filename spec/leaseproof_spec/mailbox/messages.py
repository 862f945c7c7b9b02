"""Messages as they cross the interface: what `append` takes, and what `claimLease` gives."""

from typing import Any, NamedTuple, cast

from leaseproof_spec.authoring import ANYTHING, TEXT, Record, either, list_of, one_of, optional, record, whole
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, NON_FINITE, Value
from leaseproof_spec.mailbox.spec import Batch

FIELDS = {
    "from": optional(TEXT),
    "content": TEXT,
    "sentAt": either(whole(-MAX_SAFE_INTEGER), one_of(*NON_FINITE)),
    "hopChain": optional(list_of(TEXT)),
}


class Draft(NamedTuple):
    """A message that has no seq yet."""

    sent_at: int | None
    cargo: Record


def _draft(message: Record) -> Draft:
    sent_at = message["sentAt"]
    return Draft(sent_at if type(sent_at) is int else None, message)


# A forwarded message still has the seq that its first box gave it.
DRAFT = record(**FIELDS, peerMeta=ANYTHING, seq=optional(whole(1))).decoded(_draft)


def lease_of(batch: Batch) -> Record:
    # The seq goes first, where a reader looks for it.
    messages = tuple([Record({"seq": None, **message.cargo}, seq=message.seq) for message in batch])
    return Record(messages=messages, maxSeq=batch[-1].seq if batch else 0)


def declared_part(lease: Value) -> Value:
    """A result may carry keys beyond the declared ones, as TypeScript's types allow. A `peerMeta` may not."""
    messages: Any = lease.get("messages") if isinstance(lease, Record) else None
    if not isinstance(lease, Record) or not isinstance(messages, tuple):
        return lease
    declared = [each.only("seq", *FIELDS, "peerMeta") if isinstance(each, Record) else each for each in messages]
    return lease.only("maxSeq").put("messages", tuple(declared))


def claimed(lease: Record) -> list[Record]:
    """The messages in a claim's result, as far as it is well formed."""
    messages = cast(Record, declared_part(lease)).get("messages")
    return [each for each in messages if isinstance(each, Record)] if isinstance(messages, tuple) else []
