"""The minimiser's extra passes for a trace with faults: fewer faults, milder ones, and a pause in place of chance."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from leaseproof_engines.oracle.histories import UndecidedError
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.faults.judging import FaultChecker, is_left_to_chance, is_unused, shorter
from leaseproof_fuzz.faults.scheduler import FaultRun, Timeouts
from leaseproof_fuzz.minimiser import Minimiser
from leaseproof_fuzz.shrink import SHORT, Calls, without
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Call, Fault
from leaseproof_spec.core.faults import KILL, OLD, PAUSE, POWER_CUTS, TEARING, groups, is_scheduled
from leaseproof_spec.core.terms import UndefinedUseError

_SECONDS_FOR_VALUES = 0.5
"""Each try may cost a new process, and the values in a workload are plain already."""
_TRIES = 2
"""How often a candidate is run if chance decides its race."""
_MOST_PAUSE_POINTS = 30
_WHILE_SHRINKING = Timeouts(timeout=0.7, recovery=0.4, pause_factor=2)
_NO_VERDICT = (UndecidedError, UndefinedUseError, TargetError)


def minimise_with_faults(
    checker: FaultChecker, found: Failure, plain_words: Mapping[int, tuple[str, ...]]
) -> tuple[Failure | None, tuple[Failure, FaultRun] | None]:
    """The minimised failure, if it repeats, and any violation that turned up while a caution was being minimised."""
    replayer = _FaultReplayer(checker, found)
    passes = (
        partial(_thin_bursts, replayer),
        partial(_end_at_culprit, replayer),
        _weaken_faults,
        _delete_calls,
        _weaken_faults,
        partial(_pin_race, replayer),
        _simplify_values,
    )
    minimal = Minimiser(found, replayer, plain_words).run(passes)
    return minimal, replayer.other_violation


class _FaultReplayer:
    def __init__(self, checker: FaultChecker, found: Failure) -> None:
        self._checker, self._found, self.latest = checker, found, found
        self._cautions = found.model.contract.terms.cautions
        self._timeouts = checker.timeouts._replace(pause_factor=2)
        if found.is_stuck or found.clause in self._cautions:
            self._timeouts = shorter(self._timeouts, _WHILE_SHRINKING)
        self.tries = _TRIES
        self.other_violation: tuple[Failure, FaultRun] | None = None

    def play(self, calls: Calls) -> tuple[FaultRun, list[Failure]]:
        return self._checker.play(calls, self._timeouts)

    def attempt(self, calls: Calls) -> Calls | None:
        if not is_scheduled(calls):
            return None
        depends_on_chance = any(map(is_left_to_chance, calls)) and not any(call.fault for call in calls)
        for _ in range(self.tries if depends_on_chance else 1):
            with suppress(*_NO_VERDICT):
                run, failures = self.play(calls)
                if same := self._same_failure(failures):
                    self.latest = same
                    return tuple(same.trace)
                # A store may only seem stuck here, since it is given little time.
                wrong = [each for each in failures if not (each.is_caution or each.is_stuck)]
                if wrong and self._found.is_caution:
                    self.other_violation = wrong[0], run
        return None

    def confirm(self, calls: Calls, *, is_minimal: bool) -> Failure | None:
        self._checker.scheduler.restart()
        with suppress(*_NO_VERDICT):
            confirmed = self._stuck_in_the_same_way(calls) or self._same_failure(self._checker.repeat(calls)[1])
            if confirmed and confirmed.is_stuck:
                return replace(confirmed, trace=confirmed.trace[: _steps_to_culprit(confirmed)])
            return confirmed
        return None

    def _stuck_in_the_same_way(self, calls: Calls) -> Failure | None:
        again = self._checker.stuck_again(calls, self._found)
        return again and self._same_failure(again[1])

    def _same_failure(self, failures: Iterable[Failure]) -> Failure | None:
        """With fewer faults the clause may change. A caution may turn into a violation, but never the reverse."""
        if self._found.clause in self._cautions:
            return next((each for each in failures if each.clause is self._found.clause), None)
        for failure in failures:
            is_milder = failure.is_caution and not self.latest.is_caution
            if failure.clause not in self._cautions and failure.is_stuck == self._found.is_stuck and not is_milder:
                return failure
        return None


# The passes, in the order in which they run.


def _thin_bursts(replayer: _FaultReplayer, minimiser: Minimiser) -> None:
    """A failing history with many calls at once is slow to judge, so the smallest bursts are tried first."""
    calls = minimiser.shrinker.best
    burst = max(groups(calls), key=len)
    replayer.tries = 3 * _TRIES
    for size in (2, 3, 4, 6):
        if size < len(burst) - 1 and minimiser.shrinker.keeps_failing(without(calls, burst[size:])):
            break
    replayer.tries = _TRIES


def _end_at_culprit(replayer: _FaultReplayer, minimiser: Minimiser) -> None:
    """This can remove much of the trace at once, so a race gets more tries than usual."""
    replayer.tries = 3 * _TRIES
    minimiser.shrinker.keeps_failing(tuple(replayer.latest.trace[: _steps_to_culprit(replayer.latest)]))
    replayer.tries = _TRIES


def _weaken_faults(minimiser: Minimiser) -> None:
    while any(map(minimiser.shrinker.keeps_failing, _weaker_traces(minimiser.shrinker.best))):
        pass


def _delete_calls(minimiser: Minimiser) -> None:
    minimiser.shrinker.delete_calls()


def _pin_race(replayer: _FaultReplayer, minimiser: Minimiser) -> None:
    """A race that was met by chance repeats more surely with a pause."""
    calls = minimiser.shrinker.best
    races = [group for group in groups(calls) if len({calls[step].by for step in group}) == len(group) > 1]
    if not races or any(call.fault for call in calls):
        return
    with suppress(*_NO_VERDICT):
        first = races[-1][0]
        run, _ = replayer.play(calls)
        for point in run.points.get(first, [])[:_MOST_PAUSE_POINTS]:
            paused = calls[first]._replace(fault=Fault(PAUSE, point.name, point.nth))
            if minimiser.shrinker.keeps_failing((*calls[:first], paused, *calls[first + 1 :])):
                return


def _simplify_values(minimiser: Minimiser) -> None:
    minimiser.finish_within(_SECONDS_FOR_VALUES)
    minimiser.shrink()


def _weaker_traces(calls: Calls) -> Iterator[Calls]:
    """Each has one process, fault or overlap fewer, or a milder fault."""
    for name in dict.fromkeys(call.by for call in calls if call.by not in ("P", OLD)):
        yield tuple(call._replace(by="P") if call.by == name else call for call in calls)
    for index in range(len(calls)):
        for weaker in _weaker_steps(calls, index):
            yield (*calls[:index], weaker, *calls[index + 1 :])


def _weaker_steps(calls: Calls, index: int) -> Iterator[Call]:
    call = calls[index]
    if fault := call.fault:
        next_overlaps = index + 1 < len(calls) and calls[index + 1].overlap is not None
        if not (fault.kind == PAUSE and next_overlaps):  # such a pause is what makes its race repeat
            yield call._replace(fault=None)
        if fault.kind in POWER_CUTS:
            for kind in (KILL, *POWER_CUTS[: POWER_CUTS.index(fault.kind)]):
                if not (kind == TEARING and is_unused(calls, index)):  # that would turn a caution into a violation
                    yield call._replace(fault=Fault(kind, fault.at, fault.nth))
        if fault.lasting:
            yield call._replace(fault=fault._replace(lasting=False))
    if call.overlap is not None and len(calls) <= SHORT:
        yield call._replace(overlap=None)


def _steps_to_culprit(failure: Failure) -> int:
    """How many steps it takes to get to the culprit, and to all that overlaps it."""
    if failure.culprit.end < math.inf:
        for group in groups(failure.trace):
            if failure.culprit.step in group:
                return group.stop
    return len(failure.trace)
