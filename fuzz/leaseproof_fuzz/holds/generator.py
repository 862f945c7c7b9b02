"""Calls on a held queue, chosen by the spec's state: what is held, what is waiting, and when each deadline falls."""

from typing import Any

from leaseproof_fuzz import words
from leaseproof_fuzz.generation import Generator, Move, Walk
from leaseproof_fuzz.mailbox import metas
from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, Record
from leaseproof_spec.holds.choices import UNBOUNDED, World
from leaseproof_spec.holds.records import CAUSES
from leaseproof_spec.holds.spec import Queue
from leaseproof_spec.holds.table import LONGEST_DELAY

_EXPIRIES = (100, 100, 100, 1_501, 60_000, 0, 1, None, LONGEST_DELAY)
_OMITTED = ((), (), (), (), ("inject",), ("inject",), ("onHeld",), ("onSettled",), ("onHeld", "onSettled"))
_VERDICTS = ("accept", "accept", "refuse", *CAUSES)
_NAMES = [pair for pair in words.related_pairs() if all((*pair[0], *pair[1]))]


class HoldsGenerator(Generator[World]):
    refinements = {  # noqa: RUF012
        "hold": Move("hold", 7),
        "hold_again": Move("hold"),
        "hold_twice": Move("hold"),
        "park": Move("detachLeg"),
        "rejudge": Move("rejudge", 4),
        "approve": Move("settle", 3),
        "deny": Move("settle"),
        "cancel": Move("settle"),
        "advance": Move("advance", 4),
        "rebind": Move("configure", 2),
        "detach": Move("detachLeg"),
        "reconcile": Move("reconcile"),
        "forget": Move("forgetDecisions"),
        "shutdown": Move("shutdown"),
        "switch": Move("peerHeldQueueFor"),
        "find": Move("peerHeldQueueIfAny"),
        "reset": Move("resetPeerHeldQueuesForTests"),
        "create": Move("createPeerHeldQueue", 0),
    }
    essential = ("hold", "switch")

    def __init__(self, walk: Walk[World], draw: Draw) -> None:
        super().__init__(walk, draw)
        self._uses_registry = walk.model.offers("peerHeldQueueFor") and draw.one_in(5)
        first, second = draw.pick(_NAMES)
        name_sets: tuple[list[tuple[str, str, str | None]], ...] = (
            [(*first, None), (*second, None)],
            [(*first, None), (*first, "inbox"), (*second, "inbox")],
            [("t", *first), ("t", *second)],
        )
        self._names = draw.pick(name_sets)
        self._expiry = draw.pick(_EXPIRIES)
        self._shuffled = draw.one_in(4)
        self._last_seq = draw.pick((0, 0, 0, 7, 97, 2**31 - 2, MAX_SAFE_INTEGER - 10**5))
        self._used_seqs: list[int] = []
        self._sink_suffixes: dict[Any, str] = {}
        """A suffix for each queue's sink names, so that two queues never share a sink."""
        if walk.calls:
            self._resume()
            return
        if start := draw.pick((0, 0, 1_990, 2**31 - 50, 1_400_000_000_123)):
            walk.do("advance", start)
        self._open()

    def _resume(self) -> None:
        """Continue a trace that already has calls, with its queues and its seqs."""
        world = self.walk.state
        registered = [name for name in world.slots if isinstance(name, tuple)]
        self._uses_registry = len(registered) == len(world.slots) and self.walk.model.offers("peerHeldQueueFor")
        self._names = registered if len(registered) > 1 else [*registered, *self._names]
        self._used_seqs = [call.args[0]["seq"] for call in self.walk.calls if call.op == "hold"]
        # Skip to the end of a run of four, so that the shuffling in `hold` cannot repeat a seq.
        self._last_seq = max(self._used_seqs, default=0) | 3
        self._sink_suffixes = {None: ""}
        if not world.slots or world.slot.shut:
            self._open()
        elif not self._queue.bind.sink:
            self.rebind()

    def offers(self, move: str) -> bool:
        if move == WAIT:
            return False  # it takes real time and depends on no earlier call, so the tour's cases are enough
        if move == "create":
            return not self._uses_registry
        if move in ("switch", "find", "reset") and not self._uses_registry:
            return False
        return super().offers(move)

    def hold(self) -> None:
        self._last_seq += 1
        seq = self._last_seq
        if self._shuffled and seq > 3:
            seq ^= 3  # reverses each run of four
        self._hold(seq)

    def hold_again(self) -> None:
        """Reuse the seq of an entry that has left, as happens after a box is dropped and filled again."""
        if gone := [seq for seq in self._used_seqs[-6:] if not self._queue.find(seq)]:
            seq = self.draw.pick(gone)
            self.walk.do("forgetDecisions", (seq,))
            self._hold(seq)

    def hold_twice(self) -> None:
        """Settle an entry early and reuse its seq, so that the old deadline can pass while the new entry is held."""
        self.hold()
        seq = self._used_seqs[-1]
        self.walk.do("settle", seq, self.draw.pick(("deny", "approve")), Record())
        if not self._queue.find(seq):
            self.walk.do("advance", 1)
            self.walk.do("forgetDecisions", (seq,))
            self._hold(seq)

    def park(self) -> None:
        """Approve entries while the queue is detached, so that they wait for delivery, and then end their wait."""
        self.hold()
        self.hold()
        self.detach()
        for entry in self._queue.entries[-2:]:
            self.walk.do("settle", entry.seq, "approve", Record())
        end_the_wait = self.draw.pick((self._flush, self._flush, self.rejudge, self._shut_down, self.advance))
        end_the_wait()

    def _flush(self) -> None:
        self.rebind()
        self.walk.do("rejudge", Record(judge="accept"))

    def rejudge(self) -> None:
        self.walk.do("rejudge", self._script([entry.seq for entry in self._queue.entries[:8]], _VERDICTS))

    def approve(self) -> None:
        seq = self._seq()
        self.walk.do("settle", seq, "approve", self._script([seq], _VERDICTS))

    def deny(self) -> None:
        self.walk.do("settle", self._seq(), "deny", self._script([], _VERDICTS))

    def cancel(self) -> None:
        self.walk.do("settle", self._seq(), "cancel")

    def advance(self) -> None:
        draw = self.draw
        now = self.walk.state.now
        deadlines = [entry.deadline for entry in self._queue.entries[:8] if entry.deadline is not None]
        if deadlines and not draw.one_in(3):
            self.walk.do("advance", max(1, draw.pick(deadlines) - now + draw.pick((-1, -1, 0, 1))))
        else:
            self.walk.do("advance", draw.pick((1, 7, 50, 99, 1_000, 86_400_000)))

    def rebind(self) -> None:
        draw = self.draw
        bind = self._queue.bind
        if draw.one_in(3):
            self._expiry = draw.pick(_EXPIRIES)
        new_suffix = str(len(self.walk.calls)) if self._sink_suffixes else ""
        suffix = self._sink_suffixes.setdefault(self.walk.state.current, new_suffix)
        sink = bind.sink if bind.sink and draw.one_in(2) else draw.pick("ABC") + suffix
        config = Record(sink=sink, dialogExpiryMs=self._expiry)
        if omitted := draw.pick(_OMITTED):
            config["omit"] = omitted
        # A queue may deliver its waiting entries here. The contract does not say whether it judges them again in
        # full, so the judge only accepts or refuses them.
        waiting = [entry.seq for entry in self._queue.entries if entry.released]
        verdicts = tuple(Record(seq=seq, judge=draw.pick(("accept", "accept", "refuse"))) for seq in waiting)
        if verdicts:
            self.walk.do("configure", config, Record(bySeq=verdicts))
        else:
            self.walk.do("configure", config)

    def detach(self) -> None:
        self.walk.do("detachLeg")

    def reconcile(self) -> None:
        draw = self.draw.fork()
        self.walk.do("reconcile", tuple(seq for seq in dict.fromkeys(self._used_seqs) if not draw.one_in(3)))

    def forget(self) -> None:
        draw = self.draw.fork()
        seqs = tuple(seq for seq in reversed(self._used_seqs[-12:]) if draw.one_in(2))
        self.walk.do("forgetDecisions", seqs, draw.pick(("array", "set", "iterator")))

    def shutdown(self) -> None:
        if self.draw.one_in(3):
            self._shut_down()

    def _shut_down(self) -> None:
        if not self._uses_registry:
            for op in ("shutdown", "list", "decisions"):
                self.walk.do(op)
            self._open()

    def switch(self) -> None:
        self._open()

    def create(self) -> None:
        self._open()

    def find(self) -> None:
        self.walk.do("peerHeldQueueIfAny", *filter(None, self.draw.pick(self._names)))
        if self.draw.one_in(3):
            self._try_similar_names(self.draw.fork())

    def reset(self) -> None:
        if self.draw.one_in(2):
            self.walk.do("resetPeerHeldQueuesForTests")
            self._sink_suffixes = {None: ""}
            self._open()

    def burst(self, size: int) -> None:
        outer_draw = self.draw
        self.draw = outer_draw.fork()
        after_each_hold = self.draw.pick((None, None, self.deny, self.approve, self.advance))
        for _ in range(min(size, 600)):
            self.hold()
            if after_each_hold:
                after_each_hold()
        self.walk.do("decisions")
        self.draw = outer_draw

    def _try_similar_names(self, draw: Draw) -> None:
        """Check that a queue is not found under a name that only resembles its own."""
        outer_names = self._names
        outer_draw = self.draw
        self.draw = draw
        for _ in range(8):
            first, second = draw.pick(_NAMES)
            self._names = [(*first, None)]
            self._open()
            self.walk.do("peerHeldQueueIfAny", *second)
        self._names = outer_names
        self.draw = outer_draw

    @property
    def _queue(self) -> Queue:
        return self.walk.state.slot.queue

    def _open(self) -> None:
        cap = self.draw.pick((1, 2, 2, 3, 3, 5, 12, 150, UNBOUNDED))
        options = Record() if cap == UNBOUNDED else Record(cap=cap)
        if self._uses_registry:
            name = self.draw.pick(self._names)
            scope, session, box = name
            if name in self.walk.state.slots:
                options = Record(clock="other")
            if box:
                options = options.put("box", box)
            self.walk.do("peerHeldQueueFor", scope, session, options)
        else:
            self.walk.do("createPeerHeldQueue", "k", options)
        if not self._queue.bind.sink:
            self.rebind()

    def _hold(self, seq: int) -> None:
        draw = self.draw
        entry = Record(seq=seq, box="h", content=f"m{len(self.walk.calls)}", sentAt=draw.pick((0, 5, 10**12)))
        if draw.one_in(6):
            text = draw.pick(words.AWKWARD)
            extras: dict[str, Any] = {"from": text, "content": text, "hopChain": draw.pick(((), (text, "b")))}
            entry = Record(entry | extras, peerMeta=metas.full(lambda: text or "x"))
        self._used_seqs.append(seq)
        self.walk.do("hold", entry.put("cause", draw.pick(CAUSES)))

    def _seq(self) -> int:
        if self._queue.entries and not self.draw.one_in(6):
            return self.draw.pick(self._queue.entries).seq
        return self.draw.pick([*self._used_seqs[-4:], self._last_seq + 9])

    def _script(self, seqs: list[int], verdicts: tuple[str, ...]) -> Record:
        """Chooses how the queue's callbacks will answer during one call."""
        draw = self.draw
        script = Record()
        if draw.one_in(2):
            script["judge"] = draw.pick(verdicts)
        if seqs and draw.one_in(2):
            script["bySeq"] = tuple(Record(seq=seq, judge=draw.pick(verdicts)) for seq in seqs if draw.one_in(2))
        if seqs and draw.one_in(5):
            script["injectThrows"] = (draw.pick(seqs),)
        if draw.one_in(4):
            script["deferAfter"] = draw.pick((0, 0, 1, 2))
        return script


def observe(walk: Walk[World]) -> None:
    """Add calls that read the queue, step across its next deadlines, deliver waiting entries and read it again."""
    if not walk.state.slots:
        walk.do("advance", 2 * LONGEST_DELAY)
        return
    for op in ("list", "size", "decisions"):
        walk.do(op)
    slot = walk.state.slot
    for deadline in sorted({entry.deadline for entry in slot.queue.entries if entry.deadline is not None})[:3]:
        for time in (deadline - 1, deadline):
            if time > walk.state.now:
                walk.do("advance", time - walk.state.now)
    walk.do("advance", 2 * LONGEST_DELAY)
    entries = walk.state.slot.queue.entries
    waiting = tuple(Record(seq=entry.seq, judge="accept") for entry in entries if entry.released)
    if waiting and slot.queue.bind.sink and not slot.shut:
        walk.do("configure", Record(sink="Z", dialogExpiryMs=slot.queue.bind.expiry), Record(bySeq=waiting))
        walk.do("rejudge")
    for op in ("list", "decisions"):
        walk.do(op)
    for name in walk.state.slots:
        if isinstance(name, tuple) and name != walk.state.current:
            walk.do("peerHeldQueueFor", *name[:2], Record(box=name[2]) if name[2] else Record())
            walk.do("decisions")
