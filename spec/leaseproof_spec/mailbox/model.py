"""The mailbox spec, as the engines see it."""

from collections.abc import Callable, Iterable, Sequence

from leaseproof_spec.calls import Call, Operation, Outcome, Raised, Stopped
from leaseproof_spec.mailbox import blame, helpers, limits, spec
from leaseproof_spec.mailbox.clocks import ACK_CLOCK, FAR_AHEAD, LONG_AGO, LONGEST_TRACE_MS, PEEK_CLOCK
from leaseproof_spec.mailbox.sharing import by_box
from leaseproof_spec.mailbox.signatures import SIGNATURES
from leaseproof_spec.mailbox.ways import Ways, World
from leaseproof_spec.model import Mismatch, Model, Part, UnfitTraceError, Way
from leaseproof_spec.terms import Clause, Point, Reading, Step
from leaseproof_spec.values import MAX_SAFE_INTEGER, UNDEFINED, Opaque, Record, Value

_VOID = ("releaseLease", "drop", "tombstoneRecipient", "reopen")
_MESSAGE_KEYS = ("seq", "from", "content", "sentAt", "hopChain", "peerMeta")
_NEEDS = {
    "reopen": "durable",
    "tombstoneRecipient": "tombstoneRecipient",
    **{name: name for name in (*helpers.HELPERS, *helpers.DECLARED)},
}


class MailboxModel(Model[World]):
    terms = spec.terms
    returns = spec.RETURNS
    signatures = SIGNATURES
    needs = _NEEDS
    copying = (spec.COPY_IN, spec.COPY_OUT)
    bookkeeping = ("clocks", "cargo")
    sharing = spec.SHARING
    start = World()

    def __init__(self, capabilities: Record) -> None:
        super().__init__(capabilities)
        self.own_clock = self.has("ownClock")
        self._ways = Ways(own_clock=self.own_clock)
        self._sees_tombstones = self.offers("tombstoneRecipient")
        self.margin_ms = self._ways.margin

    def ways(self, reading: Reading, state: World, call: Call, seen: Outcome) -> Sequence[Way[World]]:
        if call.span:
            state = World(state.store, state.clocks._replace(span=call.span, slack=0))
        if on_box := self._ways.on_box.get(call.op):
            address = call.args[:2]
            ways = list(on_box(reading, state, call, seen))
            box = state.store.get(address)
            if box and (lease := box.lease) and self._ways.may_be_swept(reading, state, address, lease):
                ways += on_box(reading, state.with_lease(address, None), call, seen)
            if len(state.store) > 1:
                beside_tombstone = self._sees_tombstones and ways[0].clause is spec.SEQ_STARTS and _any_tombstone(state)
                also = (spec.ISOLATED, spec.TOMBSTONE_ONE) if beside_tombstone else (spec.ISOLATED,)
                after, outcome, why, others = ways[0]
                ways[0] = Step(after, outcome, why, others + also)
        elif on_store := self._ways.on_store.get(call.op):
            ways = list(on_store(reading, state, call))
        elif call.op == "crossProcessSafe":
            proper = not isinstance(seen, Raised | Stopped) and spec.declares_properly(seen)
            return [Step(state, seen if proper else UNDEFINED, spec.DECLARATION)]
        else:
            clause = helpers.HELPERS.get(call.op, helpers.CONSTANTS)
            return [Step(state, answer, clause) for answer in helpers.answers(reading, call)]

        unexpected = type(seen) is Raised and (on_box or call.op == "reap") and seen != ways[0].outcome
        if unexpected and any(reading[limit] == "refused" for limit in limits.of_call(state.store, call)):
            ways.append(Step(self._ways.told(state, call), seen, spec.REFUSAL_CLEAN))
        return ways

    def view(self, call: Call, seen: Outcome) -> Outcome:
        """A result may carry keys beyond the declared ones, as TypeScript's types allow. A `peerMeta` may not."""
        if call.op in _VOID and not isinstance(seen, Raised | Stopped):
            return None
        if not isinstance(seen, Record):
            return seen
        if call.op == "claimLease" and isinstance(messages := seen.get("messages"), tuple):
            return seen.only("maxSeq").put("messages", tuple(_message(message) for message in messages))
        if call.op == "mailboxCrossProcessMountVerdict":
            reason = seen.get("reason")
            verdict = seen.only("ok", "code")
            return (
                verdict.put("reason", helpers.A_REASON)
                if "code" in seen and type(reason) is str and reason
                else verdict
            )
        return seen.only("acked") if call.op == "ack" else seen

    def parts(self, history: Sequence[Operation]) -> Iterable[Part]:
        return by_box(self, history)

    def points(self) -> list[Point]:
        closed: set[Point] = set()
        if not self._sees_tombstones:
            closed |= {spec.BOTH_REFUSALS, spec.TOMBSTONE_DROP, spec.TOMBSTONE_REOPEN}
        if not self.offers("reopen"):
            closed |= {spec.AFTER_REOPEN, spec.TOMBSTONE_REOPEN}
        if self.has("crossProcessSafe"):
            closed |= {spec.AFTER_REOPEN}  # to such a store, a process that joins is a reopen
        if self.own_clock:
            closed |= {spec.AT_DEADLINE, PEEK_CLOCK, ACK_CLOCK}
        return [point for point in self.terms.points if point not in closed]

    def unchecked(self, reading: Reading) -> dict[Clause, str]:
        reasons = {c: "the target does not export this helper" for n, c in helpers.HELPERS.items() if not self.has(n)}
        if not any(map(self.has, helpers.DECLARED)):
            reasons[helpers.CONSTANTS] = "the target does not export this helper"
        if not self._sees_tombstones:
            clauses = (spec.TOMBSTONE_REFUSES, spec.TOMBSTONE_ENQUEUE, spec.TOMBSTONE_ONE)
            reasons |= dict.fromkeys(clauses, "the target does not export tombstoneRecipient")
        if not self.offers("reopen"):
            reasons[spec.REOPEN_KEEPS] = "the target does not export durable = true"
        if reading[limits.NON_FINITE_TIME] == "refused":
            reasons[spec.REAP_UNKNOWN_AGE] = "the target refuses a non-finite sentAt"
        return reasons

    def out_of_reach(self) -> dict[str, str]:
        topics = super().out_of_reach()
        if not self.has("opaqueValues"):
            topics["a Map or a Date as peerMeta"] = "the program does not declare opaqueValues"
        if self.own_clock:
            topics["deadlines to the millisecond"] = f"ownClock: expiry is awaited, with {self.margin_ms} ms to spare"
        return topics

    def admit(self, calls: Sequence[Call]) -> None:
        super().admit(calls)
        claims = [call.args[3:] for call in calls if call.op == "claimLease"]
        dated = [(args[0], args[1]) for args in claims if len(args) > 1 and args[1] is not UNDEFINED]
        reaps = [call for call in calls if call.op == "reap"]
        if not self.has("opaqueValues") and any(map(_has_opaque_meta, calls)):
            raise UnfitTraceError("a Map or a Date needs a target that declares opaqueValues")
        if any(ttl + now > MAX_SAFE_INTEGER for ttl, now in dated):
            raise UnfitTraceError(f"now + ttlMs must not exceed {MAX_SAFE_INTEGER}")
        if not self.own_clock:
            if len(dated) < len(claims) and (dated or reaps):
                raise UnfitTraceError("a trace whose claims leave out now cannot give now elsewhere")
        elif dated or not all(_same_at_any_date(reap, calls) for reap in reaps):
            raise UnfitTraceError("the trace depends on now, which a target that declares ownClock ignores")

    def real_times(self, calls: Sequence[Call]) -> set[int]:
        undated = {call.args[3] for call in calls if call.op == "claimLease" and call.argument(4) is None}
        return super().real_times(calls) | {min(ttl, LONGEST_TRACE_MS) for ttl in undated}

    def symptom(self, mismatch: Mismatch) -> Clause:
        return blame.symptom(mismatch, self.view(mismatch.calls[-1], mismatch.seen[-1]))

    def blame(self, mismatch: Mismatch, explained_without: Callable[[int], bool]) -> Clause:
        return blame.culprit(mismatch, self.symptom(mismatch), explained_without)

    def expectation(self, mismatch: Mismatch) -> str:
        return blame.expectation(mismatch, self.symptom(mismatch)) or super().expectation(mismatch)


def _has_opaque_meta(call: Call) -> bool:
    return any(type(arg.get("peerMeta") if type(arg) is Record else arg) is Opaque for arg in call.args)


def _any_tombstone(world: World) -> bool:
    return any(box.tombstoned for box in world.store.values())


def _message(message: Value) -> Value:
    return message.only(*_MESSAGE_KEYS) if isinstance(message, Record) else message


def _same_at_any_date(reap: Call, calls: Sequence[Call]) -> bool:
    max_age = reap.args[2].get("maxAgeMs") if len(reap.args) > 2 and reap.args[2] is not UNDEFINED else None
    if not isinstance(max_age, int):
        return True
    times = [call.args[2]["sentAt"] for call in calls if call.op == "append"]
    clear = all(not LONG_AGO <= time + max_age <= FAR_AHEAD for time in times if isinstance(time, int))
    return clear and LONG_AGO <= reap.args[1] <= FAR_AHEAD
