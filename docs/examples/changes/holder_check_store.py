"""leaseproof check holder_check_store.py --variant holder_check.py"""

from contextvars import ContextVar

from leaseproof_reference.landing import InMemoryNoteStore

# The reference's `_commit` takes no holder. A batch may begin inside another's `admit`, so an attribute would not do.
batch_holder = ContextVar("batch_holder")


class HolderCheckingStore(InMemoryNoteStore):
    holder = None

    def take_over(self, holder):
        self.holder = holder

    def apply_patches(self, patches, *, admit=None, holder=None):
        token = batch_holder.set(holder)
        try:
            return super().apply_patches(patches, admit=admit)
        finally:
            batch_holder.reset(token)

    def _commit(self, ops, last_rev):
        if batch_holder.get() not in (None, self.holder):
            raise PermissionError(f"{batch_holder.get()} is not the holder")
        super()._commit(ops, last_rev)


def create_note_store(dir):
    return HolderCheckingStore()
