"""The bugs that the contracts' own comments describe, each as the shortest trace that would show it."""

from collections.abc import Mapping, Sequence

from leaseproof_fuzz.clearance.cases import ClearanceTrace
from leaseproof_fuzz.generation import TraceBuilder
from leaseproof_fuzz.holds.cases import new as queue
from leaseproof_fuzz.landing.generator import landing
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL
from leaseproof_fuzz.mailbox.script import MailboxTrace
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.values import NAN, TRUE, Record
from leaseproof_spec.registry import contract


def _box(*, undated: bool = False) -> MailboxTrace:
    return MailboxTrace(Model(contract("mailbox"), Record()), undated=undated)


_TWO_LANDINGS = (Record(opsEnd=1, evidenceEnd=1, landed=1), Record(opsEnd=2, evidenceEnd=2, landed=2))

DOCUMENTED_BUGS: Mapping[str, Mapping[str, Sequence[Call]]] = {
    "mailbox": {
        "reap-restarts-seq": _box().send(2).claim("A").reap().send().ack("A", 2),
        "reap-goes-by-the-last-message": _box().send().send(sentAt=FUTURE).send().reap(),
        "unknown-age-taken-for-old": _box().send().send(sentAt=NAN).reap(),
        "stale-owner-acks": _box().send().claim("A").claim("B", at=FUTURE + LONG_TTL + 1).ack("A", 1),
        "fence-is-silent": _box().send().ack("A", 1),
        # These two are not in the contract, but are how message brokers depart from it.
        "lease-covers-messages-not-the-box": _box(undated=True).send().claim("A").send().claim("B"),
        "batch-stops-at-ten": _box(undated=True).send(11).claim("A"),
        "drop-is-a-stub": _box().send().drop(),
        "receipt-for-a-tombstoned-recipient": _box().tombstone().send(),
    },
    "holds": {
        "denial-dies-with-the-run": queue().hold(1, 2).settle(1, "deny").detach().settle(2, "deny").bind("B"),
        "entry-outlives-its-record": queue().hold(1, 2).call("reconcile", (2,)),
        "parked-approval-beats-policy": queue().hold(1).detach().settle(1).rejudge("refuse"),
    },
    "landing": {
        "renamed-after-judging": TraceBuilder().call("admittingLandings", ((landing(),), (landing(slug="a-2"),))),
        "one-landing-behind-another": TraceBuilder().call("cutPerLanding", _TWO_LANDINGS, 2),
    },
    "clearance": {
        "late-verdict-overwrites": ClearanceTrace().open().settle("done").settle("failed"),
        "refused-re-record-strands-custody": (
            ClearanceTrace().open().mark().settle("failed", keepPending=TRUE).settle("done")
        ),
        "second-open-beside-a-pending-row": ClearanceTrace().open().open("d"),
    },
}
