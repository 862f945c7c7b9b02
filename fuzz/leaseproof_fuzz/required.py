"""How much of the required set of faults has been run, for each kind of fault and each operation."""

from collections import defaultdict
from dataclasses import dataclass, field


@dataclass
class Count:
    done: int = 0
    required: int = 0
    why_not: str = ""
    """Why none is required, or why some are not done."""


@dataclass
class RequiredSet:
    counts: defaultdict[str, defaultdict[str, Count]] = field(default_factory=lambda: defaultdict(_by_operation))
    """By the name of the fault's phase, and then by operation."""
    seconds_left: float | None = None
    """An estimate, while the set is being run."""

    def total(self, phase: str | None = None) -> Count:
        counts = [each for name, row in self.counts.items() if phase in (None, name) for each in row.values()]
        return Count(sum(each.done for each in counts), sum(each.required for each in counts))


def _by_operation() -> defaultdict[str, Count]:
    return defaultdict(Count)
