from threading import Lock

from persistqueue import Empty, Queue

durable = thread_safe = True


class Fifo:
    """Any number of producers, and one consumer that works on one item at a time."""

    def __init__(self, dir: str) -> None:
        self.queue = Queue(dir, tempdir=dir)
        self.consumer = Lock()
        self.item: str | None = None

    def size(self) -> int:
        with self.consumer:
            return self.queue.qsize() + (self.item is not None)

    def put(self, item: str) -> None:
        self.queue.put(item)

    def _current(self) -> str | None:
        if self.item is None:
            try:
                self.item = self.queue.get(block=False)
            except Empty:
                return None
        return self.item

    def get(self) -> str | None:
        with self.consumer:
            return self._current()

    def finish(self) -> str | None:
        with self.consumer:
            item, self.item = self._current(), None
            if item is not None:
                self.queue.task_done()
            return item


create_fifo = Fifo
