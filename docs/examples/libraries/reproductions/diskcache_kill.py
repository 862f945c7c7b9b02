"""A transaction that is killed destroys the committed value that it overwrote."""

import os
import signal
import tempfile

from diskcache import Cache

with tempfile.TemporaryDirectory() as folder:
    if os.fork() == 0:
        cache = Cache(folder)
        cache["key"] = "a" * 32768
        with cache.transact():
            cache["key"] = "b"
            os.kill(os.getpid(), signal.SIGKILL)
    os.wait()
    print("after the kill:", Cache(folder).get("key"))
