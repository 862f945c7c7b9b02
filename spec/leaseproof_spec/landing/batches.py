"""One whole `applyPatches`: the spec's steps from the first plan to the last commit, with the caller's script between.

What a store decides for itself along the way is its `Conduct`. With the plainest, it plans just as the spec does.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

from leaseproof_spec.authoring import Clause, Reading, Step, Undefined
from leaseproof_spec.core.terms import DesignError
from leaseproof_spec.core.values import Value
from leaseproof_spec.landing import spec
from leaseproof_spec.landing.spec import Batch, Change, Landing, Naming, Notes, Patch, Store

Plan = tuple[Change, ...]
_MOST_STEPS = 10_000
_MOST_ASKS = 12
"""The driver rejects this one, so that a store which asks for ever comes to an end."""


class Script(NamedTuple):
    """What the caller does."""

    has_admit: bool = True
    rejects: int | None = None
    """The number of the ask that it rejects."""
    rivals: tuple[Patch | str, ...] = ()
    """What happens during each ask: a patch, "none" or "takes-the-name"."""

    def rival(self, ask: int) -> Patch | str:
        return self.rivals[ask - 1] if ask <= len(self.rivals) else "none"


class Round(NamedTuple):
    """One call of `admit`."""

    plan: Plan | None
    """None if the store asks about nothing, which does not count as one of its four rounds."""
    after_rival: Notes | None = None
    """The notes once the rival's own batch has landed."""
    refuses_rival: bool = False


class Conduct(NamedTuple):
    """Each part that is left out is as the spec itself would have it."""

    base_revs: tuple[Value, ...] | None = None
    """The revs for which "current" and "stale" stood."""
    rounds: tuple[Round, ...] = ()
    counts_rounds_as: str | None = None
    """A store need not read "four rounds" as the loop that is exported beside it does."""
    namings: tuple[Naming | None, ...] | None = None
    written: Notes | None = None
    """The notes that it leaves. They give its revs, and the plan for a batch that the contract does not define."""
    throws: bool = False
    """It throws at the end of such a batch."""


class Ask(NamedTuple):
    landings: tuple[Landing, ...]
    notes: Notes
    after_rival: Notes


class BatchReport(NamedTuple):
    """All that the caller sees."""

    asks: tuple[Ask, ...]
    base_revs: tuple[Value, ...]
    ending: Any
    landed: int | None
    """How many patches took effect. None if the contract does not say."""
    stale: int
    """How many had a stale baseRev."""


def with_base_revs(patches: Sequence[Patch], base_revs: Sequence[Value] | None) -> tuple[Patch, ...]:
    """A trace says "current" or "stale". Unless the revs are known, only a stale one matters, and 0 is always stale."""
    if base_revs is None:
        base_revs = [0 if patch.base_rev == "stale" else None for patch in patches]
    return tuple([patch._replace(base_rev=rev) for patch, rev in zip(patches, base_revs, strict=True)])


def apply_patches(
    reading: Reading, store: Store, given: Sequence[Patch], script: Script, conduct: Conduct
) -> Step[Store, BatchReport]:
    patches = with_base_revs(given, conduct.base_revs)
    call = _Call(reading, store, Batch(patches, frozenset() if script.has_admit else None), script, conduct)
    for _ in range(_MOST_ASKS + 1):
        if not call.store.batch or call.store.locked:
            break
        call.plan_and_ask()
    for move in moves_to_the_end(reading, call.store):
        call.take(move)
    return call.finished()


def moves_to_the_end(reading: Reading, store: Store) -> Iterator[spec.Move]:
    """The store's steps until its batch is over."""
    for _ in range(_MOST_STEPS):
        if not store.batch:
            return
        move = spec.step(reading, store, spec.Proceed())
        store = move.state
        yield move
    raise DesignError(f"in the changed design, a batch is not over after {_MOST_STEPS:,} steps")


class _Call:
    def __init__(self, reading: Reading, store: Store, batch: Batch, script: Script, conduct: Conduct) -> None:
        self._reading, self._patches, self._script, self._conduct = reading, batch.patches, script, conduct
        self.store = spec.step(reading, store, spec.Begin(batch)).state
        self._seen_notes = [store.notes]
        """The notes at the start, and after each ask."""
        self._asks: list[Ask] = []
        self._asked_plan: Plan | None = None
        self._own_plan: Plan | None = None
        self._clauses: list[Clause] = []
        self._ending: Any = None

    def take(self, move: spec.Move) -> None:
        self.store, self._ending = move.state, move.outcome
        self._clauses += [move.clause, *move.also]

    def plan_and_ask(self) -> None:
        rounds, number = self._conduct.rounds, len(self._asks) + 1
        chosen = rounds[number - 1] if number <= len(rounds) else None
        if chosen is None:
            self._attempt(self._last_plan())
        elif chosen.plan is not None:
            # A plan depends on the notes alone, so a store cannot ask about a batch piece by piece.
            if self._asked_plan is None or self._seen_notes[-1] != self._seen_notes[-2]:
                self._asked_plan = chosen.plan
            self._attempt(self._asked_plan)
        if self.store.batch and not self.store.locked:
            self._ask(self.store.batch, number, chosen or Round(None))

    def _attempt(self, plan: Plan) -> None:
        assert self.store.batch
        reading = self._reading
        if self._conduct.counts_rounds_as:
            reading = ChainMap({spec.FOUR_ROUNDS: self._conduct.counts_rounds_as}, reading)  # type: ignore[arg-type]
        self.take(spec.attempt(reading, self.store, self.store.batch, plan))

    def _ask(self, batch: Batch, number: int, chosen: Round) -> None:
        before, rival = self.store.notes, self._script.rival(number)
        if chosen.refuses_rival and isinstance(rival, Patch) and not spec.is_plain(before, (rival,)):
            raise Undefined("the store refused a rival's patch, as it may")
        if chosen.after_rival is not None:
            self.store = self.store._replace(notes=chosen.after_rival)
        elif patch := _patch_of(rival, before, batch.asking):
            self.store = spec.step(self._reading, self.store, spec.Rival(patch)).state
        self._asks.append(Ask(batch.asking, before, self.store.notes))
        self._seen_notes.append(self.store.notes)
        self._clauses += [spec.ASKS_ONCE, spec.OUTSIDE_LOCK]
        self.take(spec.answer(self.store, batch, number not in (self._script.rejects, _MOST_ASKS)))

    def _is_plain(self) -> bool:
        return all(spec.is_plain(notes, self._patches) for notes in dict.fromkeys(self._seen_notes))

    def _last_plan(self) -> Plan:
        """The spec's own plan, under the store's spellings and with its revs."""
        notes, written, patches = self.store.notes, self._conduct.written, self._patches
        if written is not None and not self._is_plain():
            return _differences(notes, written, sorted({patch.id for patch in patches}))
        if self._conduct.namings and any(self._conduct.namings):
            patches = tuple([each._replace(naming=n) for each, n in zip(patches, self._conduct.namings, strict=True)])
        plan = self._own_plan = spec.plan(self._reading, notes, patches)
        if written is None:
            return plan
        # A store may also give a new rev to a note whose patch is a conflict.
        planned = {change.id for change in plan}
        left = [spec.find(notes, patch.id) for patch in patches if patch.id not in planned]
        changes = [with_rev_from(written, each) for each in (*plan, *(Change(note, note) for note in left if note))]
        return tuple([change for change in changes if change.old != change.new])

    def finished(self) -> Step[Store, BatchReport]:
        notes, is_plain = self._seen_notes[-1], self._is_plain()
        ending = "threw" if self._ending == "applied" and self._conduct.throws and not is_plain else self._ending
        landed = len(self._own_plan) if self._own_plan is not None and is_plain else None
        stale = sum(_is_stale(notes, patch) for patch in self._patches) if is_plain else 0
        base_revs = tuple([patch.base_rev for patch in self._patches])
        # The steps cite these two on the way, but only a batch that asked, and a crash, can show them.
        untested = (
            (spec.ONE_LANDING,) if self._asks and self.store.notes != notes else (spec.ONE_LANDING, spec.ADMITTED)
        )
        tested = [clause for clause in dict.fromkeys(self._clauses) if clause not in untested]
        if ending == "applied":
            tested += [spec.NO_OVERWRITE, spec.BASE_REV] if stale else [spec.NO_OVERWRITE]
        report = BatchReport(tuple(self._asks), base_revs, ending, landed, stale)
        return Step(self.store, report, self._clauses[-1], tuple(tested))


def _patch_of(rival: Patch | str, notes: Notes, asking: Sequence[Landing]) -> Patch | None:
    if isinstance(rival, Patch):
        return rival
    files = {(note.scope, note.slug) for note in notes}
    free = [landing for landing in asking if (landing.scope, landing.slug) not in files]
    if rival == "none" or not free:
        return None
    ids = {note.id for note in notes}
    new_id = next(name for number in count(1) if (name := f"rival{number}") not in ids)
    return Patch("add", new_id, free[0].scope, free[0].slug, "rival")


def _is_stale(notes: Notes, patch: Patch) -> bool:
    old = spec.find(notes, patch.id) if patch.base_rev is not None else None
    return old is not None and old.rev != patch.base_rev


def _differences(before: Notes, after: Notes, ids: Sequence[str]) -> Plan:
    changes = [Change(spec.find(before, note_id), spec.find(after, note_id)) for note_id in ids]
    return tuple([change for change in changes if _listed(change.old) != _listed(change.new)])


def _listed(note: spec.Note | None) -> tuple[Value, ...] | None:
    """Without any field that a variant has added."""
    return note[:5] if note else None


def with_rev_from(written: Notes, change: Change) -> Change:
    """A store may choose any rev, except that new text gets a new one."""
    old, new = change.old, change.new
    theirs = spec.find(written, new.id) if new else None
    if not (new and theirs) or (old and old.text != new.text and old.rev == theirs.rev):
        return change
    return change if new.rev == theirs.rev else Change(old, new._replace(rev=theirs.rev))
