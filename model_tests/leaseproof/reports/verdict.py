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
class Ruling(ABC):
    seconds: float = 0
    cautions: list[str] = field(default_factory=list)
    error: str | None = None
    interrupted: bool = False
    changed_by: tuple[str, ...] = ()
    """The variants of the contract that served as the oracle."""
    specs: Sequence[str] = ()
    is_vacuous: bool = False
    """Some of those changed nothing."""
    origins: dict[str, list[Origin]] = field(default_factory=dict)
    """What was checked for each contract."""
    product: str | None = None
    """What the command was asked to print in place of its report. The status is then 0."""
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
        return (
            Verdict.holds if self.is_conclusive and not (self.interrupted or self.is_vacuous) else Verdict.inconclusive
        )

    @property
    def not_checked(self) -> dict[str, str]:
        """Beyond what each contract's coverage says."""
        return self.skipped

    def hear(self, target: Target, side: str = "") -> None:
        """Take in what a target has shown of itself. `side` tells two targets apart."""
        self.origins |= {f"{name} in {side}" if side else name: found for name, found in target.origins.items()}
        self.cautions += [f"{side}: {remark}" if side else remark for remark in dict.fromkeys(target.remarks)]

    def save(self, folder: Path, name: str, text: str, suffix: str) -> Path | None:
        """The name comes from the content, so the same failure is kept once."""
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
