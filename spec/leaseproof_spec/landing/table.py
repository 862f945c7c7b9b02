"""Landing's table of operations, for a note store. helpers.py has the free functions."""

from collections.abc import Sequence
from typing import Any

from leaseproof_spec.authoring import (
    INTERRUPTED,
    WORD,
    Binding,
    Call,
    Contract,
    Reading,
    Record,
    Situation,
    Step,
    Undefined,
    between,
    either,
    free,
    list_of,
    one_of,
    optional,
    options,
    record,
    such_that,
)
from leaseproof_spec.core.calls import WAIT, Invocation, Outcome
from leaseproof_spec.core.shapes import whole
from leaseproof_spec.core.values import FALSE, Value
from leaseproof_spec.landing import batches, reports, spec
from leaseproof_spec.landing.batches import BatchReport, Conduct, Script
from leaseproof_spec.landing.records import SLOW_LANDING
from leaseproof_spec.landing.spec import Batch, Change, Note, Notes, Patch, Store

landing = Contract(spec.terms, start=Store(), binding=Binding(needs="createNoteStore"), checks_steps=False)

# Arguments.

NAME = such_that(
    "a word of small letters, digits and -",
    lambda v: isinstance(v, str) and v != "" and not v.strip("abcdefghijklmnopqrstuvwxyz0123456789-"),
    "a",
    "b",
)
_BASE_REV = optional(one_of("current", "stale"))
_WHERE = {"id": NAME, "scope": NAME, "slug": NAME}
_PATCH = either(
    record(op=one_of("add"), **_WHERE, text=WORD),
    record(op=one_of("update"), **_WHERE, text=WORD, baseRev=_BASE_REV),
    record(op=one_of("delete"), **_WHERE, baseRev=_BASE_REV),
)


def _patch(given: Any) -> Patch:
    return Patch(given["op"], given["id"], given["scope"], given["slug"], given.get("text", ""), given.get("baseRev"))


def _patches(given: Any) -> tuple[Patch, ...]:
    return tuple(map(_patch, given))


def _script(given: Any) -> Script:
    given = given or {}
    rivals = [
        each if isinstance(each, str) else _patch(each)._replace(base_rev=None) for each in given.get("rivals", ())
    ]
    return Script("admit" not in given, given.get("rejects"), tuple(rivals))


# A search of every trace tries two notes that want one name, and a rival who keeps taking it.
_ADD_M = {"op": "add", "id": "m", "scope": "s", "slug": "a", "text": "new"}
_ADD_N = _ADD_M | {"id": "n"}
_RENAME_M = _ADD_M | {"op": "update", "slug": "b", "text": "renamed"}
_STALE_EDIT = _ADD_M | {"op": "update", "text": "edited", "baseRev": "stale"}
_DELETE_M = {"op": "delete", "id": "m", "scope": "s", "slug": "a"}
_PATCHES = (
    list_of(_PATCH)
    .decoded(_patches)
    .carrying("text")
    .trying([_ADD_M], [_ADD_M, _ADD_N], [_RENAME_M], [_STALE_EDIT], [_DELETE_M])
)
_SCRIPT = (
    options(admit=one_of(FALSE), rejects=whole(1), rivals=list_of(either(one_of("none", "takes-the-name"), _PATCH)))
    .decoded(_script)
    .trying({}, {"admit": False}, {"rejects": 1})
)

# applyPatches.

_SLOW_BATCH = (_patch({**SLOW_LANDING, "op": "add", "text": "slow"}),)


def batch_of(call: Call) -> tuple[Patch, ...]:
    return _SLOW_BATCH if call.op == WAIT else _patches(call.args[0])


def _report(situation: Situation, step: Step[Store, Any], store: Store) -> Outcome:
    if not isinstance(step.outcome, BatchReport):
        return step.outcome  # type: ignore[no-any-return]
    return reports.on_the_wire(step.outcome, len(step.outcome.base_revs), store.notes)


def _conducts(situation: Situation, seen: Outcome) -> list[Conduct]:
    return reports.conducts(situation.reading, situation.part.notes, batch_of(situation.call), seen)


def _require_known_notes(situation: Situation) -> None:
    if any(note.rev == _UNKNOWN_REV for note in situation.part.notes):
        raise Undefined("after commitPatches, the revs and suffixes are unknown until listNotes shows them")


CONDUCT = free(Conduct(), infer=_conducts)
REPORTING = Binding(
    needs="createNoteStore", requires=_require_known_notes, answer=_report, view=reports.declared_report
)


@landing.operation(REPORTING, patches=_PATCHES, script=_SCRIPT, conduct=CONDUCT)
def apply_patches(
    store: Store, patches: Sequence[Patch], script: Script, conduct: Conduct, *, reading: Reading
) -> Step[Store, BatchReport]:
    return batches.apply_patches(reading, store, patches, script, conduct)


def apply_slowly(store: Store, conduct: Conduct, *, reading: Reading) -> Step[Store, BatchReport]:
    step = apply_patches(store, _SLOW_BATCH, Script(), conduct, reading=reading)
    return step._replace(also=(*step.also, spec.AWAITS))


# For traces with faults, a listing is a call of its own. Until one comes, a store's revs and suffixes are unknown.

_SUFFIXED = " with a suffix"
_UNKNOWN_REV = "a rev that is not yet known"


def _unknown_yet(patches: Sequence[Patch], change: Change) -> Change:
    if not change.new:
        return change
    wanted = [patch.slug for patch in patches if patch.id == change.new.id]
    slug = change.new.slug if change.new.slug in wanted else wanted[-1] + _SUFFIXED
    return change._replace(new=change.new._replace(slug=slug, rev=_UNKNOWN_REV))


def _as_listed(note: Note, listed: Notes) -> Note:
    """The note, with whatever was unknown of it filled in."""
    theirs = spec.find(listed, note.id) or note
    return note._replace(
        slug=theirs.slug if note.slug.endswith(_SUFFIXED) else note.slug,
        rev=theirs.rev if note.rev == _UNKNOWN_REV else note.rev,
    )


_BASE_REVS = free(None, infer=lambda situation, seen: [reports.base_revs_of(seen, situation.call.args[0])])
_LISTED = free((), infer=lambda situation, seen: [reports.notes_of(seen) or ()])


@landing.operation(
    Binding(reach="script", needs="createNoteStore"),
    patches=_PATCHES.trying([_ADD_M, _ADD_N]),
    script=options(admit=one_of(FALSE)).trying({}),
    base_revs=_BASE_REVS,
)
def commit_patches(
    store: Store,
    patches: Sequence[Patch],
    script: Record | None,
    base_revs: tuple[Value, ...] | None,
    *,
    reading: Reading,
) -> list[Step[Store, Any]]:
    """A batch with no rival. If it is interrupted, any prefix of its commits may have been made."""
    patches = batches.with_base_revs(patches, base_revs)
    plan = spec.plan(reading, store.notes, patches)
    if base_revs is not None:
        plan = tuple([_unknown_yet(patches, change) for change in plan])
    stages = [spec.attempt(reading, store, Batch(patches, None), plan).state]
    stages += [move.state for move in batches.moves_to_the_end(reading, stages[0])]
    # A delete of what is not there may be reported either way.
    in_doubt = sum(patch.op == "delete" and not spec.find(store.notes, patch.id) for patch in patches)
    report = Record(
        applied=between(len(plan), len(plan) + in_doubt), baseRevs=tuple([each.base_rev for each in patches])
    )
    prefixes = [stage._replace(batch=None) for stage in reversed(stages[:-2]) if not stage.journal]
    return [Step(stages[-1], report, spec.APPLIES), *[Step(each, INTERRUPTED, spec.APPLIES) for each in prefixes]]


@landing.operation(Binding(needs="createNoteStore", view=reports.declared_notes), listed=_LISTED)
def list_notes(store: Store, listed: Notes) -> Step[Store, Value]:
    notes = tuple([_as_listed(note, listed) for note in store.notes])
    return Step(store._replace(notes=notes), reports.listing(notes), spec.APPLIES)


@landing.operation(Binding(reach="script", needs="durable"))
def reopen(store: Store) -> Step[Store, None]:
    return Step(store, None, spec.REOPEN_KEEPS)


def _commits_under_faults() -> list[tuple[object, ...]]:
    """Most lone patches go without `admit`, since a store may give up on a name that concurrent calls keep taking."""
    edit = _ADD_M | {"op": "update", "text": "edited"}
    others = [_ADD_M | {"id": name, "slug": name} for name in "wxyz"]
    patches = [_ADD_N, edit | {"baseRev": "current"}, edit, _STALE_EDIT, _RENAME_M, _DELETE_M, *others[:2]]
    return [([_ADD_M],), *(([patch], {"admit": False}) for patch in patches), (others[2:],), ([edit, others[2]],)]


UNDER_FAULTS = {"commitPatches": _commits_under_faults()}


def landed(call: Call, later: Sequence[Invocation]) -> int:
    """How many of an admitted batch's new notes the next listing has."""
    listings = [op.outcome for op in later if op.call.op == "listNotes" and isinstance(op.outcome, tuple)]
    if call.op != "commitPatches" or call.argument(1) or not listings:
        return 0
    notes = {(note.id, note.text) for note in reports.notes_of(listings[0]) or ()}
    return len(notes & {(patch["id"], patch["text"]) for patch in call.args[0] if patch["op"] == "add"})
