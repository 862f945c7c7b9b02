"""An ack that is fenced off does not say so."""

from leaseproof_spec.authoring import Reading, Step
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.spec import Box
from leaseproof_spec.review import Original, replaces


@replaces(spec.ack)
def ack(
    original: Original[Step[Box, bool]], reading: Reading, box: Box, owner: str, up_to: int, lapsed: bool
) -> Step[Box, bool]:
    return original(reading, box, owner, up_to, lapsed)._replace(outcome=True)
