"""Mailbox calls for traces with faults. Every message is unique, so that a loss or a duplicate shows."""

from collections.abc import Iterator, Sequence
from itertools import product

from leaseproof_fuzz.generation import Scenario, Workload
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL, PAST, SOME_DAY
from leaseproof_fuzz.words import padded
from leaseproof_spec.core.calls import Call, Ref
from leaseproof_spec.core.values import Record
from leaseproof_spec.mailbox import limits
from leaseproof_spec.mailbox.spec import Address

_RACING = ("append", "claim", "ack", "release", "peek", "drop", "reap")
_PADDING = {"large": 40_000, "cycling": 1_500}


class MailboxWorkload(Workload):
    """Owner A holds the lease, if anybody does. Each "claim" is by a new rival."""

    singles = (
        *(("leased", move) for move in ("append", "ack", "ack-all", "renew", "release", "drop")),
        *(("filled", move) for move in ("claim", "peek", "reap", "refused")),
        ("new", "append"),
        ("large", "append"),
    )
    cycle = ("append", "renew", "ack")
    storing = ("append",)
    unshared = ("tombstoneRecipient",)
    apart = ("elsewhere", "next-door")
    scenes_per_folder = 12

    def begin(self) -> None:
        super().begin()
        self._now = FUTURE

    def pairs(self) -> Iterator[tuple[str, str, str]]:
        for pair in product(_RACING, _RACING):
            # Fencing matters only when a call by the holder races with a takeover.
            involves_holder = "ack" in pair or "release" in pair
            if involves_holder and "claim" in pair:
                start = "expired"
            elif involves_holder:
                start = "leased"
            else:
                start = "filled"
            yield start, *pair
        yield from (("new", "append", move) for move in ("append", "claim"))
        yield from (("new", move, "append") for move in ("peek", "claim"))
        yield from (("leased", "ack-all", "append"), ("leased", "append", "ack-all"), ("expired", "claim", "claim"))
        yield from (("filled", "append", "elsewhere"), ("filled", "elsewhere", "claim"))
        yield from (("large", "append", "peek"), ("large", "peek", "append"))

    def doubts(self) -> Iterator[tuple[Sequence[Call], str]]:
        if self.model.offers("tombstoneRecipient"):
            box = "s", "h"
            calls = Call("peekCount", box), Call("tombstoneRecipient", box, by="Q"), self._send(box, FUTURE)
            yield calls, "A tombstone is not seen by another process, which goes on accepting mail for that recipient."

    def scene(self, start: str, *moves: str) -> Scenario:
        box = f"s{next(self.numbers)}", "h"
        padding = _PADDING.get(start, 0) if self.reading[limits.LONG_TEXT] == "accepted" else 0
        calls = [] if start == "new" else [self._send(box, PAST, padding) for _ in range(3)]
        if start in ("leased", "expired"):
            calls.append(self._claim(box, "A"))
        if start == "expired":
            self._now += LONG_TTL + 1
        setup_length = len(calls)
        for move in moves:
            # A call cannot use the result of one that it overlaps. Only the moves of a cycle never overlap.
            known = calls if start == "cycling" else calls[:setup_length]
            seqs = [1, 1, *(Ref(index) for index, call in enumerate(known) if call.op == "append")]
            calls.append(self._move(move, box, seqs, padding))
        writes = [self._send(box, FUTURE) for _ in range(2)]
        return Scenario(
            calls[:setup_length], calls[setup_length:], Call("peekCount", box), writes, self._final_reads(box, calls)
        )

    def _move(self, move: str, box: Address, seqs: Sequence[object], padding: int) -> Call:
        match move:
            case "append":
                return self._send(box, FUTURE, padding)
            case "elsewhere":
                return self._send((f"{box[0]}b", box[1]), FUTURE)
            case "next-door":
                return self._send((box[0], "i"), FUTURE)
            case "refused":
                return Call("append", (*box, Record(content="", sentAt=FUTURE, peerMeta=7)))
            case "claim" | "renew":
                return self._claim(box, "A" if move == "renew" else f"B{next(self.numbers)}")
            case "ack" | "ack-all":
                return Call("ack", (*box, "A", seqs[-2 if move == "ack" else -1]))
            case "release":
                return Call("releaseLease", (*box, "A"))
            case "reap":
                return Call("reap", (box[0], SOME_DAY, Record(maxAgeMs=1_000)))
        return Call("peekCount" if move == "peek" else move, box)

    def _send(self, box: Address, sent_at: int, padding: int = 0) -> Call:
        return Call("append", (*box, Record(content=padded(f"m{next(self.numbers)}", padding), sentAt=sent_at)))

    def _claim(self, box: Address, owner: str) -> Call:
        if self.model.has("ownClock"):
            return Call("claimLease", (*box, owner, LONG_TTL))
        return Call("claimLease", (*box, owner, LONG_TTL, self._now))

    def _final_reads(self, box: Address, earlier: Sequence[Call]) -> list[Call]:
        """Returns calls that show who holds the lease, which seq is next, and what is in the box."""
        others = dict.fromkeys(call.args[:2] for call in earlier if call.op == "append" and call.args[:2] != box)
        calls = [Call("peekCount", box), self._claim(box, "Y"), self._send(box, FUTURE)]
        calls += [self._claim(other, "Y") for other in others]
        self._now += LONG_TTL + 1
        if self.model.has("ownClock"):
            owners = dict.fromkeys(call.args[2] for call in (*earlier, *calls) if call.op == "claimLease")
            calls += [Call("releaseLease", (*box, owner)) for owner in owners]
        return [*calls, self._claim(box, "Z")]
