"""The held queue's records and interfaces, as a Python backend sees them."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Final, Literal, NotRequired, Protocol, TypedDict, get_args

from leaseproof_spec.mailbox.records import MailboxPeerMeta

CrossSessionHoldCause = Literal["mode-mismatch", "no-mode-asserted", "explicit-setting"]
PeerInboundHoldCause = Literal[CrossSessionHoldCause, "rate_limited"]
PeerHeldSettlement = Literal["expired", "delivered", "refused", "denied", "dropped"]
PeerDeliveryReceiptState = Literal["held", PeerHeldSettlement]
PeerHeldSettleReason = Literal[
    "evicted", "deadline", "shutdown", "rejudge", "approved", "denied", "cancelled", "inject_failed", "superseded"
]
PeerHeldSettleOutcome = Literal[
    "gone", "delivered", "released_pending", "dropped", "dropped_by_policy", "denied", "expired"
]

CAUSES: Final[tuple[str, ...]] = get_args(CrossSessionHoldCause)
REVIEW_CAUSES: Final = ("mode-mismatch", "no-mode-asserted")


class CrossSessionInboundVerdict(TypedDict):
    verdict: Literal["accept", "refuse", "hold"]
    cause: NotRequired[CrossSessionHoldCause]


_Sender = TypedDict("_Sender", {"from": str}, total=False)


class PeerHeldDraft(_Sender):
    """What `hold` takes."""

    seq: int
    box: str
    content: str
    sentAt: float
    hopChain: NotRequired[list[str]]
    peerMeta: NotRequired[MailboxPeerMeta]
    cause: CrossSessionHoldCause


class PeerHeldEntry(PeerHeldDraft):
    heldAt: int
    released: NotRequired[bool]


class RejudgeCounts(TypedDict):
    released: int
    refused: int
    held: int


class PeerClock(Protocol):
    def now(self) -> int: ...
    def set_timeout(self, fn: Callable[[], None], ms: int) -> object: ...
    def clear_timeout(self, handle: object) -> None: ...


class PeerHeldQueueSink(Protocol):
    """Three more members are optional, and may be missing or None.

    - `inject(entry)`, which returns None or "deferred"
    - `on_held(entry, held_count, cause, reannounce)`
    - `on_settled(entry, settlement, reason, held_count)`
    """

    def judge(self, entry: PeerHeldEntry) -> CrossSessionInboundVerdict: ...
    def receipt(self, entry: PeerHeldEntry, state: PeerDeliveryReceiptState) -> None: ...


class PeerHeldQueueConfig(TypedDict):
    """The keywords of `configure`."""

    sink: PeerHeldQueueSink
    dialog_expiry_ms: int | None


class PeerHeldQueue(Protocol):
    key: str

    def configure(self, *, sink: PeerHeldQueueSink, dialog_expiry_ms: int | None) -> None: ...
    def detach_leg(self) -> None: ...
    def configured(self) -> bool: ...
    def hold(self, entry: PeerHeldDraft) -> None: ...
    def rejudge(self) -> RejudgeCounts: ...
    def reconcile(self, present: Set[int]) -> int: ...
    def settle(self, seq: int, decision: Literal["approve", "deny", "cancel"]) -> PeerHeldSettleOutcome: ...
    def list(self) -> Sequence[PeerHeldEntry]: ...
    def size(self) -> int: ...
    def shutdown(self) -> None: ...
    def decisions(self) -> Mapping[int, PeerHeldSettlement]: ...
    def forget_decisions(self, seqs: Iterable[int]) -> None: ...
