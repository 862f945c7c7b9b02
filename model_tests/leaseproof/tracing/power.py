"""Simulates a power cut: the bytes of each file, and the names in each folder, go back to their last fsync."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

from leaseproof.targets.janitor import unlock_folders
from leaseproof.tracing.disk.image import Entry, Image

_SECTOR = 512
"""A disk writes this much wholly or not at all, so a store may rewrite a small header in place."""

_Tree: TypeAlias = "dict[str, tuple[int, _Tree | bytes | str]]"
"""For each name in a folder, its inode and its content: a subfolder's tree, a file's bytes or a symlink's target."""


class DiskModel:
    """Remembers what has been flushed under one folder. The tracer tells it of each flush."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._pinned: dict[int, int] = {}
        """An open descriptor for each inode, so that its number is not given to another file."""
        self._flushed_bytes: dict[int, bytes] = {}
        """For each file's inode, its bytes at its last flush."""
        self._flushed_names: dict[int, dict[str, int]] = {}
        """For each folder's inode, the inode under each of its names at its last flush."""
        self._synchronous: set[int] = set()
        """The files whose every write is durable at once."""
        self.flush_all()

    def _pin(self, path: str, flags: int = os.O_NOFOLLOW) -> int:
        """Keep the file open, and return its inode."""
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
        """Yield a path to read the inode by. If the store has made it unreadable, its mode is changed meanwhile."""
        path = self._path(inode)
        mode = self._mode(inode)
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
            self._flushed_names[inode] = self._listing(inode)
        elif stat.S_ISREG(self._mode(inode)):
            self._flushed_bytes[inode] = self._content(inode)

    def flush(self, link: str) -> None:
        """The store has flushed a descriptor. `link` is its path under /proc."""
        self._flush(self._pin(link, 0))

    def write_through(self, link: str) -> None:
        """The file is written with O_SYNC or O_DSYNC."""
        self._synchronous.add(self._pin(link, 0))

    def flush_all(self) -> None:
        pending = [self._pin(self._folder)]
        while pending:
            inode = pending.pop()
            self._flush(inode)
            pending += self._flushed_names.get(inode, {}).values()

    def cut(self, kind: str) -> None:
        """Rewrite the folder as this kind of power cut leaves it. Every process that used it must have ended."""
        root = self._pin(self._folder)
        tree = self._surviving_tree(root, kind, set())
        modes = {inode: stat.S_IMODE(self._mode(inode)) for inode in self._pinned}
        unlock_folders(self._folder)
        for entry in Path(self._folder).iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        written = {root: Path(self._folder)}
        self._write_tree(tree, Path(self._folder), written)
        # Modes come last, and from the inside out, since a read-only folder takes no files.
        for inode, path in reversed(written.items()):
            path.chmod(modes[inode])
        self.flush_all()

    def image(self, kind: str) -> Image:
        root = self._pin(self._folder)
        entries = [Entry("", self._mode(root))]
        paths: dict[int, str] = {}

        def add(tree: _Tree, parent: str) -> None:
            for name, (inode, content) in sorted(tree.items()):
                path = os.path.join(parent, name)
                status = os.fstat(self._pinned[inode])
                entry = Entry(path, status.st_mode, status=status)
                if paths.setdefault(inode, path) != path:
                    entry = replace(entry, same_as=paths[inode])
                elif isinstance(content, str):
                    entry = replace(entry, target=content)
                elif isinstance(content, bytes):
                    entry = replace(entry, size=len(content), pages=((0, content),))
                entries.append(entry)
                if isinstance(content, dict):
                    add(content, path)

        add(self._surviving_tree(root, kind, set()), "")
        return tuple(entries)

    def _surviving_tree(self, folder: int, kind: str, visited: set[int]) -> _Tree:
        tree: _Tree = {}
        visited.add(folder)
        # Only the plain kind loses names. The others keep the folder's entries as they are now.
        names = self._flushed_names.get(folder, {}) if kind == "power-cut" else self._listing(folder)
        for name, inode in names.items():
            if stat.S_ISDIR(self._mode(inode)) and inode not in visited:
                tree[name] = inode, self._surviving_tree(inode, kind, visited)
            elif stat.S_ISLNK(self._mode(inode)):
                tree[name] = inode, os.readlink("", dir_fd=self._pinned[inode])
            elif stat.S_ISREG(self._mode(inode)):
                tree[name] = inode, self._surviving_bytes(inode, kind)
        return tree

    def _surviving_bytes(self, inode: int, kind: str) -> bytes:
        flushed = self._flushed_bytes.get(inode, b"")
        current = self._content(inode)
        if inode in self._synchronous or kind == "kill":
            return current
        return _torn(flushed, current) if kind.endswith("tearing") else flushed

    def _write_tree(self, tree: _Tree, folder: Path, written: dict[int, Path]) -> None:
        """`written` gets the new path of each inode, so that a second name for one becomes a hard link."""
        for name, (inode, content) in tree.items():
            path = folder / name
            if isinstance(content, dict):
                path.mkdir()
                written[inode] = path
                self._write_tree(content, path, written)
            elif isinstance(content, str):
                path.symlink_to(content)
            elif written.setdefault(inode, path) != path:
                path.hardlink_to(written[inode])
            else:
                path.write_bytes(content)

    def close(self) -> None:
        for descriptor in self._pinned.values():
            os.close(descriptor)


def _torn(old: bytes, new: bytes) -> bytes:
    """The file if only the first half of what changed had reached the disk.

    An append can end at any byte. Any other change is cut between two sectors.
    """
    if new.startswith(old):
        return new[: (len(old) + len(new)) // 2]
    changed = [at for at in range(0, len(new), _SECTOR) if new[at : at + _SECTOR] != old[at : at + _SECTOR]]
    edge = changed[len(changed) // 2] if changed else 0
    return new[:edge] + old[edge:]
