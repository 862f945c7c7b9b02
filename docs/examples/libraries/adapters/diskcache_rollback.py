"""Apart from the other adapter, since no fault is tried once a plain trace fails."""

from contextlib import suppress

from diskcache_transact import Store


class RollingBack(Store):
    def set_and_roll_back(self, key: str, value: str) -> None:
        with suppress(InterruptedError), self.cache.transact():
            self.set(key, value)
            raise InterruptedError


create_store = RollingBack
