"""Mailbox calls chosen by the spec's state: who holds the lease, when it ends, and how old each box is."""

from collections.abc import Callable, Sequence
from typing import TypeVar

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
"""A time between `PAST` and `FUTURE`, as the real time is. A store that ignores `now` gives the same answers for it."""
LONG_TTL = 10 * LONGEST_TRACE_MS + 7

_START_TIMES = (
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
_EDGE_TIMES: tuple[Value, ...] = (*NON_FINITE, *NON_FINITE, -1, -PAST, 0, 0, MAX_SAFE_INTEGER, *words.EDGES)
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
        self._undated = self._choose_undated()
        """Whether claims leave out their `now` argument."""
        self._now = draw.pick(_START_TIMES)
        self._ttls: tuple[int, ...] = _LONG_TTLS
        if not self._undated:
            self._ttls = draw.pick((_LONG_TTLS, _SHORT_TTLS, _SHORT_TTLS + _LONG_TTLS))
        if self._own_clock and not draw.one_in(3):
            self._ttls = (LONG_TTL,)  # a broker may cap its timeouts, and a trace is judged only up to a failure
        self._uses_awkward_text = draw.one_in(3)
        self._mutates_values = draw.one_in(4)
        self._time_may_go_back = draw.one_in(4)
        self._addresses = self._choose_addresses()
        self._owners = self._choose_owners()
        self._seq_refs: dict[Address, list[Ref]] = {}
        """References to each seq and maxSeq that the store has returned, by box. Stale ones are kept too."""
        if walk.state.store:
            self._resume()

    def _choose_undated(self) -> bool:
        if self._own_clock:
            return True
        timed_calls = [call for call in self.walk.calls if call.op in ("claimLease", "reap")]
        if timed_calls:
            return any(call.op == "claimLease" and len(call.args) <= 4 for call in timed_calls)
        return self.draw.one_in(8)

    def _resume(self) -> None:
        """Continue a trace that already has calls, with its boxes, its owners and its time."""
        walk = self.walk
        self._addresses = [*list(walk.state.store)[-3:], *self._addresses[: self.draw.below(2)]]
        owners = [call.args[2] for call in reversed(walk.calls) if call.op == "claimLease"]
        self._owners = tuple(dict.fromkeys([*owners, *self._owners]))[:3]
        if 0 <= walk.state.clocks.recent < _START_TIMES[-1]:
            self._now = walk.state.clocks.recent
        for index, (call, outcome) in enumerate(zip(walk.calls, walk.predicted, strict=True)):
            if call.op in ("append", "claimLease") and isinstance(outcome, int | Record):
                seq_ref = Ref(index, "maxSeq" if isinstance(outcome, Record) else None)
                self._seq_refs.setdefault(call.args[:2], []).append(seq_ref)

    def offers(self, move: str) -> bool:
        if move == "reap" and self._undated and not self._own_clock:
            return False
        if move == "outwait":
            return self._undated
        return super().offers(move)

    def append(self) -> None:
        self._append(self._address(), self._message())

    def append_malformed(self) -> None:
        self._append(self._address(), self._message().put("peerMeta", metas.invalid(self.draw, self._text)))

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
        seq_refs = self._seq_refs.get(address, [])
        up_to: Ref | int
        if not seq_refs or self.draw.one_in(10):
            up_to = self.draw.pick((0, 1, 2, 2**31, 2**32, MAX_SAFE_INTEGER))
        else:
            seq_ref = self.draw.pick(self.draw.pick((seq_refs[-1:], seq_refs[-4:], seq_refs)))
            up_to = Ref(seq_ref.index, seq_ref.key, self.draw.pick((0, 0, 0, 0, 1, -1)))
        self.walk.do("ack", *address, self._owner(self._box(address), holder_one_in=2), up_to)

    def ack_in_part(self) -> None:
        address = self._address()
        self._append_many(address, 2)
        owner = self._owner(self._box(address), holder_one_in=1)
        if self._claim(address, owner):
            self.walk.do("ack", *address, owner, Ref(self._seq_refs[address][-1].index, "maxSeq", -1))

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
        options: tuple[Record, ...] = (Record(maxAgeMs=max_age),)
        if draw.one_in(8):
            # These are the three ways to give no maximum age.
            options = draw.pick(((), (Record(),), (Record(maxAgeMs=UNDEFINED),)))
        self.walk.do("reap", address[0], now, *options)

    def tombstone(self) -> None:
        # A tombstone is permanent, so several in a trace would leave no box that takes mail.
        if self.draw.one_in(3):
            self.walk.do("tombstoneRecipient", *self._address())

    def reopen(self) -> None:
        self.walk.do("reopen")

    def outwait(self) -> None:
        """Take a short lease, and wait in real time until it has expired."""
        address = self._address()
        self.walk.do("claimLease", *address, self._owner(self._box(address), holder_one_in=2), 20)
        self.walk.do(WAIT, 21 + margin_ms(self.walk.model.capabilities))

    def read_meta(self) -> None:
        meta = self.draw.pick((metas.valid, metas.invalid))(self.draw, self._text)
        self.walk.do("readMailboxPeerMeta", meta)

    def burst(self, size: int) -> None:
        outer_draw = self.draw
        self.draw = outer_draw.fork()
        # A kind that is listed twice is twice as likely.
        bulk_kinds = (
            self._append_many,
            self._append_many,
            self._fill_many_boxes,
            self._append_and_ack_many,
            self._claim_many_times,
            self._append_long_hop_chain,
        )
        edge_case_kinds = (
            self._try_similar_addresses,
            self._try_similar_addresses,
            self._try_similar_owners,
            self._try_awkward_texts,
            self._try_malformed_metas,
            self._try_edge_times,
        )
        kind: Callable[[Address, int], None]
        if size > 5_000:
            kind = self._append_many
        elif size > 500:
            kind = self.draw.pick(bulk_kinds)
        else:
            kind = self.draw.pick(bulk_kinds + edge_case_kinds)
        kind(self._address(), size + self.draw.pick((0, 0, size // 4 + 3)))
        if self.offers("reopen") and self.draw.one_in(2):
            self.reopen()
        if kind == self._fill_many_boxes and self.offers("reap"):
            self.reap()
        self.draw = outer_draw

    def _append_many(self, address: Address, size: int) -> None:
        for _ in range(size):
            self._append(address, Record(content=f"m{len(self.walk.calls)}", sentAt=self._sent_at(plain=True)))

    def _fill_many_boxes(self, address: Address, size: int) -> None:
        for number in range(size):
            self._append_many((address[0], f"box{number}"), 1)

    def _append_and_ack_many(self, address: Address, size: int) -> None:
        for _ in range(size):
            self._append_many(address, 1)
            self._consume(address)

    def _claim_many_times(self, address: Address, size: int) -> None:
        self._append(address, self._message())
        for number in range(size):
            owner = self._owners[number % 2] if size % 2 else self._owners[0]
            self._claim(address, owner)
            if number % 3 == 0:
                self.walk.do("releaseLease", *address, owner)

    def _append_long_hop_chain(self, address: Address, size: int) -> None:
        self._append(address, self._message().put("hopChain", tuple(f"hop{n}" for n in range(size))))

    # One awkward value is seldom the one that a store mishandles, so each of these tries many from one list.

    def _try_similar_addresses(self, address: Address, size: int) -> None:
        for first, second in self._slice_of(_RELATED, size):
            if self._accepts_names(*first, *second):
                self._append(second, Record(content="m", sentAt=PAST))
                self.walk.do("peekCount", *first)
                self._reap_old_boxes(first[0])
                self.walk.do("peekCount", *second)
                self.walk.do("drop", *second)

    def _try_similar_owners(self, address: Address, size: int) -> None:
        self._append_many(address, 1)
        for first, second in self._slice_of(words.TWINS, size):
            if self._accepts_names(first, second) and self._claim(address, first):
                self.walk.do("peekCount", *address)
                self._claim(address, second)
                for owner in (first, second):
                    self.walk.do("releaseLease", *address, owner)

    def _try_awkward_texts(self, address: Address, size: int) -> None:
        long_texts = words.LONG if self.draw.one_in(3) else words.LONG[:3]
        for text in self._slice_of((*words.AWKWARD, *long_texts), size):
            if self.walk.accepts(limits.of_text(text)):
                self._append(address, Record({"from": text}, content=text, sentAt=self._now, hopChain=(text,)))

    def _try_malformed_metas(self, address: Address, size: int) -> None:
        for meta in self._slice_of(_MALFORMED, size):
            self._append(address, Record(content="m", sentAt=self._now, peerMeta=meta))

    def _try_edge_times(self, address: Address, size: int) -> None:
        for time in self._slice_of(_EDGE_TIMES, size):
            if self.walk.accepts(limits.of_time(time)):
                self._append(address, Record(content="m", sentAt=PAST))
                self._append(address, Record(content="m", sentAt=time))
                self._reap_old_boxes(address[0])
                self.walk.do("drop", *address)

    def _slice_of(self, values: Sequence[T], size: int) -> Sequence[T]:
        """Returns up to `size` consecutive values from a random start, wrapping around at the end."""
        start = self.draw.below(len(values))
        return [*values[start:], *values[:start]][:size]

    def _reap_old_boxes(self, scope: str) -> None:
        if self.offers("reap"):
            self.walk.do("reap", scope, SOME_DAY, Record(maxAgeMs=1))

    def _consume(self, address: Address) -> None:
        lease = self._box(address).lease
        owner = lease.owner if lease else self._owners[0]
        # Stop at 50 messages. If the acks remove nothing, each claim would return more than the last.
        if len(self._box(address).messages) < 50 and self._claim(address, owner):
            self.walk.do("ack", *address, owner, self._seq_refs[address][-1])

    def _append(self, address: Address, message: Record) -> None:
        if isinstance(self.walk.do("append", *address, message, scribble=self._mutates_values), int):
            self._seq_refs.setdefault(address, []).append(Ref(len(self.walk.calls) - 1))

    def _claim(self, address: Address, owner: str) -> bool:
        if self._undated:
            ttl = min(self.draw.pick(self._ttls), MAX_SAFE_INTEGER - FUTURE)
            batch = self.walk.do("claimLease", *address, owner, ttl, scribble=self._mutates_values)
        else:
            now = self._claim_time(self._box(address))
            ttl = min(self.draw.pick(self._ttls), MAX_SAFE_INTEGER - now)
            batch = self.walk.do("claimLease", *address, owner, ttl, now, scribble=self._mutates_values)
        granted = batch is not None
        if granted:
            self._seq_refs.setdefault(address, []).append(Ref(len(self.walk.calls) - 1, "maxSeq"))
        return granted

    def _claim_time(self, box: Box) -> int:
        draw = self.draw
        if box.lease and draw.one_in(2):
            time = box.lease.until + draw.pick((-1, -1, 0, 1, 1))
        else:
            time = self._now + draw.pick((0, 0, 1, 7, 999, 1_000, -1, -5_000))
        time = _clamp(time if self._time_may_go_back else max(time, self._now))
        # Later calls do not follow a huge jump, since near MAX_SAFE_INTEGER there is no room for another deadline.
        if time - self._now < 10**14:
            self._now = time
        return time

    def _sent_at(self, *, plain: bool = False) -> Value:
        draw = self.draw
        if not plain and draw.one_in(8):
            edge_time = draw.pick(_EDGE_TIMES)
            if self.walk.accepts(limits.of_time(edge_time)):
                return edge_time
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
        if self._uses_awkward_text and not self.draw.one_in(3):
            text = self.draw.pick(words.LONG[:2] if self.draw.one_in(40) else words.AWKWARD)
            if self.walk.accepts(limits.of_text(text)):
                return text
        return f"m{len(self.walk.calls)}"

    def _accepts_names(self, *names: str) -> bool:
        return all(self.walk.accepts(limits.of_name(name)) for name in names)

    def _choose_addresses(self) -> list[Address]:
        draw = self.draw
        count = draw.pick((1, 1, 2, 2, 4))
        first = ("s", "h")
        second = draw.pick((("s", "g"), ("t", "h")))
        if draw.one_in(2):
            awkward_name = draw.pick(words.AWKWARD)
            if count > 1:
                pair = draw.pick(_RELATED)
            else:
                awkward_address = draw.pick(((awkward_name, "h"), ("s", awkward_name)))
                pair = (awkward_address, second)
            if self._accepts_names(*pair[0], *pair[1]):
                first, second = pair
        return [first, second, (first[0], "other"), ("other", second[1])][:count]

    def _choose_owners(self) -> tuple[str, ...]:
        if self.draw.one_in(4):
            twins = self.draw.pick(words.TWINS) if self.draw.one_in(2) else (self.draw.pick(words.AWKWARD), "B")
            if self._accepts_names(*twins):
                return (*twins, "C")
        return ("A", "B", "C")

    def _address(self) -> Address:
        return self.draw.pick(self._addresses)

    def _box(self, address: Address) -> Box:
        return self.walk.state.box(address)

    def _owner(self, box: Box, holder_one_in: int) -> str:
        """Picks the lease's holder with a chance of one in `holder_one_in`, and otherwise any owner."""
        if box.lease and self.draw.one_in(holder_one_in):
            return box.lease.owner
        return self.draw.pick(self._owners)


def _clamp(time: int) -> int:
    return min(max(time, 0), MAX_SAFE_INTEGER - 1)


def observe(walk: Walk[World]) -> None:
    """Add calls that show each box's count, messages and next seq, and its lease on either side of the deadline."""
    touched = dict.fromkeys(call.args[:2] for call in walk.calls if call.op in ("append", "tombstoneRecipient"))
    undated = walk.model.has("ownClock") or any(len(c.args) == 4 for c in walk.calls if c.op == "claimLease")
    for address in touched:
        walk.do("peekCount", *address)
    # A trace may have touched thousands of boxes, so only the first four and the last are checked in full.
    for address in list(touched)[:4] + list(touched)[4:][-1:]:
        walk.do("append", *address, Record(content="last", sentAt=FUTURE))
        lease = walk.state.box(address).lease
        if undated:
            walk.do("claimLease", *address, "Z", LONG_TTL)
        else:
            times = (lease.until - 1, lease.until + 1) if lease else (0,)
            for now in times:
                walk.do("claimLease", *address, "Z", 1, _clamp(now))
        # If Z was refused, only the holder can show the messages.
        lease = walk.state.box(address).lease
        if lease and lease.owner != "Z":
            if undated:
                walk.do("claimLease", *address, lease.owner, LONG_TTL)
            else:
                walk.do("claimLease", *address, lease.owner, LONG_TTL, 0)
