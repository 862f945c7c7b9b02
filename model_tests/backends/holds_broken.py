"""Held queues with one fault each."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from backends.catalog import breaks, breaks_by_export
from backends.holds_conforming import Held, Queue
from leaseproof_reference.clock import RealClock


@breaks("hold.parks")
class NoHeldReceipt(Queue):
    def receipt(self, held: Held, word: str) -> None:
        if word != "held":
            super().receipt(held, word)


@breaks("hold.evicts-oldest")
class EvictsNewest(Queue):
    def victim(self) -> Held | None:
        return super().victim() and self.held[-1]


@breaks("hold.evicts-oldest")
class EvictsLowestSeq(Queue):
    def victim(self) -> Held | None:
        return super().victim() and min(self.held, key=lambda held: held.seq)


@breaks("hold.evicts-oldest")
class HoldsOneTooMany(Queue):
    def victim(self) -> Held | None:
        return self.held[0] if len(self.held) > self.cap else None


@breaks("entry.verbatim")
class DropsEmptyHopChain(Queue):
    def hold(self, entry: dict[str, Any]) -> None:
        super().hold({key: value for key, value in entry.items() if value != []})


@breaks("queue.lists")
class SizeSkipsReleased(Queue):
    def size(self) -> int:
        return sum(not held.by for held in self.held)


@breaks("announce.count")
class AnnouncesTheCap(Queue):
    def announce(self, held: Held, count: int, *, again: bool) -> None:
        super().announce(held, self.cap, again=again)


@breaks("deadline.fires")
class DeadlineOneLate(Queue):
    def arm(self, held: Held, start: int) -> None:
        super().arm(held, start + 1)


@breaks("deadline.fires")
class ZeroExpiryIsNever(Queue):
    def expires(self, held: Held) -> bool:
        return bool(self.expiry) and super().expires(held)


@breaks("deadline.review-only")
class EveryCauseExpires(Queue):
    def expires(self, held: Held) -> bool:
        return True


@breaks("deadline.cleared")
class OldTimerHitsNewEntry(Queue):
    def leave(self, held: Held, word: str, reason: str) -> None:
        held.timer = None
        super().leave(held, word, reason)

    def ring(self, held: Held) -> None:
        for same in [other for other in self.held if other.seq == held.seq]:
            super().ring(same)


@breaks("deadline.not-when-released")
class ReleasedStillExpires(Queue):
    def park(self, held: Held, by: str) -> None:
        timer, held.timer = held.timer, None
        super().park(held, by)
        held.timer = timer


@breaks("rejudge.delivers")
class RejudgeSkipsEverySecond(Queue):
    def in_turn(self) -> list[Held]:
        return self.held


@breaks("rejudge.refuses")
class NoReceiptForRefusal(Queue):
    def receipt(self, held: Held, word: str) -> None:
        if word != "refused":
            super().receipt(held, word)


@breaks("rejudge.reannounces")
class CauseMovesSilently(Queue):
    def announce(self, held: Held, count: int, *, again: bool) -> None:
        if not again:
            super().announce(held, count, again=again)


@breaks("rejudge.counts")
class RefusalsUncounted(Queue):
    def rejudge(self) -> dict[str, int]:
        return super().rejudge() | {"refused": 0}


@breaks("settle.approve")
class ApprovalNeedsAccept(Queue):
    def approve(self, held: Held) -> str:
        return "gone" if self.sink.judge(held.entry)["verdict"] == "hold" else super().approve(held)


@breaks("settle.refusal-wins")
class ApprovesWithoutRejudging(Queue):
    def approve(self, held: Held) -> str:
        return {"delivered": "delivered", "failed": "dropped"}.get(self.release(held, "approved"), "released_pending")


@breaks("settle.deny")
class DenySaysRefused(Queue):
    def receipt(self, held: Held, word: str) -> None:
        super().receipt(held, "refused" if word == "denied" else word)


@breaks("settle.cancel")
class CancelDenies(Queue):
    def settle(self, seq: int, decision: str) -> str:
        return super().settle(seq, "deny" if decision == "cancel" else decision)


@breaks("settle.gone")
class GoneRepeatsDecision(Queue):
    def settle(self, seq: int, decision: str) -> str:
        return self.decided.get(seq) or super().settle(seq, decision)


@breaks("release.parks")
class ParkedIsUnmarked(Queue):
    def list(self) -> Any:
        return [held.entry | {"released": False} for held in self.held]


@breaks("release.deferred")
class DeferredCountsAsDelivered(Queue):
    def configure(self, config: dict[str, Any]) -> None:
        super().configure(config)
        if lane := self.lane:
            self.lane = lambda entry: lane(entry) and None


@breaks("release.flushes")
class NeverFlushes(Queue):
    def judge(self, held: Held) -> str:
        waits = held.by and self.lane and self.sink.judge(held.entry)["verdict"] == "hold" and held.by == "approved"
        return "held" if waits else super().judge(held)


@breaks("release.in-order")
class FlushesNewestFirst(Queue):
    def in_turn(self) -> list[Held]:
        return self.held[::-1]


@breaks("release.inject-fails")
class FailedInjectStaysHeld(Queue):
    def leave(self, held: Held, word: str, reason: str) -> None:
        if reason != "inject_failed":
            super().leave(held, word, reason)


@breaks("bind.replaces")
class KeepsFirstSink(Queue):
    def configure(self, config: dict[str, Any]) -> None:
        super().configure(config | {"sink": self.sink or config["sink"]})


@breaks("bind.replaces")
class DetachEditsTheSink(Queue):
    def detach_leg(self) -> None:
        self.lane = self.sink.inject = None


@breaks("bind.detach")
class DetachDoesNothing(Queue):
    def detach_leg(self) -> None:
        pass


@breaks("bind.detach")
class DetachStopsTimers(Queue):
    def detach_leg(self) -> None:
        super().detach_leg()
        for held in self.held:
            self.disarm(held)


@breaks("bind.configured")
class ConfiguredMeansLive(Queue):
    def configured(self) -> bool:
        return self.lane is not None


@breaks("reconcile.retires")
class ReconcileCountsSurvivors(Queue):
    def reconcile(self, present: set[int]) -> int:
        super().reconcile(present)
        return len(self.held)


@breaks("reconcile.quiet")
class SupersededGetsReceipt(Queue):
    def leave(self, held: Held, word: str, reason: str) -> None:
        if reason == "superseded":
            self.receipt(held, word)
        super().leave(held, word, reason)


@breaks("reconcile.quiet")
class SupersededLeavesDecision(Queue):
    def leave(self, held: Held, word: str, reason: str) -> None:
        super().leave(held, word, reason)
        if reason == "superseded":
            self.remember(held.seq, word)


@breaks("shutdown.expires")
class ShutdownSparesReleased(Queue):
    def shutdown(self) -> None:
        for held in [held for held in self.held if not held.by]:
            self.leave(held, "expired", "shutdown")


@breaks("decisions.recorded")
class DecisionsDieWithRun(Queue):
    def detach_leg(self) -> None:
        super().detach_leg()
        self.decided.clear()


@breaks("decisions.forget")
class ForgetReadsTwice(Queue):
    def forget_decisions(self, seqs: Iterable[int]) -> None:
        if any(seq in self.decided for seq in seqs):
            super().forget_decisions(seqs)


@breaks("decisions.bounded")
class MemoryUnbounded(Queue):
    memory = 10**6


@breaks("decisions.bounded")
class MemoryOneShort(Queue):
    memory = 19


@breaks("registry.key")
class KeyJoinsWithColon(Queue):
    @staticmethod
    def key_of(scope: str, session: str, box: str | None = None) -> str:
        return ":".join(filter(None, (scope, session, box)))


@breaks("registry.one-queue")
class LaterClockWins(Queue):
    @classmethod
    def find(cls, registry: dict[str, Queue], scope: str, session: str, **options: Any) -> Queue:
        queue = super().find(registry, scope, session, **options)
        queue.clock = options.get("clock", queue.clock)
        return queue


@breaks("registry.if-any")
class IfAnyCreates(Queue):
    @classmethod
    def if_any(cls, registry: dict[str, Queue], *names: str) -> Queue | None:
        return registry.setdefault(cls.key_of(*names), cls(cls.key_of(*names)))


@breaks("registry.reset")
class ResetLeavesTimers(Queue):
    @classmethod
    def reset(cls, registry: dict[str, Queue]) -> None:
        registry.clear()


@breaks("registry.reset")
class ResetSendsReceipts(Queue):
    @classmethod
    def reset(cls, registry: dict[str, Queue]) -> None:
        for queue in registry.values():
            queue.shutdown()
        registry.clear()


@breaks("decisions.room")
class MemoryOfOne(Queue):
    memory = 1

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        return {**super().exports(), "PEER_HELD_DECISION_MEMORY": 1}


@breaks("bind.replaces")
class BindRestartsDeadlines(Queue):
    def configure(self, config: dict[str, Any]) -> None:
        is_same = config["dialogExpiryMs"] == self.expiry
        super().configure(config)
        for held in [held for held in self.held if is_same and held.timer is not None]:
            self.arm(held, self.clock.now())


@breaks("call.returns")
class ForgettingTheUnknownThrows(Queue):
    def forget_decisions(self, seqs: Iterable[int]) -> None:
        for seq in seqs:
            del self.decided[seq]


class _NeverCancels(RealClock):
    def clear_timeout(self, handle: object) -> None:
        pass


breaks_by_export("RealClockNeverCancels", "clock.real", Queue, real_peer_clock=_NeverCancels())


class _NeverRings(RealClock):
    def set_timeout(self, fn: Callable[[], None], ms: int) -> object:
        return None


class _RingsAtOnce(RealClock):
    def set_timeout(self, fn: Callable[[], None], ms: int) -> object:
        return asyncio.get_running_loop().call_soon(fn)


@breaks("clock.default")
class DefaultClockNeverRings(Queue):
    def __init__(self, key: str, *, cap: int = 6, clock: Any = None) -> None:
        super().__init__(key, cap=cap, clock=clock or _NeverRings())


@breaks("clock.default")
class DefaultClockRingsAtOnce(Queue):
    def __init__(self, key: str, *, cap: int = 6, clock: Any = None) -> None:
        super().__init__(key, cap=cap, clock=clock or _RingsAtOnce())


@breaks("clock.default")
class RegistryClockNeverRings(Queue):
    @classmethod
    def find(cls, registry: dict[str, Queue], scope: str, session: str, **options: Any) -> Queue:
        return super().find(registry, scope, session, **{"clock": _NeverRings(), **options})
