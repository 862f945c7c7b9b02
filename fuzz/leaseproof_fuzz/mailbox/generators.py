from leaseproof_engines.explore.refinement import Alphabet
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.mailbox import tour
from leaseproof_fuzz.mailbox.abstraction import abstraction
from leaseproof_fuzz.mailbox.generator import FUTURE, MailboxGenerator, observe
from leaseproof_fuzz.mailbox.probes import probes
from leaseproof_fuzz.mailbox.script import Script
from leaseproof_fuzz.mailbox.sizes import size_probes
from leaseproof_fuzz.mailbox.workload import MailboxWorkload
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import Record

_GROUPS = (
    tour.leases,
    tour.clocks,
    tour.reaping,
    tour.messages,
    tour.peer_meta,
    tour.names,
    tour.tombstones,
    tour.reopening,
    tour.bursts,
    tour.exports,
)


def _alphabet(model: AnyModel) -> Alphabet:
    """Two consumers on one box, before a lease's deadline, at it and after it."""
    box, calls = ("s", "h"), []
    for sent_at in (FUTURE, FUTURE + 3):
        calls.append(Call("append", (*box, Record(content="m", sentAt=sent_at))))
    for owner in "AB":
        calls += [Call("claimLease", (*box, owner, 2, FUTURE + later)) for later in (0, 2, 3)]
        calls += [Call("ack", (*box, owner, up_to)) for up_to in (1, 2)]
        calls.append(Call("releaseLease", (*box, owner)))
    calls += [Call(op, box) for op in ("peekCount", "drop", "tombstoneRecipient")]
    return Alphabet([*calls, Call("reap", ("s", FUTURE + 3, Record(maxAgeMs=1))), Call("reopen")])


GENERATORS = Generators(
    random=MailboxGenerator,
    probes=probes,
    tour={group.__name__: group for group in _GROUPS},
    observe=observe,
    abstraction=abstraction,
    plain_words={0: ("s", "t"), 1: ("h", "g"), 2: ("A", "B", "C")},
    workload=MailboxWorkload,
    size_probes=size_probes,
    alphabet=_alphabet,
    # Past the limits on arguments and bound variables in Lua and in SQL drivers.
    long_case=lambda model: Script(model).send(10_001).claim("A").ack("A", 10_000),
)
