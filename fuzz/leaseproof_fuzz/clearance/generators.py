"""Lists the sources of ledger traces: probes, the tour and random walks."""

from leaseproof_fuzz.clearance import cases
from leaseproof_fuzz.clearance.abstraction import abstraction
from leaseproof_fuzz.clearance.generator import ClearanceGenerator, observe
from leaseproof_fuzz.generation import Generators

_TOUR = {group.__name__: group for group in (cases.lifecycle, cases.values, cases.storage)}

GENERATORS = Generators(
    random=ClearanceGenerator,
    probes=cases.probes,
    tour=_TOUR,
    observe=observe,
    abstraction=abstraction,
)
