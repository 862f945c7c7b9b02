"""Following a store's `applyPatches` through the spec's machine, step by step. The driver reports it as

    {asks: [{landings, notes, afterRival}], baseRevs, result, applied, conflicts, notes}

An ask has the key `unanswered` if `applyPatches` ended before `admit` had answered it.

A store spells its own suffixes and revs, so its plans are read off what it asked and what it left. Whether a plan may
be asked about, given up on or committed, and what the notes then are, is for `spec.step` to say.
"""

from collections import ChainMap
from collections.abc import Sequence, Set
from typing import Any, NamedTuple

from leaseproof_spec.core.contract import UndefinedUseError
from leaseproof_spec.core.terms import Clause, Reading
from leaseproof_spec.core.values import Record, Value, show
from leaseproof_spec.landing import spec
from leaseproof_spec.landing import terms as t
from leaseproof_spec.landing.spec import Batch, Change, Landing, Note, Notes, Patch, Store


class DepartureError(Exception):
    """The store did what the machine cannot."""

    def __init__(self, clause: Clause, expected: str) -> None:
        self.clause, self.expected = clause, expected


class Script(NamedTuple):
    rejects: int | None = None
    rivals: tuple[Patch | str, ...] = ()  # what happens during each ask: a patch, "none" or "takes-the-name"

    def rival(self, ask: int) -> Patch | str:
        return self.rivals[ask - 1] if ask <= len(self.rivals) else "none"


def tell(landing: Sequence[Value]) -> str:
    return "{} at {}/{}".format(*(part if isinstance(part, str) else show(part) for part in landing[:3]))


def notes_of(listed: Any) -> Notes:
    fits = isinstance(listed, tuple) and all(
        isinstance(note, Record) and "rev" in note and all(isinstance(note.get(key), str) for key in Note._fields[:4])
        for note in listed
    )
    if not fits:
        raise DepartureError(
            t.APPLIES, f"listNotes to give a list of {{id, scope, slug, text, rev}}, not {show(listed)}"
        )
    notes = sorted([Note(*map(note.get, Note._fields)) for note in listed], key=lambda note: note.id)
    if len({note.id for note in notes}) < len(notes):
        raise DepartureError(t.APPLIES, "each id to be listed once")
    if len({(note.scope, note.slug) for note in notes}) < len(notes):
        raise DepartureError(t.NO_OVERWRITE, "each note to have a file of its own")
    return tuple(notes)


def _landings_of(asked: Any) -> set[Landing]:
    if not isinstance(asked, tuple) or not all(isinstance(each, Record) for each in asked):
        raise DepartureError(t.ADMITTED, f"admit to get a list of {{id, scope, slug}}, not {show(asked)}")
    return {Landing(*map(each.get, Landing._fields)) for each in asked}


def _spelling(patch: Patch, new: Set[Landing], admitted: Set[Landing], notes: Notes) -> str | None:
    """The name that a store most likely means for a patch: one like the name it asks for, and not where a note is."""
    held = {note[:3] for note in notes}
    own = sorted((each for each in (*new, *admitted) if each.id == patch.id), key=repr)
    fitting = [each for each in own if f"{each.slug}-".startswith(f"{patch.slug}-")]
    others = [each for each in own if each in new and each not in held]
    likeliest = min(fitting or others, key=lambda each: (each in held, each not in new), default=None)
    return likeliest.slug if likeliest else None


class Follower:
    """Raises `DepartureError` where the machine cannot follow."""

    def __init__(self, reading: Reading, notes: Notes, batch: Batch, script: Script) -> None:
        self._reading, self._patches, self._script = reading, batch.patches, script
        self._store = spec.step(reading, Store(notes), spec.Begin(batch)).state
        self._history = [notes]
        """The notes at each plan."""
        self._plan: tuple[Change, ...] = ()
        self.clauses: list[Clause] = []

    def follow(self, seen: Any) -> Notes:
        for number, ask in enumerate(seen["asks"], 1):
            if self._store.batch:
                self._ask(ask, number)
            else:
                raise DepartureError(t.REJECTION, "the rejection itself, with nothing written")
        final = notes_of(seen["notes"])
        if not self._store.batch:
            if seen["result"] != "that rejection" or final != self._history[-1]:
                raise DepartureError(t.REJECTION, "the rejection itself, with nothing written")
        elif seen["result"] != "a report" and self._is_plain():
            self._give_up(final)
        else:
            self._land(final, seen)
        return final

    def _is_plain(self) -> bool:
        return all(spec.is_plain(notes, self._patches) for notes in self._history)

    def _blame(self, clause: Clause) -> Clause:
        """Once a rival has moved something, a wrong result is most likely a stale plan."""
        return t.ASKS_AGAIN if len(set(self._history)) > 1 else clause

    def _attempts(self, plan: tuple[Change, ...]) -> list[spec.Move]:
        """A store need not count its rounds as the loop that is exported beside it does."""
        assert self._store.batch
        readings = [ChainMap({t.FOUR_ROUNDS: option}, self._reading) for option in t.FOUR_ROUNDS.options]  # type: ignore[arg-type]
        return [spec.attempt(reading, self._store, self._store.batch, plan) for reading in readings]

    def _next_plan(self, new: set[Landing]) -> tuple[Change, ...]:
        """A plan that has those landings. Unless the notes have moved, it is the same as the last."""
        if self._plan and self._history[-1] == self._history[-2]:
            return self._plan
        notes, ours = self._history[-1], []
        admitted = (self._store.batch and self._store.batch.admitted) or frozenset()
        for patch in self._patches:
            spelling = _spelling(patch, new, admitted, notes)
            change = spec.plan_one(self._reading, notes, patch, spelling)
            if change and (new | admitted).issuperset(change.landings):
                ours.append(change)
            notes = spec.changed(notes, change)
        return (*ours, *spec.bare_plan(sorted(new.difference(*(change.landings for change in ours)), key=repr)))

    def _ask(self, ask: Any, number: int) -> None:
        if "unanswered" in ask:
            raise DepartureError(t.AWAITS, "the batch to wait until admit has answered")
        if "failed" in ask:
            rival = self._script.rival(number)
            if isinstance(rival, Patch) and not spec.is_plain(self._history[-1], (rival,)):
                raise UndefinedUseError("the store refused a rival's patch, as it may")
            raise DepartureError(t.OUTSIDE_LOCK, f"a rival to be served during admit, but it got {show(ask['failed'])}")
        listed, asked, move = notes_of(ask["notes"]), _landings_of(ask["landings"]), None
        if asked:  # a question about nothing is no round
            self._plan = self._next_plan(asked)
            move = self._attempts(self._plan)[0]
        store = move.state if move else self._store
        if store.notes == self._history[-1] and listed != store.notes:
            raise DepartureError(t.ASKS_FIRST, "the notes to be unchanged while admit is asked")
        if [note[:4] for note in listed] != [note[:4] for note in store.notes]:
            raise DepartureError(t.ASKS_FIRST, f"the notes to be {', '.join(map(tell, store.notes))} during admit")
        if not store.batch:
            raise DepartureError(t.GIVES_UP, f"at most {number - 1} questions")
        if unwanted := asked - set(store.batch.asking):
            raise DepartureError(
                t.ASKS_ONCE, f"one question for each plan, and none now about {tell(min(unwanted, key=repr))}"
            )
        self._history.append(notes_of(ask["afterRival"]))
        store = store._replace(notes=self._history[-1])
        assert store.batch
        answer = spec.answer(store, store.batch, number != self._script.rejects)
        self._store = answer.state
        self.clauses += [answer.clause, t.ASKS_ONCE, t.OUTSIDE_LOCK, *([move.clause] if move else [])]

    def _give_up(self, final: Notes) -> None:
        moved_again = self._next_plan({Landing("", "", "a name that nobody has judged")})
        if all(move.outcome != "gave-up" for move in self._attempts(moved_again)):
            raise DepartureError(self._blame(t.RETURNS), "a report")
        if final != self._history[-1]:
            raise DepartureError(t.GIVES_UP, "nothing to be written by a batch that gives up")
        self.clauses.insert(0, t.GIVES_UP)

    def _land(self, final: Notes, seen: Any) -> None:
        before = self._history[-1]
        ids = sorted({note.id for note in set(final) ^ set(before)})
        if harmed := set(ids) - {patch.id for patch in self._patches}:
            raise DepartureError(self._blame(t.NO_OVERWRITE), f"{min(harmed)} to be left as it was")
        changes = tuple(Change(spec.find(before, each), spec.find(final, each)) for each in ids)
        store = self._attempts(changes)[0].state
        if not store.locked:
            assert self._store.batch
            landings = {landing for change in changes for landing in change.landings}
            unasked = min(landings - (self._store.batch.admitted or set()))
            raise DepartureError(self._blame(t.ADMITTED), f"admit to be asked about {tell(unasked)}")
        while store.batch:
            store = spec.step(self._reading, store, spec.Proceed()).state
        if store.notes != final:
            raise DepartureError(t.APPLIES, "the notes to be as the batch's commits leave them")
        self.clauses[:0] = [t.APPLIES, t.NO_OVERWRITE, *([t.ADMITTED] if changes and seen["asks"] else [])]
        if self._is_plain():
            self._require_planned(final, seen["applied"], seen["conflicts"])

    def _planned(self, notes: Notes, patch: Patch, got: Note | None) -> Change | None:
        """A name that another note had a moment ago, or that this batch frees, may be treated as taken."""
        old = spec.find(notes, patch.id)
        others = (note for each in (*self._history, notes) for note in each if note.id != patch.id)
        moves = patch.op != "delete" and not (old and old.slug == patch.slug)
        if not (moves and any((note.scope, note.slug) == (patch.scope, patch.slug) for note in others)):
            return spec.plan_one(self._reading, notes, patch)
        if got == old and self._reading[t.RENAME_COLLISION if old else t.ADD_COLLISION] == "conflict":
            return None
        return spec.plan_one(self._reading, notes, patch, got.slug if got else None)

    def _require_planned(self, final: Notes, applied: Value, conflicts: Value) -> None:
        notes, landed, stale = self._history[-1], 0, 0
        for patch in self._patches:
            old, got = spec.find(notes, patch.id), spec.find(final, patch.id)
            change = self._planned(notes, patch, got)
            is_stale = patch.base_rev is not None and old is not None and old.rev != patch.base_rev
            wanted = change.new if change else old
            if (wanted and wanted[:4]) != (got and got[:4]):
                what = f"{tell(wanted)} with the text {show(wanted.text)}" if wanted else f"no note {patch.id}"
                is_about_rev = is_stale or (patch.base_rev is not None and got == old)
                raise DepartureError(self._blame(t.BASE_REV if is_about_rev else t.APPLIES), what)
            if old and got and old.text != got.text and old.rev == got.rev:
                raise DepartureError(self._blame(t.BASE_REV), f"a new rev for the new text of {patch.id}")
            notes = spec.changed(notes, change and Change(old, got))
            landed, stale = landed + bool(change), stale + is_stale
        if not (isinstance(applied, int) and isinstance(conflicts, int)):
            raise DepartureError(self._blame(t.APPLIES), "a report with the lists applied and conflicts")
        if conflicts < stale:
            raise DepartureError(self._blame(t.BASE_REV), "the stale patch to be reported as a conflict")
        if applied < landed or (conflicts and landed == len(self._patches)):
            raise DepartureError(self._blame(t.APPLIES), "each patch that landed to be reported as applied")
        if stale:
            self.clauses.append(t.BASE_REV)
