"""A put makes an earlier get permanent, though task_done was never called."""

import tempfile

from persistqueue import Queue

with tempfile.TemporaryDirectory() as folder:
    queue = Queue(folder)
    queue.put("first")
    queue.get()
    queue.put("second")  # without this line, "first" comes back
    queue = Queue(folder)
    print("after the restart:", [queue.get() for _ in range(queue.qsize())])
