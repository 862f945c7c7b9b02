"""What the landing helpers and a note store promise, and where they may differ."""

from leaseproof_spec.core.terms import Terms

terms = Terms("landing")
clause, point = terms.clause, terms.point

NAMES_MISSING = clause("require.names-missing", "requireLandingsAdmitted throws for exactly the unadmitted landings.")
IDENTITY = clause("require.identity", "A landing is its id, scope and slug, each an exact string.")
ASKS = clause("loop.asks", "The loop asks about the landings that a plan lacks, awaits the answer, and plans again.")
ADDS_UP = clause("loop.adds-up", "Admissions add up over the rounds of one batch, and count for no other batch.")
UNCONDITIONED = clause("loop.unconditioned", "With no admit, the batch runs once, with no admitted set.")
PROPAGATES = clause("loop.propagates", "A rejection, or any other failure, ends the loop and propagates unchanged.")
ROUNDS = clause("loop.bounded", "After four rounds on a name that keeps moving, and no sooner, the loop gives up.")
ONE_LANDING = clause("cut.one-landing", "A cut closes at each patch that has a landing, so no commit carries two.")
CUT_WHOLE = clause(
    "cut.complete", "The cuts hold each operation and piece of evidence once, in order, beside its patch."
)
CUT_ACCOUNT = clause(
    "cut.account", "A cut leaves the account of its landing, and the last one leaves the final account."
)
EACH_ALONE = clause("alone.one-call-each", "applyEachAlone hands over each patch alone, in order, one after another.")
BEFORE_EACH = clause("alone.before", "before runs ahead of each call, and a throw from either ends the batch.")
MERGES = clause("alone.reports", "The reports of the calls are concatenated.", inferred=True)
EXPORTS = clause("helper.exports", "MAX_LANDING_ADMISSION_ROUNDS is 4, and LandingsNeedAdmission carries its landings.")

ADMITTED = clause("store.admitted", "Every file written or removed was admitted as spelt, both ends of a rename too.")
ASKS_FIRST = clause("store.asks-first", "Nothing is written until the whole batch is admitted.")
AWAITS = clause("store.awaits-admit", "However long admit takes, the store waits for its answer.")
ASKS_ONCE = clause("store.asks-once", "A batch is asked whole, and no landing is asked about twice.")
OUTSIDE_LOCK = clause("store.outside-lock", "admit runs outside the lock: others can read and write meanwhile.")
ASKS_AGAIN = clause("store.asks-again", "If a rival moves a landing during admit, the store plans and asks again.")
REJECTION = clause("store.rejection", "A rejection propagates as the same object, and nothing is written.")
GIVES_UP = clause("store.bounded", "A store asks at most four times, and writes nothing if it gives up.")
NO_OVERWRITE = clause("store.no-overwrite", "No two notes share a file, and a patch leaves all other notes alone.")
APPLIES = clause(
    "store.applies", "An admitted patch takes effect, under the slug it names if that is free.", inferred=True
)
BASE_REV = clause("store.base-rev", "New text gets a new rev, and a stale baseRev is a conflict.", inferred=True)
REOPEN_KEEPS = clause("reopen.keeps", "A durable store keeps its notes when reopened.")
RETURNS = terms.returns
terms.declare_sharing("landed a prefix of its patches, each whole")
ONE_AT_A_TIME = clause(
    "crash.one-landing", "An admitted batch is committed one landing at a time, so recovery never completes two."
)
terms.scheduled.append(ONE_AT_A_TIME)

FOUR_ROUNDS = point("four-rounds", "Four rounds mean", "4-asks-5-plans | 4-asks-4-plans | 3-asks-4-plans")
LISTED_TWICE = point("listed-twice", "A landing listed twice is named", "twice | once | once-to-admit")
TRAILING_WORK = point("trailing-work", "Work after the last landing", "extends-last-cut | forms-final-cut")
EMPTY_BATCH = point("empty-batch", "An empty batch has", "one-cut | no-cut")
ADD_COLLISION = point("add-collision", "An add under a slug that is taken gets a", "suffix | conflict")
RENAME_COLLISION = point("rename-collision", "A rename to a slug that is taken gets a", "suffix | conflict")
UPDATE_MISSING = point("update-missing", "An update of a missing note, with no baseRev", "conflicts | creates")
DELETE_ELSEWHERE = point("delete-elsewhere", "A delete that names another slug than the note's", "deletes | conflicts")
