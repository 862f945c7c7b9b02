"""The contract's free functions and constants. A backend need not export them; those that it does are checked.

The driver overwrites an argument before it reads the result, so a shared part shows. No result is null.
"""

from collections.abc import Callable, Iterator, Sequence

from leaseproof_spec.core.calls import Outcome, Raised
from leaseproof_spec.core.contract import Context
from leaseproof_spec.core.shapes import ANYTHING, TEXT, Shape, list_of, one_of, record, such_that, whole
from leaseproof_spec.core.terms import Step, reference_reading
from leaseproof_spec.core.values import FALSE, NON_FINITE, TRUE, UNDEFINED, Record, Value
from leaseproof_spec.mailbox import records, spec
from leaseproof_spec.mailbox.table import FIELDS, Steps, World, operations
from leaseproof_spec.mailbox.validation import well_formed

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


def _helper(
    name: str, clause_name: str, promise: str, *shapes: Shape, view: Callable[[Value], Value] | None = None
) -> Callable[[Callable[..., Iterator[Outcome]]], None]:
    """Decorates a function from the context and the arguments to the permitted outcomes."""
    clause = spec.clause(clause_name, promise)
    spec.terms.only_with(name, clause)

    def add(outcomes: Callable[..., Iterator[Outcome]]) -> None:
        def step(world: World, *args: Value, context: Context) -> Steps:
            return (Step(world, outcome, clause) for outcome in outcomes(context, *args))

        parameters = dict(zip(("first", "second"), shapes, strict=False))
        operations.add(name, reach="script", needs=name, view=view, **parameters)(step)

    return add


def _with_any_reason(verdict: Value) -> Value:
    if not isinstance(verdict, Record):
        return verdict
    has_reason = "code" in verdict and type(verdict.get("reason")) is str and verdict["reason"]
    return verdict.only("ok", "code").put("reason", _A_REASON) if has_reason else verdict.only("ok", "code")


@_helper(
    "mailboxCrossProcessMountVerdict",
    "mount.verdict",
    "Only crossProcessSafe: true mounts; all else is refused with a reason.",
    ANYTHING,
    view=_with_any_reason,
)
def mount_verdict(context: Context, declared: Value) -> Iterator[Outcome]:
    refusal = Record(ok=FALSE, code=records.MAILBOX_CROSS_PROCESS_UNSAFE_CODE, reason=_A_REASON)
    yield Record(ok=TRUE) if spec.mounts(declared) else refusal


@_helper(
    "readMailboxPeerMeta",
    "helper.read-meta",
    "readMailboxPeerMeta refuses what append refuses, and copies the rest.",
    ANYTHING,
)
def read_meta(context: Context, meta: Value) -> Iterator[Outcome]:
    refusal = Raised(records.MAILBOX_INVALID_PEER_META_CODE)
    # `meta` is None for undefined too, so only the call says whether it was null.
    if context.call.args == (None,):
        yield refusal
        if context.capabilities.has(DISTINGUISHES_NULL):
            return
    for is_valid in well_formed(context.reading, UNDEFINED if meta is None else meta):
        yield meta if is_valid else refusal


@_helper(
    "cloneMailboxPeerMeta",
    "helper.clone-meta",
    "cloneMailboxPeerMeta returns a detached copy, and absent stays absent.",
    _META,
)
def clone_meta(context: Context, meta: Value) -> Iterator[Outcome]:
    yield meta


@_helper("detachMailboxMessage", "helper.detach", "detachMailboxMessage returns a copy that shares nothing.", _STORED)
def detach(context: Context, message: Value) -> Iterator[Outcome]:
    yield message


@_helper(
    "newestSentAt",
    "helper.newest-sent-at",
    "newestSentAt is the greatest sentAt, or undefined if one is non-finite.",
    list_of(_STORED, least=1),
)
def newest_sent_at(context: Context, messages: Sequence[records.MailboxMessage]) -> Iterator[Outcome]:
    times = [message["sentAt"] for message in messages]
    yield None if set(times) & set(NON_FINITE) else max(times)


@_helper(
    "MailboxStoreError",
    "helper.error",
    "A MailboxStoreError is an error that carries its code and its message.",
    one_of(*_CODES),
    TEXT,
)
def error(context: Context, code: str, message: str) -> Iterator[Outcome]:
    yield Record(isError=TRUE, code=code, message=message)


_HAVE_THEIR_VALUES = spec.clause("helper.constants", "The exported constants have their declared values.")
spec.terms.only_with(" or ".join(CONSTANTS), _HAVE_THEIR_VALUES)
for _name, _value in CONSTANTS.items():
    operations.constant(_name, _value, _HAVE_THEIR_VALUES)
