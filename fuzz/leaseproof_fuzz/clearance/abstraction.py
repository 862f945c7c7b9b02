"""Summarises the ledger's state before a call, so that coverage can tell one situation from another."""

from collections.abc import Hashable

from leaseproof_fuzz.coverage import Abstraction, few
from leaseproof_spec.clearance.table import MARK, OPEN, SETTLE, Folders
from leaseproof_spec.core.calls import Call


def abstraction(folders: Folders, call: Call) -> Abstraction:
    folder = folders.get(call.args[0]) if call.args else None
    rows = folder or ()
    boundaries: list[Hashable] = []
    shape: Hashable
    if call.op in (OPEN, MARK, SETTLE):
        given = call.argument(1)
        matching = [
            row for row in rows if row.clearance_id == given["clearanceId"] or row.entry_id == given.get("entryId")
        ]
        last_match = [(row.status, row.tombstoned_at is not None, few(len(row.events))) for row in matching[-1:]]
        has_other_rows = len(rows) > len(matching)
        shape = (*last_match, given.get("to"), has_other_rows)
        boundaries += [("marked at 0",) for row in matching if row.tombstoned_at == 0]
    else:
        shape = (few(len(rows)), few(len(folders)))
    if call.scribble:
        boundaries.append(("scribbled",))
    return Abstraction(call.args[:1], shape, boundaries)
