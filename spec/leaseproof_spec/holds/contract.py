"""The held queue as one value."""

from collections.abc import Sequence

from leaseproof_spec.core.calls import WAIT, Call
from leaseproof_spec.core.contract import Blame, Capabilities, Contract, Exports, UnfitTraceError
from leaseproof_spec.core.terms import Clause, Reading
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, strings_in
from leaseproof_spec.holds import blame, design, proofs, table
from leaseproof_spec.holds import terms as t
from leaseproof_spec.holds.queues import MEMORY, World

MOST_MEMORY = 5_000
"""A larger decision memory is not filled."""

t.terms.only_with("peerHeldQueueFor", t.ONE_QUEUE)
t.terms.only_with("peerHeldQueueIfAny", t.IF_ANY)
t.terms.only_with("resetPeerHeldQueuesForTests", t.RESETS)
t.terms.only_with("realPeerClock", t.REAL_CLOCK)


def _admit(capabilities: Capabilities, calls: Sequence[Call]) -> None:
    if sum(call.args[0] for call in calls if call.op == "advance") > MAX_SAFE_INTEGER // 2:
        raise UnfitTraceError(f"the clock must stay below {MAX_SAFE_INTEGER // 2}")
    for until in [call.args[1] for call in calls if call.op == WAIT]:
        if problem := _why_no_wait(capabilities, until["expiryIn"]):
            raise UnfitTraceError(f"{WAIT} cannot be run, since {problem}")
        if "box" in until and until["expiryIn"] != "peerHeldQueueFor":
            raise UnfitTraceError("only peerHeldQueueFor takes a box")


def _why_no_wait(capabilities: Capabilities, factory: str) -> str | None:
    if not capabilities.has("realTime"):
        return "only a Python or Node module is tried on real time"
    if factory != "createPeerHeldQueue" and not capabilities.has(factory):
        return f"the target does not export {factory}"
    if lacking := {factory, "configure", "hold"}.intersection(strings_in(capabilities.get("unsupported"))):
        return f"the target lists {min(lacking)} as unsupported"
    return None


def _unchecked(capabilities: Capabilities, reading: Reading) -> dict[Clause | str, str]:
    undefined = "re-entry from a callback, a throwing judge or listener, threads, delays of 2^31 ms or more"
    reasons: dict[Clause | str, str] = {undefined: "the contract does not define them"}
    if not isinstance(memory := capabilities.get(MEMORY), int):
        reasons[t.BOUNDED] = f"the target does not export {MEMORY}"
    elif memory > MOST_MEMORY:
        reasons[t.BOUNDED] = f"a memory of more than {MOST_MEMORY:,} decisions takes too long to fill"
    if problem := _why_no_wait(capabilities, "createPeerHeldQueue"):
        reasons[t.DEFAULT_CLOCK] = problem
    return reasons


_BOOKKEEPING = ("current", "has_default_cap", "largest", "spilled", "waiting", "moved", "memory", "cargo")

holds = Contract(
    t.terms,
    World(),
    table.operations,
    Exports(
        "createPeerHeldQueue",
        others=(MEMORY, "holdVocabulary"),
        factory_takes=("key", "cap", "clock"),
        has_callbacks=True,
    ),
    admit=_admit,
    unchecked=_unchecked,
    real_times=lambda calls: {call.args[0] for call in calls if call.op == WAIT},
    blame=Blame(blame.symptom, blame.culprit, blame.expectation, blame.tell, _BOOKKEEPING),
    design=design,
    machines=[proofs.QUEUE],
)
