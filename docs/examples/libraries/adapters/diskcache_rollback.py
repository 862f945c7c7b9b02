"""This is a separate adapter because no fault is tried once a trace without faults has failed."""

from contextlib import suppress

from diskcache_transact import Store


class RollingBack(Store):
    def set_and_roll_back(self, key: str, value: str) -> None:
        with suppress(InterruptedError), self.cache.transact():
            self.set(key, value)
            raise InterruptedError


create_store = RollingBack
