from leaseproof_fuzz.coverage import Abstraction, few
from leaseproof_spec.clearance.table import MARK, OPEN, SETTLE, Folders
from leaseproof_spec.core.calls import Call


def abstraction(folders: Folders, call: Call) -> Abstraction:
    rows = (folders.get(call.args[0]) if call.args else ()) or ()
    if call.op not in (OPEN, MARK, SETTLE):
        return Abstraction(call.args[:1], (few(len(rows)), few(len(folders))), [("scribbled",)] * call.scribble)
    given = call.argument(1)
    same = [row for row in rows if row.clearance_id == given["clearanceId"] or row.entry_id == given.get("entryId")]
    found = [(row.status, row.tombstoned_at is not None, few(len(row.events))) for row in same[-1:]]
    boundaries = [("marked at 0",) for row in same if row.tombstoned_at == 0]
    shape = *found, given.get("to"), len(rows) > len(same)
    return Abstraction(call.args[:1], shape, boundaries + [("scribbled",)] * call.scribble)
