"""The phases of a check: which traces to put on the bench, and in what order."""

import math
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, zip_longest

from leaseproof_fuzz.bench import Bench, signature_of
from leaseproof_fuzz.corpus import shipped_suite
from leaseproof_fuzz.findings import Finding, describe, run_trace
from leaseproof_fuzz.generation import Walk
from leaseproof_fuzz.walker import walk_number
from leaseproof_spec.calls import Call, Stopped, waits
from leaseproof_spec.terms import Clause
from leaseproof_spec.trace import Trace

_TOUR_SHARE = 0.75
"""Of a budget. The tour finds more for each call than the walker does."""
_QUICK_TOUR_SECONDS = 5


class Examiner(Bench):
    def probe(self, *, judge: bool = True, waiting: Container[bool] = (False, True)) -> None:
        """`waiting` chooses among the probes that really wait, and those that do not."""
        for calls in self._suitable(each for each in self.kit.probes(self.model) if waits(each) in waiting):
            seen = self._run(calls)
            self.arbiter.learn(calls, seen)
            if judge:
                self.assess(Walk(self.model, self.arbiter.reading, calls), seen)
                self.probes += 1
            elif isinstance(seen[-1], Stopped):
                return

    def retry(self, failures: Iterable[Trace]) -> None:
        """Run failures that were saved earlier. One that fails as it did needs no second shrinking."""
        for trace in filter(self.suits, failures):
            if self.done:
                return
            walk, seen = self.walk(trace.calls, observe=False), self._run(trace.calls)
            breach = self.arbiter.breach(trace.calls, seen)
            finding = breach and describe(self.arbiter, trace.calls, breach, minimal=True)
            if breach and finding and (finding.clause.name, finding.found_at) == (trace.clause, len(trace.calls)):
                self._keep(replace(finding, roundabout=False))
                self._seek_leak(finding)
                self._symptoms[signature_of(breach)] += 1
                self.note_history(len(seen))
            elif len(self.assess(walk, seen)) < len(trace.calls) - 1:
                self.masked.add(trace.clause)

    def fails_in_sequence(self, calls: Sequence[Call]) -> bool:
        return self.model.admits(calls) and bool(self.arbiter.breach(calls, self._run(calls)))

    def fixed_pass(self) -> None:
        """The probes and the shipped suite, and then cases of the tour for any clause that needs them on this target.

        Whatever really waits comes after the rest, so that most faults show sooner.
        """
        suite = [trace.calls for trace in shipped_suite() if trace.contract == self.kit.name]
        for waiting in (False, True):
            self.probe(waiting=[waiting])
            for calls in self._suitable(each for each in suite if waits(each) == waiting):
                self.play(self.walk(calls, observe=False))
        exempt = {*self.model.exempt(self.arbiter.reading), *(self.model.sharing or ())}
        for calls in sorted(self.tour_traces(), key=len) if self._unreached(exempt) and not self.has_news else ():
            if self.has_news or not (unreached := self._unreached(exempt)):
                return
            walk = self.walk(calls)
            if any(unreached & {way.clause, *way.also} for way in walk.path):
                self.play(walk)

    def _unreached(self, exempt: set[Clause]) -> set[Clause]:
        return {clause for clause in self.model.terms.clauses if not self.exercised[clause]} - {*exempt, *self.findings}

    def tour_traces(self, groups: Iterable[str] | None = None) -> list[Sequence[Call]]:
        """The groups take turns, so that a tour which is cut short has still seen something of each."""
        cases = [self.kit.tour[group](self.model) for group in (self.kit.tour if groups is None else groups)]
        return list(self._suitable(filter(None, chain.from_iterable(zip_longest(*cases)))))

    def tour(self, groups: Iterable[str] | None = None, budget: float | None = None) -> int:
        """How many cases there was no time for. A small budget does not cut short a tour that is quick anyway."""
        cases = [] if self.done else self.tour_traces(groups)
        seconds = math.inf if budget is None else budget * _TOUR_SHARE
        if budget and self.seconds_for(sum(map(len, cases))) < _QUICK_TOUR_SECONDS:
            seconds = max(seconds, _QUICK_TOUR_SECONDS)
        deadline = time.monotonic() + seconds
        for number, calls in enumerate(sorted(cases, key=lambda each: len(each) > 100)):
            if self.done or time.monotonic() >= deadline:
                return len(cases) - number
            self.play(self.walk(calls), deadline)
        return 0

    def run_long_case(self, seconds: float) -> int:
        """Its length, if there was no time for it."""
        if not self.kit.long_case or self.done:
            return 0
        calls = self.kit.long_case(self.model)
        if self.seconds_for(len(calls)) > seconds:
            return len(calls)
        before = len(self.findings)
        seen, _ = self.play(self.walk(calls), time.monotonic() + seconds)
        return len(calls) * (len(seen) < len(calls) and len(self.findings) == before)

    def search(self, seed: int, numbers: Iterable[int], deadline: float = math.inf) -> None:
        for number in numbers:
            if self.done or time.monotonic() >= deadline:
                return
            self.play(walk_number(self.kit, self.model, self.arbiter.reading, seed, number), deadline)

    def replay(self, calls: Sequence[Call], saved_as: str | None) -> Finding | None:
        """Judge a trace as it stands. If it fails as it did when saved, it keeps the clause it was saved under."""
        self.model.admit(calls)
        seen = run_trace(self.target, self.kit.name, calls)
        breach = self.arbiter.breach(calls, seen)
        if breach is None:
            self.arbiter.require_defined(calls, seen)
            return None
        finding = describe(self.arbiter, calls, breach, minimal=True)
        self._seek_leak(finding)
        return finding if finding.clause.name == saved_as else describe(self.arbiter, calls, breach, minimal=False)

    def _suitable(self, traces: Iterable[Sequence[Call]]) -> Iterator[Sequence[Call]]:
        return (calls for calls in traces if not self.done and self.model.admits(calls))
