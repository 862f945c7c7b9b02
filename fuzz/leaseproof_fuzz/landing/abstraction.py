"""Summarises a landing call and the notes that it finds, so that coverage can tell one situation from another."""

from collections.abc import Hashable

from leaseproof_fuzz.coverage import Abstraction, few
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.values import Record
from leaseproof_spec.landing.spec import Notes, Store

_OPERATIONS_ON_LISTS = (
    "LandingsNeedAdmission",
    "admittingLandings",
    "cutPerLanding",
    "applyEachAlone",
    "applyPatches",
    "commitPatches",
)


def abstraction(store: Store, call: Call) -> Abstraction:
    notes = store.notes
    if call.op not in _OPERATIONS_ON_LISTS:
        return Abstraction(None, few(len(notes)))
    items = call.args[0]
    script = call.argument(1) or {}
    if call.op == "cutPerLanding":
        script = {}  # its second argument is a plain value
    boundaries: list[Hashable] = [(key, min(n, 6)) for key, n in script.items() if type(n) is int]
    if call.op == "admittingLandings":
        boundaries += [("plans", min(len(items), 6)), ("rejection", script.get("rejection"))]
    elif call.op == "cutPerLanding":
        boundaries += [("ends with", *("landed" in share for share in items[-3:]))]
    elif call.op == "applyPatches":
        rivals = script.get("rivals", ())
        boundaries += [("rivals", min(len(rivals), 6)), *(_patch_summary(notes, patch) for patch in items)]
    return Abstraction(call.op == "applyPatches", (few(len(items)), *sorted(script)), boundaries)


def _patch_summary(notes: Notes, patch: Record) -> Hashable:
    """Says whether the patch's note exists and, if some note has the patch's name, whether it is that note."""
    note_exists = any(note.id == patch["id"] for note in notes)
    summary = (patch["op"], patch.get("baseRev"), note_exists)
    for note in notes:
        if (note.scope, note.slug) == (patch["scope"], patch["slug"]):
            return (*summary, note.id == patch["id"])
    return summary
