"""A long run of messages. To the spec it is a tuple, but adding to it does not copy it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from leaseproof_spec.mailbox.spec import Batch

LONG = 256


class Backlog:
    __slots__ = ("_length", "_newer", "_older")

    def __init__(self, older: Backlog | Batch, newer: Batch = ()) -> None:
        self._older, self._newer, self._length = older, newer, len(older) + len(newer)

    def __add__(self, newer: Batch) -> Backlog:
        return Backlog(self, newer)

    def __len__(self) -> int:
        return self._length

    def _flat(self) -> Batch:
        runs, node = list[Batch](), self._older
        while isinstance(node, Backlog):
            runs.append(node._newer)
            node = node._older
        self._older, self._newer = node + tuple(each for run in [*runs[::-1], self._newer] for each in run), ()
        return self._older

    def __iter__(self) -> Iterator[Any]:
        return iter(self._flat())

    def __getitem__(self, index: Any) -> Any:
        return self._newer[-1] if index == -1 and self._newer else self._flat()[index]

    def __radd__(self, older: Batch) -> Batch:
        return older + self._flat()

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, Backlog | tuple) or len(self) != len(other):
            return False
        ours: Backlog | Batch = self
        while ours is not other:
            if not (isinstance(ours, Backlog) and isinstance(other, Backlog) and len(ours._newer) == len(other._newer)):
                return tuple(ours) == tuple(other)
            if ours._newer != other._newer:
                return False
            ours, other = ours._older, other._older
        return True

    def __hash__(self) -> int:
        """Not that of the equal tuple. At worst a search takes one state for two."""
        return hash((self._length, self[-1].seq))

    def __reduce__(self) -> tuple[object, ...]:
        return tuple, (self._flat(),)

    def __repr__(self) -> str:
        return f"{self._length:,} messages"
