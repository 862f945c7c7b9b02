"""What a run did not check, and why. The reason decides what the verdict may claim."""

from collections.abc import Collection
from enum import Enum, auto
from typing import NamedTuple


class Reason(Enum):
    INAPPLICABLE = auto()
    """The target makes no promise that this would test. The verdict does not mention it."""
    UNWANTED = auto()
    """The user left it out, with `--phase` or `--skip`."""
    OUT_OF_TIME = auto()
    """The budget ran out."""
    REDUCED = auto()
    """It ran in a weaker form, or only in part."""
    ABANDONED = auto()
    """Its search stopped at a failure or an error, so the clauses that it tests have not passed."""
    IMPOSSIBLE = auto()
    """It tests a promise of the target, and cannot run here. The run is inconclusive."""


class Gap(NamedTuple):
    reason: Reason
    why: str
    phase: str = ""
    """The phase that it belongs to, as `--skip` names it."""


def inapplicable(why: str) -> Gap:
    return Gap(Reason.INAPPLICABLE, why)


class Selection(NamedTuple):
    """The phases that the user asked for."""

    only: Collection[str] = ()
    skipped: Collection[str] = ()

    def gap(self, phase: str) -> Gap | None:
        """None if the phase is wanted."""
        if phase in self.skipped:
            return Gap(Reason.UNWANTED, "--skip leaves it out", phase)
        if self.only and phase not in self.only:
            return Gap(Reason.UNWANTED, "--phase leaves it out", phase)
        return None


EVERY_PHASE = Selection()
