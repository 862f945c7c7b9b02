"""An approval delivers without asking the judge again."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.spec import Move, Queue, Script
from leaseproof_spec.review import Original, replaces


@replaces(spec.settle)
def settle(
    original: Original[Move],
    reading: Reading,
    queue: Queue,
    seq: int,
    decision: str,
    script: Script,
    first_stands: bool,
) -> Move:
    return original(reading, queue, seq, decision, script._replace(verdict=None, verdicts=()), first_stands)
