"""The tombstone takes the note as it is, even if it was edited after it was read."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.clearance import procedure
from leaseproof_spec.clearance.procedure import Caller, Move, Site
from leaseproof_spec.review import Original, replaces


@replaces(procedure.advance)
def advance(
    original: Original[Move], reading: Reading, site: Site, caller: Caller, now: int, admitted: bool = True
) -> Move:
    if caller.next == "tombstone" and site.entry:
        return site._replace(entry=None), caller.then("mark")
    return original(reading, site, caller, now, admitted=admitted)
