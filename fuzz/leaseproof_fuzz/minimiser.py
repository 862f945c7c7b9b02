"""Making a failure short and plain, and then confirming it in a fresh process.

One minimiser serves every trace. What differs is how a candidate is run, which a `Replayer` knows, and which passes
are tried. Those for sequential traces are here, and `faults/passes.py` has the extra ones for traces with faults.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from leaseproof_engines.oracle.oracle import Breach, Oracle
from leaseproof_fuzz.causes import signature_of
from leaseproof_fuzz.checks import describe
from leaseproof_fuzz.domain import Domain
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.generation import Generators
from leaseproof_fuzz.shrink import SHORT, Calls, OutOfEffortError, Shrinker
from leaseproof_fuzz.target import Target, run_trace
from leaseproof_spec.core.calls import Call, Stopped

SHRINK_SECONDS = 20
SHRINK_CALLS = 250_000
CONFIRMATIONS = 5


class Replayer(Protocol):
    """Runs a candidate, and says whether it fails in the same way as the original."""

    def attempt(self, calls: Calls) -> Calls | None:
        """The steps that show the failure, or None. For speed, this may be less careful than `confirm`."""

    def confirm(self, calls: Calls, *, is_minimal: bool) -> Failure | None:
        """Run it as `replay` will: in a fresh process, and with the full timeouts."""


class Minimiser:
    def __init__(self, found: Failure, replayer: Replayer, plain_words: Mapping[int, tuple[str, ...]]) -> None:
        self._found, self._replayer, self._plain_words = found, replayer, plain_words
        self._domain = Domain(found.model, found.trace)
        self._deadline = time.monotonic() + SHRINK_SECONDS
        self.calls_made = 0
        self.start_over()

    def run(self, passes: Iterable[Callable[["Minimiser"], None]]) -> Failure | None:
        """None if neither the smallest trace nor the original fails again in a fresh process."""
        with suppress(OutOfEffortError):
            for apply_pass in passes:
                apply_pass(self)
        for calls in dict.fromkeys((self._smallest, tuple(self._found.trace))):
            is_minimal = self._is_minimal and calls == self._smallest
            if confirmed := self._replayer.confirm(calls, is_minimal=is_minimal):
                return replace(confirmed, original_length=self._found.original_length)
        return None

    def shrink(self) -> None:
        """The pass that every trace gets: delete calls and simplify values, until neither helps."""
        self._is_minimal = self.shrinker.run()

    def start_over(self) -> None:
        self.shrinker = Shrinker(self._found.trace, self._attempt, self._plain_words)
        self._smallest: Calls = tuple(self._found.trace)
        self._is_minimal = False

    def finish_within(self, seconds: float) -> None:
        self._deadline = min(self._deadline, time.monotonic() + seconds)

    def _attempt(self, calls: Calls) -> int | None:
        if not self._domain.contains(calls):
            return None
        self.calls_made += len(calls)
        if self.calls_made > SHRINK_CALLS or time.monotonic() > self._deadline:
            raise OutOfEffortError
        failing = self._replayer.attempt(calls)
        if failing is None:
            return None
        self._smallest = failing
        return len(failing)


def minimise_sequential(
    generators: Generators,
    target: Target,
    oracle: Oracle,
    calls: Sequence[Call],
    breach: Breach,
    *,
    hang_timeout: float,
    avoids: Callable[[Breach], object] = lambda breach: False,
) -> tuple[Failure, int]:
    """The minimised failure, and how many calls it took to find.

    A hang is shrunk with `hang_timeout`, and confirmed with the target's own. `avoids` says which failures the trace
    must not shrink to, such as known ones.
    """
    found = describe(oracle, calls, breach, minimal=False)
    replayer = _SequentialReplayer(target, oracle, breach, avoids)

    def shrink(minimiser: Minimiser) -> None:
        usual_timeout = target.timeout
        if isinstance(found.culprit.outcome, Stopped) and found.culprit.outcome.hung:
            target.timeout = min(usual_timeout, hang_timeout)
        try:
            # For speed, long candidates are first checked against one reading.
            replayer.uses_one_reading = not oracle.strict
            minimiser.shrink()
            replayer.uses_one_reading = False
            if len(found.trace) > SHORT and not replayer.attempt(minimiser.shrinker.best):
                minimiser.start_over()  # it shrank to a trace that another reading permits
                minimiser.shrink()
        finally:
            target.timeout = usual_timeout

    minimiser = Minimiser(found, replayer, generators.plain_words)
    failure = minimiser.run([shrink]) or replace(found, repeats=False)
    return failure, minimiser.calls_made


class _SequentialReplayer:
    def __init__(self, target: Target, oracle: Oracle, original: Breach, avoids: Callable[[Breach], object]) -> None:
        self._target, self._oracle, self._avoids = target, oracle, avoids
        self._reading = original.mismatch.reading
        self._signature = signature_of(oracle.model, original)
        self.uses_one_reading = False

    def attempt(self, calls: Calls) -> Calls | None:
        breach = self._same_breach(calls)
        return calls[: len(breach.mismatch.calls)] if breach else None

    def confirm(self, calls: Calls, *, is_minimal: bool) -> Failure | None:
        """A trace that fails only after other traces depends on state that they leaked."""
        for _ in range(CONFIRMATIONS):
            self._target.restart()
            if breach := self._same_breach(calls):
                return describe(self._oracle, calls, breach, minimal=is_minimal)
        return None

    def _same_breach(self, calls: Calls) -> Breach | None:
        """A failure with another signature may come from another bug, even under the same clause."""
        model = self._oracle.model
        seen = run_trace(self._target, model.contract.name, calls)
        if self.uses_one_reading and len(calls) > SHORT:
            breach = self._oracle.suspicion(self._reading, calls, seen)
        else:
            breach = self._oracle.breach(calls, seen)
        if breach and self._signature.includes(signature_of(model, breach)) and not self._avoids(breach):
            return breach
        return None
