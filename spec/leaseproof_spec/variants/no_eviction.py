"""A full queue takes more entries."""

from leaseproof_spec.authoring import Reading, Record
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.spec import Move, Queue
from leaseproof_spec.review import Original, replaces


@replaces(spec.hold)
def hold(
    original: Original[Move], reading: Reading, queue: Queue, seq: int, cause: str, cargo: Record, now: int
) -> Move:
    move = original(reading, queue._replace(cap=len(queue.entries) + 1), seq, cause, cargo, now)
    return move._replace(state=move.state._replace(cap=queue.cap))
