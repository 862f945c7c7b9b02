from diskcache import Cache

durable = cross_process_safe = thread_safe = True
unsupported = ["set_and_roll_back"]  # see diskcache_rollback.py


class Store:
    """Values are padded to 32 KiB, from which size diskcache gives each a file."""

    def __init__(self, dir: str) -> None:
        self.cache = Cache(dir, eviction_policy="none")

    def get(self, key: str) -> str | None:
        value = self.cache.get(key)
        return value and value.rstrip()

    def delete(self, key: str) -> None:
        with self.cache.transact():
            self.cache.delete(key)

    def set(self, key: str, value: str) -> None:
        with self.cache.transact():
            self.cache.set(key, value.ljust(32 * 1024))

    def close(self) -> None:
        self.cache.close()


create_store = Store
