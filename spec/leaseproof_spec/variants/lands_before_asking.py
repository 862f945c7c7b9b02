"""The store makes its first change while the judge is being asked."""

from leaseproof_spec.authoring import Reading
from leaseproof_spec.landing import spec
from leaseproof_spec.landing.spec import Batch, Change, Move, Store
from leaseproof_spec.review import Original, replaces


@replaces(spec.attempt)
def attempt(
    original: Original[Move], reading: Reading, store: Store, batch: Batch, changes: tuple[Change, ...]
) -> Move:
    move = original(reading, store, batch, changes)
    if move.state.batch and move.state.batch.asking:
        return move._replace(state=move.state._replace(notes=spec.changed(store.notes, changes[0])))
    return move
