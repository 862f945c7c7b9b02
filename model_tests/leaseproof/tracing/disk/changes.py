"""What has reached the disk, inode by inode, and the changes that have not been flushed yet."""

import os
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from leaseproof.tracing.disk.content import PAGE, Content
from leaseproof.tracing.disk.image import Attributes


@dataclass(eq=False)
class Inode:
    """A file, a folder, a symlink or a special file, whatever its names are."""

    status: os.stat_result
    """As it was last seen."""
    target: str = ""
    """What a symlink points at."""

    # What is on the disk for certain.
    content: Content = field(default_factory=Content)
    names: dict[str, "Inode"] = field(default_factory=dict)
    attributes: Attributes = ()
    has_flushed_name: bool = False

    # What the store sees.
    seen_size: int = 0
    seen_names: dict[str, "Inode"] = field(default_factory=dict)
    named_by: "NameChange | None" = None
    """The change that gave it its latest name."""
    has_been_in_folder: bool = False

    unflushed: list["Change"] = field(default_factory=list)
    """The changes to its bytes, or to the names in it, from the oldest."""
    dropped: dict[int, bytes] = field(default_factory=dict)
    """The pages that a failed flush has marked as clean without writing them, as reads still see them."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.status.st_mode)

    def writable_part(self, seen: Content) -> Content:
        """What a flush would put on the disk, when reads see these bytes. It skips the dropped pages."""
        content = seen.copy()
        for number, data in self.dropped.items():
            if seen.page(number) == data:
                content.set_page(number, self.content.page(number)[: max(seen.size - number * PAGE, 0)])
        return content


@dataclass(eq=False)
class Change:
    inode: Inode
    """The file that it changes. For a change of names, one of the folders."""
    needs: list["Change"] = field(default_factory=list, kw_only=True)
    """The earlier changes without which it cannot reach the disk."""


@dataclass(eq=False)
class Write(Change):
    """The sectors that one write touched, as they were just after it.

    So it carries the bytes of earlier writes to those sectors, as the kernel's copy of them does.
    """

    start: int
    stop: int
    data: Content

    def apply(self, content: Content, lost: range = range(0)) -> None:
        """The file grows to the end of the write even if the bytes in `lost` do not arrive."""
        content.size = max(content.size, self.stop)
        if lost:
            content.overwrite(self.data, self.start, lost.start)
            content.overwrite(self.data, lost.stop, self.stop)
        else:
            content.overwrite(self.data, self.start, self.stop)


@dataclass(eq=False)
class Resize(Change):
    size: int
    grows: bool


@dataclass(eq=False)
class AttributeChange(Change):
    attributes: Attributes


class Binding(NamedTuple):
    """What one name in a folder leads to, before and after a change."""

    folder: Inode
    name: str
    before: Inode | None
    after: Inode | None

    def apply(self, names: dict[str, Inode]) -> None:
        if self.after:
            names[self.name] = self.after
        else:
            names.pop(self.name, None)


@dataclass(eq=False)
class NameChange(Change):
    """It reaches the disk wholly or not at all. A rename has two bindings."""

    bindings: list[Binding]
    follows: list[Change] = field(default_factory=list)
    """The last change before it to each of its names. To flush this one flushes those."""


def name_change(bindings: list[Binding]) -> NameChange:
    """Names reach the disk in any order, short of those in which a file would vanish that nobody has removed."""
    change = NameChange(bindings[0].folder, bindings)
    arrivals = [binding.after for binding in bindings]
    for binding in bindings:
        history = _history_of(binding)
        change.follows += [earlier for earlier, _ in history[-1:]]
        if binding.before is None:
            # To take a free name needs whatever freed it. A temporary file that had it meanwhile does not matter.
            history = [(earlier, old) for earlier, old in history if old.before and _must_not_vanish(old.before)]
        change.needs += [earlier for earlier, _ in history[-1:]]
        if binding.before and binding.before.is_folder and binding.before not in arrivals:
            change.needs += binding.before.unflushed  # only an empty folder can be removed
        if binding.after and binding.after.has_flushed_name and len(bindings) > 1:
            change.needs += _changes_that_lead_to(binding.folder, but_not_to=bindings)
    return change


def _history_of(binding: Binding) -> list[tuple[NameChange, Binding]]:
    """The unflushed changes to the same name, from the oldest."""
    return [
        (change, earlier)
        for change in binding.folder.unflushed
        if isinstance(change, NameChange)
        for earlier in change.bindings
        if earlier.name == binding.name and earlier.folder is binding.folder
    ]


def _must_not_vanish(inode: Inode) -> bool:
    return inode.has_flushed_name or inode.is_folder


def _changes_that_lead_to(folder: Inode, but_not_to: list[Binding]) -> list[Change]:
    """The changes that named the folder to which a file is moved, and its parents, up to the one it comes from."""
    source_and_parents = {
        parent for binding in but_not_to if binding.folder is not folder for parent in _with_parents(binding.folder)
    }
    if not source_and_parents:  # it stays in the same folder
        return []
    return [each.named_by for each in _with_parents(folder) if each.named_by and each not in source_and_parents]


def _with_parents(folder: Inode) -> list[Inode]:
    found = [folder]
    while change := found[-1].named_by:
        parent = next(binding.folder for binding in change.bindings if binding.after is found[-1])
        if parent in found:
            break
        found.append(parent)
    return found


def with_all(changes: Iterable[Change], neighbours: Callable[[Change], Iterable[Change]]) -> set[Change]:
    """These changes, their neighbours, the neighbours of those, and so on."""
    found: set[Change] = set()
    pending = list(changes)
    while pending:
        change = pending.pop()
        if change not in found:
            found.add(change)
            pending += neighbours(change)
    return found
