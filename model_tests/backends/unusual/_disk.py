"""File operations and checksummed frames, shared by the Python stores in this folder."""

import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# A frame is a four-byte length, a 16-byte checksum and a JSON payload. A run of zeros is never a valid frame.
HEADER_SIZE = 20


def checksum(payload: bytes) -> bytes:
    return hashlib.blake2b(payload, digest_size=16).digest()


def frame_parts(value: Any) -> list[bytes]:
    payload = json.dumps(value).encode()
    return [len(payload).to_bytes(4, "big"), checksum(payload), payload]


def frame(value: Any) -> bytes:
    return b"".join(frame_parts(value))


def read_frames(data: bytes) -> Iterator[Any]:
    """Yield each frame's value, and stop at the first frame that is torn."""
    start = 0
    while True:
        end = start + HEADER_SIZE + int.from_bytes(data[start : start + 4], "big")
        payload = data[start + HEADER_SIZE : end]
        if end > len(data) or checksum(payload) != data[start + 4 : start + HEADER_SIZE]:
            return
        yield json.loads(payload)
        start = end


def first_frame(data: bytes) -> Any:
    return next(read_frames(data), None)


@contextmanager
def opened(path: str, flags: int) -> Iterator[int]:
    fd = os.open(path, flags, 0o600)
    try:
        yield fd
    finally:
        os.close(fd)


@contextmanager
def locked(folder: str) -> Iterator[int]:
    """Hold the folder's lock. Closing the descriptor frees it even if the close fails, and so does a kill."""
    with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as fd:
        fcntl.flock(fd, fcntl.LOCK_EX)
        yield fd


def sync_folder(folder: str) -> None:
    with opened(folder, os.O_RDONLY | os.O_DIRECTORY) as fd:
        os.fsync(fd)


def prepare_folder(folder: str) -> str:
    """Make sure that the folder exists on disk, and return its absolute path."""
    folder = os.path.abspath(folder)
    with suppress(FileExistsError):
        os.mkdir(folder)
    sync_folder(os.path.dirname(folder))
    return folder


def read_file(path: str) -> bytes:
    chunks = []
    with opened(path, os.O_RDONLY) as fd:
        while chunk := os.read(fd, 1 << 16):
            chunks.append(chunk)
    return b"".join(chunks)


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def write_new_file(path: str, data: bytes) -> None:
    with opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as fd:
        write_all(fd, data)
        os.fsync(fd)


def replace_file(folder: str, name: str, data: bytes) -> None:
    temporary = os.path.join(folder, f"{uuid.uuid4().hex}.tmp")
    write_new_file(temporary, data)
    os.rename(temporary, os.path.join(folder, name))
    sync_folder(folder)


def remove_temporary_files(folder: str) -> None:
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".tmp"):
                os.unlink(os.path.join(folder, name))
