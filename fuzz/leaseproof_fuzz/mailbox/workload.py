"""Mailbox calls for kills and races. Every message is unique, so that a loss or a duplicate shows."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, product

from leaseproof_fuzz.generation import Round, Workload
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL, PAST, SOME_DAY
from leaseproof_fuzz.words import padded
from leaseproof_spec.core.calls import Call, Ref
from leaseproof_spec.core.values import Record
from leaseproof_spec.mailbox import limits, spec
from leaseproof_spec.mailbox.spec import Address

_OPS = ("append", "claimLease", "ack", "releaseLease", "peekCount", "drop", "reap")
_BOXES = (("s", "h"), ("t", "h"))


class MailboxWorkload(Workload):
    writes = ("append", "claimLease", "ack", "releaseLease", "drop", "reap")
    rounds_per_folder = 40
    _now = FUTURE

    def _send(self, box: Address, *, old: bool = True, padding: int = 0) -> Call:
        content = padded(f"m{next(self.numbers)}", padding if self.reading[limits.LONG_TEXT] == "accepted" else 0)
        return Call("append", (*box, Record(content=content, sentAt=PAST if old else FUTURE)))

    def _claim(self, box: Address, owner: str) -> Call:
        return Call("claimLease", (*box, owner, LONG_TTL, *([] if self.model.has("ownClock") else [self._now])))

    def _call(self, op: str, box: Address, owner: str, up_to: Ref | int) -> Call:
        if op == "append":
            return self._send(box, old=self.draw.one_in(2))
        if op == "claimLease":
            return self._claim(box, owner)
        if op == "reap":
            return Call(op, (box[0], SOME_DAY, Record(maxAgeMs=1_000)))
        return Call(op, (*box, *{"ack": (owner, up_to), "releaseLease": (owner,)}.get(op, ())))

    def _look(self, box: Address, owners: str) -> list[Call]:
        """Who holds the lease, then what is in the box and which seq is next."""
        calls = [Call("peekCount", box), self._claim(box, "Z"), self._send(box)]
        self._now += LONG_TTL + 1
        if self.model.has("ownClock"):
            calls += [Call("releaseLease", (*box, owner)) for owner in owners]
        return [*calls, self._claim(box, "Z"), Call("releaseLease", (*box, "Z"))]

    def churn(self, op: str) -> list[Call]:
        calls = [self._send(_BOXES[1], old=False)]
        box, padding = _BOXES[0], self.draw.pick((0, 0, 3_000, 40_000))
        for _ in range(6):
            calls += [self._send(box, padding=padding) for _ in range(3)]
            calls += [self._claim(box, "A")]
            up_to = Ref(len(calls) - self.draw.pick((2, 3, 4)))
            ending = dict.fromkeys(("ack" if op in _OPS[:3] else op, "releaseLease"))
            calls += [self._call(each, box, "A", up_to) for each in ending]
        return calls

    def recovery(self) -> list[Call]:
        return [*self._look(_BOXES[0], "A"), Call("reopen"), *self._look(_BOXES[0], "A"), *self._look(_BOXES[1], "A")]

    def _ops(self) -> tuple[str, ...]:
        are_kept = self.model.offers("tombstoneRecipient") and self.reading[spec.TOMBSTONE_REOPEN] == "kept"
        return (*_OPS, "tombstoneRecipient") if are_kept and not self.doubts else _OPS

    def probes(self) -> Iterator[Round]:
        if self.model.offers("tombstoneRecipient"):
            box = self._fresh_box()
            racers = [[Call("peekCount", box)], [Call("tombstoneRecipient", box)]]
            doubt = "A tombstone is not seen by another process, which goes on accepting mail for that recipient."
            yield Round([], racers, [self._send(box)], in_turn=True, doubt=doubt)

    def fixed_rounds(self) -> Iterator[Round]:
        yield from (self._pair(pair, "leased") for pair in combinations_with_replacement(self._ops(), 2))
        yield self._pair(("append", "append"), "new")
        yield from (self._pair(("claimLease", "claimLease"), start) for start in ("filled", "expired"))
        yield self._stream(12)
        for start, writes in (("new", ["append"]), ("filled", ["claimLease", "drop", "reap"]), ("leased", self.writes)):
            yield from (self._pair(pair, start)._replace(in_turn=True) for pair in product(_OPS, writes))

    def round(self) -> Round:
        draw = self.draw
        if draw.one_in(10):
            return self._stream(draw.pick((10, 10, 40, 150)))
        if draw.one_in(6):
            return self._storm()
        if draw.one_in(4):  # the fence matters only here: the holder's call against a takeover
            return self._pair((draw.pick(("ack", "ack", "releaseLease")), "claimLease"), "expired")
        ops = (*self._ops(), "append", "append", "claimLease")
        return self._pair((draw.pick(ops), draw.pick(ops)), draw.pick(("new", "filled", "leased", "leased", "expired")))

    def _fresh_box(self) -> Address:
        self._now += LONG_TTL + 1
        return f"s{next(self.numbers)}", "h"

    def _pair(self, pair: tuple[str, ...], start: str) -> Round:
        box = self._fresh_box()
        setup = [self._send(box), self._send(box)] if start != "new" else []
        setup += [self._claim(box, "A")] * (start in ("leased", "expired"))
        self._now += (LONG_TTL + 1) * (start == "expired" or (pair == ("claimLease", "ack") and self.draw.one_in(2)))
        up_to = Ref(self.draw.below(2)) if setup else 1
        racers = [
            [self._call(op, box, owner if op == "claimLease" else "A", up_to)]
            for op, owner in zip(pair * self.draw.pick((1, 2)), "BCDA", strict=False)
        ]
        # A tombstoned box refuses mail, which after a kill would look like a store that cannot recover.
        return Round(setup, racers, self._look(box, "ABCD"), may_kill="tombstoneRecipient" not in pair)

    def _stream(self, length: int) -> Round:
        """Senders against consumers, for long enough to set off a compaction."""
        box, consumers = self._fresh_box(), self.draw.pick(("A", "A", "AB"))
        racers = [[self._send(box) for _ in range(length)] for _ in range(4 - len(consumers))]
        for owner in consumers:
            racers.append([])
            for turn in range(length // 2):
                racers[-1] += [self._claim(box, owner), Call("ack", (*box, owner, Ref(2 * turn, "maxSeq")))]
        return Round([], racers, self._look(box, "AB"))

    def _storm(self) -> Round:
        box = self._fresh_box()
        boxes = (box, (box[0], "g"))[: self.draw.pick((1, 2))]
        ops = (*_OPS, "append", "append", "append", "claimLease")
        racers = [
            [self._call(self.draw.pick(ops), self.draw.pick(boxes), owner, 1 + self.draw.below(4)) for _ in range(6)]
            for owner in "ABCD"
        ]
        return Round([], racers, [call for each in boxes for call in self._look(each, "ABCD")])
