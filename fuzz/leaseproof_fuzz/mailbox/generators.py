"""Lists the sources of mailbox traces: probes, the tour and random walks."""

from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.mailbox import tour
from leaseproof_fuzz.mailbox.abstraction import abstraction
from leaseproof_fuzz.mailbox.generator import MailboxGenerator, observe
from leaseproof_fuzz.mailbox.probes import probes
from leaseproof_fuzz.mailbox.script import MailboxTrace
from leaseproof_fuzz.mailbox.sizes import size_probes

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

GENERATORS = Generators(
    random=MailboxGenerator,
    probes=probes,
    tour={group.__name__: group for group in _GROUPS},
    observe=observe,
    abstraction=abstraction,
    plain_words={0: ("s", "t"), 1: ("h", "g"), 2: ("A", "B", "C")},
    size_probes=size_probes,
    # This many messages exceed the limits on arguments and bound variables in Lua and in SQL drivers.
    long_case=lambda model: MailboxTrace(model).send(10_001).claim("A").ack("A", 10_000),
)
