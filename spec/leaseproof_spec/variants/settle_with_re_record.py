"""Recording the note again and settling its row are one commit, which needs the row to be pending still."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.clearance import procedure, spec
from leaseproof_spec.clearance.procedure import CLEARED, Caller, Move, Site
from leaseproof_spec.clearance.records import CONFLICT_CODE
from leaseproof_spec.review import Original, replaces


@replaces(procedure.advance)
def advance(
    original: Original[Move], reading: Reading, site: Site, caller: Caller, now: int, admitted: bool = True
) -> Move:
    if caller.next == "re-record" and caller.row:
        row = spec.find(site.account, caller.row.clearance_id)
        if row and row.status != "pending":
            return site, caller.then("finished", CONFLICT_CODE)
    site, then = original(reading, site, caller, now, admitted=admitted)
    return original(reading, site, then, now) if caller.next == "re-record" and then.result == CLEARED else (site, then)
