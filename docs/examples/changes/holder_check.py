"""A note store has a holder, and `take_over(holder)` deposes the one before.

A batch may say which holder it is for. The store checks that before each cut, and ends the batch with an error if it is
no longer the holder. The cuts that have landed stay.
"""

from leaseproof_spec.landing import spec
from leaseproof_spec.review import Step, always, argument, clause, extends, names, operation, replaces, sometimes

extends(spec.Store, holder=None)
argument("landing.applyPatches", holder=names(2))

TAKES_OVER = clause("landing.holder.takes-over", "take_over makes its caller the holder, at once.")
FENCES = clause("landing.holder.fences", "A batch for anyone but the holder lands no further cut, and fails.")


@operation("landing", holder=names(2))
def take_over(store, holder):
    return Step(store._replace(holder=holder), None, TAKES_OVER)


@replaces(spec.commit)
def commit(original, store, batch, holder):
    is_deposed = holder is not None and holder != store.holder  # an old client gives none
    if is_deposed and batch.commits:
        return Step(store._replace(batch=None), "deposed", FENCES)
    return original(store, batch)


@always("Nothing is journalled for a holder who has been deposed.")
def deposed_journals_nothing(event, store, store_after):
    holder = dict(event.added).get("holder")
    is_journalled = store_after.journal and not store.journal
    return not is_journalled or holder in (None, store.holder)


@sometimes("A batch is cut short: some of it has landed when its holder is deposed.")
def cut_short(event, store, caller):
    return event.result == "deposed" and store.notes != caller.base
