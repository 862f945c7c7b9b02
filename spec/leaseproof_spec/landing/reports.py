"""What the driver reports of one `applyPatches`, and the conduct of the store that such a report suggests.

    {asks: [{landings, notes, afterRival}], baseRevs, result, applied, conflicts, notes}

An ask has the key `unanswered` if `applyPatches` ended before `admit` had answered it, and `failed` if the rival's
call threw. A suggestion decides nothing: batches.py still has to produce the same report from it.
"""

from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from typing import Any

from leaseproof_spec.authoring import ANY, Reading, Record, between
from leaseproof_spec.core.values import Value
from leaseproof_spec.landing import batches, spec
from leaseproof_spec.landing.batches import BatchReport, Conduct, Plan, Round
from leaseproof_spec.landing.spec import Change, Landing, Naming, Note, Notes, Patch

A_REPORT, THE_REJECTION, AN_ERROR = "a report", "that rejection", "another error"
_NOTE_KEYS = ("id", "scope", "slug", "text", "rev")
_LANDING_KEYS = ("id", "scope", "slug")
_NEVER_JUDGED = Landing("", "", "a name that nobody has judged")

# From the spec to the wire.


@lru_cache(256)
def listing(notes: Notes) -> tuple[Record, ...]:
    return tuple([Record(zip(_NOTE_KEYS, note, strict=False)) for note in notes])


def _as_a_set(landings: Iterable[Sequence[Value]]) -> tuple[Record, ...]:
    distinct = sorted({tuple(landing[:3]) for landing in landings}, key=repr)
    return tuple([Record(zip(_LANDING_KEYS, landing, strict=True)) for landing in distinct])


def on_the_wire(report: BatchReport, patches: int, notes: Notes) -> Record:
    asks = [
        Record(landings=_as_a_set(ask.landings), notes=listing(ask.notes), afterRival=listing(ask.after_rival))
        for ask in report.asks
    ]
    sent = Record(asks=tuple(asks), baseRevs=report.base_revs, notes=listing(notes))
    if report.ending != "applied":
        return sent.put("result", THE_REJECTION if report.ending == "rejection" else AN_ERROR)
    if report.landed is None:
        return Record(sent, result=A_REPORT, applied=ANY, conflicts=ANY)
    conflicts = 0 if report.landed == patches else between(report.stale)
    return Record(sent, result=A_REPORT, applied=between(report.landed), conflicts=conflicts)


# From the wire: notes and landings may come in any order and with further keys, and any error will do.


def _are_records(listed: Value) -> bool:
    return isinstance(listed, tuple) and {Record}.issuperset(map(type, listed))


@lru_cache(256)  # most listings are the same as the one before
def declared_notes(listed: Any) -> Value:
    if not _are_records(listed):
        return listed  # type: ignore[no-any-return]
    return tuple(sorted([note.only(*_NOTE_KEYS) for note in listed], key=lambda note: str(note.get("id"))))


def _declared_ask(ask: Any) -> Value:
    declared = Record({key: declared_notes(part) if key != "landings" else part for key, part in ask.items()})
    if _are_records(ask.get("landings")):
        declared["landings"] = _as_a_set([[each.get(key) for key in _LANDING_KEYS] for each in ask["landings"]])
    return declared


def declared_report(seen: Any) -> Value:
    if not isinstance(seen, Record) or not _are_records(asks := seen.get("asks")):
        return seen  # type: ignore[no-any-return]
    result = seen.get("result")
    return Record(
        seen,
        asks=tuple(map(_declared_ask, asks)),  # type: ignore[arg-type]
        notes=declared_notes(seen.get("notes")),
        result=result if result in (A_REPORT, THE_REJECTION) else AN_ERROR,
    )


def notes_of(listed: Any) -> Notes | None:
    """None unless it is a list of notes, each with an id and a file of its own."""
    if not _are_records(listed):
        return None
    notes = [Note(*map(note.get, _NOTE_KEYS)) for note in listed if "rev" in note]
    if len(notes) < len(listed) or not {str}.issuperset([type(field) for note in notes for field in note[:4]]):
        return None
    notes.sort(key=lambda note: note.id)
    ids, files = {note.id for note in notes}, {(note.scope, note.slug) for note in notes}
    return tuple(notes) if len(ids) == len(files) == len(notes) else None


def base_revs_of(seen: Any, patches: Sequence[Patch]) -> tuple[Value, ...]:
    """The driver says which revs it gave."""
    revs = seen.get("baseRevs") if isinstance(seen, Record) else None
    return revs if isinstance(revs, tuple) and len(revs) == len(patches) else (None,) * len(patches)


# What the store seems to have done.


def conducts(reading: Reading, notes: Notes, given: Sequence[Patch], seen: Any) -> list[Conduct]:
    if not isinstance(seen, Record) or not _are_records(seen.get("asks")):
        return [Conduct()]
    report: Any = seen
    base_revs = base_revs_of(seen, given)
    patches = batches.with_base_revs(given, base_revs)
    history, admitted, rounds = [notes], set[Landing](), []
    for ask in report["asks"]:
        asked = _landings_of(ask.get("landings"))
        plan = _plan_with(reading, history[-1], patches, asked, admitted) if asked else None
        # In a changed design, a store may write before it asks. The listing then has the revs of its plan.
        during = _as_now_listed(history[-1], ask.get("notes"))
        if plan:
            plan = tuple([batches.with_rev_from(during, change) for change in plan])
        is_unchanged = history[-1] is during and ask.get("afterRival") == ask.get("notes")
        history.append(history[-1] if is_unchanged else _as_now_listed(history[-1], ask.get("afterRival")))
        rounds.append(Round(plan, history[-1], refuses_rival="failed" in ask))
        admitted |= asked
    written = notes_of(seen.get("notes"))
    namings = _namings(history, patches, written or (), admitted)
    throws = seen.get("result") != A_REPORT
    landing = Conduct(base_revs, tuple(rounds), spec.FOUR_ROUNDS.options[0], namings, written, throws)
    if not throws:
        return [landing]
    # It may have given up on a plan that it never asked about.
    giving_up = landing._replace(rounds=(*rounds, Round(spec.bare_plan([_NEVER_JUDGED]))))
    return [landing, *[giving_up._replace(counts_rounds_as=option) for option in spec.FOUR_ROUNDS.options]]


def _landings_of(asked: Any) -> set[Landing]:
    return {Landing(*map(each.get, _LANDING_KEYS)) for each in asked} if _are_records(asked) else set()


def _as_now_listed(before: Notes, seen: Any) -> Notes:
    """The notes of a listing, or those from before if it is malformed. They keep any field that a variant has added."""
    listed = None if seen == listing(before) else notes_of(seen)
    if listed is None or listed == before:
        return before
    known = {note.id: note for note in before if len(note) > len(_NOTE_KEYS)}
    if not known:
        return listed
    return tuple(Note(*note[:5], *known[note.id][5:]) if note.id in known else note for note in listed)


def _plan_with(
    reading: Reading, notes: Notes, patches: Sequence[Patch], new: Set[Landing], admitted: Set[Landing]
) -> Plan:
    """A plan that needs just these new landings. As far as can be, it is made of the patches' real changes."""
    changes = []
    for patch in patches:
        change = spec.plan_one(reading, notes, patch, _spelling(patch, new, admitted, notes))
        if change and {*new, *admitted}.issuperset(change.landings):
            changes.append(change)
        notes = spec.changed(notes, change)
    unexplained = set(new).difference(*(change.landings for change in changes))
    return (*changes, *spec.bare_plan(sorted(unexplained, key=repr)))


def _spelling(patch: Patch, new: Set[Landing], admitted: Set[Landing], notes: Notes) -> str | None:
    """The name that a store most likely means for a patch: one like the name it asks for, and not where a note is."""
    held = {note[:3] for note in notes}
    own = sorted((each for each in (*new, *admitted) if (each.id, each.scope) == (patch.id, patch.scope)), key=repr)
    fitting = [each for each in own if f"{each.slug}-".startswith(f"{patch.slug}-")]
    others = [each for each in own if each in new and each not in held]
    likeliest = min(fitting or others, key=lambda each: (each in held, each not in new), default=None)
    return likeliest.slug if likeliest else None


def _namings(
    history: Sequence[Notes], patches: Sequence[Patch], written: Notes, admitted: Set[Landing]
) -> tuple[Naming | None, ...]:
    """A store has a choice only where a patch moves a note to a name that another has, or had during this call."""
    notes, namings = history[-1], list[Naming | None]()
    for patch in patches:
        old, got = spec.find(notes, patch.id), spec.find(written, patch.id)
        moves = patch.op != "delete" and not (old and old.slug == patch.slug)
        others = (note for each in (*history, notes) for note in each if note.id != patch.id)
        if moves and any((note.scope, note.slug) == (patch.scope, patch.slug) for note in others):
            has_landed = got is not None and got.text == patch.text
            spelling = got.slug if got and has_landed else _spelling(patch, set(), admitted, notes)
            namings.append(Naming(spelling, finds_it_taken=(got and got[:5]) == (old and old[:5])))
        else:
            namings.append(None)
        if old or got:
            notes = spec.changed(notes, Change(old, got))
    return tuple(namings)
