"""Wrong on purpose: it abandons a lock whose release threw. See filelock_soft.py."""

from filelock import SoftFileLock
from locked import Counter

durable = True


def create_counter(dir: str) -> Counter:
    return Counter(dir, SoftFileLock)
