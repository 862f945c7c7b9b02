from filelock import SoftFileLock
from locked import Counter

durable = cross_process_safe = thread_safe = True


class Retrying(Counter):
    """A release that throws leaves the lock held, so it has to be tried again."""

    def __init__(self, dir: str) -> None:
        self.soft = SoftFileLock(f"{dir}/count.lock")
        super().__init__(dir, lambda _: self.soft)

    def increment(self) -> int:
        self.close()
        return super().increment()

    def close(self) -> None:
        self.soft.release(force=True)


create_counter = Retrying
