"""A claim takes the box from a live holder."""

from leaseproof_spec.authoring import Reading, Step
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.spec import Batch, Box
from leaseproof_spec.review import Original, replaces


@replaces(spec.claim)
def claim(
    original: Original[Step[Box, Batch | None]], reading: Reading, box: Box, owner: str, ttl: int, now: int
) -> Step[Box, Batch | None]:
    return original(reading, box._replace(lease=None) if box.messages else box, owner, ttl, now)
