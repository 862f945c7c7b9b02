"""The helpers with which a note store asks permission before it writes.

A "landing" is a file that a patch would write or remove. A store plans a batch, asks the caller's `admit` about the
landings, plans again in case another writer has taken a name meanwhile, and then commits one landing at a time.
"""

import inspect
import json
from collections.abc import Callable, Sequence, Set
from typing import TypeVar

from leaseproof_spec.landing.records import (
    MAX_LANDING_ADMISSION_ROUNDS,
    Account,
    AdmitLandings,
    Evidence,
    LandingCut,
    NotePatch,
    Op,
    PatchApplier,
    PatchLanding,
    PatchReport,
    PatchShare,
)

T = TypeVar("T")


class LandingsNeedAdmission(Exception):
    """A plan raises this, before it writes, to have `admitting_landings` ask about these landings."""

    def __init__(self, landings: Sequence[PatchLanding]) -> None:
        super().__init__(landings)
        self.landings = list(landings)


class LandingsKeepMovingError(RuntimeError):
    """Other writers took each name as it was admitted. Nothing was written, and the batch can be tried again."""


def _key(landing: PatchLanding) -> str:
    return json.dumps([landing["id"], landing["scope"], landing["slug"]])


def require_landings_admitted(admitted: Set[str], landings: Sequence[PatchLanding]) -> None:
    if lacking := [landing for landing in landings if _key(landing) not in admitted]:
        raise LandingsNeedAdmission(lacking)


def admitting_landings(admit: AdmitLandings | None, run: Callable[[Set[str] | None], T]) -> T:
    """Call `run` with the landings admitted so far, and ask `admit` about more, until it returns."""
    if admit is None:
        return run(None)
    admitted: frozenset[str] = frozenset()
    for rounds_left in range(MAX_LANDING_ADMISSION_ROUNDS, -1, -1):
        try:
            return run(admitted)
        except LandingsNeedAdmission as need:
            landings = need.landings
        if rounds_left:
            admitted |= set(map(_key, landings))  # before `admit` can change the list
            if inspect.isawaitable(admit(landings)):
                raise TypeError("admit must be a plain function: a coroutine's rejection would go unheard")
    raise LandingsKeepMovingError(f"the landings were still moving after {MAX_LANDING_ADMISSION_ROUNDS} rounds")


def cut_per_landing(
    ops: Sequence[Op], evidence: Sequence[Evidence], shares: Sequence[PatchShare[Account]], final_account: Account
) -> list[LandingCut[Op, Evidence, Account]]:
    """Split a planned batch into one commit for each patch that landed. The last commit takes all that is left."""
    cuts: list[LandingCut[Op, Evidence, Account]] = []
    ops_from = evidence_from = 0
    for share in [share for share in shares if "landed" in share][:-1]:
        ops_to, evidence_to = share["opsEnd"], share["evidenceEnd"]
        cuts.append(
            {
                "ops": list(ops[ops_from:ops_to]),
                "evidence": list(evidence[evidence_from:evidence_to]),
                "account": share["landed"],
            }
        )
        ops_from, evidence_from = ops_to, evidence_to
    return [*cuts, {"ops": list(ops[ops_from:]), "evidence": list(evidence[evidence_from:]), "account": final_account}]


def apply_each_alone(backend: PatchApplier, patches: Sequence[NotePatch], before: Callable[[], object]) -> PatchReport:
    """Apply each patch as a batch of its own, calling `before` ahead of each, and merge the reports."""
    merged: PatchReport = {"applied": [], "conflicts": []}
    for patch in patches:
        before()
        report = backend.apply_patches([patch])
        merged["applied"] += report["applied"]
        merged["conflicts"] += report["conflicts"]
    return merged
