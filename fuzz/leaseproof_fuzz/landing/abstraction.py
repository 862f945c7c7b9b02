from collections.abc import Hashable

from leaseproof_fuzz.coverage import Abstraction, few
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.values import Record
from leaseproof_spec.landing.spec import Notes, Store

_WITH_A_LIST = (
    "LandingsNeedAdmission",
    "admittingLandings",
    "cutPerLanding",
    "applyEachAlone",
    "applyPatches",
    "commitPatches",
)


def abstraction(store: Store, call: Call) -> Abstraction:
    notes = store.notes
    if call.op not in _WITH_A_LIST:
        return Abstraction(None, few(len(notes)))
    items, script = call.args[0], (call.op != "cutPerLanding" and call.argument(1)) or {}
    boundaries: list[Hashable] = [(key, min(n, 6)) for key, n in script.items() if type(n) is int]
    if call.op == "admittingLandings":
        boundaries += [("plans", min(len(items), 6)), ("rejection", script.get("rejection"))]
    elif call.op == "cutPerLanding":
        boundaries += [("ends with", *("landed" in share for share in items[-3:]))]
    elif call.op == "applyPatches":
        rivals = script.get("rivals", ())
        boundaries += [("rivals", min(len(rivals), 6)), *(_patch(notes, patch) for patch in items)]
    return Abstraction(call.op == "applyPatches", (few(len(items)), *sorted(script)), boundaries)


def _patch(notes: Notes, patch: Record) -> Hashable:
    """Whether its note exists, and whose its name is."""
    there = [note.id == patch["id"] for note in notes if (note.scope, note.slug) == (patch["scope"], patch["slug"])]
    return patch["op"], patch.get("baseRev"), any(note.id == patch["id"] for note in notes), *there[:1]
