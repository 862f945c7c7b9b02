"""A held queue that takes any permitted option on request. It is written apart from the spec and the reference."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from backends.catalog import Backend
from leaseproof_reference.clock import RealClock
from leaseproof_spec.registry import contract

REVIEW = ("mode-mismatch", "no-mode-asserted")


@dataclass(eq=False)
class Held:
    entry: dict[str, Any]
    since: int
    timer: object = None
    due: int = 0
    by: str | None = None

    @property
    def seq(self) -> int:
        return int(self.entry["seq"])


class Queue(Backend):
    terms = contract("holds").terms
    memory = 20

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        registry: dict[str, Queue] = {}
        return {
            "create_peer_held_queue": cls,
            "PEER_HELD_DECISION_MEMORY": 20,
            "peer_held_queue_key": cls.key_of,
            "peer_held_queue_for": lambda *names, **options: cls.find(registry, *names, **options),
            "peer_held_queue_if_any": lambda *names: cls.if_any(registry, *names),
            "reset_peer_held_queues_for_tests": lambda: cls.reset(registry),
        }

    @staticmethod
    def key_of(scope: str, session: str, box: str | None = None) -> str:
        return repr((scope, session, box))

    @classmethod
    def find(cls, registry: dict[str, "Queue"], scope: str, session: str, **options: Any) -> "Queue":
        key = cls.key_of(scope, session, options.pop("box", None))
        return registry.setdefault(key, cls(key, **options))

    @classmethod
    def if_any(cls, registry: dict[str, "Queue"], *names: str) -> "Queue | None":
        return registry.get(cls.key_of(*names))

    @classmethod
    def reset(cls, registry: dict[str, "Queue"]) -> None:
        for queue in registry.values():
            for held in queue.held:
                queue.disarm(held)
        registry.clear()

    def __init__(self, key: str, *, cap: int = 6, clock: Any = None) -> None:
        self.key, self.cap, self.clock = key, cap, clock or RealClock()
        self.held: list[Held] = []
        self.decided: dict[int, str] = {}
        self.sink: Any = None
        self.lane: Any = None
        self.expiry: int | None = None

    def configure(self, config: dict[str, Any]) -> None:
        self.sink, self.lane = config["sink"], config["sink"].inject
        old, self.expiry = self.expiry, config["dialogExpiryMs"]
        for held in [held for held in self.held if not held.by]:
            if self.option("new-expiry") != "stay" and old != self.expiry:
                self.arm(held, held.since if self.option("new-expiry") == "from-review" else self.clock.now())
            elif self.option("bind-arms") == "one" and held.timer is None:
                self.arm(held, self.clock.now())
        if self.lane and self.option("flush-at") == "configure-too":
            for held in [held for held in self.held if held.by]:
                self.judge(held)

    def detach_leg(self) -> None:
        self.lane = None

    def configured(self) -> bool:
        return self.sink is not None

    def arm(self, held: Held, start: int) -> None:
        self.disarm(held)
        if self.expiry is not None and self.expires(held):
            held.due = start + self.expiry
            held.timer = self.clock.set_timeout(lambda: self.ring(held), held.due - self.clock.now())

    def sweep(self) -> None:
        for held in self.held[:] if self.option("overdue") == "expires-at-next-call" else ():
            if held.timer is not None and held.due <= self.clock.now():
                self.ring(held)

    def expires(self, held: Held) -> bool:
        return held.entry["cause"] in REVIEW

    def ring(self, held: Held) -> None:
        self.leave(held, "expired", "deadline")

    def disarm(self, held: Held) -> None:
        self.clock.clear_timeout(held.timer)
        held.timer = None

    def victim(self) -> Held | None:
        return self.held[0] if len(self.held) >= self.cap else None

    def hold(self, entry: dict[str, Any]) -> None:
        self.sweep()
        if victim := self.victim():
            self.leave(victim, self.option("eviction-word"), "evicted")
        self.held.append(held := Held(entry | {"heldAt": self.clock.now()}, self.clock.now()))
        self.arm(held, held.since)
        self.receipt(held, "held")
        count = len(self.held) - 1 if self.option("count-on-held") == "before" else len(self.held)
        self.announce(held, count, again=False)

    def announce(self, held: Held, count: int, *, again: bool) -> None:
        if self.sink.on_held:
            self.sink.on_held(held.entry, count, held.entry["cause"], again)

    def receipt(self, held: Held, word: str) -> None:
        self.sink.receipt(held.entry, word)

    def leave(self, held: Held, word: str, reason: str) -> None:
        self.disarm(held)
        self.held.remove(held)
        if reason != "superseded":
            self.receipt(held, word)
            optional = "delivery" if word == "delivered" else "shutdown" if reason == "shutdown" else None
            if not optional or self.option(f"decision-on-{optional}") == "recorded":
                self.remember(held.seq, word)
        if self.sink.on_settled:
            count = len(self.held) + 1 if self.option("count-on-settled") == "before" else len(self.held)
            self.sink.on_settled(held.entry, word, reason, count)

    def remember(self, seq: int, word: str) -> None:
        self.decided[seq] = word
        if len(self.decided) > self.memory:
            del self.decided[sorted(self.decided)[self.memory // 2]]

    def release(self, held: Held, by: str) -> str:
        flush_reason = self.option("flush-reason")
        reason = by if not held.by else held.by if flush_reason == "who-released" else flush_reason
        self.park(held, by)
        if not self.lane:
            return "parked"
        try:
            if self.lane(held.entry) == "deferred":
                return "deferred"
        except RuntimeError:
            self.leave(held, "dropped", "inject_failed")
            return "failed"
        self.leave(held, "delivered", reason)
        return "delivered"

    def park(self, held: Held, by: str) -> None:
        self.disarm(held)
        held.by, held.entry["released"] = by if by == "approved" else held.by or by, True

    def move(self, held: Held, cause: str) -> None:
        was, now = held.entry["cause"] in REVIEW, cause in REVIEW
        held.entry["cause"] = cause
        rule = self.option("within-review" if was and now else "into-review" if now else "out-of-review")
        if rule not in ("stays", "unchanged"):
            held.since = held.entry["heldAt"] if rule == "armed-from-held-at" else self.clock.now()
            self.arm(held, held.since)
        self.announce(held, len(self.held), again=True)

    def judge(self, held: Held) -> str:
        """How `rejudge` counts it."""
        answer, waiting = self.sink.judge(held.entry), bool(held.by)
        if answer["verdict"] == "refuse":
            if held.by == "approved" and self.option("parked-refusal") == "as-approval":
                self.leave(held, self.option("policy-word"), self.option("policy-reason"))
            else:
                self.leave(held, "refused", "rejudge")
            return "refused"
        if answer["verdict"] == "hold" and held.by == "rejudge" and self.option("accept-then-hold") != "delivered":
            moved, held.by = held.entry["cause"] != answer["cause"], None
            held.entry |= {"released": False, "cause": answer["cause"]}
            self.arm(held, self.clock.now())
            if moved or self.option("accept-then-hold") == "held-and-announced":
                self.announce(held, len(self.held), again=True)
            return "held"
        if answer["verdict"] == "hold" and not waiting:
            if answer["cause"] != held.entry["cause"]:
                self.move(held, answer["cause"])
            return "held"
        result = self.release(held, "rejudge")
        if result in ("parked", "deferred"):
            return self.option(f"count-still-{result}" if waiting else f"count-{result}")
        if waiting and self.option("count-flushed") == "neither":
            return "neither"
        return self.option("count-failed") if result == "failed" else "released"

    def in_turn(self) -> list[Held]:
        return sorted(self.held, key=lambda held: not held.by)

    def rejudge(self) -> dict[str, int]:
        self.sweep()
        words = [self.judge(held) for held in self.in_turn()]
        both = {"released": words.count("both"), "refused": 0, "held": words.count("both")}
        return {word: words.count(word) + extra for word, extra in both.items()}

    def settle(self, seq: int, decision: str) -> str:
        self.sweep()
        held = next((held for held in self.held if held.seq == seq), None)
        if held is None:
            return "gone"
        if decision != "approve":
            word = "denied" if decision == "deny" else self.option("cancel-word")
            self.leave(held, word, "denied" if decision == "deny" else "cancelled")
            return word
        return self.approve(held)

    def approve(self, held: Held) -> str:
        if self.sink.judge(held.entry)["verdict"] == "refuse":
            self.leave(held, self.option("policy-word"), self.option("policy-reason"))
            return "dropped_by_policy"
        return {"delivered": "delivered", "failed": "dropped"}.get(self.release(held, "approved"), "released_pending")

    def reconcile(self, present: set[int]) -> int:
        absent = [held for held in self.held if held.seq not in present]
        for held in absent:
            self.leave(held, "expired", "superseded")
        if self.option("decisions-on-reconcile") == "pruned":
            self.forget_decisions(self.decided.keys() - present)
        return len(absent)

    def shutdown(self) -> None:
        for held in self.held[::-1]:
            self.leave(held, "expired", "shutdown")

    def decisions(self) -> dict[int, str]:
        return self.decided

    def forget_decisions(self, seqs: Iterable[int]) -> None:
        for seq in seqs:
            self.decided.pop(seq, None)

    def size(self) -> int:
        return len(self.held)

    def list(self) -> Any:
        self.sweep()
        return [held.entry for held in self.held]
