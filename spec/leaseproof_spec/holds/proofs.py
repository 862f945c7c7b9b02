"""What `leaseproof prove` shows of a held queue.

`rejudge` is a loop over entries, so here it takes one entry at a time: what each turn keeps true, the loop keeps true.
"""

from typing import NamedTuple

from leaseproof_spec.core.terms import Reading, reference_reading
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.records import CAUSES
from leaseproof_spec.holds.spec import Bind, Entry, Outcome, Queue, Script
from leaseproof_spec.holds.terms import terms
from leaseproof_spec.review.induction import Draw, Machine


class RejudgeOne(NamedTuple):
    seq: int
    script: Script


class At(NamedTuple):
    now: int
    command: spec.Command | RejudgeOne


def arbitrary(draw: Draw) -> tuple[Queue, At]:
    def bind() -> Bind:
        return Bind("run", draw.maybe(draw.number), draw.flag())

    def script() -> Script:
        return Script(draw.word("accept", "refuse", *CAUSES), throws=(draw.number(),), budget=draw.number())

    def entry(seq: int) -> Entry:
        held = Entry(seq, draw.word(*CAUSES), draw.number(), moved=draw.flag(), vague=draw.flag())
        released = held._replace(released=draw.word("approved", "rejudge"))
        return draw.one_of(held, held._replace(deadline=draw.number()), released)

    command: spec.Command | RejudgeOne = draw.either(
        lambda: spec.Hold(4, draw.word(*CAUSES)),
        lambda: spec.Settle(draw.number(), draw.word("approve", "deny", "cancel"), script()),
        lambda: RejudgeOne(draw.number(), script()),
        lambda: spec.Tick((draw.number(), draw.number())),
        lambda: spec.Configure(bind(), script()),
        lambda: spec.Reconcile(frozenset(draw.one_of((), (1,), (2,), (1, 2)))),
        lambda: draw.one_of(spec.Forget(frozenset([3])), spec.Detach(), spec.Shutdown()),
    )
    decisions = draw.up_to(1, lambda _: (3, "denied"))
    entries = draw.up_to(2 - len(decisions), entry)
    memory = draw.one_of(1, 2) if decisions else 2
    return Queue(draw.number(), memory, bind(), entries, decisions), At(draw.number(), command)


def step(reading: Reading, queue: Queue, at: At) -> spec.Move:
    if isinstance(at.command, RejudgeOne):
        entry = queue.find(at.command.seq)
        return spec.rejudge(reading, queue, (entry,) if entry else (), at.command.script, at.now)
    return spec.step(reading, queue, at.command, at.now)


QUEUE = Machine(
    "queue",
    reference_reading(terms.points),
    "any cap and times, and up to 2 entries, or 1 and a decision, with memory full or not",
    Queue(1, 1),
    arbitrary,
    step,
    lambda queue, at: queue.cap > 0,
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
def one_terminal_receipt(before: Queue, at: At, outcome: Outcome, after: Queue) -> bool:
    gone = [entry.seq for entry in before.entries if not after.find(entry.seq)]
    ended = [entry.seq for call, entry, args in outcome.effects if call == "receipt" and args[0] != "held"]
    return ended == ([] if isinstance(at.command, spec.Reconcile) else gone)


@QUEUE.every_step("Nothing is injected while the judge refuses it.", foil="approve-without-rejudging")
def refusal_wins(before: Queue, at: At, outcome: Outcome, after: Queue) -> bool:
    injected = [entry for call, entry, _ in outcome.effects if call == "inject"]
    if isinstance(at.command, spec.Settle | spec.Configure | RejudgeOne):
        return all(at.command.script.judge(entry) != "refuse" for entry in injected)
    return not injected
