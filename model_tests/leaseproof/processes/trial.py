"""Running kills or races until a deadline, and judging each folder's history."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import chain, islice

from leaseproof.processes.crew import Crew, Site, StuckError
from leaseproof.processes.kills import BETWEEN_CALLS, Kills
from leaseproof.processes.races import Races
from leaseproof.targets.peer import Peer
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.findings import Anomaly
from leaseproof_fuzz.generation import Draw, Round, Workload
from leaseproof_spec.histories.verdict import UndecidedError, judge_history
from leaseproof_spec.terms import Clause

DEFAULT_RECOVERY = 35.0
"""Longer than the 30 s after which many stores call a lock stale."""
_FIXED_SECONDS = 8
_JUDGE_SECONDS = 20


class Trial:
    def __init__(self, examiner: Examiner, spawn: Callable[[], Peer], seed: int, recovery: float) -> None:
        self._examiner, self._spawn, self._recovery = examiner, spawn, recovery
        self._model = examiner.model
        self._draw = Draw.seeded(f"processes {seed}")
        self.anomalies: list[Anomaly] = []
        self.counts: dict[str, int] = {}
        self.undecided = 0
        self._missed: list[str] = []
        """The kinds of write that no kill has landed in."""

    @property
    def left_out(self) -> dict[str, str]:
        found = {f"kills in {kind}": "no kill landed within such a call" for kind in self._missed}
        if self.undecided:
            found[f"{self.undecided:,} of the histories"] = "judging took too long"
        return found

    def _crew(self) -> "closing[Crew]":
        return closing(Crew(self._spawn, self._examiner.kit.name, self._examiner.target.timeout, self._recovery))

    def _workload(self) -> Workload:
        assert self._examiner.kit.workload
        return self._examiner.kit.workload(self._model, self._examiner.arbiter.reading, self._draw)

    def kills(self, go_on: Callable[[], bool]) -> None:
        """Whatever `go_on` says, it tries for a while to interrupt every kind of write."""
        clauses, began = self._model.sharing, time.monotonic()
        assert clauses
        with self._crew() as crew:
            kills, kinds = Kills(crew), (*self._workload().writes, BETWEEN_CALLS)
            while True:
                before = kills.interrupted.total()
                passed = self._visit(crew, clauses.survives, lambda site: kills.play(site, self._workload()))
                self.counts |= {f"kills {'in ' * (k != BETWEEN_CALLS)}{k}": kills.interrupted[k] for k in kinds}
                self._missed = [kind for kind in kinds if kind != BETWEEN_CALLS and not kills.interrupted[kind]]
                if passed:
                    done = kills.interrupted.total() - before
                    self._examiner.exercised.update({clauses.survives: done, clauses.recovers: done})
                has_gaps = not all(map(kills.interrupted.get, kinds)) and time.monotonic() < began + _FIXED_SECONDS
                if passed is False or not (has_gaps or go_on()):
                    return

    def races(self, go_on: Callable[[], bool]) -> None:
        """Whatever `go_on` says, every pair of operations is raced."""
        clauses, workload = self._model.sharing, self._workload()
        assert clauses
        rounds = chain(workload.fixed_rounds(), (workload.round() for _ in iter(go_on, False)))
        with self._crew() as crew:
            races = Races(crew, kills=self._model.has("durable") and not self.anomalies)
            for probe in workload.probes():
                if self._visit(crew, clauses.linearizable, partial(races.play, plan=probe, draw=self._draw)) is False:
                    self.anomalies.pop()
                    workload.doubts.append(probe.doubt)
                    self._examiner.target.remarks.append(probe.doubt)
            while first := next(rounds, None):

                def play(site: Site, first: Round = first) -> None:
                    for plan in chain([first], islice(rounds, workload.rounds_per_folder - 1)):
                        races.play(site, plan, self._draw)

                before = races.overlaps
                passed = self._visit(crew, clauses.linearizable, play)
                self.counts |= {"overlapping calls": races.overlaps, "late joins": races.late_joins}
                self.counts["kills in a race"] = races.kills
                if passed is False:
                    return
                if passed:
                    self._examiner.exercised[clauses.linearizable] += races.overlaps - before

    def _visit(self, crew: Crew, clause: Clause, play: Callable[[Site], None]) -> bool | None:
        """Whether a fresh folder's history is explained. None if that could not be decided."""
        model, clauses = self._model, self._model.sharing
        assert clauses
        try:
            with crew.site() as site:
                try:
                    play(site)
                finally:
                    self._examiner.note_history(len(site.history))
        except StuckError:
            stuck, after_kill = site.history[-1], site.killed_at is not None
            cut = [op for op in site.history[:-1] if op.is_unknown and op.process != stuck.process][-1:]
            nearby = [op for op in site.history if op in cut or (op.end >= stuck.start and not op.is_unknown)]
            operations = sorted([*(op for op in nearby if op is not stuck), stuck], key=lambda op: op.start)
            note = f"It was given {self._recovery:g} s from the kill; --recovery sets that." if after_kill else ""
            clause = clauses.recovers if after_kill else model.returns
            self.anomalies.append(Anomaly(model, clause, operations, stuck, note))
            return False
        try:
            reading, deadline = self._examiner.arbiter.reading, time.monotonic() + _JUDGE_SECONDS
            found = judge_history(model, site.history, reading, deadline, strict=self._examiner.arbiter.strict)
        except UndecidedError:
            self.undecided += 1
            return None
        if found:
            self.anomalies.append(Anomaly(model, clause, *found))
        return not found
