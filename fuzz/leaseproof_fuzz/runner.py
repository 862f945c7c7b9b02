"""One contract on one target: runs traces, counts what they exercise, and keeps a finding for each clause."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from leaseproof_engines.formats.trace import Trace
from leaseproof_engines.oracle.oracle import AnySuccessor, Breach, Follower, Oracle
from leaseproof_fuzz.domain import Domain, with_rising_clock
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.findings import Minimiser, describe, run_trace, unconfirmed
from leaseproof_fuzz.gaps import EVERY_PHASE, Gap, Selection
from leaseproof_fuzz.generation import AnyWalk, Walk, generators_for
from leaseproof_fuzz.known import Known, cause_of, circumstances, triggers
from leaseproof_fuzz.leaks import LEAK, leaks
from leaseproof_fuzz.oddities import calmed
from leaseproof_fuzz.shrink import supported, without
from leaseproof_fuzz.target import Target, TargetError, add_remark
from leaseproof_spec.core.calls import Call, Outcome, Raised, Stopped, waits
from leaseproof_spec.core.contract import UnfitTraceError
from leaseproof_spec.core.faults import is_scheduled
from leaseproof_spec.core.model import AnyContract, Model
from leaseproof_spec.core.terms import Clause, Point

if TYPE_CHECKING:
    from leaseproof_fuzz.crew import Crew

MOST_STOPS = 20
"""Each hang costs a timeout and each death a restart, so checking ends after this many."""
_CHUNK = 250
_DETOURS = 3
_SAMPLES, _SAMPLE_LENGTH = 100, 60
_TELLING_CALLS = 3
_OWN_SECONDS_A_CALL = 1e-4
_ENOUGH_EFFORT = 8_000


class Notes(NamedTuple):
    """What a runner knows, as data that can go to another process."""

    oracle: Oracle
    known: Known
    findings: dict[Clause, Failure]
    symptoms: Counter[tuple[object, ...]]
    effort: Counter[Clause]
    timeout: float
    anomalies: Sequence[Failure]


class Tally(NamedTuple):
    """What a runner has done, to add to another's."""

    exercised: Counter[Clause]
    traces: Counter[str]
    processes: Counter[str]
    calls: int
    stops: int


class Runner:
    def __init__(
        self,
        contract: AnyContract,
        target: Target,
        *,
        strict: bool = False,
        fail_fast: bool = False,
        seed: int = 0,
        on_progress: Callable[["Runner"], None] = lambda runner: None,
        fail_on_caution: bool = False,
        known: Known | None = None,
        notes: Notes | None = None,
        selection: Selection = EVERY_PHASE,
    ) -> None:
        self.selection = selection
        self.contract, self.generators = contract, generators_for(contract)
        self.known, self.seed, self.target = known or (notes.known if notes else Known()), seed, target
        self.oracle = (
            notes.oracle if notes else Oracle(Model(contract, target.capabilities(contract.name)), strict=strict)
        )
        self.model = self.oracle.model
        self.findings: dict[Clause, Failure] = {}
        self.exercised: Counter[Clause] = Counter()
        self.failing: list[tuple[Call, ...]] = []
        """A sample of the traces that failed, as they were."""
        self.masked: set[str | None] = set()
        """The clauses whose saved failure could not get to its last call."""
        self.anomalies: list[Failure] = []
        self.cautions: list[Failure] = []
        self.excused: list[Failure] = []
        """Failures that our own set-up may have caused. They make the run inconclusive."""
        self.unjudged: list[tuple[Sequence[Call], Sequence[Outcome]]] = []
        """Probes that were run only to learn readings, and that no reading explains."""
        self.refusals: dict[Point, Raised] = {}
        """For each limit, the error that showed it."""
        self.measured_limits: dict[Point, list[str]] = {}
        self.ended_by: str | None = None
        """Why no further trace can be run, if none can."""
        self.phase = ""
        self.traces: Counter[str] = Counter()
        """By the phase that made them."""
        self.left_out: dict[Clause | str, Gap] = {}
        """The clauses, and the parts of the search, that the phases skipped, each with the reason."""
        self.processes: Counter[str] = Counter()
        """The faults that struck, by kind."""
        self.calls = 0
        self.stops = 0
        self.fail_fast, self.fail_on_caution = fail_fast, fail_on_caution
        self.on_progress = on_progress
        self.crew: Crew | None = None
        self._symptoms: Counter[tuple[object, ...]] = Counter()
        self._effort: Counter[Clause] = Counter()
        self._slowest_trace = self._shrinking_seconds = 0.0
        self._paces: deque[float] = deque(maxlen=25)
        self._began = time.monotonic()
        self.seeks_leak = True
        if notes:
            self.absorb(notes)

    def notes(self) -> Notes:
        learnt = self.oracle, Known(self.known.causes, is_listing=self.known.is_listing), dict(self.findings)
        efforts = self._symptoms.copy(), self._effort.copy(), self.target.timeout
        return Notes(*learnt, *efforts, [*self.anomalies, *self.cautions, *self.excused])

    def absorb(self, notes: Notes) -> None:
        notes.oracle.mixed |= self.oracle.mixed
        self.oracle = notes.oracle
        for clause, causes in list(notes.known.causes.items()):
            for cause in list(causes):
                self.known.add(clause, cause)
        for finding in notes.findings.values():
            self._keep(finding)
        for anomaly in notes.anomalies:
            self.keep_anomaly(anomaly)
        self._symptoms |= notes.symptoms
        self._effort |= notes.effort
        self.target.timeout = min(self.target.timeout, notes.timeout)

    def tally(self) -> Tally:
        return Tally(self.exercised, self.traces, self.processes, self.calls, self.stops)

    def add(self, tally: Tally) -> None:
        self.exercised.update(tally.exercised)
        self.traces.update(tally.traces)
        self.processes.update(tally.processes)
        self.calls += tally.calls
        self.stops += tally.stops

    @property
    def done(self) -> bool:
        return bool(self.stops >= MOST_STOPS or self.ended_by or (self.fail_fast and (self.is_broken or self.excused)))

    @property
    def is_broken(self) -> bool:
        anomalies = [*self.anomalies, *(self.cautions if self.fail_on_caution else ())]
        return self.has_news or any(not each.is_known for each in anomalies)

    @property
    def broken_clauses(self) -> set[Clause]:
        return {*self.findings, *(each.clause for each in self.anomalies)}

    @property
    def has_news(self) -> bool:
        return any(not finding.is_known for finding in self.findings.values())

    def distinct_findings(self) -> list[Failure]:
        """A roundabout finding tends to be a second view of a direct one, under a clause that would mislead."""
        findings = sorted(self.findings.values(), key=lambda finding: finding.complexity)
        return [finding for finding in findings if not finding.follows_deviation] or findings

    def seconds_for(self, calls: int) -> float:
        """An estimate, by the target's recent pace."""
        return calls * (median(self._paces or [0.0]) + _OWN_SECONDS_A_CALL)

    def why_unfit(self, calls: Sequence[Call]) -> str | None:
        """Why this target cannot run a trace here, if it cannot."""
        try:
            self.model.admit(calls)
        except UnfitTraceError as error:
            return str(error)
        if not is_scheduled(calls):
            return None
        if not self.target.scheduler:
            return "its faults need a target that is given by its name or path"
        return self.target.scheduler.why_unfit(calls)

    def suits(self, trace: Trace) -> bool:
        return trace.contract == self.contract.name and not self.why_unfit(trace.calls)

    def suitable(self, traces: Iterable[Sequence[Call]]) -> Iterator[Sequence[Call]]:
        kept = (supported(self.model, calls) for calls in traces if not self.done)
        return (with_rising_clock(self.contract, calls) for calls in kept if calls and self.model.admits(calls))

    def walk(self, calls: Sequence[Call], *, observe: bool = True) -> AnyWalk:
        walk = Walk(self.model, self.oracle.reading, calls)
        if observe:
            self.generators.observe(walk)
        return walk

    def play(self, walk: AnyWalk, deadline: float = math.inf) -> tuple[list[Outcome], Sequence[AnySuccessor]]:
        seen = self.run(walk.calls, deadline)
        path = self.assess(walk, seen)
        if self.known:
            self._go_round(walk, seen, len(path), deadline)
        return seen, path

    def _go_round(self, walk: AnyWalk, seen: Sequence[Outcome], allowed: int, deadline: float) -> None:
        """Judging stops at a failure, so a known one would hide all behind it. Try again without what sets it off."""
        for _ in range(_DETOURS):
            if allowed >= len(seen) or self.done or time.monotonic() >= deadline:
                return
            breach = self.oracle.breach(walk.calls, seen)
            rest: Sequence[Call] = calmed(walk.calls, sorted(triggers(self.known.suspects(breach) if breach else ())))
            if rest == walk.calls or not self._can_stand_for(rest, walk.calls):
                kinds = [(call.op, step.clause) for call, step in zip(walk.calls, walk.path, strict=True)]
                rest = without(walk.calls, {at for at in range(allowed, len(kinds)) if kinds[at] == kinds[allowed]})
                if len(rest) == allowed or not self.model.admits(rest):
                    return
            walk = self.walk(rest, observe=False)
            seen = self.run(rest, deadline)
            allowed = len(self.assess(walk, seen))

    def _can_stand_for(self, calls: Sequence[Call], original: Sequence[Call]) -> bool:
        return Domain(self.model, original).contains(calls)

    def assess(self, walk: AnyWalk, seen: Sequence[Outcome]) -> Sequence[AnySuccessor]:
        """Judge what the target did with as much of a walk as there was time for. Gives the steps that were allowed."""
        self.traces[self.phase] += 1
        self.calls += len(seen)
        path, mismatch = walk.path, None
        if seen != walk.predicted and not walk.fits(seen):
            follower = Follower(self.model, self.oracle.reading)
            mismatch = follower.follow(walk.calls, seen)
            path = follower.path()
        self._count(path)
        if mismatch:
            self._consult(walk.calls, seen)
        self.on_progress(self)
        return path

    def probe(self, calls: Sequence[Call], *, judge: bool = True) -> None:
        """Learn from a trace first, so that the walk which judges it has the target's own readings."""
        seen = self.run(calls)
        is_explained = self._learn(calls, seen)
        if judge:
            self.assess(self.walk(calls, observe=False), seen)
        elif not is_explained:
            self.unjudged.append((calls, seen))
            self.stops += isinstance(seen[-1], Stopped)

    def retry(self, trace: Trace) -> None:
        """Run a failure that was saved earlier. One that fails as it did needs no second shrinking."""
        walk, seen = self.walk(trace.calls, observe=False), self.run(trace.calls)
        breach = self.oracle.breach(trace.calls, seen)
        finding = breach and describe(self.oracle, trace.calls, breach, minimal=True)
        if breach and finding and (finding.clause.name, finding.original_length) == (trace.clause, len(trace.calls)):
            self._keep(
                replace(finding, diagnosis=finding.diagnosis and finding.diagnosis._replace(follows_deviation=False))
            )
            self._symptoms[self._signature(breach)] += 1
            self.note_history(len(seen))
            self._seek_leak(finding)
        elif len(self.assess(walk, seen)) < len(trace.calls) - 1:
            self.masked.add(trace.clause)

    def replay(self, calls: Sequence[Call], saved_as: str | None) -> Failure | None:
        """Judge a trace as it stands. If it fails as it did when saved, it keeps the clause it was saved under."""
        self.model.admit(calls)
        seen = run_trace(self.target, self.contract.name, calls)
        breach = self.oracle.breach(calls, seen)
        if breach is None:
            self.oracle.require_defined(calls, seen)
            return None
        finding = describe(self.oracle, calls, breach, minimal=True)
        self._seek_leak(finding)
        return finding if finding.clause.name == saved_as else describe(self.oracle, calls, breach, minimal=False)

    def keep_anomaly(self, anomaly: Failure) -> None:
        if anomaly.advice:
            if all(each.advice != anomaly.advice for each in self.excused):
                self.excused.append(anomaly)
            return
        if self.known.is_listing and not (anomaly.is_caution or self.known.tolerates(anomaly)):
            self.known.add(anomaly.clause.name, circumstances(anomaly))
        anomaly = replace(anomaly, is_known=self.known.is_listing or self.known.tolerates(anomaly))
        kept = self.cautions if anomaly.is_caution else self.anomalies
        kept[:] = [each for each in kept if each.clause is not anomaly.clause or each.is_known <= anomaly.is_known]
        if all(each.clause is not anomaly.clause for each in kept):
            kept.append(anomaly)

    def note_history(self, calls: int) -> None:
        self.traces[self.phase] += 1
        self.calls += calls
        self.on_progress(self)

    def _keep(self, finding: Failure) -> bool:
        """One for each clause, and a new failure before a known one. Says whether it has listed another cause."""

        def passes(calls: Sequence[Call]) -> bool:
            return self._can_stand_for(calls, finding.trace) and not self.oracle.breach(calls, self.run(calls))

        is_known = bool(self.known) and self.known.tolerates(finding)
        if is_listed := self.known.is_listing and not (is_known or finding.follows_deviation):
            self.known.add(finding.clause.name, cause_of(finding, passes))
        finding = replace(finding, is_known=is_known or self.known.is_listing)
        both = self.findings.get(finding.clause, finding), finding
        news = [each for each in both if not (each.is_known or each.follows_deviation)] if self.known else []
        self.findings[finding.clause] = min(news or both, key=lambda each: each.complexity)
        return is_listed

    def run(self, calls: Sequence[Call], deadline: float = math.inf) -> list[Outcome]:
        seen: list[Outcome] = []
        with self.target.open(self.contract.name) as session:
            for start in range(0, len(calls), _CHUNK):
                began = time.monotonic()
                seen += session.run(calls[start : start + _CHUNK])
                if isinstance(seen[-1], Stopped):
                    break
                took, made = time.monotonic() - began, len(seen) - start
                self._slowest_trace = max(self._slowest_trace, took)
                if made >= _TELLING_CALLS and not waits(calls[start : start + made]):
                    self._paces.append(took / made)
                if began >= deadline:
                    break
        return seen

    def _count(self, path: Sequence[AnySuccessor]) -> None:
        for (clause, also), times in Counter([step[2:] for step in path]).items():
            for each in {clause, *also} - {self.contract.terms.returns}:
                self.exercised[each] += times
        for clause in filter(None, (self.contract.terms.returns, self.contract.terms.synchronous)):
            self.exercised[clause] += len(path)

    def _learn(self, calls: Sequence[Call], seen: Sequence[Outcome]) -> bool:
        """A limit must repeat. One stray error is a violation like any other."""
        if Raised in map(type, seen) and (limits := self.oracle.new_limits(calls, seen)):
            pairs = zip(seen, self.run(calls), strict=False)
            if any(isinstance(first, Raised) and not isinstance(second, Raised) for first, second in pairs):
                self.oracle.rule_out(limits)
            outcomes = zip(seen, self.walk(calls, observe=False).predicted, strict=False)
            if errors := [outcome for outcome, usual in outcomes if isinstance(outcome, Raised) and outcome != usual]:
                self.refusals |= dict.fromkeys(limits, errors[0])
        return self.oracle.learn(calls, seen)

    def _consult(self, calls: Sequence[Call], seen: Sequence[Outcome]) -> None:
        # A death that is known costs only a restart, and must not end the search for other faults.
        may_die = self.known.is_listing or self.contract.terms.returns.name in self.known.causes
        self.stops += isinstance(last := seen[-1], Stopped) and (last.hung or not may_die)
        breach = self.oracle.breach(calls, seen)
        if breach is None and not self._learn(calls, seen):
            breach = self.oracle.breach(calls, seen, note_mixing=True)
        if breach is None:
            return
        if len(breach.mismatch.calls) <= _SAMPLE_LENGTH and len(self.failing) < _SAMPLES:
            self.failing.append(tuple(calls[: len(breach.mismatch.calls)]))
        if self._worth_shrinking(breach):
            self._shrink(calls, breach)

    def _shrink(self, calls: Sequence[Call], breach: Breach) -> None:
        quick_timeout, signature = max(0.2, 2 * self._slowest_trace), self._signature(breach)
        is_suspect = bool(self.known and self.known.suspects(breach))
        avoids = self.known.suspects if self.known and not is_suspect else lambda smaller: False
        minimiser = Minimiser(self.generators, self.target, self.oracle, calls, breach, avoids)
        began = time.monotonic()
        try:
            finding = minimiser.run(quick_timeout)
        except (KeyboardInterrupt, TargetError) as error:
            self.keep_anomaly(describe(self.oracle, calls, breach, minimal=False).unconfirmed(unconfirmed(error)))
            raise
        self._shrinking_seconds += time.monotonic() - began
        self._seek_leak(finding)
        is_first = not self._effort[breach.symptom]
        self._effort[breach.symptom] += minimiser.effort
        # Only shrinking to the end names a clause surely, and a known failure must not return under a new name.
        is_doubtful = not finding.is_minimal and (is_suspect or (self.known.has_whole_clause and not is_first))
        if (not is_doubtful or self.known.tolerates(finding)) and self._keep(finding):
            del self._symptoms[signature]  # the next one that is still unexplained has yet another cause
        if isinstance(last := finding.culprit.outcome, Stopped) and last.hung:
            self.target.timeout = min(self.target.timeout, quick_timeout)

    def _seek_leak(self, finding: Failure) -> None:
        """Only a target that fails is worth the experiment, and one that hangs would make it slow."""
        if self.seeks_leak and not isinstance(finding.culprit.outcome, Stopped):
            self.seeks_leak = False
            if leaks(self.generators, self.target, self.oracle):
                add_remark(self.target.remarks, LEAK)

    def _worth_shrinking(self, breach: Breach) -> bool:
        """One bug fails many traces. A symptom is looked into ever more rarely, as it may yet have a second cause."""
        last, signature = breach.mismatch.seen[-1], self._signature(breach)
        self._symptoms[signature] += 1
        count = self._symptoms[signature]
        if isinstance(last, Stopped):
            kept = self.findings.get(self.contract.terms.returns)
            return kept is None or (kept.is_known and count == 1 and not self.known.suspects(breach))
        is_dear = len(breach.mismatch.calls) > 200 or self._effort[breach.symptom] > _ENOUGH_EFFORT
        has_had_its_share = self._shrinking_seconds > (time.monotonic() - self._began) / 2
        if self.known and (has_had_its_share or waits(breach.mismatch.calls)):
            is_dear = True
        return count == 1 or (count & (count - 1) == 0 and not is_dear)

    def _signature(self, breach: Breach) -> tuple[object, ...]:
        """Failures that a known cause may explain are counted apart, lest they drown one that none does."""
        is_suspect = bool(self.known and self.known.suspects(breach))
        return breach.symptom, breach.mismatch.calls[-1].op, type(breach.mismatch.seen[-1]), is_suspect
