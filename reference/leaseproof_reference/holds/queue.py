"""The queue of messages that are held until a reviewer or a policy decides on them.

One re-entrant lock covers each call and its callbacks. So a callback may call back in, and a timer's thread waits its
turn; a callback must not wait for another thread that uses the queue. An entry is removed before the sink is
told that it has been settled.
"""

import logging
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Final, Literal

from leaseproof_reference.clock import RealClock
from leaseproof_spec.holds.records import (
    REVIEW_CAUSES,
    CrossSessionInboundVerdict,
    PeerClock,
    PeerHeldDraft,
    PeerHeldEntry,
    PeerHeldQueue,
    PeerHeldQueueSink,
    PeerHeldSettlement,
    PeerHeldSettleOutcome,
    PeerHeldSettleReason,
    RejudgeCounts,
)

PEER_HELD_DECISION_MEMORY: Final = 400
DEFAULT_CAP: Final = 100
real_peer_clock: Final[PeerClock] = RealClock()

_LONGEST_TIMER_MS = 2**31 - 1  # a clock backed by a 32-bit timer fires at once beyond this
_log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Timer:
    """Stands for one timer, even before the clock has given its handle."""

    handle: object = None


@dataclass(eq=False)
class _Held:
    entry: PeerHeldEntry
    released_by: PeerHeldSettleReason | None = None
    """Why it was released, if it has been and is waiting to be delivered."""
    timer: _Timer | None = None
    injecting: bool = False
    """Whether the sink's `inject` is running for it."""


class HeldQueue:
    def __init__(self, key: str, cap: int | None, clock: PeerClock | None) -> None:
        if cap is not None and cap < 0:
            raise ValueError(f"cap must be 0 or more, not {cap}")
        self.key = key
        self._cap = DEFAULT_CAP if cap is None else cap
        self._clock = real_peer_clock if clock is None else clock
        self._lock = threading.RLock()
        self._held: dict[int, _Held] = {}
        self._decisions: dict[int, PeerHeldSettlement] = {}
        self._sink: PeerHeldQueueSink | None = None
        self._expiry_ms: int | None = None
        self._attached = False
        self._is_shut_down = False

    def configure(self, *, sink: PeerHeldQueueSink, dialog_expiry_ms: int | None) -> None:
        with self._lock:
            self._sink = sink
            self._expiry_ms = dialog_expiry_ms
            self._attached = True
            self._is_shut_down = False

    def detach_leg(self) -> None:
        with self._lock:
            self._attached = False

    def configured(self) -> bool:
        return self._sink is not None

    def hold(self, entry: PeerHeldDraft) -> None:
        with self._lock:
            if self._sink is None:
                raise RuntimeError("configure the queue before holding: it could not tell the sender")
            seq = entry["seq"]
            while seq not in self._held and (oldest := self._entry_to_evict()):
                self._remove(oldest, "expired", "evicted")
            if seq in self._held:
                return
            held = _Held({**deepcopy(entry), "heldAt": self._clock.now(), "released": False})
            self._held[seq] = held
            self._decisions.pop(seq, None)
            self._start_timer(held)
            self._notify("on_held", held, len(self._held), entry["cause"], False)
            if self._can_settle(held):
                self._notify("receipt", held, "held")
            if self._can_settle(held) and (self._is_shut_down or len(self._held) > self._cap):
                self._remove(held, "expired", "shutdown" if self._is_shut_down else "evicted")

    def rejudge(self, *, first: Callable[[PeerHeldEntry], bool] = lambda entry: False) -> RejudgeCounts:
        """Judge every entry again, oldest first.

        The entries that `first` picks go ahead of the rest. That is our own addition, for the drain's urgent messages.
        """
        counts: RejudgeCounts = {"released": 0, "refused": 0, "held": 0}
        with self._lock:
            in_turn = sorted(self._held.values(), key=lambda held: not first(held.entry))
            for held in filter(self._can_settle, in_turn):
                answer = self._judge(held)
                if not self._can_settle(held):
                    continue
                if answer["verdict"] == "refuse":
                    counts["refused"] += 1
                    self._remove(held, "refused", "rejudge")
                elif answer["verdict"] == "accept" or held.released_by:
                    counts["released"] += 1
                    self._release(held, held.released_by or "rejudge")
                else:
                    counts["held"] += 1
                    self._change_cause(held, answer)
        return counts

    def reconcile(self, present: Set[int]) -> int:
        retired = 0
        with self._lock:
            for held in self._unsettled():
                if held.entry["seq"] not in present:
                    retired += 1
                    self._remove(held, "expired", "superseded")
        return retired

    def settle(self, seq: int, decision: Literal["approve", "deny", "cancel"]) -> PeerHeldSettleOutcome:
        if decision not in ("approve", "deny", "cancel"):
            raise ValueError(f"a decision is approve, deny or cancel, not {decision!r}")
        with self._lock:
            held = self._held.get(seq)
            if held is None or not self._can_settle(held):
                return "gone"
            if decision == "deny":
                self._remove(held, "denied", "denied")
                return "denied"
            if decision == "cancel":
                self._remove(held, "expired", "cancelled")
                return "expired"
            refused = self._judge(held)["verdict"] == "refuse"
            if not self._can_settle(held):
                return "gone"
            if refused:
                self._remove(held, "refused", "rejudge")
                return "dropped_by_policy"
            return self._release(held, "approved")

    def list(self) -> Sequence[PeerHeldEntry]:
        with self._lock:
            return [_copy(held.entry) for held in self._held.values()]

    def size(self) -> int:
        return len(self._held)

    def shutdown(self) -> None:
        """Until the next `configure`, whatever is held expires at once."""
        with self._lock:
            self._is_shut_down = True
            for held in self._unsettled():
                self._remove(held, "expired", "shutdown")

    def decisions(self) -> Mapping[int, PeerHeldSettlement]:
        with self._lock:
            return dict(self._decisions)

    def forget_decisions(self, seqs: Iterable[int]) -> None:
        with self._lock:
            for seq in tuple(seqs):
                self._decisions.pop(seq, None)

    def abandon(self) -> None:
        """Forget everything and tell nobody, as a crash would."""
        with self._lock:
            for held in self._held.values():
                self._cancel_timer(held)
            self._held.clear()
            self._decisions.clear()

    def _can_settle(self, held: _Held) -> bool:
        """Whether the entry is still held, and is not being injected. Ask after any callback, which may settle it."""
        return self._held.get(held.entry["seq"]) is held and not held.injecting

    def _unsettled(self) -> Iterable[_Held]:
        """The entries, skipping each that a callback settles before its turn."""
        return filter(self._can_settle, tuple(self._held.values()))

    def _entry_to_evict(self) -> _Held | None:
        """The oldest entry, if the queue is full."""
        return next(filter(self._can_settle, self._held.values()), None) if len(self._held) >= self._cap else None

    def _judge(self, held: _Held) -> CrossSessionInboundVerdict:
        assert self._sink
        answer = self._sink.judge(_copy(held.entry))
        if answer["verdict"] not in ("accept", "refuse", "hold"):
            raise ValueError(f"a verdict is accept, refuse or hold, not {answer['verdict']!r}")
        return answer

    def _change_cause(self, held: _Held, answer: CrossSessionInboundVerdict) -> None:
        old, new = held.entry["cause"], answer["cause"]
        if new != old:
            held.entry["cause"] = new
            # A deadline runs on only from one cause for review to another.
            if old not in REVIEW_CAUSES or new not in REVIEW_CAUSES:
                self._start_timer(held)
            self._notify("on_held", held, len(self._held), new, True)

    def _release(self, held: _Held, by: PeerHeldSettleReason) -> PeerHeldSettleOutcome:
        """Try to deliver the entry. If the sink cannot take it now, it stays, and the next `rejudge` tries again."""
        self._cancel_timer(held)
        held.released_by = by
        held.entry["released"] = True
        inject = getattr(self._sink, "inject", None) if self._attached else None
        if inject is None:
            return "released_pending"
        held.injecting = True
        try:
            outcome: PeerHeldSettleOutcome = (
                "released_pending" if inject(_copy(held.entry)) == "deferred" else "delivered"
            )
        except Exception:
            outcome = "dropped"
        finally:
            held.injecting = False
        if self._can_settle(held):
            if outcome == "dropped":
                self._remove(held, "dropped", "inject_failed")
            elif outcome == "delivered":
                self._remove(held, "delivered", by)
            elif self._is_shut_down:
                self._remove(held, "expired", "shutdown")
                return "expired"
        return outcome

    def _remove(self, held: _Held, settlement: PeerHeldSettlement, reason: PeerHeldSettleReason) -> None:
        self._cancel_timer(held)
        del self._held[held.entry["seq"]]
        if reason != "superseded":
            self._decisions[held.entry["seq"]] = settlement
            if len(self._decisions) > PEER_HELD_DECISION_MEMORY:
                del self._decisions[next(iter(self._decisions))]
        self._notify("on_settled", held, settlement, reason, len(self._held))
        if reason != "superseded":
            self._notify("receipt", held, settlement)

    def _notify(self, listener: str, held: _Held, *args: Any) -> None:
        """A listener's failure must not cost the next entry its receipt, so it is logged and goes no further."""
        if callback := getattr(self._sink, listener, None):
            try:
                callback(_copy(held.entry), *args)
            except Exception:
                _log.exception("the sink's %s failed for seq %s", listener, held.entry["seq"])

    def _start_timer(self, held: _Held) -> None:
        self._cancel_timer(held)
        if self._expiry_ms is not None and held.entry["cause"] in REVIEW_CAUSES:
            self._expire_after(held, self._expiry_ms)

    def _expire_after(self, held: _Held, ms: int) -> None:
        """Expire the entry after this long."""
        timer = _Timer()
        held.timer = timer

        def ring() -> None:
            with self._lock:
                if held.timer is not timer:  # cleared while this thread waited for the lock
                    return
                if ms > _LONGEST_TIMER_MS:
                    self._expire_after(held, ms - _LONGEST_TIMER_MS)
                else:
                    self._remove(held, "expired", "deadline")

        timer.handle = self._clock.set_timeout(ring, min(ms, _LONGEST_TIMER_MS))

    def _cancel_timer(self, held: _Held) -> None:
        timer, held.timer = held.timer, None
        if timer:
            self._clock.clear_timeout(timer.handle)


def _copy(entry: PeerHeldEntry) -> PeerHeldEntry:
    """Only `hopChain` and `peerMeta` are nested, and a shallow copy is much faster."""
    return deepcopy(entry) if "hopChain" in entry or "peerMeta" in entry else entry.copy()


def create_peer_held_queue(key: str, *, cap: int | None = None, clock: PeerClock | None = None) -> PeerHeldQueue:
    return HeldQueue(key, cap, clock)
