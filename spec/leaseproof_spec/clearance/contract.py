"""The ledger as one value."""

from collections.abc import Sequence

from leaseproof_spec.clearance import blame, design, proofs, spec, table
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.contract import Blame, Capabilities, Contract, Exports, UnfitTraceError

spec.terms.only_with("scribbles", spec.DETACHED)
spec.terms.only_with(table.READ_SPOILED, spec.NEVER_LESS)
spec.terms.only_with(table.MARK_AND_READ, spec.LOCK_FREE)
spec.terms.only_with("ORIGIN_CLEARANCES_FILE", spec.FILE_NAME)


def _admit(capabilities: Capabilities, calls: Sequence[Call]) -> None:
    for op, key in ((table.OPEN, "clearanceId"), (table.SETTLE, "eventId")):
        ids = [(call.args[0], call.args[1][key]) for call in calls if call.op == op]
        if len(set(ids)) < len(ids):
            raise UnfitTraceError(f"the contract does not say what a repeated {key} means")


clearance = Contract(
    spec.terms,
    table.Folders(),
    table.operations,
    Exports(flags=("durable", "crossProcessSafe", "threadSafe", "powerSafe"), folders=("a", "b"), has_callbacks=True),
    limits=lambda folders, call: table.limits_of(call.args[1:]),
    admit=_admit,
    unscheduled=("copyFolder", "damageFile", table.READ_SPOILED),
    lock_free={table.READ: spec.LOCK_FREE},
    blame=Blame(blame.symptom, blame.culprit, bookkeeping=("cargo",)),
    design=design,
    machines=[proofs.LEDGER, proofs.PROCEDURE],
)
