"""Making a failing trace with faults short and plain, and seeing whether it fails again."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from leaseproof_engines.oracle.histories import UndecidedError
from leaseproof_fuzz.domain import Domain
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.faults.judging import Judge, is_left_to_chance
from leaseproof_fuzz.faults.scheduler import Patience, Run
from leaseproof_fuzz.findings import SHRINK_SECONDS
from leaseproof_fuzz.shrink import Calls, OutOfEffortError, Shrinker
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Call, Fault, Raised, Stopped
from leaseproof_spec.core.contract import UndefinedUseError
from leaseproof_spec.core.faults import KILL, OLD, PAUSE, POWER_CUTS, groups, is_scheduled

_POLISH_SECONDS = 0.5
"""For values. Each try may cost a new process, and the workloads' values are plain already."""
_TRIES = 2
_MOST_PINS = 30
_QUICK = Patience(timeout=0.7, recovery=0.4, care=2)
_CONFIRMING = Patience(timeout=3, recovery=2, care=2)
_NO_VERDICT = (UndecidedError, UndefinedUseError, TargetError)


class FaultMinimiser:
    def __init__(self, judge: Judge, found: Failure, plain_words: Mapping[int, tuple[str, ...]]) -> None:
        self._judge, self._found, self._best = judge, found, found
        self._shrinker = Shrinker(found.trace, self._attempt, plain_words)
        self._domain = Domain(judge.model, found.trace)
        self.other_violation: tuple[Failure, Run] | None = None
        """A wrong answer that turned up while a mere caution was being minimised."""
        self._deadline = time.monotonic() + SHRINK_SECONDS
        self._patience = judge.scheduler.patience._replace(care=2)
        if found.is_stuck or found.clause in judge.model.contract.terms.cautions:
            self._patience = Patience(*map(min, self._patience, _QUICK))

    def run(self, scenes: Iterable[Sequence[Call]] = ()) -> Failure | None:
        """None if it does not fail again in fresh processes. `scenes` are parts of the trace that can stand alone."""
        shrinker = self._shrinker
        with suppress(OutOfEffortError):
            for part in (*map(tuple, scenes), shrinker.best[: _needed(self._found)]):
                if part != shrinker.best and self._attempt(part, 3 * _TRIES):
                    shrinker.best = part
                    break
            self._calm()
            shrinker.delete_calls()
            self._calm()
            self._pin()
            self._deadline = min(self._deadline, time.monotonic() + _POLISH_SECONDS)
            shrinker.run()
        for candidate in dict.fromkeys((tuple(self._best.trace), tuple(self._found.trace))):
            if confirmed := self._confirm(candidate):
                needed = _needed(confirmed) if confirmed.is_stuck else None
                return replace(confirmed, trace=confirmed.trace[:needed], original_length=self._found.original_length)
        return None

    def _calm(self) -> None:
        while any(map(self._shrinker.keeps_failing, _calmer(self._shrinker.best))):
            pass

    def _pin(self) -> None:
        """A race that was met by chance repeats more surely with a pause."""
        calls = self._shrinker.best
        races = [group for group in groups(calls) if len({calls[step].by for step in group}) == len(group) > 1]
        if not races or any(call.fault for call in calls):
            return
        with suppress(*_NO_VERDICT):
            first = races[-1][0]
            for point in self._judge.play(calls, self._patience)[0].points.get(first, [])[:_MOST_PINS]:
                paused = calls[first]._replace(fault=Fault(PAUSE, point.name, point.nth))
                if self._shrinker.keeps_failing((*calls[:first], paused, *calls[first + 1 :])):
                    return

    def _alike(self, found: Iterable[Failure]) -> Failure | None:
        """With fewer faults the clause may change, and a caution about power may turn out a violation."""
        first = self._found
        if first.clause in self._judge.model.contract.terms.cautions:
            return next((each for each in found if each.clause is first.clause), None)
        failures = (each for each in found if each.clause not in self._judge.model.contract.terms.cautions)
        return next(
            (e for e in failures if e.is_stuck == first.is_stuck and e.is_caution <= self._best.is_caution), None
        )

    def _attempt(self, calls: Calls, tries: int = _TRIES) -> int | None:
        if not (is_scheduled(calls) and self._domain.contains(calls)):
            return None
        if time.monotonic() > self._deadline:
            raise OutOfEffortError
        is_chancy = any(map(is_left_to_chance, calls)) and not any(call.fault for call in calls)
        for _ in range(tries if is_chancy else 1):
            with suppress(*_NO_VERDICT):
                run, failures = self._judge.play(calls, self._patience)
                if found := self._alike(failures):
                    self._best = found
                    return len(calls)
                # A store may only seem stuck here, since it is given little time.
                wrong = [each for each in failures if not (each.is_caution or each.is_stuck)]
                if wrong and self._found.is_caution:
                    self.other_violation = wrong[0], run
        return None

    def _confirm(self, calls: Calls) -> Failure | None:
        """A store that was stuck for the whole recovery bound is not given that long again, if it is stuck alike."""
        self._judge.scheduler.restart()
        with suppress(*_NO_VERDICT):
            if self._found.is_stuck and _trouble_of(self._found):
                patience = Patience(*map(min, self._judge.scheduler.patience._replace(care=2), _CONFIRMING))
                quick = self._alike(self._judge.play(calls, patience)[1])
                if quick and _trouble_of(quick) == _trouble_of(self._found):
                    return replace(quick, note=self._found.note)
            return self._alike(self._judge.repeat(calls)[1])
        return None


def _trouble_of(anomaly: Failure) -> str | None:
    outcome = anomaly.culprit.outcome
    if isinstance(outcome, Stopped):
        return "a hang" if outcome.hung else None
    return outcome.gist if isinstance(outcome, Raised) else None


def _needed(anomaly: Failure) -> int:
    """How many steps it takes to get to the culprit, and all that overlaps it."""
    step = anomaly.culprit.step
    ends = (group.stop for group in groups(anomaly.trace) if step in group and anomaly.culprit.end < math.inf)
    return next(ends, len(anomaly.trace))


def _calmer(calls: Calls) -> Iterator[Calls]:
    """Each has one fault, overlap or process less, or a milder fault."""
    for name in dict.fromkeys(call.by for call in calls if call.by not in ("P", OLD)):
        yield tuple(call._replace(by="P") if call.by == name else call for call in calls)
    for index, call in enumerate(calls):
        milder = []
        if fault := call.fault:
            is_pinning = fault.kind == PAUSE and any(later.overlap is not None for later in calls[index + 1 :][:1])
            milder += [call._replace(fault=None)] * (not is_pinning)
            milder += [call._replace(fault=fault._replace(kind=KILL))] * (fault.kind in POWER_CUTS)
            milder += [call._replace(fault=fault._replace(lasting=False))] * fault.lasting
        if call.overlap is not None and len(calls) <= 12:
            milder.append(call._replace(overlap=None))
        yield from ((*calls[:index], each, *calls[index + 1 :]) for each in milder)
