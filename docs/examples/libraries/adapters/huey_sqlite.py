from huey.storage import SqliteStorage

durable = cross_process_safe = thread_safe = True


class Fifo:
    def __init__(self, dir: str) -> None:
        self.storage = SqliteStorage(filename=f"{dir}/queue.db", strict_fifo=True)

    def size(self) -> int:
        return self.storage.queue_size()

    def put(self, item: str) -> None:
        self.storage.enqueue(item.encode())

    def get(self) -> str | None:
        items = self.storage.enqueued_items(1)
        return items[0].decode() if items else None

    def finish(self) -> str | None:
        item = self.storage.dequeue()
        return None if item is None else item.decode()

    def close(self) -> None:
        self.storage.close()


create_fifo = Fifo
