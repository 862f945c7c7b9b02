"""An entry that is released, and waits for a run, can still expire."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.spec import Entry, Move, Queue, Script
from leaseproof_spec.review import Original, replaces


@replaces(spec.release)
def release(original: Original[Move], reading: Reading, queue: Queue, entry: Entry, by: str, script: Script) -> Move:
    move = original(reading, queue, entry, by, script)
    return move._replace(state=move.state.put(entry._replace(released=entry.released or by)))
