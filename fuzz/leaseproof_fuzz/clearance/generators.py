from leaseproof_engines.explore.refinement import Alphabet
from leaseproof_fuzz.clearance import cases
from leaseproof_fuzz.clearance.abstraction import abstraction
from leaseproof_fuzz.clearance.generator import ClearanceGenerator, observe, row
from leaseproof_fuzz.clearance.workload import ClearanceWorkload
from leaseproof_fuzz.generation import Generators
from leaseproof_spec.clearance.table import MARK, OPEN, READ, SETTLE
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import Record, boolean

_TOUR = {group.__name__: group for group in (cases.lifecycle, cases.values, cases.storage)}


def _alphabet(model: AnyModel) -> Alphabet:
    """Two clearances of one entry."""
    calls = [Call(READ, ("a",))]
    for name in "cd":
        calls.append(Call(OPEN, ("a", row(name, "e"))))
        calls += [Call(MARK, ("a", Record(clearanceId=name, now=now))) for now in (2, 3)]
        for to, keeps in (("done", False), ("failed", False), ("failed", True)):
            event = Record(clearanceId=name, to=to, requestId="r", eventId=f"v{len(calls)}", now=5)
            calls.append(Call(SETTLE, ("a", event.put("keepPending", boolean(keeps)))))
    return Alphabet(calls)


GENERATORS = Generators(
    ClearanceGenerator, cases.probes, _TOUR, observe, abstraction, workload=ClearanceWorkload, alphabet=_alphabet
)
