"""The ledger as one value."""

from collections.abc import Sequence

from leaseproof_spec.clearance import blame, design, proofs, spec, wire
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.contract import Blame, Capabilities, Contract, Exports, UnfitTraceError

spec.terms.only_with("scribbles", spec.DETACHED)
spec.terms.only_with(wire.READ_SPOILED, spec.NEVER_LESS)
spec.terms.only_with(wire.MARK_AND_READ, spec.LOCK_FREE)
spec.terms.only_with("ORIGIN_CLEARANCES_FILE", spec.FILE_NAME)


def _admit(capabilities: Capabilities, calls: Sequence[Call]) -> None:
    for op, key in ((wire.OPEN, "clearanceId"), (wire.SETTLE, "eventId")):
        ids = [(call.args[0], call.args[1][key]) for call in calls if call.op == op]
        if len(set(ids)) < len(ids):
            raise UnfitTraceError(f"the contract does not say what a repeated {key} means")


clearance = Contract(
    spec.terms,
    wire.Folders(),
    wire.operations,
    Exports(flags=("durable", "crossProcessSafe", "threadSafe", "powerSafe"), folders=("a", "b"), has_callbacks=True),
    limits=lambda folders, call: wire.limits_of(call.args[1:]),
    admit=_admit,
    unscheduled=("copyFolder", "damageFile", wire.READ_SPOILED),
    lock_free={wire.READ: spec.LOCK_FREE},
    blame=Blame(blame.symptom, blame.culprit, bookkeeping=("cargo",)),
    design=design,
    machines=[proofs.LEDGER, proofs.PROCEDURE],
)
