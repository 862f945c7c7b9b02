"""What a held queue promises, and where queues may differ."""

from leaseproof_spec.core.terms import Terms

terms = Terms("holds")
clause, point = terms.clause, terms.point

HOLD_PARKS = clause("hold.parks", "A held message joins the queue, is announced, and gets one held receipt.")
HOLD_EVICTS = clause("hold.evicts-oldest", "A full queue, and only a full one, evicts the entry that arrived first.")
VERBATIM = clause("entry.verbatim", "An entry keeps the fields that it was held with, and the clock's time as heldAt.")
LISTS = clause("queue.lists", "list and size show exactly the entries that have not left, released ones included.")
HELD_COUNT = clause("announce.count", "An announcement carries the size of the queue.")
DEADLINE_FIRES = clause("deadline.fires", "A hold for review expires after dialogExpiryMs, with a receipt.")
REVIEW_ONLY = clause("deadline.review-only", "A hold for any other cause, or under a null expiry, never expires.")
DEADLINE_CLEARED = clause("deadline.cleared", "Once an entry has left, its deadline has no effect.")
RELEASED_WAITS = clause("deadline.not-when-released", "A released entry does not expire.", inferred=True)
REJUDGE_DELIVERS = clause("rejudge.delivers", "An entry that the judge now accepts is delivered, with a receipt.")
REJUDGE_REFUSES = clause("rejudge.refuses", "An entry that the judge now refuses leaves, with a receipt.")
REANNOUNCES = clause("rejudge.reannounces", "An entry that stays held is announced again exactly if its cause moved.")
REJUDGE_COUNTS = clause("rejudge.counts", "rejudge counts the entries that it released, refused and left held.")
APPROVE_DELIVERS = clause("settle.approve", "Approval delivers an entry, even one that the judge would still hold.")
POLICY_WINS = clause("settle.refusal-wins", "The judge is asked again before delivery, and its refusal beats approval.")
DENY = clause("settle.deny", "A denied entry leaves as denied, with a receipt.")
CANCEL = clause("settle.cancel", "A cancelled entry leaves undelivered, with a receipt.")
GONE = clause("settle.gone", "Settling a seq that is not held answers gone and changes nothing.")
PARKS = clause("release.parks", "With no live run, a released entry waits in the queue, marked released.")
DEFERS = clause("release.deferred", "An entry whose injection is deferred waits in the queue, marked released.")
FLUSHES = clause("release.flushes", "A waiting release is delivered by the next rejudge under a live run.")
IN_ORDER = clause("release.in-order", "Entries released together are injected oldest first.", inferred=True)
INJECT_FAILS = clause("release.inject-fails", "If inject throws, that entry alone is dropped, with a receipt.")
REBINDS = clause("bind.replaces", "Only the latest sink is called, and binding neither settles nor announces a hold.")
DETACHES = clause("bind.detach", "detachLeg stops injection until the next bind. Deadlines and receipts go on.")
CONFIGURED = clause("bind.configured", "configured is true from the first configure on.")
RECONCILES = clause("reconcile.retires", "reconcile retires and counts the absent entries, as expired and superseded.")
RECONCILE_QUIET = clause("reconcile.quiet", "A superseded entry gets no receipt and leaves no decision.")
SHUTDOWN = clause("shutdown.expires", "shutdown settles every entry as expired, with a receipt.")
DECIDES = clause("decisions.recorded", "A settlement is remembered by seq, across runs, until it is forgotten.")
FORGETS = clause("decisions.forget", "forgetDecisions forgets exactly the seqs given, from any iterable.")
BOUNDED = clause("decisions.bounded", "The queue remembers PEER_HELD_DECISION_MEMORY decisions, and no more.")
ROOM = clause("decisions.room", "A queue remembers at least as many decisions as its default cap.")
KEYED = clause("registry.key", "A queue has the key it was made with, and each (scope, session, box) has its own key.")
ONE_QUEUE = clause("registry.one-queue", "Each key has one queue, made on first use with that call's cap and clock.")
IF_ANY = clause("registry.if-any", "peerHeldQueueIfAny finds a queue that exists, and never makes one.")
RESETS = clause("registry.reset", "The reset drops every queue and its timers, and tells nobody.")
REAL_CLOCK = clause("clock.real", "realPeerClock keeps real time and cancels a timer. It is the default clock.")
DEFAULT_CLOCK = clause("clock.default", "A queue that is given no clock runs its deadlines on real time.")
terms.declare_synchronous()

EVICTION_WORD = point("eviction-word", "The word for an eviction", "expired | dropped")
CANCEL_WORD = point("cancel-word", "The word for a cancel", "expired | dropped")
POLICY_WORD = point("policy-word", "The word when the judge refuses an approved entry", "refused | dropped")
POLICY_REASON = point("policy-reason", "The reason when the judge refuses an approved entry", "rejudge | approved")
PARKED_REFUSAL = point("parked-refusal", "Refusing an approval that had to wait is worded", "as-rejudge | as-approval")
COUNT_HELD = point("count-on-held", "heldCount in onHeld is the size", "after | before")
COUNT_SETTLED = point("count-on-settled", "heldCount in onSettled is the size", "after | before")
WITHIN_REVIEW = point("within-review", "The deadline when one review cause replaces another", "stays | restarts")
INTO_REVIEW = point("into-review", "The deadline when a review begins later", "armed | unchanged | armed-from-held-at")
OUT_OF_REVIEW = point("out-of-review", "The deadline when a review cause gives way to another", "disarmed | unchanged")
NEW_EXPIRY = point("new-expiry", "Deadlines at a bind with another expiry", "stay | from-review | from-bind")
BIND_ARMS = point(
    "bind-arms", "At a bind, a review that has no deadline gets", "none | one", only_if=(NEW_EXPIRY, "stay")
)
FLUSH_AT = point("flush-at", "Waiting releases are flushed at", "rejudge | configure-too")
FLUSH_REASON = point("flush-reason", "The reason given for a flushed release", "who-released | approved | rejudge")
ACCEPT_THEN_HOLD = point(
    "accept-then-hold",
    "Accepted but waiting, and then the judge says hold",
    "delivered | held-again | held-and-announced!",
    caution="An entry that is held again is announced, though its cause did not move.",
)
_COUNTED = "released | held | both | neither"
COUNT_PARKED = point(
    "count-parked",
    "rejudge counts an entry that it parks as",
    "released | held! | both | neither!",
    caution="rejudge does not count an entry that it parks as released, though the contract calls it so.",
)
COUNT_STILL_PARKED = point("count-still-parked", "rejudge counts one that it leaves parked as", _COUNTED)
COUNT_DEFERRED = point("count-deferred", "rejudge counts a deferred entry as", _COUNTED)
COUNT_STILL_DEFERRED = point("count-still-deferred", "rejudge counts a waiting one that is deferred as", _COUNTED)
COUNT_FLUSHED = point("count-flushed", "rejudge counts a waiting one that it delivers as", "released | neither")
COUNT_FAILED = point("count-failed", "rejudge counts a failed injection as", "released | neither")
DELIVERY_DECISION = point(
    "decision-on-delivery",
    "In decisions, a delivery is",
    "recorded | not-recorded!",
    caution="A delivery is not among the decisions, so a later drain can deliver its record again.",
)
SHUTDOWN_DECISION = point("decision-on-shutdown", "In decisions, a shutdown is", "recorded | not-recorded")
ABSENT_DECISIONS = point("decisions-on-reconcile", "At reconcile, decisions about absent records are", "kept | pruned")
OVERDUE = point("overdue", "An overdue entry, before its timer fires", "stays | expires-at-next-call")
