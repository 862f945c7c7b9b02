"""An entry that has been decided stays in the queue."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.spec import Entry, Move, Queue
from leaseproof_spec.review import Original, replaces


@replaces(spec.leave)
def leave(original: Original[Move], reading: Reading, queue: Queue, entry: Entry, *rest: object) -> Move:
    move = original(reading, queue, entry, *rest)
    latest = tuple(dict(move.state.decisions).items())  # or the memory would grow with each decision on one entry
    kept = queue.put(entry._replace(deadline=None, vague=False))
    return move._replace(state=move.state._replace(entries=kept.entries, decisions=latest))
