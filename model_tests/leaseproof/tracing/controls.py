"""Control runs. When a call fails before any fault has struck, they tell whether the store or our tracer is to blame.

The tracer is blamed only if the steps, made one at a time, fail every time with it and never without it. Less would
excuse real bugs: a flaky store passes now and then, and a race that tracing makes likely is still the store's race.
"""

import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from leaseproof.tracing.processes import StartError
from leaseproof.tracing.wording import TRACER_ADVICE
from leaseproof_fuzz.faults.scheduler import FaultRun
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Call, Invocation, Raised, Stopped
from leaseproof_spec.core.faults import RESTART, groups

_ROUNDS = 3
_CAUSES = {
    r"sudo|setuid|privilege|permi|EPERM|EACCES": (
        "a traced process runs with no_new_privs, so a setuid helper such as sudo or fusermount gains no rights"
    ),
    r"uring|ENOSYS|not implemented": "a traced process is refused io_uring",
    r"no answer within": "tracing slows each system call, so the call may need a longer --timeout",
    r"EBUSY|resource busy|seccomp": "a traced process cannot install a seccomp listener of its own",
}
"""How tracing can break a store, keyed by a pattern that the error's text would match."""


class Playback(NamedTuple):
    """The result of playing a trace once."""

    run: FaultRun
    before_faults: Sequence[Invocation]
    """The calls that were answered before any fault, other than a pause, had struck."""
    was_interrupted: bool
    """Whether a signal interrupted a system call that was waiting for the tracer."""
    start_error: StartError | None = None

    def has_failed(self, explains: Callable[[FaultRun], bool]) -> bool:
        """`explains` says whether the spec permits a run."""
        return bool(self.start_error or self.run.stuck) or not explains(self.run)


class PlayControl(Protocol):
    def __call__(self, steps: Sequence[Call], *, is_traced: bool) -> Playback:
        """Plays the steps in fresh processes."""


class Controls:
    def __init__(self) -> None:
        self._not_caused_by_tracer: set[frozenset[tuple[str, object]]] = set()
        """The failures that control runs have shown not to be the tracer's doing. Shrinking meets each many times."""

    def raise_if_caused_by_tracer(
        self, calls: Sequence[Call], played: Playback, play: PlayControl, explains: Callable[[FaultRun], bool]
    ) -> None:
        """Raises `TargetError` if a call threw, hung or died before any fault, and does so only when it is traced."""
        failed = _failed_calls(played)
        symptom = frozenset(map(_symptom, failed))
        if symptom in self._not_caused_by_tracer or not _fails_before_faults(played, explains):
            return
        if _fails_only_when_traced(_steps_until(calls, failed), play, explains):
            raise TargetError(_explanation(played, failed))
        if failed and not played.run.is_tainted:
            self._not_caused_by_tracer.add(symptom)


def _failed_calls(played: Playback) -> list[Invocation]:
    """The calls that threw, hung or died before any fault. The contract may demand that some of them throw."""
    return [op for op in played.before_faults if isinstance(op.outcome, Raised | Stopped) and op.end < math.inf]


def _symptom(op: Invocation) -> tuple[str, object]:
    return op.call.op, op.outcome.gist if isinstance(op.outcome, Raised) else op.outcome


def _fails_before_faults(played: Playback, explains: Callable[[FaultRun], bool]) -> bool:
    failed = _failed_calls(played)
    if played.start_error or played.run.stuck in failed:
        return True
    return bool(failed) and not explains(FaultRun(list(played.before_faults)))


def _steps_until(calls: Sequence[Call], failed: Sequence[Invocation]) -> list[Call]:
    """The steps up to the last that failed, and those that overlap it, without their faults."""
    last = max((op.step or 0 for op in failed), default=len(calls))
    end = next((group.stop for group in groups(calls) if last in group), len(calls))
    return [call._replace(fault=None) for call in calls[:end] if call.op != RESTART]


def _fails_only_when_traced(steps: Sequence[Call], play: PlayControl, explains: Callable[[FaultRun], bool]) -> bool:
    one_at_a_time = [call._replace(overlap=None) for call in steps]
    for _ in range(_ROUNDS):
        if _fails_before_faults(play(steps, is_traced=False), explains):
            return False
        if one_at_a_time != steps and _fails_before_faults(play(one_at_a_time, is_traced=False), explains):
            return False
        if not _fails_before_faults(play(one_at_a_time, is_traced=True), explains):
            return False
    return True


def _explanation(played: Playback, failed: Sequence[Invocation]) -> str:
    what = str(played.start_error)
    for op in failed[-1:]:
        if isinstance(op.outcome, Raised):
            what = f"{op.call.op} threw {op.outcome.message}"
        elif isinstance(op.outcome, Stopped):
            what = f"{op.call.op} did not return: {op.outcome.detail}"
    likely = [cause for pattern, cause in _CAUSES.items() if re.search(pattern, what, re.IGNORECASE)]
    causes = f"The likely cause is that {likely[0]}" if likely else f"Possible causes: {'; '.join(_CAUSES.values())}"
    return (
        "it fails only while leaseproof traces its system calls, and with no fault injected, so this is no violation: "
        f"{what}\n{causes}. {TRACER_ADVICE}"
    )
