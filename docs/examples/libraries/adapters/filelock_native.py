from filelock import FileLock
from locked import Counter

durable = cross_process_safe = thread_safe = True


def create_counter(dir: str) -> Counter:
    return Counter(dir, FileLock)
