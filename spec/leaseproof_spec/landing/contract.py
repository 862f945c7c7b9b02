"""Landing's table, with all that the tools need beside it."""

from collections.abc import Sequence

from leaseproof_spec.authoring import Blame, Capabilities, Commits, Concurrency, Exports, Scope
from leaseproof_spec.core.calls import WAIT, Call
from leaseproof_spec.core.terms import Clause, Reading, UnfitTraceError
from leaseproof_spec.core.values import strings_in
from leaseproof_spec.landing import blame, design, helpers, proofs, spec, table  # noqa: F401
from leaseproof_spec.landing.spec import terms
from leaseproof_spec.landing.table import landing

terms.only_with(
    "admittingLandings", spec.NAMES_MISSING, spec.IDENTITY, spec.ASKS, spec.ADDS_UP, spec.UNCONDITIONED, spec.PROPAGATES
)
terms.only_with("admittingLandings", spec.ROUNDS, spec.FOUR_ROUNDS, spec.LISTED_TWICE)
terms.only_with(
    "cutPerLanding", spec.ONE_LANDING, spec.CUT_WHOLE, spec.CUT_ACCOUNT, spec.TRAILING_WORK, spec.EMPTY_BATCH
)
terms.only_with("applyEachAlone", spec.EACH_ALONE, spec.BEFORE_EACH, spec.MERGES)
terms.only_with("MAX_LANDING_ADMISSION_ROUNDS or LandingsNeedAdmission", spec.EXPORTS)
terms.only_with("createNoteStore", *(clause for clause in terms.clauses if ".store." in clause.name))
terms.only_with(
    "createNoteStore", spec.ADD_COLLISION, spec.RENAME_COLLISION, spec.UPDATE_MISSING, spec.DELETE_ELSEWHERE
)
terms.only_with("durable", spec.REOPEN_KEEPS, spec.ONE_AT_A_TIME)


def _why_no_wait(capabilities: Capabilities, op: str) -> str | None:
    export = "createNoteStore" if op == "applyPatches" else op
    if not capabilities.has(export):
        return f"the target does not declare {export}"
    if op in strings_in(capabilities.get("unsupported")):
        return f"the target lists {op} as unsupported"
    return None if capabilities.has("realTime") else "only a Python or Node module is tried on real time"


def _admit(capabilities: Capabilities, calls: Sequence[Call]) -> None:
    for call in calls:
        if call.op == WAIT and (problem := _why_no_wait(capabilities, call.args[1]["inAdmitOf"])):
            raise UnfitTraceError(f"{WAIT} cannot be run, since {problem}")


def _unchecked(capabilities: Capabilities, reading: Reading) -> dict[Clause | str, str]:
    problem = _why_no_wait(capabilities, "applyPatches")
    return {spec.AWAITS: problem} if problem else {}


landing.exports = Exports(
    "createNoteStore",
    ("durable", "crossProcessSafe", "threadSafe", "powerSafe"),
    ("requireLandingsAdmitted",),
    has_callbacks=True,
    drivers=("leaseproof.drivers.landing:LandingDriver", "landing.mjs"),
)
landing.scope = Scope(_admit, _unchecked, real_times=lambda calls: {call.args[0] for call in calls if call.op == WAIT})
landing.concurrency = Concurrency(
    unscheduled=(WAIT,),
    commits=Commits(spec.ONE_AT_A_TIME, table.landed),
    not_struck={"applyPatches": "commitPatches calls it, without the listing that would follow"},
    arguments=lambda capabilities: table.UNDER_FAULTS,
)
landing.blame = Blame(blame.symptom, blame.culprit, blame.expectation, blame.tell)
landing.generators = "leaseproof_fuzz.landing.generators:GENERATORS"
landing.design = design
landing.machines = [proofs.STORE]
