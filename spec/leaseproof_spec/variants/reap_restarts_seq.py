"""Reap removes the whole box, its numbering included."""

from leaseproof_spec.authoring import Reading, Step
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.spec import Box
from leaseproof_spec.review import Original, replaces


@replaces(spec.reap)
def reap(
    original: Original[Step[Box, bool]], reading: Reading, box: Box, now: int, max_age: int | None
) -> Step[Box, bool]:
    step = original(reading, box, now, max_age)
    return step._replace(state=step.state._replace(high=0)) if step.outcome else step
