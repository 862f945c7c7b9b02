import os

import lmdb

durable = cross_process_safe = thread_safe = power_safe = True


class Store:
    def __init__(self, dir: str, sync: bool = True) -> None:
        self.env = lmdb.open(dir, sync=sync)
        # LMDB flushes its file, but leaves the new file's name to the file system.
        folder = os.open(dir, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)

    def get(self, key: str) -> str | None:
        with self.env.begin() as transaction:
            value = transaction.get(key.encode())
            return None if value is None else value.decode()

    def delete(self, key: str) -> None:
        with self.env.begin(write=True) as transaction:
            transaction.delete(key.encode())

    def set(self, key: str, value: str) -> None:
        with self.env.begin(write=True) as transaction:
            transaction.put(key.encode(), value.encode())

    def set_and_roll_back(self, key: str, value: str) -> None:
        with self.env.begin(write=True) as transaction:
            transaction.put(key.encode(), value.encode())
            transaction.abort()

    def close(self) -> None:
        self.env.close()


def create_store(dir: str) -> Store:
    return Store(dir)
