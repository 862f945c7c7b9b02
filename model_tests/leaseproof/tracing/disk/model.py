"""Follows what a store does to one folder, so that we can say what a power cut would leave of it.

The tracer sees a system call only before it is made, and never its result. So the model notes what the call is about
to touch, and looks at that afterwards: when the same thread makes another call, or before any other change or flush.
"""

import os
import stat
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from leaseproof.tracing.disk.changes import Binding, Inode
from leaseproof.tracing.disk.content import PAGE, SECTOR, Content, pages_of
from leaseproof.tracing.disk.image import Attributes, build
from leaseproof.tracing.disk.inodes import InodeTable
from leaseproof.tracing.disk.power_cuts import Snapshot
from leaseproof.tracing.disk.reading import attributes_of, content_of, handle_of, path_of, readable
from leaseproof.tracing.disk.unflushed import Unflushed
from leaseproof_spec.core.calls import Fault

_LARGEST_FILE_OUTSIDE = 16 * 2**20
"""A file outside the folder is followed in case it is moved in. A larger one, such as a log, counts as flushed."""


class _Place(NamedTuple):
    """A name in a folder."""

    folder: Inode
    handle: int
    name: str


class _NamingCall(NamedTuple):
    """A system call that may be changing what these names lead to."""

    places: list[_Place]


class _WritingCall(NamedTuple):
    """A system call that may be changing a file's bytes or its size."""

    file: Inode
    handle: int
    extent: range
    before: Content
    is_append: bool
    is_synchronous: bool


class DiskModel:
    """Every path that it is given must work in our own process, as `/proc/PID/fd/N` does."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        """Each traced process has a thread of ours."""
        self._inodes = InodeTable()
        self._under_way: dict[int, _NamingCall | _WritingCall] = {}
        """By thread, the system calls whose effect we have yet to see."""
        self._start()

    def _start(self) -> None:
        """Whatever is in the folder now is on the disk."""
        self._unflushed = Unflushed()
        with handle_of(self._folder) as handle:
            assert handle is not None
            self._root = self._inode(handle, is_flushed_if_new=True)

    def close(self) -> None:
        with self._lock:
            for thread in list(self._under_way):
                self._forget(thread)
            self._inodes.clear()

    def _inode(self, handle: int, *, is_flushed_if_new: bool) -> Inode:
        """A file that we meet in a system call for the first time has not been written to under our eyes."""
        status = os.fstat(handle)
        if inode := self._inodes.find(status):
            return inode
        inode = self._inodes.add(status)
        if stat.S_ISLNK(status.st_mode):
            inode.target = os.readlink("", dir_fd=handle)
        elif is_flushed_if_new and inode.is_file and status.st_size:
            inode.content = content_of(handle)
            inode.seen_size = inode.content.size
            inode.attributes = attributes_of(handle)
        elif is_flushed_if_new and inode.is_folder:
            with readable(handle) as path:
                for name in os.listdir(path):
                    if child := self._inode_at(_Place(inode, handle, name), is_flushed_if_new=True):
                        inode.names[name] = inode.seen_names[name] = child
                        child.has_flushed_name = child.has_been_in_folder = True
            if inode.names:
                inode.attributes = attributes_of(handle)
        return inode

    def _inode_at(self, place: _Place, *, is_flushed_if_new: bool) -> Inode | None:
        with readable(place.handle), handle_of(place.name, place.handle, follow=False) as handle:
            return None if handle is None else self._inode(handle, is_flushed_if_new=is_flushed_if_new)

    # System calls that change something.

    def before_naming(self, thread: int, paths: Sequence[str]) -> None:
        """The thread is about to create, remove or rename these paths. They need not be in the folder."""
        with self._lock:
            self._catch_up(thread)
            places: list[_Place] = []
            self._under_way[thread] = _NamingCall(places)
            for path in paths:
                with handle_of(path, follow=False) as handle:
                    if handle is not None and (inode := self._inodes.find(os.fstat(handle))):
                        self._inodes.hold(inode, handle)
                parent, name = os.path.split(path)
                with handle_of(parent) as handle:
                    if handle is not None and (self._inodes.find(os.fstat(handle)) or self._is_in_folder(handle)):
                        places.append(_Place(self._inode(handle, is_flushed_if_new=True), os.dup(handle), name))

    def before_writing(
        self,
        thread: int,
        path: str,
        extent: range = range(0),
        *,
        is_append: bool = False,
        is_synchronous: bool = False,
    ) -> None:
        """The thread is about to write these bytes of a file. With none, it may be about to change the file's size."""
        with self._lock:
            self._catch_up(thread)
            with handle_of(path) as handle:
                if handle is None or not self._is_followed(handle):
                    return
                file = self._inode(handle, is_flushed_if_new=True)
                if not file.has_been_in_folder:
                    self._inodes.hold(file, handle)
                before = content_of(handle, extent.start, extent.stop)
                self._under_way[thread] = _WritingCall(file, os.dup(handle), extent, before, is_append, is_synchronous)

    def _is_followed(self, handle: int) -> bool:
        status = os.fstat(handle)
        if not stat.S_ISREG(status.st_mode):
            return False
        if self._is_in_folder(handle):
            return True
        is_readable = bool(status.st_mode & stat.S_IRUSR) and os.access(path_of(handle), os.R_OK)
        return is_readable and status.st_blocks * 512 <= _LARGEST_FILE_OUTSIDE

    def _is_in_folder(self, handle: int) -> bool:
        return f"{os.readlink(path_of(handle))}/".startswith(f"{self._folder}/")

    def after_call(self, thread: int) -> None:
        """The thread is making another system call, so its last one is over."""
        if thread in self._under_way:
            with self._lock:
                if thread in self._under_way:
                    self._look(thread, is_over=True)

    def _catch_up(self, thread: int | None = None, *, all_are_over: bool = False) -> None:
        # From the newest, since an older call that is still listed has probably failed, and is not what changed a name.
        for each in reversed(list(self._under_way)):
            self._look(each, is_over=all_are_over or each == thread)

    def _look(self, thread: int, *, is_over: bool) -> None:
        """Record the effect of a thread's call. If it shows none and may not be over, we look again later."""
        call = self._under_way[thread]
        if isinstance(call, _NamingCall):
            has_effect = self._look_at_names(call.places, is_flushed_if_new=True)
        else:
            has_effect = self._look_at_write(call, is_over=is_over)
        if has_effect or is_over:
            self._forget(thread)

    def _forget(self, thread: int) -> None:
        call = self._under_way.pop(thread)
        for each in call.places if isinstance(call, _NamingCall) else [call]:
            os.close(each.handle)

    def _look_at_names(self, places: Sequence[_Place], *, is_flushed_if_new: bool) -> bool:
        def changed() -> list[Binding]:
            bindings = []
            for place in places:
                before = place.folder.seen_names.get(place.name)
                after = self._inode_at(place, is_flushed_if_new=is_flushed_if_new)
                if after is not before:
                    bindings.append(Binding(place.folder, place.name, before, after))
            return bindings

        bindings = changed()
        if 0 < len(bindings) < len(places):  # the rename may have happened between our looks at its two names
            bindings = changed()
        if bindings:
            self._unflushed.add_names(bindings)
        return bool(bindings)

    def _look_at_write(self, call: _WritingCall, *, is_over: bool) -> bool:
        file, extent = call.file, call.extent
        seen = content_of(call.handle, extent.start, extent.stop)
        if not is_over and (seen == call.before or seen.size < extent.stop):
            return False
        end = min(extent.stop, seen.size)
        if call.is_append and seen.size > extent.stop:  # another thread's append may have come first
            seen = content_of(call.handle, extent.start)
            end = seen.size
        if seen.size < file.seen_size:
            file.dropped = {number: data for number, data in file.dropped.items() if number < seen.size // PAGE}
        if file.has_been_in_folder and seen.size != max(file.seen_size, end if extent else 0):
            self._unflushed.add_resize(file, seen.size, grows=seen.size > file.seen_size)
        file.seen_size = seen.size
        if extent.start < end:
            # A write makes a dropped page dirty again, and then all of the page is written.
            redirtied = [file.dropped.pop(number) for number in pages_of(extent.start, end) if number in file.dropped]
            unit = PAGE if redirtied else SECTOR
            start = extent.start // unit * unit
            stop = min(-(-end // unit) * unit, seen.size)
            if call.is_synchronous:
                self._unflushed.flush_range(file, start, stop, seen)
            elif file.has_been_in_folder:
                self._unflushed.add_write(file, start, stop, seen)
        return True

    # Flushes.

    def flush(self, path: str, *, with_attributes: bool = True) -> None:
        """The store has flushed this file or folder, wherever that is."""
        with self._lock, self._flushing(path) as found:
            if found:
                self._flush(*found, with_attributes=with_attributes)

    def flush_range(self, path: str, extent: range) -> None:
        """The store has flushed a part of a map of this file."""
        with self._lock, self._flushing(path) as found:
            if found and found[0].is_file:
                file, handle = found
                seen = content_of(handle, extent.start, extent.stop)
                self._unflushed.flush_range(file, extent.start, min(extent.stop, seen.size), seen)

    def fail_flush(self, path: str, extent: range | None = None) -> None:
        """A flush of the file, or of this part of it, has failed and dropped the dirty pages."""
        with self._lock, self._flushing(path) as found:
            if found and found[0].is_file:
                file, handle = found
                seen = content_of(handle)
                extent = extent or range(seen.size)
                self._unflushed.drop_pages(file, extent.start, extent.stop, seen)

    @contextmanager
    def _flushing(self, path: str) -> Iterator[tuple[Inode, int] | None]:
        """Yield the inode and a handle, unless it lies outside the folder and the store has never written to it."""
        self._catch_up()
        with handle_of(path) as handle:
            if handle is None:
                yield None
            elif self._is_in_folder(handle) or (self._inodes.find(os.fstat(handle)) and self._is_followed(handle)):
                yield self._inode(handle, is_flushed_if_new=False), handle
            else:
                yield None

    def _flush(self, inode: Inode, handle: int, *, with_attributes: bool = True) -> None:
        if inode.is_folder:
            self._list(inode, handle)
            self._unflushed.flush_names(inode)
        elif inode.is_file:
            # All of it is read, since a write to a map is no system call.
            self._unflushed.flush_file(inode, content_of(handle))
        if with_attributes and (inode.is_folder or inode.is_file):
            inode.attributes = attributes_of(handle)

    def flush_all(self, *, with_dropped_pages: bool = False) -> None:
        with self._lock:
            self._catch_up()
            for inode, handle in self._walk():
                if with_dropped_pages:
                    inode.dropped.clear()
                self._flush(inode, handle)
            for inode, handle in self._inodes.held():
                if not inode.has_been_in_folder and inode.is_file and self._is_followed(handle):
                    self._flush(inode, handle)

    # The whole folder.

    def _list(self, folder: Inode, handle: int) -> None:
        """Find the names that no intercepted call has made, such as that of a socket."""
        with readable(handle) as path, os.scandir(path) as entries:
            numbers = {entry.name: entry.inode() for entry in entries}
        known = {name: inode.status.st_ino for name, inode in folder.seen_names.items()}
        changing = {
            place.name
            for call in self._under_way.values()
            if isinstance(call, _NamingCall)
            for place in call.places
            if place.folder is folder
        }
        for name in sorted({name for name, _ in numbers.items() ^ known.items()} - changing):
            self._look_at_names([_Place(folder, handle, name)], is_flushed_if_new=False)

    def _walk(self) -> Iterator[tuple[Inode, int]]:
        """Each inode that has a name in the folder now, with a handle that lasts until the next is yielded."""

        def visit(path: str, parent: int | None) -> Iterator[tuple[Inode, int]]:
            with handle_of(path, parent, follow=False) as handle:
                if handle is None:
                    return
                inode = self._inode(handle, is_flushed_if_new=False)
                if inode.is_folder:
                    self._list(inode, handle)
                yield inode, handle
                if inode.is_folder:
                    with readable(handle):
                        for name in list(inode.seen_names):
                            yield from visit(name, handle)

        return visit(self._folder, None)

    @contextmanager
    def snapshot(self, *, is_idle: bool) -> Iterator[Snapshot]:
        """The disk at this moment. With `is_idle`, every system call that was let through is known to be over."""
        with self._lock:
            self._catch_up(all_are_over=is_idle)
            contents: dict[Inode, Content] = {}
            attributes: dict[Inode, Attributes] = {}
            for inode, handle in self._walk():
                if inode.is_file:
                    contents[inode] = content_of(handle)
                    contents[inode].share_pages_with(inode.content)
                if inode.is_file or inode.is_folder:
                    attributes[inode] = attributes_of(handle)
            self._root = next(iter(attributes), self._root)  # the store may have removed its folder and made a new one
            yield Snapshot(self._root, list(self._unflushed), contents, attributes)

    def cut(self, fault: Fault) -> str:
        """Rewrite the folder as this power cut leaves it. Every process that used it must have ended.

        Returns what `Snapshot.describe` says of it.
        """
        with self.snapshot(is_idle=True) as snapshot:
            description = snapshot.describe(fault)
            image = snapshot.image(fault)
            self.close()
            build(image, self._folder)
            self._start()
        return description
