from leaseproof_engines.explore.refinement import Alphabet
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.holds import cases
from leaseproof_fuzz.holds.abstraction import abstraction
from leaseproof_fuzz.holds.generator import HoldsGenerator, observe
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import Record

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


def _alphabet(model: AnyModel) -> Alphabet:
    """Three holds, of which the last has no deadline, in a queue with room for two."""
    bind = Call("configure", (Record(sink="A", dialogExpiryMs=100), Record()))
    calls = [bind, Call("advance", (100,)), Call("reconcile", ((2,),)), Call("forgetDecisions", ((1,),))]
    for seq, cause in enumerate(("mode-mismatch", "mode-mismatch", "explicit-setting"), 1):
        calls.append(Call("hold", (Record(seq=seq, box="h", content="m", sentAt=0, cause=cause),)))
    for script in (Record(), Record(judge="accept"), Record(judge="refuse")):
        calls += [Call("rejudge", (script,)), Call("settle", (1, "approve", script))]
    calls += [Call("settle", (seq, "deny", Record())) for seq in (1, 2)]
    calls += [Call(op) for op in ("detachLeg", "shutdown", "list", "size", "configured", "decisions")]
    return Alphabet(calls, [Call("createPeerHeldQueue", ("k", Record(cap=2))), bind])


GENERATORS = Generators(
    HoldsGenerator, cases.probes, {group.__name__: group for group in _GROUPS}, observe, abstraction, alphabet=_alphabet
)
