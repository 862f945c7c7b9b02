"""Drop empties a box and keeps its numbering."""

from leaseproof_spec.authoring import Reading, Step
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.spec import Box
from leaseproof_spec.review import Original, replaces


@replaces(spec.drop)
def drop(original: Original[Step[Box, None]], reading: Reading, box: Box) -> Step[Box, None]:
    step = original(reading, box)
    return step._replace(state=step.state._replace(high=box.high))
