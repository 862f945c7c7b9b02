"""What else may become of a lease that has lapsed or covers nothing, in a call that leaves the mail alone.

No client can rely on such a lease, and stores tidy it up at different moments. So under the reading `may-change`, a
call has further steps beside the one in spec.py. They differ from it in the lease alone.
"""

from typing import TypeVar

from leaseproof_spec.authoring import Reading, Step
from leaseproof_spec.mailbox.spec import AFTER_REAP, IDLE_LEASE, LATE_ACK, Box, Lease

T = TypeVar("T")


def or_claimed(reading: Reading, box: Box, step: Step[Box, T], owner: str, until: int) -> list[Step[Box, T]]:
    """A claim on an empty box may end the lease, or renew it for its holder."""
    held = box.lease
    if not held or box.messages:
        return [step]
    if owner != held.owner:
        return _or_with(reading, box, step, None)
    return _or_with(reading, box, step, None, held._replace(until=until), held._replace(until=max(until, held.until)))


def or_acked(reading: Reading, box: Box, step: Step[Box, T], owner: str, lapsed: bool) -> list[Step[Box, T]]:
    """The holder's ack that deletes nothing may end the lease or keep it."""
    held = box.lease
    if not held or held.owner != owner or len(step.state.messages) != len(box.messages):
        return [step]
    covers_nothing = not box.messages or box.messages[0].seq > held.max_seq
    if covers_nothing or (lapsed and reading[LATE_ACK] == "refused"):
        return _or_with(reading, box, step, None if step.state.lease else held)
    return [step]


def or_released(reading: Reading, box: Box, step: Step[Box, T], owner: str, lapsed: bool) -> list[Step[Box, T]]:
    """A store that refuses a late ack may ignore a late release too."""
    if box.lease and box.lease.owner == owner and lapsed and reading[LATE_ACK] == "refused":
        return _or_with(reading, box, step, box.lease)
    return [step]


def or_reaped(reading: Reading, box: Box, step: Step[Box, T]) -> list[Step[Box, T]]:
    """A store whose reap ends leases may end that of an empty box too."""
    if box.lease and not box.messages and reading[AFTER_REAP] == "ends":
        return _or_with(reading, box, step, None)
    return [step]


def _or_with(reading: Reading, box: Box, step: Step[Box, T], *leases: Lease | None) -> list[Step[Box, T]]:
    if len(step.state.messages) != len(box.messages) or reading[IDLE_LEASE] != "may-change":
        return [step]
    return [step, *[step._replace(state=step.state._replace(lease=lease)) for lease in leases]]
