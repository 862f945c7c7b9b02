"""A late settlement overwrites a terminal one."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.clearance import spec
from leaseproof_spec.clearance.spec import Account, Event, Move
from leaseproof_spec.review import Original, replaces


@replaces(spec.settle)
def settle(
    original: Original[Move], reading: Reading, account: Account, clearance_id: str, event: Event, keep_pending: bool
) -> Move:
    if not keep_pending:
        account = tuple(
            [row._replace(status="pending") if row.clearance_id == clearance_id else row for row in account]
        )
    return original(reading, account, clearance_id, event, keep_pending)
