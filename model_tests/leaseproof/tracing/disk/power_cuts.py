"""Chooses which unflushed changes reach the disk before the power fails, and gives the folder that results."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from itertools import chain, zip_longest

from leaseproof.tracing.disk.changes import AttributeChange, Change, Inode, NameChange, Resize, Write, with_all
from leaseproof.tracing.disk.content import PAGE, SECTOR, Content
from leaseproof.tracing.disk.image import Attributes, Entry, Image
from leaseproof.tracing.disk.unflushed import last_growth
from leaseproof_spec.core.calls import Fault
from leaseproof_spec.core.faults import KEEPING_NAMES, KILL, REORDERING, TEARING

_MOST_CHANGES_OFFERED = 12


class Mishap(IntEnum):
    """What happens to the one change that a reordering singles out.

    Its `variant` is six times the number of that change, plus one of these. Saved traces depend on that.
    """

    LOST = 0
    ALONE = 1
    """It reaches the disk, and the others do not."""
    SIZE_ONLY = 2
    """The file grows to the end of the write, but the bytes do not arrive. So an append shows zeros."""
    FIRST_SECTOR_LOST = 3
    MIDDLE_SECTOR_LOST = 4
    LAST_SECTOR_LOST = 5


_WORDING = {
    Mishap.LOST: "{} is lost, and the other unflushed changes are kept",
    Mishap.ALONE: "{} is kept, and the other unflushed changes are lost",
    Mishap.SIZE_ONLY: "the data of {} is lost, while the file's size and all else are kept",
    Mishap.FIRST_SECTOR_LOST: "the first sector of {} is lost, and all else is kept",
    Mishap.MIDDLE_SECTOR_LOST: "the middle sector of {} is lost, and all else is kept",
    Mishap.LAST_SECTOR_LOST: "the last sector of {} is lost, and all else is kept",
}


class Snapshot:
    """The disk at one moment. It is valid until the model is next told of anything."""

    def __init__(
        self,
        root: Inode,
        unflushed: Sequence[Change],
        seen_contents: Mapping[Inode, Content],
        seen_attributes: Mapping[Inode, Attributes],
    ) -> None:
        """The two mappings have what the store would read now."""
        self._root = root
        self._seen_contents = seen_contents
        self._seen_attributes = seen_attributes
        self._name_changes = [change for change in unflushed if isinstance(change, NameChange)]
        self._unflushed = unflushed

    @cached_property
    def _paths(self) -> dict[Inode, str]:
        """A path for each inode that some power cut could leave in the folder."""
        new_names: dict[Inode, list[tuple[str, Inode]]] = defaultdict(list)
        for change in self._name_changes:
            for binding in change.bindings:
                if binding.after:
                    new_names[binding.folder].append((binding.name, binding.after))
        paths = {self._root: ""}
        folders = [self._root]
        for folder in folders:
            for name, inode in chain(folder.seen_names.items(), folder.names.items(), new_names[folder]):
                if inode not in paths:
                    paths[inode] = os.path.join(paths[folder], name)
                    if inode.is_folder:
                        folders.append(inode)
        return paths

    @cached_property
    def _by_system_calls(self) -> list[Change]:
        """Without the writes to files whose removal has been flushed."""
        return [change for change in self._unflushed if isinstance(change, NameChange) or change.inode in self._paths]

    @cached_property
    def _by_other_means(self) -> list[Change]:
        """The changes that we find only by reading the files, above all the writes to maps.

        They are not kept in the model, or taking a snapshot would alter what a later power cut does.
        """
        changes: list[Change] = []
        for inode, attributes in self._seen_attributes.items():
            if inode in self._seen_contents:
                changes += _unexplained_changes(inode, self._seen_contents[inode])
            if attributes != inode.attributes:
                changes.append(AttributeChange(inode, attributes))
        return changes

    @cached_property
    def _changes(self) -> list[Change]:
        """In the order in which they apply."""
        return [*self._by_system_calls, *self._by_other_means]

    @cached_property
    def _numbered(self) -> list[Change]:
        """From the newest, so that a variant keeps its meaning when earlier steps are removed from a trace."""
        return [*reversed(self._by_system_calls), *self._by_other_means]

    def image(self, fault: Fault) -> Image:
        """The folder after a kill or a power cut of this kind."""
        if fault.kind == KILL:
            return self._image(self._name_changes, self._seen_contents, self._seen_attributes)
        if fault.kind == REORDERING and self._numbered:
            return self._reordered(fault.variant)
        if fault.kind == TEARING:
            contents = {file: _torn(file, content) for file, content in _contents_after(self._changes).items()}
            return self._image(self._name_changes, contents, {})
        return self._image(self._name_changes if fault.kind == KEEPING_NAMES else [], {}, {})

    def _singled_out(self, variant: int) -> tuple[Change, Mishap]:
        number, rest = divmod(variant, len(Mishap))
        change = self._numbered[number % len(self._numbered)]
        mishap = Mishap(rest)
        return change, mishap if isinstance(change, Write) or mishap is Mishap.ALONE else Mishap.LOST

    def _reordered(self, variant: int) -> Image:
        chosen, mishap = self._singled_out(variant)
        kept = self._changes
        lost_bytes = {}
        if mishap is Mishap.ALONE:
            needed = with_all([chosen], lambda change: change.needs)
            kept = [change for change in kept if change in needed]
        elif mishap is Mishap.LOST:
            lost = {chosen}
            for change in kept:
                if not lost.isdisjoint(change.needs):
                    lost.add(change)
            kept = [change for change in kept if change not in lost]
        elif isinstance(chosen, Write):
            lost_bytes[chosen] = _lost_bytes(chosen, mishap)
        attributes = {change.inode: change.attributes for change in kept if isinstance(change, AttributeChange)}
        return self._image(kept, _contents_after(kept, lost_bytes), attributes)

    def variants(self) -> Iterator[int]:
        """The reorderings that are worth trying, the most telling first. Some may leave the same folder."""
        numbers = _from_both_ends(len(self._numbered))[:_MOST_CHANGES_OFFERED]
        writes = [(number, change) for number in numbers if isinstance(change := self._numbered[number], Write)]
        in_part = [(number, Mishap.SIZE_ONLY) for number, write in writes if write.stop > write.inode.content.size]
        for mishap in (Mishap.FIRST_SECTOR_LOST, Mishap.MIDDLE_SECTOR_LOST, Mishap.LAST_SECTOR_LOST):
            in_part += [(number, mishap) for number, write in writes if write.stop - write.start > SECTOR]
        in_part.sort(key=lambda each: numbers.index(each[0]))
        lost = [(number, Mishap.LOST) for number in numbers]
        alone = [(number, Mishap.ALONE) for number in numbers]
        for choice in chain.from_iterable(zip_longest(lost, in_part, alone)):
            if choice:
                yield choice[0] * len(Mishap) + choice[1]

    def describe(self, fault: Fault) -> str:
        """What a reordering does here. The kind of any other fault says it all, and this is then empty."""
        if fault.kind != REORDERING:
            return ""
        if not self._numbered:
            return "all had been flushed"
        change, mishap = self._singled_out(fault.variant)
        return _WORDING[mishap].format(self._describe_change(change))

    def _describe_change(self, change: Change) -> str:
        path = self._paths.get(change.inode) or "."
        if isinstance(change, Write):
            return f"the write at offset {change.start} of {path}"
        if isinstance(change, Resize):
            return f"the resizing of {path} to {change.size} bytes"
        if not isinstance(change, NameChange):
            return f"the change to the attributes of {path}"
        paths = [os.path.join(self._paths.get(binding.folder, ""), binding.name) for binding in change.bindings]
        if len(paths) > 1:
            return f"the renaming of {paths[0]} to {paths[1]}"
        return f"the {'creation' if change.bindings[0].after else 'removal'} of {paths[0]}"

    def _image(
        self, kept: Iterable[Change], contents: Mapping[Inode, Content], attributes: Mapping[Inode, Attributes]
    ) -> Image:
        """The names are those that `kept` leaves. An inode that a mapping lacks is as it was last flushed."""
        names: dict[Inode, dict[str, Inode]] = {}
        for change in kept:
            if isinstance(change, NameChange):
                for binding in change.bindings:
                    if binding.folder not in names:
                        names[binding.folder] = dict(binding.folder.names)
                    binding.apply(names[binding.folder])
        entries: list[Entry] = []
        first_paths: dict[Inode, str] = {}

        def add(path: str, inode: Inode) -> None:
            mode = inode.status.st_mode
            if inode in first_paths:
                if not inode.is_folder:
                    entries.append(Entry(path, mode, same_as=first_paths[inode]))
                return
            first_paths[inode] = path
            content = contents.get(inode, inode.content)
            pages = tuple(sorted(content.pages.items()))
            own_attributes = attributes.get(inode, inode.attributes)
            entries.append(Entry(path, mode, content.size, pages, inode.target, "", own_attributes, inode.status))
            for name, child in sorted(names.get(inode, inode.names).items()):
                add(f"{path}/{name}" if path else name, child)

        add("", self._root)
        return tuple(entries)


def _contents_after(changes: Iterable[Change], lost_bytes: Mapping[Write, range] = {}) -> dict[Inode, Content]:
    """The bytes of each file that these changes touch."""
    contents: dict[Inode, Content] = {}
    for change in changes:
        if isinstance(change, Write | Resize) and change.inode not in contents:
            contents[change.inode] = change.inode.content.copy()
        if isinstance(change, Write):
            change.apply(contents[change.inode], lost_bytes.get(change, range(0)))
        elif isinstance(change, Resize):
            contents[change.inode].resize(change.size)
    return contents


def _unexplained_changes(file: Inode, seen: Content) -> list[Change]:
    """What the file has beyond the changes that we know of: one write for each page that differs."""
    expected = _contents_after(file.unflushed).get(file) or file.content.copy()
    actual = file.writable_part(seen)
    changes: list[Change] = []
    if actual.size < expected.size:
        changes.append(Resize(file, actual.size, grows=False))
        expected.resize(actual.size)
    sectors_by_page: dict[int, list[int]] = defaultdict(list)
    for offset in actual.sectors_unlike(expected):
        sectors_by_page[offset // PAGE].append(offset)
    size = expected.size
    needs = last_growth(file)
    for offsets in sectors_by_page.values():
        stop = min(offsets[-1] + SECTOR, actual.size)
        changes.append(Write(file, offsets[0], stop, actual, needs=needs))
        size = max(size, stop)
    if actual.size > size:
        changes.append(Resize(file, actual.size, grows=True))
    return changes


def _lost_bytes(write: Write, mishap: Mishap) -> range:
    if mishap is Mishap.SIZE_ONLY:
        return range(write.start, write.stop)
    sectors = range(write.start, write.stop, SECTOR)
    index = {Mishap.FIRST_SECTOR_LOST: 0, Mishap.MIDDLE_SECTOR_LOST: len(sectors) // 2}.get(mishap, -1)
    return range(sectors[index], min(sectors[index] + SECTOR, write.stop))


def _torn(file: Inode, new: Content) -> Content:
    """The file if only the first half of what changed had reached the disk.

    An append can end at any byte. Any other change is cut between two sectors. A resizing is never cut in half.
    """
    old = file.content
    was_enlarged = new.size > old.size and any(isinstance(each, Resize) and each.grows for each in file.unflushed)
    torn = new.copy()
    torn.resize(min(old.size, new.size))
    if torn == old and not was_enlarged:
        new.resize((old.size + new.size) // 2)
        return new
    changed = [offset for offset in new.sectors_unlike(old) if offset < new.size]
    edge = changed[len(changed) // 2] if changed else 0
    torn = old.copy()
    torn.overwrite(new, 0, edge)
    torn.size = new.size if was_enlarged else max(old.size, edge)
    return torn


def _from_both_ends(count: int) -> list[int]:
    """The numbers below `count`: two from the start, then one from the end, and so on."""
    numbers = range(count)
    interleaved = chain.from_iterable(zip_longest(numbers[::2], numbers[1::2], reversed(numbers), fillvalue=0))
    return list(dict.fromkeys(interleaved))
