"""A caller goes on only while nobody else has written the ledger since it read it. Otherwise it reports a conflict.

A real ledger would compare versions. All that matters of a version is whether it is stale, so only that is kept.
"""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.clearance import design, procedure
from leaseproof_spec.clearance.design import Process
from leaseproof_spec.clearance.procedure import Caller, Move, Site
from leaseproof_spec.clearance.records import CONFLICT_CODE
from leaseproof_spec.review import Moves, Original, replaces

STALE = Caller("request", next="give-up")


@replaces(design.advance)
def outdate_the_others(original: Original[Moves], site: Site, processes: tuple[Process, ...]) -> Moves:
    for event, changes in original():
        if changes["site"].account == site.account:
            yield event, changes
            continue
        writer = changes["process"]
        outdated = [each._replace(call=STALE) if each.call else each for each in processes]
        after = tuple(writer if each.name == writer.name else each for each in outdated)
        yield event, {name: value for name, value in changes.items() if name != "process"} | {"processes": after}


@replaces(procedure.advance)
def advance(
    original: Original[Move], reading: Reading, site: Site, caller: Caller, now: int, admitted: bool = True
) -> Move:
    if caller == STALE:
        return site, caller.then("finished", CONFLICT_CODE)
    return original(reading, site, caller, now, admitted=admitted)
