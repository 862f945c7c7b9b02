"""The explorer's counterexamples, played on the reference.

A player does what an event says, and gives back what it saw in the event's own form. `matches` compares the states.
"""

import queue
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from backends.clearing import RealCaller, RealSite, summary
from leaseproof.drivers.clocks import VirtualClock
from leaseproof_reference.drain import drain
from leaseproof_reference.holds import create_peer_held_queue
from leaseproof_reference.mailbox import InMemoryMailboxStore
from leaseproof_spec.drain.spec import ROOT
from leaseproof_spec.holds.records import CAUSES
from leaseproof_spec.review import Event

_TICK = 1_000


class _OnAStore:
    def __init__(self, bounds: Mapping[str, int], folder: Path) -> None:
        self.bounds, self.store, self.now = bounds, InMemoryMailboxStore(), 10 * _TICK

    def matches(self, state: Mapping[str, Any]) -> bool:
        return self.store.peek_count("s", "h") == len(state["box"].messages)


class MailboxPlayer(_OnAStore):
    def play(self, event: Event) -> Event:
        result: Any = None
        match event.action, event.args:
            case "append", (name, age):
                result = self.store.append("s", "h", {"content": name, "sentAt": self.now + age * _TICK})
            case "claim", (owner, ahead):
                lease = self.store.claim_lease("s", "h", owner, self.bounds["ttl"] * _TICK, self.now + ahead * _TICK)
                result = tuple(message["seq"] for message in lease["messages"]) if lease else "null"
            case "ack", (owner, up_to):
                result = self.store.ack("s", "h", owner, up_to)["acked"]
            case "tick", ():
                self.now += _TICK
            case _:
                raise NotImplementedError(event)
        return event._replace(result=result)


class _Process:
    """A session and its queue. Its pass is a thread, which stops after its claim and before its ack."""

    session_id = ROOT

    def __init__(self, name: str, player: "DrainPlayer") -> None:
        self.name, self.player, self.settled, self.verdict = name, player, set[int](), ""
        self.queue = create_peer_held_queue(name, cap=player.bounds["cap"], clock=VirtualClock())
        self.bind()
        self.go, self.stops = threading.Semaphore(0), queue.SimpleQueue[Any]()
        self.has_stopped_to_ack = False

    def bind(self) -> None:
        self.queue.configure(sink=self, dialog_expiry_ms=_TICK)

    def gate(self, message: object) -> Any:
        return "admitted"

    def judge(self, entry: Any) -> Any:
        word = self.verdict or entry["cause"]
        return {"verdict": "hold", "cause": word} if word in CAUSES else {"verdict": word}

    def decode(self, content: str) -> None:
        pass

    def receive(self, route: str, message: Any, frame: object) -> None:
        self.player.effects.append((route, message["content"]))

    def inject(self, entry: object) -> None:
        pass

    def receipt(self, entry: Any, state: str) -> None:
        self.player.effects.append((state, entry["content"]))

    def on_settled(self, entry: Any, settlement: str, reason: str, held_count: int) -> None:
        if reason == "superseded":
            self.player.effects.append((reason, entry["content"]))

    def claim_lease(self, *args: Any) -> Any:
        if lease := self.player.store.claim_lease(*args):
            self._stop(tuple(message["seq"] for message in lease["messages"]))
        return lease

    def ack(self, *args: Any) -> Any:
        self._stop(None)
        self.has_stopped_to_ack = True
        return self.player.store.ack(*args)

    def release_lease(self, *args: Any) -> None:
        if not self.has_stopped_to_ack:
            self._stop(None)
        self.player.store.release_lease(*args)

    def _stop(self, result: object) -> None:
        self.stops.put(result)
        self.go.acquire()

    def _drain(self) -> None:
        store: Any = self
        self.has_stopped_to_ack = False
        report = drain(
            store,
            "s",
            "h",
            queue=self.queue,
            settled=self.settled,
            recipient=self,
            owner=self.name,
            ttl_ms=_TICK,
            now=0,
        )
        self.stops.put(
            "null" if not report else f"through {report.acked_through}" if report.acked_through else "nothing"
        )

    def advance(self, action: str, verdict: str = "") -> Any:
        self.verdict = verdict
        if action == "claim":
            threading.Thread(target=self._drain, daemon=True).start()
        else:
            self.go.release()
        result = self.stops.get(timeout=60)
        self.verdict = ""
        return result


class DrainPlayer(_OnAStore):
    def __init__(self, bounds: Mapping[str, int], folder: Path) -> None:
        super().__init__(bounds, folder)
        self.effects: list[tuple[str, str]] = []
        self.processes = {name: _Process(name, self) for name in "PQ"}
        self.reconciles_null = False

    def play(self, event: Event) -> Event:
        self.effects, result = [], None
        match event.actor, event.action, event.args:
            case sender, "send", (name,):
                meta: Any = {"fromRoot": ROOT if sender == "teammate" else "elsewhere"}
                result = self.store.append("s", "h", {"content": name, "sentAt": 0, "hopChain": [], "peerMeta": meta})
            case "rival", "take", ():
                self.store.claim_lease("s", "h", "rival", _TICK, 0)
            case "janitor", "drop", ():
                self.store.drop("s", "h")
            case "janitor", "reap", ():
                self.store.reap("s", _TICK, max_age_ms=0)
            case name, "claim" | "sift" | "ack", args:
                result = self.processes[name].advance(event.action, *args)
                if str(result) == "null" and self.reconciles_null:
                    self.processes[name].queue.reconcile(set())
            case name, "approve" | "deny", (seq,):
                self.processes[name].queue.settle(seq, "deny" if event.action == "deny" else "approve")
            case name, "detach", ():
                self.processes[name].queue.detach_leg()
            case name, "bind", ():
                self.processes[name].bind()
            case name, "shutdown" | "crash", ():
                if event.action == "shutdown":
                    self.processes[name].queue.shutdown()
                self.processes[name] = _Process(name, self)
            case _:
                raise NotImplementedError(event)
        return event._replace(result=result, effects=tuple(self.effects))

    def matches(self, state: Mapping[str, Any]) -> bool:
        queues = [(real.queue, state[name].queue) for name, real in self.processes.items() if name in state]
        return super().matches(state) and all(
            [entry["seq"] for entry in real.list()] == [entry.seq for entry in model.entries]
            and real.decisions() == dict(model.decisions)
            for real, model in queues
        )


class ClearancePlayer:
    def __init__(self, bounds: Mapping[str, int], folder: Path) -> None:
        self.site, self.callers = RealSite(folder), dict[str, RealCaller]()
        self.site.write("v0", marked=True)

    def play(self, event: Event) -> Event:
        match event.action, event.args:
            case "delete", ():
                self.site.delete()
            case "edit", (text, marker):
                self.site.write(text, marked=marker == "marked")
            case "crash", ():
                self.callers.pop(event.actor).crash()
            case action, args:
                if action == "read-account":
                    self.callers[event.actor] = RealCaller(self.site, "request")
                self.callers[event.actor].advance(admitted=not args)
                return event._replace(result=self.callers[event.actor].result)
        return event

    def matches(self, state: Mapping[str, Any]) -> bool:
        return self.site.summary() == summary(state["site"])


PLAYERS = {"mailbox": MailboxPlayer, "drain": DrainPlayer, "clearance": ClearancePlayer}
