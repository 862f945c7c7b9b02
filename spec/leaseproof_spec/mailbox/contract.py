"""The mailbox's table, with all that the tools need beside it."""

from collections.abc import Iterable, Sequence

from leaseproof_spec.authoring import (
    Blame,
    Call,
    Capabilities,
    Clause,
    Concurrency,
    Exports,
    Point,
    Reading,
    Record,
    Scope,
    Splitting,
)
from leaseproof_spec.core.calls import LONGEST_TRACE_MS, WAIT
from leaseproof_spec.core.terms import UnfitTraceError
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, Opaque
from leaseproof_spec.mailbox import blame, design, helpers, history, limits, proofs, spec, table  # noqa: F401
from leaseproof_spec.mailbox.choices import World, now_of
from leaseproof_spec.mailbox.clocks import ACK_CLOCK, FAR_AHEAD, LONG_AGO, PEEK_CLOCK, margin_ms
from leaseproof_spec.mailbox.table import mailbox

spec.terms.only_with("scribbles", spec.COPY_IN, spec.COPY_OUT)
spec.terms.only_with("durable", spec.REOPEN_KEEPS, spec.AFTER_REOPEN, spec.TOMBSTONE_REOPEN)
spec.terms.only_with("tombstoneRecipient", spec.TOMBSTONE_REFUSES, spec.TOMBSTONE_ENQUEUE, spec.TOMBSTONE_ONE)
spec.terms.only_with("tombstoneRecipient", spec.BOTH_REFUSALS, spec.TOMBSTONE_DROP, spec.TOMBSTONE_REOPEN)
spec.terms.not_with("ownClock", spec.AT_DEADLINE, PEEK_CLOCK, ACK_CLOCK)
spec.terms.not_with("crossProcessSafe", spec.AFTER_REOPEN)  # to such a store, a process that joins is a reopen


def _limits(world: World, call: Call) -> Iterable[Point]:
    return limits.of_call(world.store, call) if call.op == "reap" or table.address_of(call) else ()


def _admit(capabilities: Capabilities, calls: Sequence[Call]) -> None:
    claims = [call for call in calls if call.op == "claimLease"]
    dated = [claim for claim in claims if now_of(claim) is not None]
    reaps = [call for call in calls if call.op == "reap"]
    metas = (arg.get("peerMeta") if type(arg) is Record else arg for call in calls for arg in call.args)
    if not capabilities.has("opaqueValues") and Opaque in map(type, metas):
        raise UnfitTraceError("a Map or a Date needs a target that declares opaqueValues")
    if any(sum(claim.args[3:5]) > MAX_SAFE_INTEGER for claim in dated):
        raise UnfitTraceError(f"now + ttlMs must not exceed {MAX_SAFE_INTEGER}")
    if not capabilities.has("ownClock"):
        if len(dated) < len(claims) and (dated or reaps):
            raise UnfitTraceError("a trace whose claims leave out now cannot give now elsewhere")
    elif dated or not _same_at_any_date(reaps, calls):
        raise UnfitTraceError("the trace depends on now, which a target that declares ownClock ignores")


def _same_at_any_date(reaps: Sequence[Call], calls: Sequence[Call]) -> bool:
    aged = [(reap.args[1], age) for reap in reaps if (age := table.max_age_of(reap.argument(2))) is not None]
    times, ages = {call.args[2]["sentAt"] for call in calls if call.op == "append"}, {age for _, age in aged}
    is_clear = all(not LONG_AGO <= time + age <= FAR_AHEAD for time in times if isinstance(time, int) for age in ages)
    return is_clear and all(LONG_AGO <= now <= FAR_AHEAD for now, _ in aged)


def _unchecked(capabilities: Capabilities, reading: Reading) -> dict[Clause | str, str]:
    reasons: dict[Clause | str, str] = {}
    if reading[limits.NON_FINITE_TIME] == "refused":
        reasons[spec.REAP_UNKNOWN_AGE] = "the target refuses a non-finite sentAt"
    if not capabilities.has("opaqueValues"):
        reasons["a Map or a Date as peerMeta"] = "the program does not declare opaqueValues"
    if capabilities.has("ownClock"):
        spare = margin_ms(capabilities)
        reasons["deadlines to the millisecond"] = f"ownClock: expiry is awaited, with {spare} ms to spare"
    return reasons


def _real_times(calls: Sequence[Call]) -> set[int]:
    ttls = {call.args[3] for call in calls if call.op == "claimLease" and now_of(call) is None}
    return {call.args[0] for call in calls if call.op == WAIT} | {min(ttl, LONGEST_TRACE_MS) for ttl in ttls}


def _arguments_under_faults(capabilities: Capabilities) -> dict[str, list[tuple[object, ...]]]:
    """Under faults a call can take seconds. So these times mean the same by the caller's clock and by the store's."""
    past, today, future = LONG_AGO // 2, (LONG_AGO + FAR_AHEAD) // 2, 2 * FAR_AHEAD
    ttl, short_ttl = 2 * LONGEST_TRACE_MS, 100
    old, fresh = {"content": "m", "sentAt": past}, {"content": "m", "sentAt": future}
    found: dict[str, list[tuple[object, ...]]] = {
        "append": [(old,), (fresh,), (fresh | {"peerMeta": "malformed"},)],
        "claimLease": [(owner, ttl, now) for now in (future, future + ttl + 1) for owner in "AB"],
        "reap": [("s", today, {"maxAgeMs": 1_000})],
    }
    if capabilities.has("ownClock"):
        found["claimLease"] = [("A", ttl), ("B", ttl), ("A", short_ttl)]
        found[WAIT] = [(short_ttl + margin_ms(capabilities) + 1,)]
    return found


mailbox.limits = _limits
mailbox.exports = Exports(
    "createMailboxStore",
    ("durable", "ownClock", "threadSafe", "powerSafe"),
    fallback="InMemoryMailboxStore",
    destroy="destroyMailboxStore",
    store_flags=("crossProcessSafe",),
    drivers=("leaseproof.drivers.mailbox:MailboxDriver", "mailbox.mjs"),
)
mailbox.scope = Scope(_admit, _unchecked, _real_times)
mailbox.concurrency = Concurrency(
    unscheduled=("crossProcessSafe",),
    best_effort=spec.BEST_EFFORT,
    splitting=Splitting(history.by_box, history.unchecked, takes_midlife=True),
    not_struck={"tombstoneRecipient": "it is the host's hook, and no call of the store"},
    may_be_local={
        "tombstoneRecipient": (
            "A tombstone is not seen by another process, which goes on accepting mail for that recipient."
        )
    },
    arguments=_arguments_under_faults,
)
mailbox.blame = Blame(blame.symptom, blame.culprit, blame.expectation, bookkeeping=("clocks", "cargo"))
mailbox.generators = "leaseproof_fuzz.mailbox.generators:GENERATORS"
mailbox.design = design
mailbox.machines = [proofs.BOX]
