"""The contract's free functions and constants. A backend need not export them; those that it does are checked.

The driver overwrites an argument before it reads the result, so a shared part shows. No result is null.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

from leaseproof_spec.authoring import (
    ANYTHING,
    NO_STATE,
    TEXT,
    Binding,
    Clause,
    Free,
    Raised,
    Record,
    Situation,
    Step,
    list_of,
    one_of,
    record,
    such_that,
    whole,
)
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import FALSE, NON_FINITE, TRUE, UNDEFINED, Value
from leaseproof_spec.mailbox import records, spec
from leaseproof_spec.mailbox.messages import FIELDS
from leaseproof_spec.mailbox.table import mailbox
from leaseproof_spec.mailbox.validation import well_formed

Answer: TypeAlias = Step[None, Any]

CONSTANTS = {name: value for name, value in vars(records).items() if name.startswith("MAILBOX_")}
_CODES = [code for name, code in CONSTANTS.items() if name.endswith("_CODE")]
_A_REASON = "(any non-empty text)"

_REFERENCE = reference_reading(spec.terms.points)
_META = such_that(
    "a valid peerMeta",
    lambda v: ANYTHING.fits(v) and well_formed(_REFERENCE, v) == (True,),  # type: ignore[arg-type]
    UNDEFINED,
    Record(),
    Record(urgent=FALSE, notice=Record(state="held")),
)
_STORED = record(**FIELDS, peerMeta=_META, seq=whole(1))
DISTINGUISHES_NULL = "distinguishesNull"
"""The capability of a target whose language has both null and undefined. Python has only None."""


def _helper(export: str, name: str, promise: str) -> tuple[Binding, Clause]:
    clause = spec.clause(name, promise)
    spec.terms.only_with(export, clause)
    return Binding(export, "script", needs=export, key=NO_STATE), clause


_MOUNT_VERDICT, MOUNTS = _helper(
    "mailboxCrossProcessMountVerdict",
    "mount.verdict",
    "Only crossProcessSafe: true mounts; all else is refused with a reason.",
)
_READ_META, READS = _helper(
    "readMailboxPeerMeta", "helper.read-meta", "readMailboxPeerMeta refuses what append refuses, and copies the rest."
)
_CLONE_META, CLONES = _helper(
    "cloneMailboxPeerMeta",
    "helper.clone-meta",
    "cloneMailboxPeerMeta returns a detached copy, and absent stays absent.",
)
_DETACH, DETACHES = _helper(
    "detachMailboxMessage", "helper.detach", "detachMailboxMessage returns a copy that shares nothing."
)
_NEWEST, IS_NEWEST = _helper(
    "newestSentAt", "helper.newest-sent-at", "newestSentAt is the greatest sentAt, or undefined if one is non-finite."
)
_ERROR, IS_ERROR = _helper(
    "MailboxStoreError", "helper.error", "A MailboxStoreError is an error that carries its code and its message."
)
_HAVE_THEIR_VALUES = spec.clause("helper.constants", "The exported constants have their declared values.")
spec.terms.only_with(" or ".join(CONSTANTS), _HAVE_THEIR_VALUES)


def _with_any_reason(verdict: Value) -> Value:
    if not isinstance(verdict, Record):
        return verdict
    has_reason = "code" in verdict and type(verdict.get("reason")) is str and verdict["reason"]
    return verdict.only("ok", "code").put("reason", _A_REASON) if has_reason else verdict.only("ok", "code")


@mailbox.operation(_MOUNT_VERDICT.but(view=_with_any_reason), declared=ANYTHING)
def mount_verdict(_: None, declared: Value) -> Answer:
    refusal = Record(ok=FALSE, code=records.MAILBOX_CROSS_PROCESS_UNSAFE_CODE, reason=_A_REASON)
    return Step(None, Record(ok=TRUE) if spec.mounts(declared) else refusal, MOUNTS)


def _is_readable(situation: Situation) -> Sequence[bool]:
    """Null is malformed, but a language with one word for null and undefined may take it for an absent one."""
    meta = situation.call.args[0] if situation.call.args else UNDEFINED
    if meta is None and not situation.capabilities.has(DISTINGUISHES_NULL):
        return (False, True)
    return well_formed(situation.reading, meta)


@mailbox.operation(_READ_META, meta=ANYTHING, is_valid=Free(_is_readable))
def read_meta(_: None, meta: Value, is_valid: bool) -> Answer:
    return Step(None, meta if is_valid else Raised(records.MAILBOX_INVALID_PEER_META_CODE), READS)


@mailbox.operation(_CLONE_META, meta=_META)
def clone_meta(_: None, meta: Value) -> Answer:
    return Step(None, meta, CLONES)


@mailbox.operation(_DETACH, message=_STORED)
def detach(_: None, message: Value) -> Answer:
    return Step(None, message, DETACHES)


@mailbox.operation(_NEWEST, messages=list_of(_STORED, least=1))
def newest_sent_at(_: None, messages: Sequence[records.MailboxMessage]) -> Answer:
    times = [message["sentAt"] for message in messages]
    return Step(None, None if set(times) & set(NON_FINITE) else max(times), IS_NEWEST)


@mailbox.operation(_ERROR, code=one_of(*_CODES), message=TEXT)
def error(_: None, code: str, message: str) -> Answer:
    return Step(None, Record(isError=TRUE, code=code, message=message), IS_ERROR)


for _name, _value in CONSTANTS.items():
    mailbox.constant(_name, _value, _HAVE_THEIR_VALUES)
