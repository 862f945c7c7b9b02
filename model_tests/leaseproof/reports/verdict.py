"""What every command's report has: a verdict, the common part of its JSON, and a place to save evidence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import Any

from leaseproof_fuzz import corpus
from leaseproof_fuzz.target import Origin, Target


class Verdict(IntEnum):
    """The values are the exit statuses."""

    holds = 0
    violated = 1
    error = 2
    inconclusive = 3


@dataclass(kw_only=True)
class BaseReport(ABC):
    """A command fills in its report as it runs, so that there is one to show however the run ends."""

    seconds: float = 0
    cautions: list[str] = field(default_factory=list)
    error: str | None = None
    interrupted: bool = False
    changed_by: tuple[str, ...] = ()
    """The names given with `--variant`. The run used the contract as these change it."""
    specs: Sequence[str] = ()
    """The files given with `--spec`."""
    is_vacuous: bool = False
    """Whether some variant changed nothing, so that a pass would say nothing about it."""
    origins: dict[str, list[Origin]] = field(default_factory=dict)
    """For each contract, the exports that were checked and the files that define them."""
    emitted_test: str | None = None
    """The test that `replay --emit` prints in place of the report. The exit status is then 0."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Whole contracts and files that were not checked, each with the reason."""

    @property
    @abstractmethod
    def is_violated(self) -> bool: ...

    @property
    @abstractmethod
    def is_conclusive(self) -> bool: ...

    @abstractmethod
    def details(self) -> dict[str, Any]:
        """The rest of the JSON, with `violations` first."""

    @property
    def verdict(self) -> Verdict:
        if self.is_violated:
            return Verdict.violated
        if self.error:
            return Verdict.error
        if self.interrupted or self.is_vacuous or not self.is_conclusive:
            return Verdict.inconclusive
        return Verdict.holds

    @property
    def not_checked(self) -> dict[str, str]:
        """What was not checked, and why. What was left out within one contract is in that contract's `Coverage`."""
        return self.skipped

    def record_target(self, target: Target, side: str = "") -> None:
        """Record which exports of a target were checked, and its warnings. In a comparison, `side` is "A" or "B"."""
        self.origins |= {f"{name} in {side}" if side else name: found for name, found in target.origins.items()}
        self.cautions += [f"{side}: {remark}" if side else remark for remark in dict.fromkeys(target.remarks)]

    def save(self, folder: Path, name: str, text: str, suffix: str) -> Path | None:
        """Save evidence, or return None. The file's name has a hash of the text, so the same failure is kept once."""
        try:
            return corpus.save(folder, name, text, suffix)
        except OSError as error:
            self.cautions.append(f"The failure could not be saved in {folder}: {error.strerror}.")
            return None

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 1,
            "verdict": self.verdict.name,
            **self.details(),
            **({"variants": self.changed_by} if self.changed_by else {}),
            "checked": {name: [origin._asdict() for origin in found] for name, found in self.origins.items()},
            "notChecked": self.not_checked,
            "seconds": round(self.seconds, 2),
            "error": self.error,
            "interrupted": self.interrupted,
            "cautions": self.cautions,
        }
