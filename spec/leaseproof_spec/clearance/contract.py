"""The ledger's table, with all that the tools need beside it."""

from collections.abc import Sequence

from leaseproof_spec.authoring import Blame, Call, Capabilities, Concurrency, Exports, Scope
from leaseproof_spec.clearance import blame, design, proofs, spec, table
from leaseproof_spec.clearance.table import clearance
from leaseproof_spec.core.terms import UnfitTraceError

spec.terms.only_with("scribbles", spec.DETACHED)
spec.terms.only_with(table.READ_SPOILED, spec.NEVER_LESS)
spec.terms.only_with(table.MARK_AND_READ, spec.LOCK_FREE)
spec.terms.only_with("ORIGIN_CLEARANCES_FILE", spec.FILE_NAME)


def _admit(capabilities: Capabilities, calls: Sequence[Call]) -> None:
    for op, key in ((table.OPEN, "clearanceId"), (table.SETTLE, "eventId")):
        ids = [(call.args[0], call.args[1][key]) for call in calls if call.op == op]
        if len(set(ids)) < len(ids):
            raise UnfitTraceError(f"the contract does not say what a repeated {key} means")


clearance.limits = lambda folders, call: table.limits_of(call.args[1:])
clearance.exports = Exports(
    flags=("durable", "crossProcessSafe", "threadSafe", "powerSafe"),
    folders=("a", "b"),
    has_callbacks=True,
    drivers=("leaseproof.drivers.clearance:ClearanceDriver", "clearance.mjs"),
)
clearance.scope = Scope(_admit)
clearance.concurrency = Concurrency(
    unscheduled=("copyFolder", "damageFile", table.READ_SPOILED),
    lock_free={table.READ: spec.LOCK_FREE},
    not_struck={table.MARK_AND_READ: f"it is {table.MARK} with a read inside"},
    arguments=lambda capabilities: table.UNDER_FAULTS,
)
clearance.blame = Blame(blame.symptom, blame.culprit, bookkeeping=("cargo",))
clearance.generators = "leaseproof_fuzz.clearance.generators:GENERATORS"
clearance.design = design
clearance.machines = [proofs.LEDGER, proofs.PROCEDURE]
