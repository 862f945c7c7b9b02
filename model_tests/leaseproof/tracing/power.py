"""What a power cut leaves of a folder: a file's bytes as of its last flush, and a folder's names as of its last."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from leaseproof.targets.janitor import unlock_folders

_SECTOR = 512
"""A disk writes this much wholly or not at all, so a store may rewrite a small header in place."""

_Tree: TypeAlias = "dict[str, tuple[int, _Tree | bytes | str]]"
"""By name, the inode with a folder's tree, a file's bytes or a link's target."""


class Disk:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._pinned: dict[int, int] = {}
        """A descriptor for each inode, so that its number is not given to another file."""
        self._bytes: dict[int, bytes] = {}
        self._names: dict[int, dict[str, int]] = {}
        self._synchronous: set[int] = set()
        self.flush_all()

    def _pin(self, path: str, flags: int = os.O_NOFOLLOW) -> int:
        descriptor = os.open(path, getattr(os, "O_PATH", 0) | flags)
        inode = os.fstat(descriptor).st_ino
        if self._pinned.setdefault(inode, descriptor) != descriptor:
            os.close(descriptor)
        return inode

    def _path(self, inode: int) -> str:
        return f"/proc/self/fd/{self._pinned[inode]}"

    def _mode(self, inode: int) -> int:
        return os.fstat(self._pinned[inode]).st_mode

    @contextmanager
    def _readable(self, inode: int) -> Iterator[str]:
        """Its path. A store may deny its own user access to a file, so the mode is changed for as long as we read."""
        path, mode = self._path(inode), self._mode(inode)
        is_folder = stat.S_ISDIR(mode)
        if os.access(path, os.R_OK | os.X_OK if is_folder else os.R_OK):
            yield path
            return
        os.chmod(path, mode | (stat.S_IRUSR | stat.S_IXUSR if is_folder else stat.S_IRUSR))
        try:
            yield path
        finally:
            os.chmod(path, mode)

    def _content(self, inode: int) -> bytes:
        with self._readable(inode) as path:
            return Path(path).read_bytes()

    def _listing(self, inode: int) -> dict[str, int]:
        found = {}
        with self._readable(inode) as path:
            for name in os.listdir(path):
                try:
                    found[name] = self._pin(f"{path}/{name}")
                except FileNotFoundError:  # another thread has just removed it
                    continue
        return found

    def _flush(self, inode: int) -> None:
        if stat.S_ISDIR(self._mode(inode)):
            self._names[inode] = self._listing(inode)
        elif stat.S_ISREG(self._mode(inode)):
            self._bytes[inode] = self._content(inode)

    def flush(self, link: str) -> None:
        self._flush(self._pin(link, 0))

    def write_through(self, link: str) -> None:
        """The file is written with O_SYNC or O_DSYNC."""
        self._synchronous.add(self._pin(link, 0))

    def flush_all(self) -> None:
        pending = [self._pin(self._folder)]
        while pending:
            self._flush(inode := pending.pop())
            pending += self._names.get(inode, {}).values()

    def cut(self, kind: str) -> None:
        """Every process that used the folder has ended."""
        root = self._pin(self._folder)
        tree = self._left(root, kind, set())
        modes = {inode: stat.S_IMODE(self._mode(inode)) for inode in self._pinned}
        unlock_folders(self._folder)
        for entry in Path(self._folder).iterdir():
            shutil.rmtree(entry) if entry.is_dir() and not entry.is_symlink() else entry.unlink()
        planted = {root: Path(self._folder)}
        self._plant(tree, Path(self._folder), planted)
        # Modes come last, and from the inside out, since a read-only folder takes no files.
        for inode, path in reversed(planted.items()):
            path.chmod(modes[inode])
        self.flush_all()

    def _left(self, folder: int, kind: str, visited: set[int]) -> _Tree:
        tree: _Tree = {}
        visited.add(folder)
        for name, inode in (self._names.get(folder, {}) if kind == "power-cut" else self._listing(folder)).items():
            if stat.S_ISDIR(self._mode(inode)) and inode not in visited:
                tree[name] = inode, self._left(inode, kind, visited)
            elif stat.S_ISLNK(self._mode(inode)):
                tree[name] = inode, os.readlink("", dir_fd=self._pinned[inode])
            elif stat.S_ISREG(self._mode(inode)):
                old, new = self._bytes.get(inode, b""), self._content(inode)
                content = new if inode in self._synchronous else _torn(old, new) if kind.endswith("tearing") else old
                tree[name] = inode, content
        return tree

    def _plant(self, tree: _Tree, folder: Path, planted: dict[int, Path]) -> None:
        for name, (inode, content) in tree.items():
            path = folder / name
            if isinstance(content, dict):
                path.mkdir()
                planted[inode] = path
                self._plant(content, path, planted)
            elif isinstance(content, str):
                path.symlink_to(content)
            elif planted.setdefault(inode, path) != path:
                path.hardlink_to(planted[inode])
            else:
                path.write_bytes(content)

    def close(self) -> None:
        for descriptor in self._pinned.values():
            os.close(descriptor)


def _torn(old: bytes, new: bytes) -> bytes:
    """The first half of what changed has reached the disk. An append can end at any byte."""
    if new.startswith(old):
        return new[: (len(old) + len(new)) // 2]
    changed = [at for at in range(0, len(new), _SECTOR) if new[at : at + _SECTOR] != old[at : at + _SECTOR]]
    edge = changed[len(changed) // 2] if changed else 0
    return new[:edge] + old[edge:]
