"""Reads an inode through a handle: a descriptor that was opened with O_PATH, and so works whatever its mode is."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from leaseproof.tracing.disk.content import Content, read_content
from leaseproof.tracing.disk.image import Attributes

_O_PATH = getattr(os, "O_PATH", 0)  # this module is also imported where there is no such flag


@contextmanager
def handle_of(path: str, folder: int | None = None, *, follow: bool = True) -> Iterator[int | None]:
    """Yield None if there is nothing at the path, or nothing that the store could reach either."""
    handle = None
    try:
        handle = os.open(path, _O_PATH if follow else _O_PATH | os.O_NOFOLLOW, dir_fd=folder)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.EACCES):
            raise
    try:
        yield handle
    finally:
        if handle is not None:
            os.close(handle)


def path_of(handle: int) -> str:
    return f"/proc/self/fd/{handle}"


@contextmanager
def readable(handle: int) -> Iterator[str]:
    """Yield a path to read the inode by. If the store has made it unreadable, its mode is changed meanwhile."""
    path = path_of(handle)
    mode = os.fstat(handle).st_mode
    needed = stat.S_IRUSR | stat.S_IXUSR if stat.S_ISDIR(mode) else stat.S_IRUSR
    if mode & needed == needed:
        yield path
        return
    os.chmod(path, mode | needed)
    try:
        yield path
    finally:
        os.chmod(path, mode)


def content_of(handle: int, start: int = 0, stop: int | None = None) -> Content:
    with readable(handle) as path:
        descriptor = os.open(path, os.O_RDONLY)
    try:
        return read_content(descriptor, start, stop)
    finally:
        os.close(descriptor)


def attributes_of(handle: int) -> Attributes:
    """The extended attributes that a store can set. The system's own, such as security labels, are left out."""
    with readable(handle) as path:
        try:
            names = sorted(name for name in os.listxattr(path) if name.startswith("user."))
            return tuple((name, os.getxattr(path, name)) for name in names)
        except OSError as error:
            if error.errno in (errno.ENOTSUP, errno.ENODATA):
                return ()
            raise
