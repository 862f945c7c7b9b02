"""Mailbox calls chosen by the spec's state: who holds the lease, when it ends, and how old each box is."""

from collections.abc import Sequence
from typing import Any, TypeVar

from leaseproof_fuzz import words
from leaseproof_fuzz.generation import Generator, Move, Walk
from leaseproof_fuzz.mailbox import metas
from leaseproof_spec.core.calls import LONGEST_TRACE_MS, WAIT, Ref
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, NON_FINITE, UNDEFINED, Record, Value
from leaseproof_spec.mailbox import limits
from leaseproof_spec.mailbox.choices import World
from leaseproof_spec.mailbox.clocks import margin_ms
from leaseproof_spec.mailbox.spec import Address, Box

T = TypeVar("T")
PAST, FUTURE = 1_400_000_000_123, 5_000_000_000_123
SOME_DAY = 2_000_000_000_000
"""Between the two, as is today. It stands in for `now` where a store may ignore that."""
LONG_TTL = 10 * LONGEST_TRACE_MS + 7

_EPOCHS = (
    FUTURE,
    FUTURE,
    FUTURE,
    FUTURE,
    PAST,
    PAST,
    0,
    1_990,
    2**31 - 50,
    2**32 - 50,
    MAX_SAFE_INTEGER - 3 * LONG_TTL,
)
_SHORT_TTLS = (1, 2, 100, 1_000, 1_501, 60_000)
_LONG_TTLS = (LONG_TTL, LONG_TTL, 86_400_001, 2**31, 2**32 + 1, 10**13, MAX_SAFE_INTEGER)
_ODD_TIMES: tuple[Value, ...] = (*NON_FINITE, *NON_FINITE, -1, -PAST, 0, 0, MAX_SAFE_INTEGER, *words.EDGES)
_RELATED = tuple(words.related_pairs())
_MALFORMED = tuple(metas.malformed())


class MailboxGenerator(Generator[World]):
    refinements = {  # noqa: RUF012
        "append": Move("append", 5),
        "append_malformed": Move("append"),
        "forward": Move("append"),
        "claim": Move("claimLease", 6),
        "ack": Move("ack", 3),
        "ack_in_part": Move("ack"),
        "release": Move("releaseLease"),
        "peek": Move("peekCount", 2),
        "drop": Move("drop"),
        "reap": Move("reap", 2),
        "tombstone": Move("tombstoneRecipient"),
        "reopen": Move("reopen"),
        "outwait": Move("wait", 0),
        "read_meta": Move("readMailboxPeerMeta", 0),
    }
    essential = ("append", "claim")

    def __init__(self, walk: Walk[World], draw: Draw) -> None:
        super().__init__(walk, draw)
        self._own_clock = walk.model.has("ownClock")
        dated = [call.op == "reap" or len(call.args) > 4 for call in walk.calls if call.op in ("claimLease", "reap")]
        self._undated = self._own_clock or (not all(dated) if dated else draw.one_in(8))
        self._now = draw.pick(_EPOCHS)
        self._ttls = _LONG_TTLS if self._undated else draw.pick((_LONG_TTLS, _SHORT_TTLS, _SHORT_TTLS + _LONG_TTLS))
        if self._own_clock and not draw.one_in(3):
            self._ttls = (LONG_TTL,)  # a broker may cap its timeouts, and a trace is judged only up to a failure
        self._awkward = draw.one_in(3)
        self._scribbles = draw.one_in(4)
        self._goes_back = draw.one_in(4)
        self._addresses = self._choose_addresses()
        self._owners = self._choose_owners()
        self._receipts: dict[Address, list[Ref]] = {}
        """Each seq and maxSeq that the store has handed out, by box. Stale ones stay."""
        if walk.state.store:
            self._take_over()

    def _take_over(self) -> None:
        walk = self.walk
        self._addresses = [*list(walk.state.store)[-3:], *self._addresses[: self.draw.below(2)]]
        owners = [call.args[2] for call in reversed(walk.calls) if call.op == "claimLease"]
        self._owners = tuple(dict.fromkeys([*owners, *self._owners]))[:3]
        if 0 <= walk.state.clocks.recent < _EPOCHS[-1]:
            self._now = walk.state.clocks.recent
        for index, (call, outcome) in enumerate(zip(walk.calls, walk.predicted, strict=True)):
            if call.op in ("append", "claimLease") and isinstance(outcome, int | Record):
                receipt = Ref(index, "maxSeq" if isinstance(outcome, Record) else None)
                self._receipts.setdefault(call.args[:2], []).append(receipt)

    def offers(self, move: str) -> bool:
        if move == "reap" and self._undated and not self._own_clock:
            return False
        return self._undated if move == "outwait" else super().offers(move)

    def append(self) -> None:
        self._append(self._address(), self._message())

    def append_malformed(self) -> None:
        self._append(self._address(), self._message().put("peerMeta", metas.spoiled(self.draw, self._text)))

    def forward(self) -> None:
        """Append a message as a claim returned it, seq and all. Often that is an exact duplicate."""
        if messages := self._box(self._address()).messages:
            message = self.draw.pick(messages)
            self._append(self._address(), message.cargo.put("seq", message.seq))

    def claim(self) -> None:
        address = self._address()
        self._claim(address, self._owner(self._box(address), holder_one_in=4))

    def ack(self) -> None:
        address = self._address()
        receipts = self._receipts.get(address, [])
        up_to: Ref | int
        if not receipts or self.draw.one_in(10):
            up_to = self.draw.pick((0, 1, 2, 2**31, 2**32, MAX_SAFE_INTEGER))
        else:
            receipt = self.draw.pick(self.draw.pick((receipts[-1:], receipts[-4:], receipts)))
            up_to = Ref(receipt.index, receipt.key, self.draw.pick((0, 0, 0, 0, 1, -1)))
        self.walk.do("ack", *address, self._owner(self._box(address), holder_one_in=2), up_to)

    def ack_in_part(self) -> None:
        address = self._address()
        self._mail(address, 2)
        owner = self._owner(self._box(address), holder_one_in=1)
        if self._claim(address, owner):
            self.walk.do("ack", *address, owner, Ref(self._receipts[address][-1].index, "maxSeq", -1))

    def release(self) -> None:
        address = self._address()
        self.walk.do("releaseLease", *address, self._owner(self._box(address), holder_one_in=3))

    def peek(self) -> None:
        self.walk.do("peekCount", *self._address())

    def drop(self) -> None:
        self.walk.do("drop", *self._address())

    def reap(self) -> None:
        address, draw = self._address(), self.draw
        max_age = draw.pick((0, 0, 1, 1_000, 1_501, 86_400_000, 2**31, 2**32 + 1, MAX_SAFE_INTEGER))
        times = [message.sent_at for message in self._box(address).messages[-20:] if message.sent_at is not None]
        now = self._now
        if self._own_clock:
            now, max_age = SOME_DAY, min(max_age, 2**32)
        elif times and not draw.one_in(4):
            sent_at = max(times) if draw.one_in(2) else draw.pick(times)
            now = _clamp(sent_at + max_age + draw.pick((1, 1, 0, -1, 1_000)))
        options = draw.pick(((), (Record(),), (Record(maxAgeMs=UNDEFINED),))) if draw.one_in(8) else None
        self.walk.do("reap", address[0], now, *((Record(maxAgeMs=max_age),) if options is None else options))

    def tombstone(self) -> None:
        # A tombstone is for good, so several in a trace would leave no box that takes mail.
        if self.draw.one_in(3):
            self.walk.do("tombstoneRecipient", *self._address())

    def reopen(self) -> None:
        self.walk.do("reopen")

    def outwait(self) -> None:
        address = self._address()
        self.walk.do("claimLease", *address, self._owner(self._box(address), holder_one_in=2), 20)
        self.walk.do(WAIT, 21 + margin_ms(self.walk.model.capabilities))

    def read_meta(self) -> None:
        meta = self.draw.pick((metas.valid, metas.spoiled))(self.draw, self._text)
        self.walk.do("readMailboxPeerMeta", meta)

    def burst(self, size: int) -> None:
        outer, self.draw = self.draw, self.draw.fork()
        many = (self._mail, self._mail, self._boxes, self._churn, self._leases, self._hops)
        odd = (self._neighbours, self._neighbours, self._rivals, self._texts, self._metas, self._times)
        kind = self._mail if size > 5_000 else self.draw.pick(many if size > 500 else many + odd)
        kind(self._address(), size + self.draw.pick((0, 0, size // 4 + 3)))
        if self.offers("reopen") and self.draw.one_in(2):
            self.reopen()
        if kind == self._boxes and self.offers("reap"):
            self.reap()
        self.draw = outer

    def _mail(self, address: Address, size: int) -> None:
        for _ in range(size):
            self._append(address, Record(content=f"m{len(self.walk.calls)}", sentAt=self._sent_at(plain=True)))

    def _boxes(self, address: Address, size: int) -> None:
        for number in range(size):
            self._mail((address[0], f"box{number}"), 1)

    def _churn(self, address: Address, size: int) -> None:
        for _ in range(size):
            self._mail(address, 1)
            self._consume(address)

    def _leases(self, address: Address, size: int) -> None:
        self._append(address, self._message())
        for number in range(size):
            owner = self._owners[number % 2] if size % 2 else self._owners[0]
            self._claim(address, owner)
            if number % 3 == 0:
                self.walk.do("releaseLease", *address, owner)

    def _hops(self, address: Address, size: int) -> None:
        self._append(address, self._message().put("hopChain", tuple(f"hop{n}" for n in range(size))))

    # One awkward value is seldom the one that a store mishandles, so these go through a stretch of each list.

    def _neighbours(self, address: Address, size: int) -> None:
        for first, second in self._stretch(_RELATED, size):
            if self._usable(*first, *second):
                self._append(second, Record(content="m", sentAt=PAST))
                self.walk.do("peekCount", *first)
                self._reap_past(first[0])
                self.walk.do("peekCount", *second)
                self.walk.do("drop", *second)

    def _rivals(self, address: Address, size: int) -> None:
        self._mail(address, 1)
        for first, second in self._stretch(words.TWINS, size):
            if self._usable(first, second) and self._claim(address, first):
                self.walk.do("peekCount", *address)
                self._claim(address, second)
                for owner in (first, second):
                    self.walk.do("releaseLease", *address, owner)

    def _texts(self, address: Address, size: int) -> None:
        for text in self._stretch((*words.AWKWARD, *words.LONG[: 3 + self.draw.one_in(3)]), size):
            if self.walk.accepts(limits.of_text(text)):
                self._append(address, Record({"from": text}, content=text, sentAt=self._now, hopChain=(text,)))

    def _metas(self, address: Address, size: int) -> None:
        for meta in self._stretch(_MALFORMED, size):
            self._append(address, Record(content="m", sentAt=self._now, peerMeta=meta))

    def _times(self, address: Address, size: int) -> None:
        for time in self._stretch(_ODD_TIMES, size):
            if self.walk.accepts(limits.of_time(time)):
                self._append(address, Record(content="m", sentAt=PAST))
                self._append(address, Record(content="m", sentAt=time))
                self._reap_past(address[0])
                self.walk.do("drop", *address)

    def _stretch(self, values: Sequence[T], size: int) -> Sequence[T]:
        start = self.draw.below(len(values))
        return [*values[start:], *values[:start]][:size]

    def _reap_past(self, scope: str) -> None:
        if self.offers("reap"):
            self.walk.do("reap", scope, SOME_DAY, Record(maxAgeMs=1))

    def _consume(self, address: Address) -> None:
        lease = self._box(address).lease
        owner = lease.owner if lease else self._owners[0]
        # Only as many as there are: a store that refuses these acks would make each claim longer than the last.
        if len(self._box(address).messages) < 50 and self._claim(address, owner):
            self.walk.do("ack", *address, owner, self._receipts[address][-1])

    def _append(self, address: Address, message: Record) -> None:
        if isinstance(self.walk.do("append", *address, message, scribble=self._scribbles), int):
            self._receipts.setdefault(address, []).append(Ref(len(self.walk.calls) - 1))

    def _claim(self, address: Address, owner: str) -> bool:
        now = () if self._undated else (self._moment(self._box(address)),)
        ttl = min(self.draw.pick(self._ttls), MAX_SAFE_INTEGER - (now[0] if now else FUTURE))
        granted = self.walk.do("claimLease", *address, owner, ttl, *now, scribble=self._scribbles) is not None
        if granted:
            self._receipts.setdefault(address, []).append(Ref(len(self.walk.calls) - 1, "maxSeq"))
        return granted

    def _moment(self, box: Box) -> int:
        draw = self.draw
        if box.lease and draw.one_in(2):
            moment = box.lease.until + draw.pick((-1, -1, 0, 1, 1))
        else:
            moment = self._now + draw.pick((0, 0, 1, 7, 999, 1_000, -1, -5_000))
        moment = _clamp(moment if self._goes_back else max(moment, self._now))
        # A leap to the end of time is a visit: there would be no room for another deadline there.
        if moment - self._now < 10**14:
            self._now = moment
        return moment

    def _sent_at(self, *, plain: bool = False) -> Value:
        draw = self.draw
        if not plain and draw.one_in(8):
            odd = draw.pick(_ODD_TIMES)
            if self.walk.accepts(limits.of_time(odd)):
                return odd
        base = draw.pick((PAST, PAST, FUTURE)) if self._own_clock else self._now
        return _clamp(base + draw.pick((0, 0, 1, -1, 9, -1_000, 100_000, -86_400_000)))

    def _message(self) -> Record:
        draw = self.draw
        message = Record(content=self._text(), sentAt=self._sent_at())
        if draw.one_in(2):
            return message
        if draw.one_in(2):
            message["from"] = draw.pick((self._text(), self._text(), "", UNDEFINED, self._owners[0]))
        if draw.one_in(2):
            hops = (self._text(), "b", "a")
            message["hopChain"] = draw.pick(((), UNDEFINED, hops[:1], hops, ("a", "a"), ("",)))
        if draw.one_in(2):
            message["peerMeta"] = metas.valid(draw, self._text)
        return message

    def _text(self) -> str:
        if self._awkward and not self.draw.one_in(3):
            text = self.draw.pick(words.LONG[:2] if self.draw.one_in(40) else words.AWKWARD)
            if self.walk.accepts(limits.of_text(text)):
                return text
        return f"m{len(self.walk.calls)}"

    def _usable(self, *names: str) -> bool:
        return all(self.walk.accepts(limits.of_name(name)) for name in names)

    def _choose_addresses(self) -> list[Address]:
        draw = self.draw
        count = draw.pick((1, 1, 2, 2, 4))
        first, second = ("s", "h"), draw.pick((("s", "g"), ("t", "h")))
        if draw.one_in(2):
            odd = draw.pick(words.AWKWARD)
            pair: Any = draw.pick(_RELATED) if count > 1 else (draw.pick(((odd, "h"), ("s", odd))), second)
            if self._usable(*pair[0], *pair[1]):
                first, second = pair
        return [first, second, (first[0], "other"), ("other", second[1])][:count]

    def _choose_owners(self) -> tuple[str, ...]:
        if self.draw.one_in(4):
            twins = self.draw.pick(words.TWINS) if self.draw.one_in(2) else (self.draw.pick(words.AWKWARD), "B")
            if self._usable(*twins):
                return (*twins, "C")
        return ("A", "B", "C")

    def _address(self) -> Address:
        return self.draw.pick(self._addresses)

    def _box(self, address: Address) -> Box:
        return self.walk.state.box(address)

    def _owner(self, box: Box, holder_one_in: int) -> str:
        return box.lease.owner if box.lease and self.draw.one_in(holder_one_in) else self.draw.pick(self._owners)


def _clamp(time: int) -> int:
    return 0 if time < 0 else time if time < MAX_SAFE_INTEGER else MAX_SAFE_INTEGER - 1


def observe(walk: Walk[World]) -> None:
    """Look at each box's count, its lease from either side of the deadline, its messages and its next seq."""
    touched = dict.fromkeys(call.args[:2] for call in walk.calls if call.op in ("append", "tombstoneRecipient"))
    undated = walk.model.has("ownClock") or any(len(c.args) == 4 for c in walk.calls if c.op == "claimLease")
    for address in touched:
        walk.do("peekCount", *address)
    for address in list(touched)[:4] + list(touched)[4:][-1:]:
        walk.do("append", *address, Record(content="last", sentAt=FUTURE))
        lease = walk.state.box(address).lease
        if undated:
            walk.do("claimLease", *address, "Z", LONG_TTL)
        else:
            moments = (lease.until - 1, lease.until + 1) if lease else (0,)
            for now in moments:
                walk.do("claimLease", *address, "Z", 1, _clamp(now))
        if (lease := walk.state.box(address).lease) and lease.owner != "Z":
            walk.do("claimLease", *address, lease.owner, LONG_TTL, *(() if undated else (0,)))
