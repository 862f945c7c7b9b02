"""The table `directory`, which lists the boxes of an SQL mailbox so that a lost box cannot pass for an unused one.

A checksum can show that a row is intact, but not that a row is missing. So each entry also names the next entry in
sorted order. If the entry for "a" says that "c" comes next, that one row proves that there is no box "b". A first entry
with an empty name is always there.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from leaseproof_reference.formats import StoredDataError, checksum

Query: TypeAlias = Callable[[str, Sequence[object]], list[Any]]
"""Runs one statement, with `?` for each parameter, and returns its rows."""

_START, _END = b"", b"\xff"
"""These sort before and after every box's name."""
_ENTRIES = "SELECT name, next_name, checksum FROM directory"


def box_name(scope: bytes, handle: bytes) -> bytes:
    """The scope's length comes first, so that the boxes of a scope sort together."""
    return len(scope).to_bytes(2) + scope + handle


class Directory:
    """Whoever changes it must be the only one to do so until their transaction ends."""

    def __init__(self, query: Query) -> None:
        self._query = query

    def create(self, names: Iterable[bytes]) -> None:
        for name, next_name in pairwise([_START, *sorted(names), _END]):
            self._insert(name, next_name)

    def has(self, name: bytes) -> bool:
        _, next_name = self._entry_before(name)
        return next_name == name

    def add(self, name: bytes) -> None:
        previous, next_name = self._entry_before(name)
        self._insert(name, next_name)
        self._link(previous, name)

    def remove(self, name: bytes) -> None:
        previous, _ = self._entry_before(name)
        rows = self._query("DELETE FROM directory WHERE name = ? RETURNING name, next_name, checksum", [name])
        found, next_name = _only_entry(rows)
        if found != name:
            raise _damaged()
        self._link(previous, next_name)

    def handles(self, scope: bytes) -> list[bytes]:
        """The handle of every box in the scope."""
        prefix = box_name(scope, b"")
        # A handle is UTF-8, or 0xff and a hash of 32 bytes, so this sorts after them all.
        limit = prefix + b"\xff" * 34
        _, expected = self._entry_before(prefix)
        handles = []
        for row in self._query(f"{_ENTRIES} WHERE name >= ? AND name < ? ORDER BY name", [prefix, limit]):
            name, next_name = _only_entry([row])
            if name != expected or not name.startswith(prefix):
                raise _damaged()
            handles.append(name.removeprefix(prefix))
            expected = next_name
        if expected < limit:
            raise _damaged()
        return handles

    def _entry_before(self, name: bytes) -> tuple[bytes, bytes]:
        rows = self._query(f"{_ENTRIES} WHERE name < ? ORDER BY name DESC LIMIT 1", [name])
        previous, next_name = _only_entry(rows)
        if not previous < name <= next_name:
            raise _damaged()
        return previous, next_name

    def _insert(self, name: bytes, next_name: bytes) -> None:
        self._query("INSERT INTO directory VALUES (?, ?, ?)", [name, next_name, checksum(name, next_name)])

    def _link(self, name: bytes, next_name: bytes) -> None:
        self._query(
            "UPDATE directory SET next_name = ?, checksum = ? WHERE name = ?",
            [next_name, checksum(name, next_name), name],
        )


def _only_entry(rows: list[Any]) -> tuple[bytes, bytes]:
    match rows:
        case [(bytes(name), bytes(next_name), stored)] if stored == checksum(name, next_name):
            return name, next_name
    raise _damaged()


def _damaged() -> StoredDataError:
    return StoredDataError("the mailbox's table `directory` is damaged: an entry is missing or has been changed")
