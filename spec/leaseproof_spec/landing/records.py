"""The landing contract's records and interfaces, as a Python backend sees them."""

from collections.abc import Callable, Sequence
from typing import Any, Final, Generic, Literal, NotRequired, Protocol, TypeAlias, TypedDict, TypeVar

Op = TypeVar("Op")
Evidence = TypeVar("Evidence")
Account = TypeVar("Account")

MAX_LANDING_ADMISSION_ROUNDS: Final = 4


class PatchLanding(TypedDict):
    id: str
    scope: str
    slug: str


SLOW_LANDING: Final = {"id": "slow", "scope": "s", "slug": "slow"}
"""What a slow `admit` is asked about."""

AdmitLandings: TypeAlias = Callable[[Sequence[PatchLanding]], object]
"""It admits by returning, and rejects by raising."""


class PatchShare(TypedDict, Generic[Account]):
    opsEnd: int
    evidenceEnd: int
    landed: NotRequired[Account]


class LandingCut(TypedDict, Generic[Op, Evidence, Account]):
    ops: list[Op]
    evidence: list[Evidence]
    account: Account


class NotePatch(PatchLanding):
    op: Literal["add", "update", "delete"]
    text: NotRequired[str]
    baseRev: NotRequired[str]


class PatchReport(TypedDict):
    applied: list[Any]
    conflicts: list[Any]


class Note(PatchLanding):
    text: str
    rev: str


class PatchApplier(Protocol):
    def apply_patches(self, patches: Sequence[NotePatch]) -> PatchReport: ...


class NoteStore(Protocol):
    def apply_patches(self, patches: Sequence[NotePatch], *, admit: AdmitLandings | None = None) -> PatchReport: ...
    def list_notes(self) -> list[Note]: ...
