"""The changes that have not been flushed, and what each kind of flush does to them."""

from collections.abc import Iterator

from leaseproof.tracing.disk.changes import Binding, Change, Inode, NameChange, Resize, Write, name_change, with_all
from leaseproof.tracing.disk.content import PAGE, Content, pages_of


class Unflushed:
    def __init__(self) -> None:
        self._changes: dict[Change, int] = {}
        """In the order in which they were made, each with its number in that order."""
        self._made = 0

    def __iter__(self) -> Iterator[Change]:
        return iter(self._changes)

    def _add(self, change: Change, inodes: set[Inode]) -> None:
        self._made += 1
        self._changes[change] = self._made
        for inode in inodes:
            inode.unflushed.append(change)

    def _remove(self, changes: set[Change], inodes: set[Inode]) -> None:
        for change in changes:
            del self._changes[change]
        for inode in inodes:
            inode.unflushed = [change for change in inode.unflushed if change not in changes]

    # Names.

    def add_names(self, bindings: list[Binding]) -> None:
        change = name_change(bindings)
        self._add(change, {binding.folder for binding in bindings})
        for binding in bindings:
            binding.apply(binding.folder.seen_names)
            if binding.after:
                binding.after.named_by = change
                binding.after.has_been_in_folder = True

    def flush_names(self, folder: Inode) -> None:
        def earlier(change: Change) -> list[Change]:
            assert isinstance(change, NameChange)
            return [each for each in (*change.needs, *change.follows) if each in self._changes]

        changes = with_all(folder.unflushed, earlier)
        bindings = []
        for change in sorted(changes, key=self._changes.__getitem__):
            assert isinstance(change, NameChange)
            bindings += change.bindings
            change.needs, change.follows = [], []  # so that a long history is not kept alive
        for binding in bindings:
            binding.apply(binding.folder.names)
        for binding in bindings:
            if inode := binding.folder.names.get(binding.name):
                inode.has_flushed_name = True
        self._remove(changes, {binding.folder for binding in bindings})

    # Bytes.

    def add_write(self, file: Inode, start: int, stop: int, data: Content) -> None:
        self._add(Write(file, start, stop, data, needs=last_growth(file)), {file})

    def add_resize(self, file: Inode, size: int, *, grows: bool) -> None:
        self._add(Resize(file, size, grows), {file})

    def flush_file(self, file: Inode, seen: Content) -> None:
        content = file.writable_part(seen)
        content.share_pages_with(file.content)
        file.content = content
        file.seen_size = seen.size
        file.dropped = {number: data for number, data in file.dropped.items() if seen.page(number) == data}
        self._remove(set(file.unflushed), {file})

    def flush_range(self, file: Inode, start: int, stop: int, seen: Content) -> None:
        """Flush these bytes, and with them any change of size, since that is needed to read them back."""
        flushed: set[Change] = set()
        writes: list[Write] = []
        for change in file.unflushed:
            if isinstance(change, Write):
                writes.append(change)
            elif isinstance(change, Resize):
                flushed.add(change)
                file.content.resize(change.size)
                for write in writes:
                    write.stop = min(write.stop, change.size)
        content = file.writable_part(seen)
        if start < stop:
            file.content.overwrite(content, start, stop)
            file.content.size = max(file.content.size, stop)
        for write in writes:
            if write.stop <= write.start or (start <= write.start and write.stop <= stop):
                flushed.add(write)
            else:  # if it reaches the disk later, it must not bring older bytes back
                write.data.overwrite(content, max(start, write.start), min(stop, write.stop))
        self._remove(flushed, {file})

    def drop_pages(self, file: Inode, start: int, stop: int, seen: Content) -> None:
        """A flush of these bytes has failed. Their pages count as clean, so no later flush writes them."""
        for number in seen.pages_unlike(file.content):
            if number in pages_of(start, stop):
                file.dropped[number] = seen.page(number)
                for change in file.unflushed:
                    if isinstance(change, Write):
                        change.data.overwrite(file.content, number * PAGE, (number + 1) * PAGE)


def last_growth(file: Inode) -> list[Change]:
    """A write to space that `ftruncate` or `fallocate` has added cannot reach the disk before that space does."""
    for change in reversed(file.unflushed):
        if isinstance(change, Resize):
            return [change] if change.grows else []
    return []
