"""What becomes of a failing trace: whether it is worth minimising, and whether it is a known failure."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from leaseproof_engines.oracle.oracle import Breach, Oracle
from leaseproof_fuzz.checks import advice_after, describe
from leaseproof_fuzz.domain import Domain
from leaseproof_fuzz.failure import Failure, Severity
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.known import KnownFailures, cause_of, circumstances
from leaseproof_fuzz.leaks import LEAK, leaks
from leaseproof_fuzz.minimiser import minimise_sequential
from leaseproof_fuzz.results import Results
from leaseproof_fuzz.target import Target, TargetError, add_remark, run_trace
from leaseproof_spec.core.calls import Call, Stopped, waits
from leaseproof_spec.core.terms import Clause

_LONG_TRACE = 200
_ENOUGH_CALLS = 8_000
"""Once minimising has made this many calls for one clause, its symptoms are not looked into a second time."""


@dataclass
class Symptoms:
    """How often each kind of wrong answer has been seen, and what minimising has cost so far."""

    times_seen: Counter[tuple[object, ...]] = field(default_factory=Counter)
    calls_spent: Counter[Clause] = field(default_factory=Counter)

    def copy(self) -> "Symptoms":
        return Symptoms(self.times_seen.copy(), self.calls_spent.copy())

    def merge(self, other: "Symptoms") -> None:
        """A worker counts on from our numbers, so the larger of the two is taken, and not their sum."""
        self.times_seen |= other.times_seen
        self.calls_spent |= other.calls_spent


class Triage:
    def __init__(
        self,
        generators: Generators,
        target: Target,
        known: KnownFailures,
        results: Results,
        *,
        looks_for_leaks: bool,
        steers: bool,
    ) -> None:
        self._generators, self._target, self._known, self._results = generators, target, known, results
        self._looks_for_leaks, self._steers = looks_for_leaks, steers
        self._began = time.monotonic()
        self._seconds_minimising = 0.0
        self.symptoms = Symptoms()
        self.found = KnownFailures()
        """The causes of the sequential failures so far. The search steers round them, as round the known ones."""

    def investigate(self, oracle: Oracle, calls: Sequence[Call], breach: Breach, hang_timeout: float) -> None:
        """Minimise a sequential trace and keep its failure, unless it probably shows a bug that has been seen."""
        symptom = self._symptom(breach)
        self.symptoms.times_seen[symptom] += 1
        if not self._is_worth_minimising(oracle, breach, self.symptoms.times_seen[symptom]):
            return
        may_be_known = self._may_be_known(breach)
        is_first = not self.symptoms.calls_spent[breach.symptom]
        failure = self._minimise(oracle, calls, breach, hang_timeout)
        self.look_for_leak(oracle, failure)
        # Only shrinking to the end names a clause surely, and a known failure must not return under a new name.
        may_be_misnamed = not failure.is_minimal and (may_be_known or (self._known.has_whole_clause and not is_first))
        if not may_be_misnamed or self._known.tolerates(failure):
            if self._is_to_be_listed(failure):
                del self.symptoms.times_seen[symptom]  # if it comes back unexplained, it has yet another cause
            self.keep(oracle, failure)
        if isinstance(failure.culprit.outcome, Stopped) and failure.culprit.outcome.hung:
            self._target.timeout = min(self._target.timeout, hang_timeout)

    def keep_minimal(self, oracle: Oracle, failure: Failure, breach: Breach) -> None:
        """For a saved failure that has failed as it did before."""
        self.keep(oracle, failure)
        self.symptoms.times_seen[self._symptom(breach)] += 1
        self.look_for_leak(oracle, failure)

    def keep(self, oracle: Oracle, failure: Failure) -> None:
        """Add a failure to the results, marked as known or not. Under --update-known, list its cause too."""

        def passes(calls: Sequence[Call]) -> bool:
            if not Domain(oracle.model, failure.trace).contains(calls):
                return False
            return not oracle.breach(calls, run_trace(self._target, failure.contract, calls))

        if self._is_to_be_listed(failure):
            cause = cause_of(failure, passes) if failure.diagnosis else circumstances(failure)
            self._known.add(failure.clause.name, cause)
        elif self._steers and failure.diagnosis and not (failure.is_stuck or self.found.tolerates(failure)):
            self.found.add(failure.clause.name, cause_of(failure, passes))
        if self._known and failure.severity is not Severity.UNCONFIRMED:
            failure = replace(failure, is_known=self._known.is_listing or self._known.tolerates(failure))
        self._results.add_failure(failure)

    def look_for_leak(self, oracle: Oracle, failure: Failure) -> None:
        """Only a target that fails is worth this experiment, and only once. One that hangs would make it slow."""
        if self._looks_for_leaks and not failure.is_stuck:
            self._looks_for_leaks = False
            if leaks(self._generators, self._target, oracle):
                add_remark(self._target.remarks, LEAK)

    def _minimise(self, oracle: Oracle, calls: Sequence[Call], breach: Breach, hang_timeout: float) -> Failure:
        is_new = not self._may_be_known(breach)

        def hides_a_new_failure(smaller: Breach) -> bool:
            return is_new and self._may_be_known(smaller)

        began = time.monotonic()
        try:
            failure, calls_made = minimise_sequential(
                self._generators,
                self._target,
                oracle,
                calls,
                breach,
                hang_timeout=hang_timeout,
                avoids=hides_a_new_failure,
            )
        except (KeyboardInterrupt, TargetError) as error:
            self._results.add_failure(describe(oracle, calls, breach, minimal=False).unconfirmed(advice_after(error)))
            raise
        self._seconds_minimising += time.monotonic() - began
        self.symptoms.calls_spent[breach.symptom] += calls_made
        return failure

    def _is_worth_minimising(self, oracle: Oracle, breach: Breach, times_seen: int) -> bool:
        """One bug fails many traces. A symptom is looked into ever more rarely, as it may yet have a second cause."""
        if isinstance(breach.mismatch.seen[-1], Stopped):
            kept = self._results.sequential.get(oracle.model.contract.terms.returns)
            return kept is None or (kept.is_known and times_seen == 1 and not self._may_be_known(breach))
        return times_seen == 1 or (_is_power_of_two(times_seen) and not self._is_too_slow(breach))

    def _is_too_slow(self, breach: Breach) -> bool:
        if len(breach.mismatch.calls) > _LONG_TRACE or self.symptoms.calls_spent[breach.symptom] > _ENOUGH_CALLS:
            return True
        # A run with known failures fails all the time, and must keep half of its time for the search.
        has_used_half = self._seconds_minimising > (time.monotonic() - self._began) / 2
        return bool(self._known) and (has_used_half or waits(breach.mismatch.calls))

    def _is_to_be_listed(self, failure: Failure) -> bool:
        if not self._known.is_listing or failure.severity is not Severity.VIOLATION:
            return False
        return not (failure.follows_deviation or self._known.tolerates(failure))

    def _may_be_known(self, breach: Breach) -> bool:
        return bool(self._known and self._known.suspects(breach))

    def _symptom(self, breach: Breach) -> tuple[object, ...]:
        """Failures that a known cause may explain are counted apart, so that they do not hide a new one."""
        mismatch = breach.mismatch
        return breach.symptom, mismatch.calls[-1].op, type(mismatch.seen[-1]), self._may_be_known(breach)


def _is_power_of_two(number: int) -> bool:
    return number.bit_count() == 1
