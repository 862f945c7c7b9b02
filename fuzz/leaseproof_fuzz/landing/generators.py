"""Lists the sources of traces for landing admission: probes, the tour and random walks."""

from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.landing import cases
from leaseproof_fuzz.landing.abstraction import abstraction
from leaseproof_fuzz.landing.generator import LandingGenerator

_GROUPS = (cases.loop, cases.cuts, cases.each_alone, cases.note_store, cases.slow_admit)
_TOUR = {group.__name__: group for group in _GROUPS}

GENERATORS = Generators(random=LandingGenerator, probes=cases.probes, tour=_TOUR, abstraction=abstraction)
