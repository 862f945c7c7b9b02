"""A full queue drops its oldest entry and tells nobody."""

from leaseproof_spec.authoring import Reading, Record
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.spec import Move, Queue
from leaseproof_spec.review import Original, replaces


@replaces(spec.hold)
def hold(
    original: Original[Move], reading: Reading, queue: Queue, seq: int, cause: str, cargo: Record, now: int
) -> Move:
    if len(queue.entries) >= queue.cap:
        queue = queue._replace(entries=queue.entries[1:])
    return original(reading, queue, seq, cause, cargo, now)
