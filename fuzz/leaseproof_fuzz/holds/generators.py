"""Lists the sources of traces for the held queue: probes, the tour and random walks."""

from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.holds import cases
from leaseproof_fuzz.holds.abstraction import abstraction
from leaseproof_fuzz.holds.generator import HoldsGenerator, observe

_GROUPS = (
    cases.exits,
    cases.deadlines,
    cases.releases,
    cases.binds,
    cases.decisions,
    cases.entries,
    cases.registry,
    cases.default_clock,
)

GENERATORS = Generators(
    random=HoldsGenerator,
    probes=cases.probes,
    tour={group.__name__: group for group in _GROUPS},
    observe=observe,
    abstraction=abstraction,
)
