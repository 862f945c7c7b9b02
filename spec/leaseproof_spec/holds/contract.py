"""The held queue's table, with all that the tools need beside it."""

from collections.abc import Sequence

from leaseproof_spec.authoring import Blame, Capabilities, Exports, Record, Scope
from leaseproof_spec.core.calls import WAIT, Call
from leaseproof_spec.core.terms import Clause, Reading, UnfitTraceError
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, strings_in
from leaseproof_spec.holds import blame, design, proofs, readings, registry, spec, table  # noqa: F401
from leaseproof_spec.holds.choices import MEMORY
from leaseproof_spec.holds.table import holds

MOST_MEMORY = 5_000
"""A larger decision memory is not filled."""

spec.terms.only_with("peerHeldQueueFor", spec.ONE_QUEUE)
spec.terms.only_with("peerHeldQueueIfAny", spec.IF_ANY)
spec.terms.only_with("resetPeerHeldQueuesForTests", spec.RESETS)
spec.terms.only_with("realPeerClock", spec.REAL_CLOCK)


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
        reasons[spec.BOUNDED] = f"the target does not export {MEMORY}"
    elif memory > MOST_MEMORY:
        reasons[spec.BOUNDED] = f"a memory of more than {MOST_MEMORY:,} decisions takes too long to fill"
    if problem := _why_no_wait(capabilities, "createPeerHeldQueue"):
        reasons[spec.DEFAULT_CLOCK] = problem
    return reasons


_BOOKKEEPING = ("current", "overdue", "has_default_cap", "largest", "spilled", "waiting", "moved", "memory", "cargo")

holds.exports = Exports(
    "createPeerHeldQueue",
    others=(MEMORY, "holdVocabulary"),
    factory_takes=("key", "cap", "clock"),
    has_callbacks=True,
    drivers=("leaseproof.drivers.holds:HoldsDriver", "holds.mjs"),
)
holds.scope = Scope(_admit, _unchecked, real_times=lambda calls: {call.args[0] for call in calls if call.op == WAIT})
holds.blame = Blame(blame.symptom, blame.culprit, blame.expectation, blame.tell, _BOOKKEEPING)
holds.generators = "leaseproof_fuzz.holds.generators:GENERATORS"
holds.design = design
holds.machines = [proofs.QUEUE]
holds.opening = [Call("createPeerHeldQueue", ("k", Record(cap=2))), Call("configure", table.CONFIG.values)]
