"""Which steps of a trace a report shows. A run of like steps becomes one row."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

_NUMBER = re.compile(r"[0-9]{1,20}")
_SHORTEST_RUN = 4

Cells = tuple[str, ...]


class Steps(NamedTuple):
    span: range
    cells: Cells
    """Empty for steps that are left out."""

    @property
    def label(self) -> str:
        return str(self.span.stop) if len(self.span) == 1 else f"{self.span.start + 1}-{self.span.stop}"

    @property
    def note(self) -> str:
        if not self.cells:
            return f"... {len(self.span):,} more steps, in the saved trace ..."
        return f"  ({len(self.span):,} like steps)" if len(self.span) > 1 else ""


def shown_steps(steps: Sequence[Cells], most: int = 24) -> list[Steps]:
    """The last step is the one at fault, so it always has a row of its own."""
    rows = [*_folded(steps[:-1]), Steps(range(len(steps) - 1, len(steps)), steps[-1])]
    if len(rows) <= most:
        return rows
    head, tail = rows[: most // 4], rows[-(most // 2) :]
    return [*head, Steps(range(head[-1].span.stop, tail[0].span.start), ()), *tail]


def _folded(steps: Sequence[Cells]) -> Iterator[Steps]:
    done = start = 0
    for stride, pairs in groupby(pairwise(steps), lambda pair: _stride(*pair)):
        last = start + len(list(pairs))
        first, start = max(start, done), last
        if stride is not None and last - first + 1 >= _SHORTEST_RUN:
            yield from (Steps(range(at, at + 1), steps[at]) for at in range(done, first))
            yield Steps(range(first, last + 1), tuple(map(_ranged, steps[first], steps[last])))
            done = last + 1
    yield from (Steps(range(at, at + 1), steps[at]) for at in range(done, len(steps)))


def _stride(first: Cells, second: Cells) -> list[int] | None:
    """How far each number moves, if nothing else does. A run keeps one stride, so its row hides nothing."""
    one, other = "\n".join(first), "\n".join(second)
    if _NUMBER.split(one) != _NUMBER.split(other):
        return None
    return [int(b) - int(a) for a, b in zip(_NUMBER.findall(one), _NUMBER.findall(other), strict=True)]


def _ranged(first: str, last: str) -> str:
    ends = iter(_NUMBER.findall(last))
    return _NUMBER.sub(lambda start: end if (end := next(ends)) == start[0] else f"{start[0]}..{end}", first)
