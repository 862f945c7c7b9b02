"""A source of choices: a seed's, or Hypothesis's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import floor
from random import Random
from typing import TypeVar

T = TypeVar("T")


class Draw:
    """`below(n)` gives a number from 0 to n - 1."""

    def __init__(self, below: Callable[[int], int]) -> None:
        self.below = below

    @staticmethod
    def seeded(seed: int | str) -> Draw:
        return _Seeded(seed)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def one_in(self, n: int) -> bool:
        return self.below(n) == n - 1

    def fork(self) -> Draw:
        """Any number of choices for the price of one, as Hypothesis allows an example only so many."""
        return Draw.seeded(self.below(2**32))


class _Seeded(Draw):
    def __init__(self, seed: int | str) -> None:
        # The one method whose output Python keeps the same between versions.
        random = self._random = Random(seed).random
        super().__init__(lambda n: floor(random() * n))

    def pick(self, options: Sequence[T]) -> T:
        return options[floor(self._random() * len(options))]

    def one_in(self, n: int) -> bool:
        return self._random() * n >= n - 1
