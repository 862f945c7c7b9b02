"""Where held queues may differ. The first option of each is the plainest, and the reference takes it."""

from leaseproof_spec.authoring import Terms

terms = Terms("holds")

# The words and counts that callbacks carry.

EVICTION_WORD = terms.reading("eviction-word", "The word for an eviction", "expired | dropped")
CANCEL_WORD = terms.reading("cancel-word", "The word for a cancel", "expired | dropped")
POLICY_WORD = terms.reading("policy-word", "The word when the judge refuses an approved entry", "refused | dropped")
POLICY_REASON = terms.reading(
    "policy-reason", "The reason when the judge refuses an approved entry", "rejudge | approved"
)
PARKED_REFUSAL = terms.reading(
    "parked-refusal", "Refusing an approval that had to wait is worded", "as-rejudge | as-approval"
)
COUNT_HELD = terms.reading("count-on-held", "heldCount in onHeld is the size", "after | before")
COUNT_SETTLED = terms.reading("count-on-settled", "heldCount in onSettled is the size", "after | before")

# When a deadline is set, kept or cleared.

WITHIN_REVIEW = terms.reading(
    "within-review", "The deadline when one review cause replaces another", "stays | restarts"
)
INTO_REVIEW = terms.reading(
    "into-review", "The deadline when a review begins later", "armed | unchanged | armed-from-held-at"
)
OUT_OF_REVIEW = terms.reading(
    "out-of-review", "The deadline when a review cause gives way to another", "disarmed | unchanged"
)
NEW_EXPIRY = terms.reading("new-expiry", "Deadlines at a bind with another expiry", "stay | from-review | from-bind")
BIND_ARMS = terms.reading(
    "bind-arms", "At a bind, a review that has no deadline gets", "none | one", only_if=(NEW_EXPIRY, "stay")
)

# Entries that are released, and wait for a run.

FLUSH_AT = terms.reading("flush-at", "Waiting releases are flushed at", "rejudge | configure-too")
FLUSH_REASON = terms.reading(
    "flush-reason", "The reason given for a flushed release", "who-released | approved | rejudge"
)
ACCEPT_THEN_HOLD = terms.reading(
    "accept-then-hold",
    "Accepted but waiting, and then the judge says hold",
    "delivered | held-again | held-and-announced!",
    caution="An entry that is held again is announced, though its cause did not move.",
)

# What rejudge counts.

_COUNTED = "released | held | both | neither"
COUNT_PARKED = terms.reading(
    "count-parked",
    "rejudge counts an entry that it parks as",
    "released | held! | both | neither!",
    caution="rejudge does not count an entry that it parks as released, though the contract calls it so.",
)
COUNT_STILL_PARKED = terms.reading("count-still-parked", "rejudge counts one that it leaves parked as", _COUNTED)
COUNT_DEFERRED = terms.reading("count-deferred", "rejudge counts a deferred entry as", _COUNTED)
COUNT_STILL_DEFERRED = terms.reading(
    "count-still-deferred", "rejudge counts a waiting one that is deferred as", _COUNTED
)
COUNT_FLUSHED = terms.reading("count-flushed", "rejudge counts a waiting one that it delivers as", "released | neither")
COUNT_FAILED = terms.reading("count-failed", "rejudge counts a failed injection as", "released | neither")

# What is remembered, and when an entry expires.

DELIVERY_DECISION = terms.reading(
    "decision-on-delivery",
    "In decisions, a delivery is",
    "recorded | not-recorded!",
    caution="A delivery is not among the decisions, so a later drain can deliver its record again."
    " See how: leaseproof explore drain --reading holds.decision-on-delivery=not-recorded",
)
SHUTDOWN_DECISION = terms.reading("decision-on-shutdown", "In decisions, a shutdown is", "recorded | not-recorded")
ABSENT_DECISIONS = terms.reading(
    "decisions-on-reconcile", "At reconcile, decisions about absent records are", "kept | pruned"
)
OVERDUE = terms.reading("overdue", "An overdue entry, before its timer fires", "stays | expires-at-next-call")
