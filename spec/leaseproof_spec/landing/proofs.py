"""What `leaseproof prove` shows of landing admission.

The plan is drawn and not computed, so the proof does not depend on how a backend chooses names.
"""

from collections.abc import Iterable
from typing import NamedTuple

from leaseproof_spec.authoring import Machine, SmallSteps, Unknowns
from leaseproof_spec.core.terms import Reading, reference_reading
from leaseproof_spec.landing import spec
from leaseproof_spec.landing.records import MAX_LANDING_ADMISSION_ROUNDS
from leaseproof_spec.landing.spec import Batch, Change, Landing, Note, Patch, Store


class Planned(NamedTuple):
    changes: tuple[Change, ...]


Input = Planned | spec.Input
_STALE = Landing("n1", "s", "admitted for an earlier plan")


def _landings(changes: Iterable[Change]) -> list[Landing]:
    return [landing for change in changes for landing in change.landings]


def arbitrary(draw: Unknowns) -> tuple[Store, Input]:
    """Names are only compared, so a note's old spelling and one other stand for all."""

    def change(number: int) -> Change:
        old, new = (
            Note(f"n{number}", "s", "a", "old", draw.number()),
            Note(f"n{number}", "s", "a", "new", draw.number()),
        )
        return draw.one_of(Change(None, new), Change(old, None), Change(old, new), Change(old, new._replace(slug="b")))

    changes = draw.up_to(2, change)
    notes, landings = tuple([each.old for each in changes if each.old]), _landings(changes)
    batch = Batch((), frozenset(landings), draw.number())

    def planning() -> tuple[Store, Input]:
        admitted = draw.maybe(lambda: frozenset([_STALE, *[each for each in landings if draw.one_of(True, False)]]))
        return Store(notes, (), batch._replace(admitted=admitted)), Planned(changes)

    def unlocked() -> tuple[Store, Input]:
        earlier = frozenset(draw.one_of((), (_STALE,)))
        asking = Store(notes, (), batch._replace(admitted=earlier, asking=(Landing("n0", "s", "a"), *landings)))
        cases: list[tuple[Store, Input]] = [
            (asking, spec.Proceed(draw.flag())),
            (asking, spec.Crash()),
            (asking, spec.Rival(Patch(draw.word("add", "update", "delete"), "n1", "s", "a"))),
            (Store(notes), spec.Begin(Batch((), None if earlier else earlier))),
        ]
        return draw.one_of(*cases)

    def locked() -> tuple[Store, Input]:
        commits = tuple([(each,) for each in changes])
        store = draw.one_of(
            Store(notes, (), batch._replace(commits=commits)),
            Store(notes, changes[:1], batch._replace(commits=commits[1:])),
            Store(notes, changes[:1], batch._replace(commits=commits[1:], admitted=None)),
            Store(notes, changes[:1]),
        )
        return store, draw.either(lambda: spec.Proceed(draw.flag()), spec.Crash)

    return draw.one_of(planning, unlocked, locked)()


def step(reading: Reading, store: Store, command: Input) -> spec.Move:
    if isinstance(command, Planned):
        assert store.batch
        return spec.attempt(reading, store, store.batch, command.changes)
    return spec.step(reading, store, command)


STORE = Machine(
    "store",
    reference_reading(spec.terms.points),
    "any revs and count of asks, and a plan that changes up to 2 notes of one scope, once each",
    Store(),
    lambda draw: arbitrary(draw)[0],
    small_steps=SmallSteps(arbitrary, step),
)


def _commits(store: Store) -> tuple[tuple[Change, ...], ...]:
    return (store.journal, *((store.batch and store.batch.commits) or ()))


def _admitted(store: Store) -> frozenset[Landing]:
    return (store.batch and store.batch.admitted) or frozenset()


@STORE.invariant("All that a batch with a judge journals is admitted as it is spelt.", foil="rename-after-judging")
def commits_admitted(store: Store) -> bool:
    if not store.batch or store.batch.admitted is None:
        return True
    return all(_admitted(store).issuperset(_landings(commit)) for commit in _commits(store))


@STORE.invariant("A commit carries one patch.", foil="one-commit-per-batch")
def one_patch_a_commit(store: Store) -> bool:
    return all(len(commit) < 2 for commit in _commits(store))


@STORE.invariant("A batch asks at most four times.", foil="asks-for-ever")
def bounded(store: Store) -> bool:
    return not store.batch or store.batch.asks <= MAX_LANDING_ADMISSION_ROUNDS


@STORE.every_step("Only a yes to its own question admits a landing.", foil="rejection-ignored")
def only_yes_admits(before: Store, command: Input, ending: str | None, after: Store) -> bool:
    is_yes = isinstance(command, spec.Proceed) and command.admits
    asked = before.batch.asking if before.batch and is_yes else ()
    return all(landing in _admitted(before) or landing in asked for landing in _admitted(after))


@STORE.every_step("A batch writes or removes a file only as the journal says.", foil="lands-before-asking")
def journal_first(before: Store, command: Input, ending: str | None, after: Store) -> bool:
    touched = [note for note in (*before.notes, *after.notes) if note not in before.notes or note not in after.notes]
    return isinstance(command, spec.Rival) or all(
        Landing(note.id, note.scope, note.slug) in _landings(before.journal) for note in touched
    )
