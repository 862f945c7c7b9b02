"""The held queue.

One re-entrant lock covers each call and its callbacks. So a callback may call back in, and a timer's thread waits its
turn; a callback must not wait for another thread that uses the queue. An entry leaves before anyone is told.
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
    handle: object = None


@dataclass(eq=False)
class _Held:
    entry: PeerHeldEntry
    released_by: PeerHeldSettleReason | None = None
    timer: _Timer | None = None
    injecting: bool = False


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
        self._shut = False

    def configure(self, *, sink: PeerHeldQueueSink, dialog_expiry_ms: int | None) -> None:
        with self._lock:
            self._sink, self._expiry_ms, self._attached, self._shut = sink, dialog_expiry_ms, True, False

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
            while seq not in self._held and (oldest := self._crowded_out()):
                self._leave(oldest, "expired", "evicted")
            if seq in self._held:
                return
            held = self._held[seq] = _Held({**deepcopy(entry), "heldAt": self._clock.now(), "released": False})
            self._decisions.pop(seq, None)
            self._arm(held)
            self._tell("on_held", held, len(self._held), entry["cause"], False)
            if self._has(held):
                self._tell("receipt", held, "held")
            if self._has(held) and (self._shut or len(self._held) > self._cap):
                self._leave(held, "expired", "shutdown" if self._shut else "evicted")

    def rejudge(self, *, first: Callable[[PeerHeldEntry], bool] = lambda entry: False) -> RejudgeCounts:
        """Oldest first. `first` is no part of the contract: the drain picks the urgent entries with it."""
        counts: RejudgeCounts = {"released": 0, "refused": 0, "held": 0}
        with self._lock:
            in_turn = sorted(self._held.values(), key=lambda held: not first(held.entry))
            for held in filter(self._has, in_turn):
                answer = self._judge(held)
                if not self._has(held):
                    continue
                if answer["verdict"] == "refuse":
                    counts["refused"] += 1
                    self._leave(held, "refused", "rejudge")
                elif answer["verdict"] == "accept" or held.released_by:
                    counts["released"] += 1
                    self._release(held, held.released_by or "rejudge")
                else:
                    counts["held"] += 1
                    self._move_cause(held, answer)
        return counts

    def reconcile(self, present: Set[int]) -> int:
        retired = 0
        with self._lock:
            for held in self._each():
                if held.entry["seq"] not in present:
                    retired += 1
                    self._leave(held, "expired", "superseded")
        return retired

    def settle(self, seq: int, decision: Literal["approve", "deny", "cancel"]) -> PeerHeldSettleOutcome:
        if decision not in ("approve", "deny", "cancel"):
            raise ValueError(f"a decision is approve, deny or cancel, not {decision!r}")
        with self._lock:
            held = self._held.get(seq)
            if held is None or not self._has(held):
                return "gone"
            if decision == "deny":
                self._leave(held, "denied", "denied")
                return "denied"
            if decision == "cancel":
                self._leave(held, "expired", "cancelled")
                return "expired"
            refused = self._judge(held)["verdict"] == "refuse"
            if not self._has(held):
                return "gone"
            if refused:
                self._leave(held, "refused", "rejudge")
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
            self._shut = True
            for held in self._each():
                self._leave(held, "expired", "shutdown")

    def decisions(self) -> Mapping[int, PeerHeldSettlement]:
        with self._lock:
            return dict(self._decisions)

    def forget_decisions(self, seqs: Iterable[int]) -> None:
        with self._lock:
            for seq in tuple(seqs):
                self._decisions.pop(seq, None)

    def abandon(self) -> None:
        """What a crash does: everything goes, and nobody is told."""
        with self._lock:
            for held in self._held.values():
                self._disarm(held)
            self._held.clear()
            self._decisions.clear()

    def _has(self, held: _Held) -> bool:
        """Any callback may have settled it. While it is being injected, only that injection's end can."""
        return self._held.get(held.entry["seq"]) is held and not held.injecting

    def _each(self) -> Iterable[_Held]:
        return filter(self._has, tuple(self._held.values()))

    def _crowded_out(self) -> _Held | None:
        return next(filter(self._has, self._held.values()), None) if len(self._held) >= self._cap else None

    def _judge(self, held: _Held) -> CrossSessionInboundVerdict:
        assert self._sink
        answer = self._sink.judge(_copy(held.entry))
        if answer["verdict"] not in ("accept", "refuse", "hold"):
            raise ValueError(f"a verdict is accept, refuse or hold, not {answer['verdict']!r}")
        return answer

    def _move_cause(self, held: _Held, answer: CrossSessionInboundVerdict) -> None:
        old, new = held.entry["cause"], answer["cause"]
        if new != old:
            held.entry["cause"] = new
            if old not in REVIEW_CAUSES or new not in REVIEW_CAUSES:
                self._arm(held)
            self._tell("on_held", held, len(self._held), new, True)

    def _release(self, held: _Held, by: PeerHeldSettleReason) -> PeerHeldSettleOutcome:
        self._disarm(held)
        held.released_by, held.entry["released"] = by, True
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
        if self._has(held):
            if outcome == "dropped":
                self._leave(held, "dropped", "inject_failed")
            elif outcome == "delivered":
                self._leave(held, "delivered", by)
            elif self._shut:
                self._leave(held, "expired", "shutdown")
                return "expired"
        return outcome

    def _leave(self, held: _Held, settlement: PeerHeldSettlement, reason: PeerHeldSettleReason) -> None:
        self._disarm(held)
        del self._held[held.entry["seq"]]
        if reason != "superseded":
            self._decisions[held.entry["seq"]] = settlement
            if len(self._decisions) > PEER_HELD_DECISION_MEMORY:
                del self._decisions[next(iter(self._decisions))]
        self._tell("on_settled", held, settlement, reason, len(self._held))
        if reason != "superseded":
            self._tell("receipt", held, settlement)

    def _tell(self, listener: str, held: _Held, *args: Any) -> None:
        """A listener's failure must not cost the next entry its receipt, so it is logged and goes no further."""
        if callback := getattr(self._sink, listener, None):
            try:
                callback(_copy(held.entry), *args)
            except Exception:
                _log.exception("the sink's %s failed for seq %s", listener, held.entry["seq"])

    def _arm(self, held: _Held) -> None:
        self._disarm(held)
        if self._expiry_ms is not None and held.entry["cause"] in REVIEW_CAUSES:
            self._wait(held, self._expiry_ms)

    def _wait(self, held: _Held, ms: int) -> None:
        timer = held.timer = _Timer()

        def ring() -> None:
            with self._lock:
                if held.timer is not timer:  # cleared while this thread waited for the lock
                    return
                if ms > _LONGEST_TIMER_MS:
                    self._wait(held, ms - _LONGEST_TIMER_MS)
                else:
                    self._leave(held, "expired", "deadline")

        timer.handle = self._clock.set_timeout(ring, min(ms, _LONGEST_TIMER_MS))

    def _disarm(self, held: _Held) -> None:
        timer, held.timer = held.timer, None
        if timer:
            self._clock.clear_timeout(timer.handle)


def _copy(entry: PeerHeldEntry) -> PeerHeldEntry:
    return deepcopy(entry) if "hopChain" in entry or "peerMeta" in entry else entry.copy()


def create_peer_held_queue(key: str, *, cap: int | None = None, clock: PeerClock | None = None) -> PeerHeldQueue:
    return HeldQueue(key, cap, clock)
