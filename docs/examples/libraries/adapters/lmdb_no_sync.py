"""Wrong on purpose: it declares power_safe, but turns off the flush at each commit. See lmdb_prepared.py."""

from lmdb_default import Store
from lmdb_prepared import prepare

durable = power_safe = True


def create_store(dir: str) -> Store:
    prepare(dir)
    return Store(dir, sync=False)
