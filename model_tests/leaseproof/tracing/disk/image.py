"""A copy of a folder in memory, from which the folder can be built again."""

import os
import shutil
import stat
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from leaseproof.targets.janitor import unlock_folders
from leaseproof.tracing.disk.content import PAGE

Attributes: TypeAlias = tuple[tuple[str, bytes], ...]
"""The extended attributes of a file, by name."""


@dataclass(frozen=True)
class Entry:
    path: str
    """Relative to the folder, which is itself the empty path."""
    mode: int
    """As `stat` gives it, with the type of the file."""
    size: int = 0
    pages: tuple[tuple[int, bytes], ...] = ()
    """The pages that are not all zeros, by number."""
    target: str = ""
    """What a symlink points at."""
    same_as: str = ""
    """For a hard link, the path of the earlier entry with the same inode."""
    attributes: Attributes = ()
    status: os.stat_result | None = field(default=None, compare=False)
    """For its times and its owner. Two images that differ only in those count as one."""

    def mentions(self, word: str) -> bool:
        """Whether the word is in its name, its target, its attributes or its bytes."""
        encoded = os.fsencode(word)
        if word in self.path or word in self.target or any(encoded in value for _, value in self.attributes):
            return True
        tail = b""
        for _, page in self.pages:
            if encoded in tail + page:
                return True
            tail = page[-len(encoded) :]
        return False


Image: TypeAlias = tuple[Entry, ...]
"""A folder comes before what is in it."""


def build(image: Image, folder: str) -> None:
    """Make the folder hold the image and nothing else."""
    _empty(folder)
    for entry in image[1:]:
        path = os.path.join(folder, entry.path)
        if entry.same_as:
            os.link(os.path.join(folder, entry.same_as), path, follow_symlinks=False)
        elif stat.S_ISDIR(entry.mode):
            os.mkdir(path)
        elif stat.S_ISLNK(entry.mode):
            os.symlink(entry.target, path)
        elif stat.S_ISREG(entry.mode):
            _write_file(entry, path)
        else:
            os.mknod(path, entry.mode)  # a named pipe, or the name of a socket
    # From the inside out, since a folder's mode may shut us out of it.
    for entry in reversed(image):
        if not entry.same_as:
            _set_metadata(entry, os.path.join(folder, entry.path))


def _empty(folder: str) -> None:
    unlock_folders(folder)
    for path in Path(folder).iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def _write_file(entry: Entry, path: str) -> None:
    with open(path, "xb") as file:
        end = 0
        for number, page in entry.pages:
            if number * PAGE != end:
                file.seek(number * PAGE)
            end = number * PAGE + file.write(page)
        if end != entry.size:
            file.truncate(entry.size)


def _set_metadata(entry: Entry, path: str) -> None:
    for name, value in entry.attributes:
        os.setxattr(path, name, value, follow_symlinks=False)
    if status := entry.status:
        if (status.st_uid, status.st_gid) != (os.geteuid(), os.getegid()):
            os.lchown(path, status.st_uid, status.st_gid)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    if not stat.S_ISLNK(entry.mode):
        os.chmod(path, stat.S_IMODE(entry.mode))
