"""The tombstone and its mark are one commit."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.clearance import procedure
from leaseproof_spec.clearance.procedure import Caller, Move, Site
from leaseproof_spec.review import Original, replaces


@replaces(procedure.advance)
def advance(
    original: Original[Move], reading: Reading, site: Site, caller: Caller, now: int, admitted: bool = True
) -> Move:
    site, caller = original(reading, site, caller, now, admitted=admitted)
    return original(reading, site, caller, now) if caller.next == "mark" else (site, caller)
