"""How the file-backed references use the file system, so that what they have acknowledged survives a power cut.

POSIX promises nothing about a file's bytes until `fsync` on the file, nor about its name until `fsync` on the folder.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from filelock import FileLock, Timeout

LOCK_SECONDS = 30
_thread_locks: "WeakValueDictionary[Path, threading.Lock]" = WeakValueDictionary()
"""A thread takes the lock here before the file's. Many threads that poll one flock would starve its holder."""
_thread_locks_guard = threading.Lock()
os.register_at_fork(after_in_child=_thread_locks.clear)


class Disk:
    """Every operation on the file system goes through here, so that a test can substitute one that loses power."""

    def open(self, path: Path, flags: int) -> int:
        return os.open(path, flags, 0o600)

    def close(self, descriptor: int) -> None:
        os.close(descriptor)

    def read(self, descriptor: int, offset: int, size: int | None = None) -> bytes:
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(offset)
            return file.read(size)

    def write(self, descriptor: int, offset: int, data: bytes) -> None:
        with open(descriptor, "wb", closefd=False) as file:
            file.seek(offset)
            file.write(data)

    def fsync(self, descriptor: int) -> None:
        # On macOS, fsync stops at the drive's cache.
        if full := getattr(fcntl, "F_FULLFSYNC", None):
            fcntl.fcntl(descriptor, full)
        else:
            os.fsync(descriptor)

    def rename(self, source: Path, destination: Path) -> None:
        os.replace(source, destination)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def mkdir(self, path: Path) -> None:
        path.mkdir(0o700, exist_ok=True)

    def rmdir(self, path: Path) -> None:
        path.rmdir()

    def names(self, folder: Path) -> list[str]:
        return os.listdir(folder)

    def lock(self, path: Path) -> AbstractContextManager[object]:
        return _locked(path)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The kernel frees an flock when its holder dies, so no lock is ever stale."""
    with _thread_locks_guard:
        thread_lock = _thread_locks.setdefault(path, threading.Lock())
    if not thread_lock.acquire(timeout=LOCK_SECONDS):
        raise Timeout(str(path))
    try:
        with FileLock(path).acquire(LOCK_SECONDS, poll_interval=0.002):
            yield
    finally:
        thread_lock.release()


class Folder:
    """A folder's files, written so that each step is whole or absent after a power cut."""

    def __init__(self, path: str | os.PathLike[str], disk: Disk | None = None) -> None:
        self.path = Path(path).absolute()
        self.disk = disk or Disk()

    def create(self) -> None:
        """Create the folder if need be. Its parent must exist.

        The parent is flushed even if the folder was there, since whoever made it may have died before flushing.
        """
        self.disk.mkdir(self.path)
        Folder(self.path.parent, self.disk).flush()

    @contextmanager
    def opened(self, name: str, flags: int) -> Iterator[int]:
        descriptor = self.disk.open(self.path / name, flags)
        try:
            yield descriptor
        finally:
            self.disk.close(descriptor)

    def flush(self) -> None:
        with self.opened(".", os.O_RDONLY) as descriptor:
            self.disk.fsync(descriptor)

    def read(self, name: str) -> bytes | None:
        with suppress(FileNotFoundError), self.opened(name, os.O_RDONLY) as descriptor:
            return self.disk.read(descriptor, 0)
        return None

    def overwrite(self, name: str, data: bytes) -> None:
        """Write the file in place. A crash can leave it half written, and the folder is not flushed."""
        with self.opened(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC) as descriptor:
            self.disk.write(descriptor, 0, data)
            self.disk.fsync(descriptor)

    def replace(self, name: str, data: bytes) -> None:
        """Write the file atomically and durably. The caller must hold a lock, since the temporary name is fixed."""
        self.overwrite(f"{name}.tmp", data)
        self.disk.rename(self.path / f"{name}.tmp", self.path / name)
        self.flush()

    def remove(self, name: str) -> None:
        self.disk.remove(self.path / name)

    def destroy(self) -> None:
        for name in self.names():
            self.remove(name)
        self.disk.rmdir(self.path)

    def names(self, suffix: str = "") -> list[str]:
        return sorted(name for name in self.disk.names(self.path) if name.endswith(suffix))

    def locked(self, name: str) -> AbstractContextManager[object]:
        return self.disk.lock(self.path / name)
