"""Delta debugging: deleting chunks of a failing sequence, for as long as what is left still fails."""

import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

T = TypeVar("T")

LONG = 48
"""A sequence that stays longer than this fails because of its bulk, and trying each item alone would take too long."""


def reduce(
    items: Sequence[T],
    still_fails: Callable[[list[T]], Sequence[T] | None],
    *,
    kind: Callable[[T], Hashable] | None = None,
    deadline: float = math.inf,
) -> list[T]:
    """The fewest of the items, in their order, that were found to fail. At least one is left.

    `still_fails` gives None for a candidate that passes. Otherwise it gives the items that the failure needed: the
    whole candidate, or only its start if the failure came early.

    With `kind`, a long sequence is reduced sooner. Once a chunk has proved to be needed, other chunks are taken to be
    needed too if they and their neighbours are of the same kinds.
    """
    best = list(items)
    size = len(best) // 2
    while size:
        times_needed: Counter[Hashable] = Counter()
        start = 0
        while start < len(best):
            if time.monotonic() > deadline:
                return best
            pattern = tuple(map(kind, best[max(start - 1, 0) : start + size + 1])) if kind else None
            smaller = None
            if pattern is None or times_needed[pattern] < _tries_per_pattern(len(best)):
                candidate = best[:start] + best[start + size :]
                smaller = still_fails(candidate) if candidate else None
            if smaller is None:
                times_needed[pattern] += 1
                # Small chunks overlap, since a few items that can only go together may start anywhere.
                start += size if size > 4 else 1
            else:
                best = list(smaller)
        if size > 8 or len(best) > LONG:
            size //= 2
        else:
            size -= 1
    return best


def _tries_per_pattern(length: int) -> float:
    if length <= LONG:
        return math.inf
    return 3 if length < 2 * LONG else 1
