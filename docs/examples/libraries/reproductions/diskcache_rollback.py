"""A transaction that is rolled back destroys the committed value that it overwrote."""

import tempfile
from contextlib import suppress

from diskcache import Cache

with tempfile.TemporaryDirectory() as folder, Cache(folder) as cache:
    cache["key"] = "a" * 32768
    with suppress(ValueError), cache.transact():
        cache["key"] = "b"
        raise ValueError
    print("after the rollback:", cache.get("key"))
