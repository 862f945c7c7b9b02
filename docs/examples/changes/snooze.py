"""A reviewer can ask for more time: `snooze(seq)` gives a held entry that has a deadline a fresh one.

The new deadline is a whole review from now, by the latest `configure`.
"""

from leaseproof_spec.holds import spec
from leaseproof_spec.review import Step, Undefined, always, backend_clock, clause, integers, operation, sometimes

RENEWS = clause("holds.snooze.renews", "Snoozing an entry that has a deadline gives it a fresh one, and answers true.")
IGNORES = clause("holds.snooze.ignores", "Snoozing any other seq changes nothing, and answers false.")


@operation("holds", seq=integers(1, 2**53 - 1), now=backend_clock())
def snooze(queue, seq, now):
    entry = queue.find(seq)
    if entry and entry.vague:
        raise Undefined("the contract does not say whether this entry has a deadline")
    if entry is None or entry.deadline is None:
        return Step(queue, False, IGNORES)
    deadline = spec.deadline_from(now, entry.cause, queue.bind.expiry)
    return Step(queue.put(entry._replace(deadline=deadline, moved=True)), True, RENEWS)


@always("A snooze never brings a deadline closer.")
def snooze_only_postpones(event, queue, queue_after):
    if event.action != "snooze" or not event.result:
        return True
    before, after = queue.find(event.args[0]), queue_after.find(event.args[0])
    return after.deadline is None or after.deadline >= before.deadline


@sometimes("A snooze postpones a deadline.")
def postponed(event, queue, queue_after):
    return event.action == "snooze" and queue_after != queue
