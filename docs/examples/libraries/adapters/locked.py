"""The counter that the Python locks guard."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path


class Counter:
    def __init__(self, dir: str, lock: Callable[[str], AbstractContextManager[object]]) -> None:
        self.file = Path(dir, "count")
        self.lock = lock

    def increment(self) -> int:
        with self.lock(f"{self.file}.lock"):
            count = int(self.file.read_text()) + 1 if self.file.exists() else 1
            draft = self.file.with_suffix(f".{os.getpid()}")
            draft.write_text(str(count))
            draft.replace(self.file)
            return count
