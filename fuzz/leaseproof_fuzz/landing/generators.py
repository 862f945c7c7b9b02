from leaseproof_engines.explore.refinement import Alphabet
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.landing import cases
from leaseproof_fuzz.landing.abstraction import abstraction
from leaseproof_fuzz.landing.generator import LandingGenerator
from leaseproof_fuzz.landing.workload import LandingWorkload
from leaseproof_spec.core.model import AnyModel

_GROUPS = (cases.loop, cases.cuts, cases.each_alone, cases.note_store, cases.slow_admit)
_TOUR = {group.__name__: group for group in _GROUPS}


def _alphabet(model: AnyModel) -> Alphabet:
    """The helpers, which have no state. The spec follows a note store's report, and cannot make one up."""
    return Alphabet([call for group in _GROUPS[:3] for case in group(model) for call in case])


GENERATORS = Generators(
    LandingGenerator, cases.probes, _TOUR, abstraction=abstraction, workload=LandingWorkload, alphabet=_alphabet
)
