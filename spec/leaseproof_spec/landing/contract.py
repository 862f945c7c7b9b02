"""Landing admission as one value."""

from leaseproof_spec.core.contract import Blame, Commits, Contract, Exports
from leaseproof_spec.landing import blame, design, proofs, wire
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

landing: Contract[Notes] = Contract(
    terms,
    (),
    wire.operations,
    Exports(
        "createNoteStore",
        ("durable", "crossProcessSafe", "threadSafe", "powerSafe"),
        ("requireLandingsAdmitted",),
        has_callbacks=True,
    ),
    commits=Commits(t.ONE_AT_A_TIME, wire.landed),
    blame=Blame(blame.symptom, blame.culprit, blame.expectation, blame.tell),
    design=design,
    machines=[proofs.STORE],
)
