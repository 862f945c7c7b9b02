"""A put that throws leaves its bytes behind, and they take the place of the next item."""

import resource
import tempfile
from contextlib import suppress

from persistqueue import Queue

with tempfile.TemporaryDirectory() as folder:
    queue = Queue(folder)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))  # stands in for a full disk
    with suppress(OSError):
        queue.put("refused")
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    queue.put("accepted")
    print("the queue holds:", [queue.get() for _ in range(queue.qsize())])
