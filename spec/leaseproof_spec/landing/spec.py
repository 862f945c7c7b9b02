"""Landing admission. Its clauses and open points are in terms.py.

A caller has authority over where notes may land, but only the backend knows a note's final spelling, and only under
its lock. So the backend plans, leaves the lock to ask, and plans again, until a plan needs nothing new. It then commits
one patch at a time, because recovery replays a commit with nobody to ask.

Assumptions
- Planning is atomic, and the lock is kept from the last plan to the last commit. Rivals act while it is free.
- `admit` may take any time. A batch that is asking has no step but `answer`, so it cannot land or give up first.
- A commit is two steps: its journal record becomes durable, and then its files change.
- The declarations leave `NotePatch` out. What a patch does is inferred.

`step` is the whole relation. A backend's own part is its plan, which `attempt` takes as an argument.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import NamedTuple, TypeAlias

from leaseproof_spec.core.terms import Reading, Step
from leaseproof_spec.core.values import UNDEFINED, Value
from leaseproof_spec.landing import terms as t
from leaseproof_spec.landing.records import MAX_LANDING_ADMISSION_ROUNDS


class Landing(NamedTuple):
    id: str
    scope: str
    slug: str


# The loop.


def missing(reading: Reading, admitted: frozenset[Landing], landings: tuple[Landing, ...]) -> tuple[Landing, ...]:
    lacking = tuple([landing for landing in landings if landing not in admitted])
    once = tuple(dict.fromkeys(lacking))
    return once if once != lacking and reading[t.LISTED_TWICE] == "once" else lacking


def may_plan(reading: Reading, asks: int) -> bool:
    return asks < MAX_LANDING_ADMISSION_ROUNDS or reading[t.FOUR_ROUNDS] == "4-asks-5-plans"


def may_ask(reading: Reading, asks: int) -> bool:
    last = MAX_LANDING_ADMISSION_ROUNDS - 1
    return asks < last or (asks == last and reading[t.FOUR_ROUNDS] != "3-asks-4-plans")


# The cuts.


class Share(NamedTuple):
    ops_end: int
    evidence_end: int
    landed: Value = UNDEFINED  # the account after this patch, if it has a landing


def cuts(reading: Reading, shares: tuple[Share, ...], final: Value) -> tuple[Share, ...]:
    """Each cut as the ends of its two lists, and the account that it leaves."""
    if not shares:
        return (Share(0, 0, final),) if reading[t.EMPTY_BATCH] == "one-cut" else ()
    closed = tuple([share for share in shares if share.landed is not UNDEFINED])
    last = shares[-1]._replace(landed=final)
    if not closed or (closed[-1][:2] != last[:2] and reading[t.TRAILING_WORK] == "forms-final-cut"):
        return (*closed, last)
    return (*closed[:-1], last)


def permitted_cuts(reading: Reading, shares: tuple[Share, ...], final: Value) -> list[tuple[Share, ...]]:
    """Patches with no operations may yet have changed the account. Whether that is "work" is not said."""
    permitted = [cuts(reading, shares, final)]
    closed = tuple([share for share in shares if share.landed is not UNDEFINED])
    if shares and not closed and shares[-1][:2] == (0, 0) and reading[t.EMPTY_BATCH] == "no-cut":
        permitted.append(())
    trails = closed and (shares[-1].landed is UNDEFINED or closed[-1].landed != final)
    if trails and reading[t.TRAILING_WORK] == "forms-final-cut":
        permitted.append((*closed, shares[-1]._replace(landed=final)))
    return permitted


# A note store.


class Note(NamedTuple):
    id: str
    scope: str
    slug: str
    text: str
    rev: Value = 1


class Patch(NamedTuple):
    op: str
    id: str
    scope: str
    slug: str
    text: str = ""
    base_rev: Value = None


class Change(NamedTuple):
    old: Note | None
    new: Note | None

    @property
    def landings(self) -> tuple[Landing, ...]:
        return tuple(dict.fromkeys([Landing(note.id, note.scope, note.slug) for note in (self.new, self.old) if note]))


Notes: TypeAlias = tuple[Note, ...]  # by id


def find(notes: Notes, note_id: str) -> Note | None:
    return next((note for note in notes if note.id == note_id), None)


def changed(notes: Notes, change: Change | None) -> Notes:
    if change is None:
        return notes
    note_id = change.landings[0].id
    others = [note for note in notes if note.id != note_id]
    return tuple(sorted([*others, change.new] if change.new else others, key=lambda note: note.id))


def plan_one(reading: Reading, notes: Notes, patch: Patch, spelling: str | None = None) -> Change | None:
    """None is a conflict. `spelling` is the backend's own choice of a suffix."""
    old = find(notes, patch.id)
    if patch.base_rev is not None and (old is None or old.rev != patch.base_rev):
        return None
    if patch.op == "delete":
        deletes = old and (old.slug == patch.slug or reading[t.DELETE_ELSEWHERE] == "deletes")
        return Change(old, None) if deletes else None
    if old if patch.op == "add" else (old is None and reading[t.UPDATE_MISSING] == "conflicts"):
        return None
    taken = {note.slug for note in notes if note.scope == patch.scope and note.id != patch.id}
    slug = spelling or patch.slug
    if patch.slug in taken and reading[t.RENAME_COLLISION if old else t.ADD_COLLISION] == "conflict":
        return None
    if slug in taken:
        slug = next(suffixed for number in count(2) if (suffixed := f"{patch.slug}-{number}") not in taken)
    rev = old.rev + 1 if old and isinstance(old.rev, int) else 1
    return Change(old, Note(patch.id, patch.scope, slug, patch.text, rev))


def plan(reading: Reading, notes: Notes, patches: tuple[Patch, ...]) -> tuple[Change, ...]:
    changes = []
    for patch in patches:
        if change := plan_one(reading, notes, patch):
            changes.append(change)
            notes = changed(notes, change)
    return tuple(changes)


def bare_plan(landings: Iterable[Landing]) -> tuple[Change, ...]:
    """A plan of which only the landings are known."""
    return tuple([Change(None, Note(*landing, "")) for landing in landings])


def is_plain(notes: Notes, patches: tuple[Patch, ...]) -> bool:
    """Nothing says what these do: an id twice in a batch, an add of an id that exists, a change of scope.

    Whatever plan a store makes of them, an error included, it must still ask first and leave other notes alone.
    """
    known = [(patch, find(notes, patch.id)) for patch in patches]
    is_odd = any(note and (patch.op == "add" or note.scope != patch.scope) for patch, note in known)
    return not is_odd and len({patch.id for patch in patches}) == len(patches)


class Batch(NamedTuple):
    patches: tuple[Patch, ...]
    admitted: frozenset[Landing] | None = frozenset()  # None: the caller gave no `admit`
    asks: int = 0
    asking: tuple[Landing, ...] = ()  # the lock is free, and `admit` has yet to answer
    commits: tuple[tuple[Change, ...], ...] | None = None  # the lock is held, and these are still to be made


class Store(NamedTuple):
    notes: Notes = ()
    journal: tuple[Change, ...] = ()
    batch: Batch | None = None

    @property
    def locked(self) -> bool:
        return bool(self.journal) or (self.batch is not None and self.batch.commits is not None)


Move: TypeAlias = Step[Store, str | None]
"""The outcome is how the batch ended, if it did."""


def attempt(reading: Reading, store: Store, batch: Batch, changes: tuple[Change, ...]) -> Move:
    """`changes` is the plan."""
    if not may_plan(reading, batch.asks):
        return Step(store._replace(batch=None), "gave-up", t.GIVES_UP)
    landings = tuple([landing for change in changes for landing in change.landings])
    lacking = () if batch.admitted is None else missing(reading, batch.admitted, landings)
    if not lacking:
        return Step(store._replace(batch=batch._replace(commits=tuple([(c,) for c in changes]))), None, t.ADMITTED)
    if not may_ask(reading, batch.asks):
        return Step(store._replace(batch=None), "gave-up", t.GIVES_UP)
    asked = batch._replace(asks=batch.asks + 1, asking=lacking)
    return Step(store._replace(batch=asked), None, t.ASKS_AGAIN if batch.asks else t.ASKS_FIRST)


def answer(store: Store, batch: Batch, admits: bool) -> Move:
    if not admits:
        return Step(store._replace(batch=None), "rejection", t.REJECTION)
    admitted = (batch.admitted or frozenset()) | frozenset(batch.asking)
    return Step(store._replace(batch=batch._replace(admitted=admitted, asking=())), None, t.ASKS_ONCE)


def commit(store: Store, batch: Batch) -> Move:
    if not batch.commits:
        return Step(store._replace(batch=None), "applied", t.APPLIES)
    return Step(Store(store.notes, batch.commits[0], batch._replace(commits=batch.commits[1:])), None, t.ONE_LANDING)


def complete(store: Store) -> Move:
    """The second half of a commit, and all that recovery does."""
    notes = store.notes
    for change in store.journal:
        notes = changed(notes, change)
    return Step(Store(notes, (), store.batch), None, t.ONE_LANDING)


class Begin(NamedTuple):
    batch: Batch


class Proceed(NamedTuple):
    """The backend's next step. `admits` is the caller's answer, if one is awaited."""

    admits: bool = True


class Rival(NamedTuple):
    patch: Patch


class Crash(NamedTuple):
    pass


Command: TypeAlias = Begin | Proceed | Rival | Crash


def step(reading: Reading, store: Store, command: Command) -> Move:
    """`Begin` needs an idle store, and `Rival` one that is not locked."""
    match command:
        case Begin(batch):
            return Step(store._replace(batch=batch), None, t.ASKS_FIRST)
        case Rival(patch):
            notes = changed(store.notes, plan_one(reading, store.notes, patch))
            return Step(store._replace(notes=notes), None, t.OUTSIDE_LOCK)
        case Crash():
            return Step(store._replace(batch=None), "crashed", t.ONE_LANDING)
        case Proceed(admits):
            if store.journal or store.batch is None:
                return complete(store)
            if store.batch.asking:
                return answer(store, store.batch, admits)
            if store.batch.commits is None:
                return attempt(reading, store, store.batch, plan(reading, store.notes, store.batch.patches))
            return commit(store, store.batch)
