"""The queue of messages held for review. Its clauses and open points are in terms.py.

A message that the recipient's judge will neither accept nor refuse waits here. It leaves once, with one receipt to its
sender: a person settles it, the judge changes its mind, its deadline passes, or it is evicted. The queue remembers how
it left, because its record is still in the mailbox and must not be judged afresh.

Assumptions
- The queue is configured before it is used, and is not used after `shutdown`. No callback calls back into it.
- A seq is held only if it is neither in the queue nor among the decisions.
- The sink is data: a command carries a `Script` of its answers, and the outcome lists the calls that it received.
- `now` comes from the injected clock, or from real time if none was given. `Tick` is that clock's timers firing.

`step` is the whole relation, and `expire_overdue` its one silent step. queues.py has what lies around one queue.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations
from typing import NamedTuple, TypeAlias

from leaseproof_spec.core.terms import Clause, Reading, Step
from leaseproof_spec.core.values import Record
from leaseproof_spec.holds import terms as t
from leaseproof_spec.holds.records import REVIEW_CAUSES

# State.


class Entry(NamedTuple):
    seq: int
    cause: str
    held_at: int = 0
    cargo: Record = Record()
    deadline: int | None = None
    released: str | None = None  # by whom: "approved" or "rejudge"
    moved: bool = False  # its review, if it is in one, may have begun after `held_at`
    vague: bool = False  # the readings do not say when it expires, so it may do so at any tick


class Bind(NamedTuple):
    sink: str
    expiry: int | None
    live: bool  # the sink has `inject`, and its run has not ended


class Queue(NamedTuple):
    cap: int
    memory: int
    bind: Bind = Bind("", None, False)
    entries: tuple[Entry, ...] = ()  # by arrival
    decisions: tuple[tuple[int, str], ...] = ()

    def find(self, seq: int) -> Entry | None:
        return next((entry for entry in self.entries if entry.seq == seq), None)

    def put(self, entry: Entry) -> Queue:
        return self._replace(entries=tuple([entry if old.seq == entry.seq else old for old in self.entries]))


class Script(NamedTuple):
    """A verdict is "accept", "refuse" or a cause. With none, the judge holds an entry for the cause that it has."""

    verdict: str | None = None
    verdicts: tuple[tuple[int, str], ...] = ()  # exceptions, by seq
    throws: tuple[int, ...] = ()  # the seqs at which `inject` throws
    budget: int | None = None  # how many injections go through before the rest are deferred

    def judge(self, entry: Entry) -> str:
        return next((word for seq, word in self.verdicts if seq == entry.seq), self.verdict or entry.cause)


class Effect(NamedTuple):
    """A call that the sink receives. The arguments of `inject` are what it answered."""

    call: str
    entry: Entry
    args: tuple[str | int | bool, ...]


class Counts(NamedTuple):
    released: int
    refused: int
    held: int


class Outcome(NamedTuple):
    result: str | int | Counts | None = None
    effects: tuple[Effect, ...] = ()


Move: TypeAlias = Step[Queue, Outcome]

# One entry.


def leave(reading: Reading, queue: Queue, entry: Entry, word: str, reason: str, why: Clause) -> Move:
    """The only way out of the queue."""
    entries = tuple([other for other in queue.entries if other.seq != entry.seq])
    count = len(entries) if reading[t.COUNT_SETTLED] == "after" else len(queue.entries)
    announcement = Effect("onSettled", entry, (word, reason, count))
    if reason == "superseded":  # whoever acked the record has told its sender
        return Step(queue._replace(entries=entries), Outcome(word, (announcement,)), why, (t.RECONCILE_QUIET,))
    optional = t.DELIVERY_DECISION if word == "delivered" else t.SHUTDOWN_DECISION if reason == "shutdown" else None
    decisions = queue.decisions
    if optional is None or reading[optional] == "recorded":
        decisions = (*decisions, (entry.seq, word))[-queue.memory :]  # a backend may forget any other one instead
    effects = (announcement, Effect("receipt", entry, (word,)))
    return Step(queue._replace(entries=entries, decisions=decisions), Outcome(word, effects), why, (t.HELD_COUNT,))


def release(reading: Reading, queue: Queue, entry: Entry, by: str, script: Script) -> Move:
    """Deliver an entry if a run will take it now. Otherwise it waits, with no deadline."""
    waiting = queue.put(entry._replace(released=entry.released or by, deadline=None, vague=False))
    if not queue.bind.live:
        return Step(waiting, Outcome("released_pending"), t.PARKS)
    if script.budget == 0:
        return Step(waiting, Outcome("released_pending", (Effect("inject", entry, ("deferred",)),)), t.DEFERS)
    if entry.seq in script.throws:
        answer, move = "threw", leave(reading, queue, entry, "dropped", "inject_failed", t.INJECT_FAILS)
    elif entry.released:
        reason = entry.released if reading[t.FLUSH_REASON] == "who-released" else reading[t.FLUSH_REASON]
        answer, move = "returned", leave(reading, queue, entry, "delivered", reason, t.FLUSHES)
    else:
        why = t.APPROVE_DELIVERS if by == "approved" else t.REJUDGE_DELIVERS
        answer, move = "returned", leave(reading, queue, entry, "delivered", by, why)
    return move._replace(
        outcome=Outcome(move.outcome.result, (Effect("inject", entry, (answer,)), *move.outcome.effects))
    )


def overrule(reading: Reading, queue: Queue, entry: Entry) -> Move:
    move = leave(reading, queue, entry, reading[t.POLICY_WORD], reading[t.POLICY_REASON], t.POLICY_WINS)
    return move._replace(outcome=Outcome("dropped_by_policy", move.outcome.effects))


def deadline_from(start: int, cause: str, expiry: int | None) -> int | None:
    return start + expiry if cause in REVIEW_CAUSES and expiry is not None else None


def with_cause(reading: Reading, entry: Entry, cause: str, expiry: int | None, now: int) -> Entry:
    was_review, is_review = entry.cause in REVIEW_CAUSES, cause in REVIEW_CAUSES
    entry = entry._replace(cause=cause, moved=True)
    rule = reading[t.WITHIN_REVIEW if was_review and is_review else t.INTO_REVIEW if is_review else t.OUT_OF_REVIEW]
    if rule in ("stays", "unchanged"):
        # A review that began under a null expiry has no deadline to keep, and may get its first one now.
        return entry._replace(vague=entry.vague or (rule == "stays" and entry.deadline is None and expiry is not None))
    deadline = deadline_from(entry.held_at if rule == "armed-from-held-at" else now, cause, expiry)
    # An old deadline that is still running may be kept by a queue that arms only what has none.
    running = entry.vague or entry.deadline is not None
    return entry._replace(deadline=deadline, vague=is_review and running and (not was_review or deadline is None))


def rejudge_one(reading: Reading, queue: Queue, entry: Entry, script: Script, now: int) -> Move:
    verdict = script.judge(entry)
    if verdict == "refuse":
        if entry.released == "approved" and reading[t.PARKED_REFUSAL] == "as-approval":
            return overrule(reading, queue, entry)
        return leave(
            reading, queue, entry, "refused", "rejudge", t.POLICY_WINS if entry.released else t.REJUDGE_REFUSES
        )
    if (
        verdict == "accept"
        or entry.released == "approved"
        or (entry.released and reading[t.ACCEPT_THEN_HOLD] == "delivered")
    ):
        return release(reading, queue, entry, "rejudge", script)
    announce = verdict != entry.cause
    if entry.released:
        announce = announce or reading[t.ACCEPT_THEN_HOLD] == "held-and-announced"
        entry = entry._replace(cause=verdict, released=None, moved=True, vague=verdict in REVIEW_CAUSES)
    elif announce:
        entry = with_cause(reading, entry, verdict, queue.bind.expiry, now)
    effects = (Effect("onHeld", entry, (len(queue.entries), verdict, True)),) if announce else ()
    return Step(queue.put(entry), Outcome("held", effects), t.REANNOUNCES)


def counted_as(reading: Reading, entry: Entry, move: Move) -> str:
    if move.clause is t.PARKS:
        return reading[t.COUNT_STILL_PARKED if entry.released else t.COUNT_PARKED]
    if move.clause is t.DEFERS:
        return reading[t.COUNT_STILL_DEFERRED if entry.released else t.COUNT_DEFERRED]
    if move.clause in (t.REJUDGE_REFUSES, t.POLICY_WINS, t.REANNOUNCES):
        return "held" if move.clause is t.REANNOUNCES else "refused"
    if entry.released and reading[t.COUNT_FLUSHED] == "neither":
        return "neither"
    return reading[t.COUNT_FAILED] if move.clause is t.INJECT_FAILS else "released"


# The operations.


def hold(reading: Reading, queue: Queue, seq: int, cause: str, cargo: Record, now: int) -> Move:
    effects: tuple[Effect, ...] = ()
    if len(queue.entries) >= queue.cap:
        evicted = leave(reading, queue, queue.entries[0], reading[t.EVICTION_WORD], "evicted", t.HOLD_EVICTS)
        queue, effects = evicted.state, evicted.outcome.effects
    entry = Entry(seq, cause, now, cargo, deadline_from(now, cause, queue.bind.expiry))
    count = len(queue.entries) + (reading[t.COUNT_HELD] == "after")
    also = (t.VERBATIM, t.HELD_COUNT, t.HOLD_EVICTS) if effects else (t.VERBATIM, t.HELD_COUNT)
    effects += (Effect("onHeld", entry, (count, cause, False)), Effect("receipt", entry, ("held",)))
    return Step(queue._replace(entries=(*queue.entries, entry)), Outcome(None, effects), t.HOLD_PARKS, also)


def settle(reading: Reading, queue: Queue, seq: int, decision: str, script: Script, first_stands: bool) -> Move:
    entry = queue.find(seq)
    if entry is None:
        return Step(queue, Outcome("gone"), t.GONE)
    if decision == "deny":
        return leave(reading, queue, entry, "denied", "denied", t.DENY)
    if decision == "cancel":
        return leave(reading, queue, entry, reading[t.CANCEL_WORD], "cancelled", t.CANCEL)
    if script.judge(entry) == "refuse":
        return overrule(reading, queue, entry)
    return release(reading, queue, entry if first_stands else entry._replace(released=None), "approved", script)


def rejudge(reading: Reading, queue: Queue, entries: tuple[Entry, ...], script: Script, now: int) -> Move:
    words: list[str] = []
    effects: list[Effect] = []
    clauses: dict[Clause, None] = {}
    for entry in entries:
        move = rejudge_one(reading, queue, entry, script, now)
        queue = move.state
        words.append(counted_as(reading, entry, move))
        effects += move.outcome.effects
        clauses[move.clause] = None
        if script.budget and any(effect.call == "inject" for effect in move.outcome.effects):
            script = script._replace(budget=script.budget - 1)
    if sum(effect.call == "inject" for effect in effects) > 1:
        clauses[t.IN_ORDER] = None
    both = words.count("both")
    counts = Counts(words.count("released") + both, words.count("refused"), words.count("held") + both)
    return Step(queue, Outcome(counts, tuple(effects)), t.REJUDGE_COUNTS, tuple(clauses))


def retimed(reading: Reading, entry: Entry, old: int | None, new: int | None, now: int) -> Entry:
    if entry.released:
        return entry
    if reading[t.NEW_EXPIRY] == "stay":
        arms = entry.deadline is None and new is not None and reading[t.BIND_ARMS] == "one"
        return entry._replace(deadline=deadline_from(now, entry.cause, new)) if arms else entry
    if new == old:
        return entry
    start = now if reading[t.NEW_EXPIRY] == "from-bind" else entry.held_at
    vague = entry.moved and (entry.vague or entry.deadline is not None or entry.cause in REVIEW_CAUSES)
    return entry._replace(deadline=deadline_from(start, entry.cause, new), vague=vague)


def configure(reading: Reading, queue: Queue, bind: Bind, script: Script, now: int, first: tuple[int, ...]) -> Move:
    entries = tuple([retimed(reading, entry, queue.bind.expiry, bind.expiry, now) for entry in queue.entries])
    queue = queue._replace(bind=bind, entries=entries)
    waiting = tuple([entry for entry in _ordered(entries, first) if entry.released])
    if not (waiting and bind.live and reading[t.FLUSH_AT] == "configure-too"):
        return Step(queue, Outcome(), t.REBINDS)
    flush = rejudge(reading, queue, waiting, script, now)
    return Step(flush.state, Outcome(None, flush.outcome.effects), t.REBINDS, flush.also)


def detach(queue: Queue) -> Move:
    return Step(queue._replace(bind=queue.bind._replace(live=False)), Outcome(), t.DETACHES)


def expire(reading: Reading, queue: Queue, leaves: Callable[[Entry], bool], reason: str, why: Clause) -> Move:
    effects: list[Effect] = []
    also: tuple[Clause, ...] = ()
    for entry in filter(leaves, queue.entries):
        queue, outcome, _, also = leave(reading, queue, entry, "expired", reason, why)
        effects += outcome.effects
    return Step(queue, Outcome(None, tuple(effects)), why, also)


def tick(reading: Reading, queue: Queue, now: int, chosen: tuple[int, ...]) -> Move:
    def is_due(entry: Entry) -> bool:
        return entry.seq in chosen if entry.vague else entry.deadline is not None and entry.deadline <= now

    move = expire(reading, queue, is_due, "deadline", t.DEADLINE_FIRES)
    spared = {t.RELEASED_WAITS if e.released else t.REVIEW_ONLY for e in queue.entries if e.deadline is None}
    if queue.decisions:
        spared.add(t.DEADLINE_CLEARED)
    return move._replace(also=(*move.also, *spared))


def expire_overdue(reading: Reading, queue: Queue, now: int) -> Move | None:
    """A silent step: an entry whose deadline has come may leave before its timer fires."""
    overdue = tuple([entry.seq for entry in queue.entries if entry.deadline is not None and entry.deadline <= now])
    return tick(reading, queue, now, overdue) if overdue and reading[t.OVERDUE] == "expires-at-next-call" else None


def reconcile(reading: Reading, queue: Queue, present: frozenset[int]) -> Move:
    after, outcome, why, also = expire(reading, queue, lambda e: e.seq not in present, "superseded", t.RECONCILES)
    absent = frozenset(seq for seq, _ in after.decisions if seq not in present)
    if absent and reading[t.ABSENT_DECISIONS] == "pruned":
        after = forget(after, absent).state
    return Step(after, Outcome(len(outcome.effects), outcome.effects), why, also)


def forget(queue: Queue, seqs: frozenset[int]) -> Move:
    kept = tuple([decision for decision in queue.decisions if decision[0] not in seqs])
    return Step(queue._replace(decisions=kept), Outcome(), t.FORGETS)


def is_in_order(queue: Queue, by_release: tuple[int, ...], injected: list[Entry]) -> bool:
    """Waiting entries may go before the newly accepted or after. Each lot may go by arrival, by seq or by release."""
    arrival = {entry.seq: position for position, entry in enumerate(queue.entries)}
    turn = {seq: position for position, seq in enumerate(by_release)}
    return not any(
        bool(first.released) == bool(second.released)
        and first.seq > second.seq
        and arrival[first.seq] > arrival[second.seq]
        and turn.get(first.seq, 0) >= turn.get(second.seq, 0)
        for first, second in combinations(injected[:200], 2)
    )


def _ordered(entries: tuple[Entry, ...], first: tuple[int, ...]) -> tuple[Entry, ...]:
    rank = {seq: position for position, seq in enumerate(first)}
    return tuple(sorted(entries, key=lambda entry: rank.get(entry.seq, len(first)))) if first else entries


# Commands. `first`, `first_stands` and `chosen` are what a backend may choose freely.


class Configure(NamedTuple):
    bind: Bind
    script: Script = Script()
    first: tuple[int, ...] = ()


class Detach(NamedTuple):
    pass


class Hold(NamedTuple):
    seq: int
    cause: str
    cargo: Record = Record()


class Rejudge(NamedTuple):
    script: Script = Script()
    first: tuple[int, ...] = ()  # the seqs that are injected ahead of the others


class Settle(NamedTuple):
    seq: int
    decision: str
    script: Script = Script()
    first_stands: bool = False  # approving an entry that is already released counts as flushing it


class Tick(NamedTuple):
    chosen: tuple[int, ...] = ()  # the vague entries that expire


class Reconcile(NamedTuple):
    present: frozenset[int]


class Forget(NamedTuple):
    seqs: frozenset[int]


class Shutdown(NamedTuple):
    pass


Command: TypeAlias = Configure | Detach | Hold | Rejudge | Settle | Tick | Reconcile | Forget | Shutdown


def step(reading: Reading, queue: Queue, command: Command, now: int) -> Move:
    match command:
        case Configure(bind, script, first):
            return configure(reading, queue, bind, script, now, first)
        case Detach():
            return detach(queue)
        case Hold(seq, cause, cargo):
            return hold(reading, queue, seq, cause, cargo, now)
        case Rejudge(script, first):
            return rejudge(reading, queue, _ordered(queue.entries, first), script, now)
        case Settle(seq, decision, script, first_stands):
            return settle(reading, queue, seq, decision, script, first_stands)
        case Tick(chosen):
            return tick(reading, queue, now, chosen)
        case Reconcile(present):
            return reconcile(reading, queue, present)
        case Forget(seqs):
            return forget(queue, seqs)
        case Shutdown():
            return expire(reading, queue, lambda _: True, "shutdown", t.SHUTDOWN)
