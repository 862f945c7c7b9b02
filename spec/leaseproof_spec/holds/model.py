"""The holds spec, as the engines see it."""

from collections.abc import Callable, Sequence

from leaseproof_spec.calls import Call, Outcome, Raised, Stopped, show_outcome
from leaseproof_spec.holds import blame, effects
from leaseproof_spec.holds import terms as t
from leaseproof_spec.holds.signatures import SIGNATURES
from leaseproof_spec.holds.ways import Ways, World
from leaseproof_spec.model import Mismatch, Model, UnfitTraceError, Way
from leaseproof_spec.terms import Clause, Reading
from leaseproof_spec.values import MAX_SAFE_INTEGER, PROMISE, Record, show

MOST_MEMORY = 5_000
"""A larger decision memory is not filled."""

_OPTIONAL = {
    "peerHeldQueueFor": t.ONE_QUEUE,
    "peerHeldQueueIfAny": t.IF_ANY,
    "resetPeerHeldQueuesForTests": t.RESETS,
    "realPeerClock": t.REAL_CLOCK,
}


class HoldsModel(Model[World]):
    terms = t.terms
    returns = t.RETURNS
    synchronous = t.SYNCHRONOUS
    signatures = SIGNATURES
    needs = {name: name for name in (*_OPTIONAL, "peerHeldQueueKey")}  # noqa: RUF012
    bookkeeping = ("current", "has_default_cap", "largest", "spilled", "waiting", "moved", "memory", "cargo")
    start = World()

    def __init__(self, capabilities: Record) -> None:
        super().__init__(capabilities)
        memory = capabilities.get("PEER_HELD_DECISION_MEMORY")
        self.memory = memory if isinstance(memory, int) else None
        self._ways = Ways(self.memory, has_keys=self.has("peerHeldQueueKey"))

    def ways(self, reading: Reading, state: World, call: Call, seen: Outcome) -> Sequence[Way[World]]:
        return list(self._ways(reading, state, call, seen))

    def unchecked(self, reading: Reading) -> dict[Clause, str]:
        reasons = {c: f"the target does not export {name}" for name, c in _OPTIONAL.items() if not self.has(name)}
        if self.memory is None:
            reasons[t.BOUNDED] = "the target does not export PEER_HELD_DECISION_MEMORY"
        elif self.memory > MOST_MEMORY:
            reasons[t.BOUNDED] = f"a memory of more than {MOST_MEMORY:,} decisions takes too long to fill"
        return reasons

    def out_of_reach(self) -> dict[str, str]:
        topics = "re-entry from a callback, a throwing judge or listener, threads, delays of 2^31 ms or more"
        return {topics: "the contract does not define them"}

    def admit(self, calls: Sequence[Call]) -> None:
        super().admit(calls)
        if sum(call.args[0] for call in calls if call.op == "advance") > MAX_SAFE_INTEGER // 2:
            raise UnfitTraceError(f"the clock must stay below {MAX_SAFE_INTEGER // 2}")

    def symptom(self, mismatch: Mismatch) -> Clause:
        if mismatch.seen[-1] == PROMISE:
            return t.SYNCHRONOUS
        if isinstance(mismatch.seen[-1], Raised) and t.INJECT_FAILS in (
            mismatch.expected[0].clause,
            *mismatch.expected[0].also,
        ):
            return t.INJECT_FAILS
        return t.RETURNS if isinstance(mismatch.seen[-1], Raised | Stopped) else blame.symptom(mismatch)

    def blame(self, mismatch: Mismatch, explained_without: Callable[[int], bool]) -> Clause:
        return blame.culprit(mismatch, self.symptom(mismatch))

    def expectation(self, mismatch: Mismatch) -> str:
        wanted = mismatch.expected[0].outcome
        told = self.tell(mismatch.calls[-1], wanted)
        if not isinstance(mismatch.seen[-1], Record):
            return told
        return blame.expectation(mismatch, self.symptom(mismatch)) or told

    @staticmethod
    def tell(call: Call, outcome: Outcome) -> str:
        if not isinstance(outcome, Record):
            return show_outcome(outcome)
        told = [effects.tell(effect) for effect in effects.effects_of(outcome)]
        told = told if len(told) <= 8 else [*told[:4], f"... {len(told) - 6} more ...", *told[-2:]]
        result = outcome.get("result")
        has_result = result is not None or call.op == "peerHeldQueueIfAny"
        return "; ".join([show(result)] * has_result + told) or "no callback"
