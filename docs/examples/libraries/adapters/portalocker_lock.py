from locked import Counter
from portalocker import Lock

durable = cross_process_safe = True


def create_counter(dir: str) -> Counter:
    return Counter(dir, lambda path: Lock(path, check_interval=0.01))
