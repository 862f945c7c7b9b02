"""The parts of a search that were skipped or cut short, in the words of every command that searches."""

from collections.abc import Sequence

from leaseproof.verdict import ENDED_EARLY
from leaseproof_fuzz.bench import MOST_STOPS
from leaseproof_fuzz.examiner import Examiner
from leaseproof_spec.trace import Trace

NO_TIME = "the budget ran out"
LONG_CASE = "the long case"
PHASES = {
    "saved": "the saved failures",
    "fixed": "the fixed pass",
    "tour": "the tour",
    "walker": "the walker",
    "hypothesis": "the state machine",
}


def why_stopped(examiner: Examiner) -> str:
    if examiner.stops >= MOST_STOPS:
        return "too many calls hung or killed the process"
    return "--fail-fast stopped at a violation" if examiner.done else ENDED_EARLY


def left_to_check(examiner: Examiner) -> dict[str, str]:
    """For `fuzz` and `diff`."""
    parts = ["kills", "races"] if examiner.model.sharing else []
    if examiner.kit.long_case:
        parts.append(LONG_CASE)
    return dict.fromkeys(parts, "left to `leaseproof check`")


def unsuited(examiner: Examiner, saved: Sequence[Trace]) -> dict[str, str]:
    count = sum(trace.contract == examiner.kit.name and not examiner.suits(trace) for trace in saved)
    return {f"{count:,} of the saved traces": "this target cannot run them; `replay` says why"} if count else {}
