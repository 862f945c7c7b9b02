"""The held queue's probes and its tour. `observe` ends each trace of the tour by advancing the clock."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations, product
from typing import Any, Self

from leaseproof_fuzz import words
from leaseproof_fuzz.generation import TraceBuilder
from leaseproof_fuzz.mailbox import metas
from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import Record
from leaseproof_spec.holds.choices import MEMORY
from leaseproof_spec.holds.contract import MOST_MEMORY
from leaseproof_spec.holds.records import CAUSES
from leaseproof_spec.holds.table import LONGEST_DELAY

REVIEW, OTHER_REVIEW, NO_REVIEW = CAUSES


class HoldsTrace(TraceBuilder):
    """Builds a trace for the held queue. A method's `script` arguments say how the queue's callbacks will answer."""

    def bind(self, sink: str = "A", expiry: int | None = 100, omit: tuple[str, ...] = (), **script: Any) -> Self:
        config = Record(sink=sink, dialogExpiryMs=expiry)
        return self.call("configure", config.put("omit", omit) if omit else config, Record(script))

    def hold(self, *seqs: int, cause: str = REVIEW, **fields: Any) -> Self:
        for seq in seqs:
            self.call("hold", Record(Record(seq=seq, box="h", content=f"m{seq}", sentAt=0, cause=cause), **fields))
        return self

    def rejudge(self, judge: str | None = None, **script: Any) -> Self:
        return self.call("rejudge", Record(script, judge=judge) if judge else Record(script))

    def settle(self, seq: int, decision: str = "approve", **script: Any) -> Self:
        return self.call("settle", seq, decision, Record(script))

    def detach(self) -> Self:
        return self.call("detachLeg")

    def advance(self, *steps: int) -> Self:
        for ms in steps:
            self.call("advance", ms)
        return self

    def find(self, scope: str, session: str, box: str | None = None, **options: Any) -> Self:
        return self.call("peerHeldQueueFor", scope, session, Record(options, box=box) if box else Record(options))


def new(cap: int = 5, expiry: int | None = 100) -> HoldsTrace:
    """Starts a trace with a queue that has been created and configured."""
    return HoldsTrace().call("createPeerHeldQueue", "k", Record(cap=cap)).bind(expiry=expiry)


_ACCEPTED = (Record(seq=1, judge="accept"),)


def probes(model: AnyModel) -> Iterator[HoldsTrace]:
    yield new(cap=1).hold(1, 2)
    yield new().hold(1).settle(1, "cancel")
    yield new().hold(1).settle(1, judge="refuse")
    yield new().hold(1).detach().settle(1).rejudge("refuse")
    yield new().hold(1).advance(50).rejudge(OTHER_REVIEW).advance(50, 50)
    yield new().hold(1, cause=NO_REVIEW).advance(50).rejudge(REVIEW).advance(50, 50)
    yield new().hold(1).rejudge(NO_REVIEW).advance(100)
    yield new().hold(1).advance(50).bind(expiry=200).advance(50, 100, 50)
    yield new().hold(1).advance(50).bind().advance(49, 1)
    yield new().hold(1).advance(50).detach().bind("B").advance(49, 1)
    yield new().hold(1).detach().settle(1).advance(100)
    yield new().hold(1).detach().rejudge("accept").call("list")
    yield new(expiry=0).hold(1).call("list")
    yield HoldsTrace().call("createPeerHeldQueue", "k").bind().hold(*range(1, 13)).rejudge("refuse").call("decisions")
    yield new(expiry=None).hold(1).bind().advance(100)
    yield new().hold(1).detach().settle(1).bind(bySeq=_ACCEPTED).rejudge("accept")
    yield new().hold(1).detach().rejudge("accept").bind(bySeq=_ACCEPTED).rejudge("accept")
    yield new().hold(1).detach().rejudge("accept").rejudge("accept")
    yield new().hold(1).rejudge("accept", deferAfter=0).rejudge("accept", deferAfter=0).rejudge("accept")
    yield new().hold(1).rejudge("accept", deferAfter=0).rejudge().call("list")
    yield new().hold(1).rejudge("accept", injectThrows=(1,))
    yield new().hold(1).settle(1).call("decisions")
    yield new().hold(1).call("shutdown").call("decisions")
    yield new().hold(1).settle(1, "deny").call("reconcile", ()).call("decisions")


def _exits() -> Iterator[HoldsTrace]:
    """Yields a trace for each way in which entry 1 can leave a queue that also holds a second entry."""
    for decision, judge in product(("approve", "deny", "cancel"), ("accept", "refuse", OTHER_REVIEW)):
        yield new().hold(1, 2).advance(50).settle(1, decision, judge=judge)
    for verdict in ("accept", "refuse"):
        yield new().hold(1, 2).advance(50).rejudge(bySeq=(Record(seq=1, judge=verdict),))
    yield new().hold(1, 2).advance(50).settle(1, injectThrows=(1,))
    yield new(cap=2).hold(1, 2).advance(50).hold(3)
    yield new().hold(1, 2).advance(50).call("reconcile", (2, 9))
    yield new().hold(1).advance(50).hold(2).advance(50)


def exits(model: AnyModel) -> Iterator[HoldsTrace]:
    yield from (case.settle(1, "deny").settle(1) for case in _exits())
    yield from (case.call("decisions").call("forgetDecisions", (1,)).hold(1) for case in _exits())
    yield new().hold(1, 2).hold(3, cause=NO_REVIEW).detach().settle(2).call("shutdown")
    yield new(cap=3).hold(9, 2, 5).rejudge(OTHER_REVIEW).rejudge(OTHER_REVIEW).hold(1, 3)
    yield new(cap=2).hold(1, 2).detach().settle(1).hold(3)
    yield HoldsTrace().call("createPeerHeldQueue", "k").bind().hold(*range(1, 131))


def deadlines(model: AnyModel) -> Iterator[HoldsTrace]:
    for expiry, cause in product((None, 0, 1, 1_501, LONGEST_DELAY), CAUSES):
        yield new(expiry=expiry).advance(7).hold(1, cause=cause)
    for first, second in product(CAUSES, CAUSES):
        yield new().hold(1, cause=first).advance(50).rejudge(second).rejudge(second)
    yield new().advance(1_400_000_000_123).hold(1).advance(30).hold(2).advance(30).hold(3)


def releases(model: AnyModel) -> Iterator[HoldsTrace]:
    yield new().hold(1, 2, 3).rejudge("accept")
    yield new().hold(1, 2, 3).rejudge("refuse")
    yield new().hold(1, 2, 3).rejudge("accept", injectThrows=(2,))
    yield new().hold(1, 2, 3).rejudge("accept", deferAfter=1).call("list").rejudge("accept", deferAfter=1)
    yield new().hold(1).settle(1, deferAfter=0).advance(200).rejudge(injectThrows=(1,))
    yield new().hold(1, 2, 3).detach().settle(1).settle(2).settle(2).rejudge()
    yield new().hold(1).detach().settle(1).bind(bySeq=(Record(seq=1, judge="refuse"),)).rejudge("refuse")
    yield new().hold(1).settle(1, deferAfter=0).rejudge("refuse")
    yield from (new().hold(1).detach().settle(1).settle(1, word) for word in ("deny", "cancel"))
    yield new().hold(1).detach().settle(1).call("reconcile", ())


def binds(model: AnyModel) -> Iterator[HoldsTrace]:
    yield (
        HoldsTrace()
        .call("createPeerHeldQueue", "k")
        .call("configured")
        .bind()
        .call("configured")
        .detach()
        .call("configured")
    )
    for sink, omit in (("A", ()), ("B", ()), ("B", ("inject",)), ("B", ("onHeld", "onSettled"))):
        for case in (new().hold(1, 2).advance(50), new().hold(1, 2).advance(50).detach()):
            yield case.bind(sink, omit=omit).settle(1).hold(3).rejudge(OTHER_REVIEW)
    yield new().hold(1, 2).detach().settle(1, "deny").hold(3)
    yield new().bind(expiry=7).hold(1).bind(expiry=None).hold(2)


def decisions(model: AnyModel) -> Iterator[HoldsTrace]:
    for kind in ("array", "set", "iterator"):
        decided = new().hold(1, 2, 3, 4).rejudge("refuse").detach().bind("B").hold(5)
        yield decided.call("forgetDecisions", (3, 9, 1, 5), kind)
    yield new().hold(1, 2).settle(1, "deny").call("reconcile", (1,)).call("reconcile", (1,))
    memory = model.capabilities.get(MEMORY)
    size = min(memory, MOST_MEMORY) if isinstance(memory, int) else 60
    yield (
        HoldsTrace()
        .call("createPeerHeldQueue", "k")
        .bind()
        .hold(*range(1, size + 2))
        .rejudge("refuse")
        .call("decisions")
    )
    full = new(cap=1).hold(*range(1, size + 2)).call("decisions").hold(size + 2, size + 3).call("decisions")
    yield full.call("forgetDecisions", tuple(range(1, size // 2))).hold(size + 4)


def entries(model: AnyModel) -> Iterator[HoldsTrace]:
    case = new(cap=200).advance(3).hold(1, **{"from": ""}, content="", hopChain=(), peerMeta=Record())
    for seq, text in enumerate(words.AWKWARD, 2):
        case.hold(seq, **{"from": text}, content=text, hopChain=(text,), peerMeta=metas.full(lambda: "x"))
    yield case.call("list").rejudge(OTHER_REVIEW).rejudge("accept")


def registry(model: AnyModel) -> Iterator[HoldsTrace]:
    if_any, reset = "peerHeldQueueIfAny", "resetPeerHeldQueuesForTests"
    yield HoldsTrace().find("s", "a", cap=1).bind().hold(1).find("s", "a", clock="other").advance(5).hold(2)
    yield (
        HoldsTrace().call(if_any, "s", "a").call(if_any, "s", "a").find("s", "a").bind().hold(1).call(if_any, "s", "a")
    )
    yield HoldsTrace().find("s", "a", "b").bind().hold(1).call(if_any, "s", "a").call(if_any, "s", "a", "b")
    yield HoldsTrace().find("s", "a").bind().hold(1).call(if_any, "s", "a", "b").find("s", "a", "b").bind("B").hold(1)
    yield HoldsTrace().find("s", "a").bind().hold(1).find("t", "a", "b").bind("B").hold(1).call(reset).advance(200)
    yield HoldsTrace().find("s", "a").bind().hold(1, 2).settle(2, "deny").call(reset).find("s", "a")
    neighbours = (("s", "a"), ("s", "a", "b"), ("s", "b"), ("t", "a"))
    for one, other in permutations(neighbours, 2):
        busy = HoldsTrace().find(*one).bind().hold(1, 2).settle(1, "deny").find(*other).call("decisions")
        yield busy.bind("B", expiry=7).hold(2, 3).settle(3).call("forgetDecisions", (1,)).find(*one)
    related = [pair for pair in words.related_pairs() if all((*pair[0], *pair[1]))]
    # Each pair is tried as a scope and a session, and then as a session and a box.
    pairs: list[tuple[tuple[str, ...], tuple[str, ...]]] = list(related)
    pairs += [(("t", *first), ("t", *second)) for first, second in related]
    pairs += [(("s", f"a{separator}b"), ("s", "a", "b")) for separator in words.SEPARATORS]
    pairs += [(("s", "a"), ("s", "a", box)) for box in ("b", "undefined", "null", "None")]
    keys = HoldsTrace().call("peerHeldQueueKey", ("s", "a"), ("s", "a"))
    queues = []
    for first, second in pairs:
        if first[1:2] != first[2:] and second[1:2] != second[2:]:
            keys.call("peerHeldQueueKey", first, second)
            queues.append(HoldsTrace().find(*first).bind().find(*second))
    yield from (keys, *queues[::3])
    yield HoldsTrace().call("realPeerClock")


def default_clock(model: AnyModel) -> Iterator[HoldsTrace]:
    """Checks that a queue which is given no clock uses the real one, both with no options and with other options.

    A backend that has one default for the whole options object loses the clock as soon as any option is given.
    """
    if not model.has("realTime"):
        return
    direct = Record(expiryIn="createPeerHeldQueue")
    registered = Record(expiryIn="peerHeldQueueFor")
    for until in (direct, direct.put("cap", 5), registered, registered.put("cap", 5), registered.put("box", "b")):
        yield HoldsTrace().call(WAIT, 50, until)
