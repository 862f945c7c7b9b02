"""What `leaseproof prove` shows of a held queue.

`rejudge` is a loop over entries, so here it takes one entry at a time: what each turn keeps true, the loop keeps true.
"""

from leaseproof_spec.authoring import Command, Machine, Unknowns
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.holds.choices import BY_ARRIVAL
from leaseproof_spec.holds.records import CAUSES
from leaseproof_spec.holds.spec import Bind, Entry, Outcome, Queue, Script, terms
from leaseproof_spec.holds.table import Arrival


def _arbitrary_bind(draw: Unknowns) -> Bind:
    return Bind("run", draw.maybe(draw.number), draw.flag())


def _arbitrary_script(draw: Unknowns) -> Script:
    return Script(draw.word("accept", "refuse", *CAUSES), throws=(draw.number(),), budget=draw.number())


def arbitrary_queue(draw: Unknowns) -> Queue:
    def entry(seq: int) -> Entry:
        held = Entry(seq, draw.word(*CAUSES), draw.number(), moved=draw.flag(), vague=draw.flag())
        released = held._replace(released=draw.word("approved", "rejudge"))
        return draw.one_of(held, held._replace(deadline=draw.number()), released)

    decisions = draw.up_to(1, lambda _: (3, "denied"))
    entries = draw.up_to(2 - len(decisions), entry)
    memory = draw.one_of(1, 2) if decisions else 2
    return Queue(draw.number(), memory, _arbitrary_bind(draw), entries, decisions)


QUEUE = Machine(
    "queue",
    reference_reading(terms.points),
    "any cap and times, and up to 2 entries, or 1 and a decision, with memory full or not",
    Queue(1, 1),
    arbitrary_queue,
    {
        "config": _arbitrary_bind,
        "script": _arbitrary_script,
        "entry": lambda draw: Arrival(4, draw.word(*CAUSES)),
        "seq": Unknowns.number,
        "decision": lambda draw: draw.word("approve", "deny", "cancel"),
        "present": lambda draw: frozenset(draw.one_of((), (1,), (2,), (1, 2))),
        "seqs": lambda draw: frozenset([3]),
        "chosen": lambda draw: (draw.number(), draw.number()),
        "first_stands": Unknowns.flag,
        "order": lambda draw: BY_ARRIVAL,
        "cap": lambda draw: None,
        "forgotten": lambda draw: frozenset(),
    },
    leaves_out=("rejudge", "list", "size", "configured", "decisions"),
    allows=lambda queue, command: queue.cap > 0,
)


@QUEUE.invariant("The queue stays within its cap.", foil="no-eviction")
def bounded(queue: Queue) -> bool:
    return len(queue.entries) <= queue.cap


@QUEUE.invariant("A seq is held once, or decided once, and never both.", foil="exit-keeps-entry")
def held_or_decided(queue: Queue) -> bool:
    seqs = [entry.seq for entry in queue.entries] + [seq for seq, _ in queue.decisions]
    return all(seqs.count(seq) == 1 for seq in seqs)


@QUEUE.invariant("An entry that has been released has no deadline.", foil="release-keeps-deadline")
def released_waits(queue: Queue) -> bool:
    return all(entry.deadline is None for entry in queue.entries if entry.released)


@QUEUE.every_step(
    "Unless it is superseded, an entry leaves exactly when it gets its one ending.", foil="silent-eviction"
)
def one_terminal_receipt(before: Queue, command: Command, outcome: Outcome, after: Queue) -> bool:
    gone = [entry.seq for entry in before.entries if not after.find(entry.seq)]
    ended = [entry.seq for call, entry, args in outcome.effects if call == "receipt" and args[0] != "held"]
    return ended == ([] if command.op == "reconcile" else gone)


@QUEUE.every_step("Nothing is injected while the judge refuses it.", foil="approve-without-rejudging")
def refusal_wins(before: Queue, command: Command, outcome: Outcome, after: Queue) -> bool:
    injected = [entry for call, entry, _ in outcome.effects if call == "inject"]
    if command.op in ("settle", "configure", "rejudgeEntry"):
        script = command.args[-1]
        return all(script.judge(entry) != "refuse" for entry in injected)
    return not injected
