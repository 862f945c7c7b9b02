"""A failure is terminal only if the row's mark is still as the caller read it."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.clearance import procedure, spec
from leaseproof_spec.clearance.procedure import CLEARED, Caller, Move, Site
from leaseproof_spec.review import Original, replaces


@replaces(procedure.advance)
def advance(
    original: Original[Move], reading: Reading, site: Site, caller: Caller, now: int, admitted: bool = True
) -> Move:
    if caller.next == "settle" and caller.row and caller.result != CLEARED:
        row = spec.find(site.account, caller.row.clearance_id)
        if row and row.tombstoned_at != caller.row.tombstoned_at:
            caller = caller._replace(keep_pending=True)
    return original(reading, site, caller, now, admitted=admitted)
