"""While one process overwrites a key, another finds it missing. It takes no transaction."""

import tempfile
import time
from multiprocessing import Process

from diskcache import Index


def overwrite(folder: str, deadline: float) -> None:
    index = Index(folder)
    while time.monotonic() < deadline:
        index["key"] = "a" * 32768


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        index = Index(folder, key="a" * 32768)  # an Index never evicts
        deadline = time.monotonic() + 30
        writer = Process(target=overwrite, args=[folder, deadline])
        writer.start()
        while (value := index.get("key")) and time.monotonic() < deadline:
            pass
        writer.kill()
        writer.join()
        print("the reader got:", value and "a value")
