"""Landing admission as one value."""

from collections.abc import Sequence

from leaseproof_spec.core.calls import WAIT, Call
from leaseproof_spec.core.contract import Blame, Capabilities, Commits, Contract, Exports, UnfitTraceError
from leaseproof_spec.core.terms import Clause, Reading
from leaseproof_spec.core.values import strings_in
from leaseproof_spec.landing import blame, design, proofs, table
from leaseproof_spec.landing import terms as t
from leaseproof_spec.landing.spec import Notes
from leaseproof_spec.landing.terms import terms

terms.only_with("admittingLandings", t.NAMES_MISSING, t.IDENTITY, t.ASKS, t.ADDS_UP, t.UNCONDITIONED, t.PROPAGATES)
terms.only_with("admittingLandings", t.ROUNDS, t.FOUR_ROUNDS, t.LISTED_TWICE)
terms.only_with("cutPerLanding", t.ONE_LANDING, t.CUT_WHOLE, t.CUT_ACCOUNT, t.TRAILING_WORK, t.EMPTY_BATCH)
terms.only_with("applyEachAlone", t.EACH_ALONE, t.BEFORE_EACH, t.MERGES)
terms.only_with("MAX_LANDING_ADMISSION_ROUNDS or LandingsNeedAdmission", t.EXPORTS)
terms.only_with("createNoteStore", *(clause for clause in terms.clauses if ".store." in clause.name))
terms.only_with("createNoteStore", t.ADD_COLLISION, t.RENAME_COLLISION, t.UPDATE_MISSING, t.DELETE_ELSEWHERE)
terms.only_with("durable", t.REOPEN_KEEPS, t.ONE_AT_A_TIME)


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
    return {t.AWAITS: problem} if problem else {}


landing: Contract[Notes] = Contract(
    terms,
    (),
    table.operations,
    Exports(
        "createNoteStore",
        ("durable", "crossProcessSafe", "threadSafe", "powerSafe"),
        ("requireLandingsAdmitted",),
        has_callbacks=True,
    ),
    admit=_admit,
    unchecked=_unchecked,
    real_times=lambda calls: {call.args[0] for call in calls if call.op == WAIT},
    unscheduled=(WAIT,),
    commits=Commits(t.ONE_AT_A_TIME, table.landed),
    blame=Blame(blame.symptom, blame.culprit, blame.expectation, blame.tell),
    design=design,
    machines=[proofs.STORE],
)
