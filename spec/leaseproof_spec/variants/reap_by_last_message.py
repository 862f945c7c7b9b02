"""A box is as old as its last message."""

from leaseproof_spec.authoring import Reading, Step
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.spec import Box
from leaseproof_spec.review import Original, replaces


@replaces(spec.reap)
def reap(
    original: Original[Step[Box, bool]], reading: Reading, box: Box, now: int, max_age: int | None
) -> Step[Box, bool]:
    step = original(reading, box._replace(messages=box.messages[-1:]), now, max_age)
    return step if step.outcome else step._replace(state=box)
