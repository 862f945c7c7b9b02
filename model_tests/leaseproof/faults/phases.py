"""The phases that take several processes. Each folder's calls form a history, which the oracle judges."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import chain, islice

from leaseproof.faults.kills import BETWEEN_CALLS, Kills
from leaseproof.faults.processes import Processes, Site, StuckError
from leaseproof.faults.races import Races
from leaseproof.targets.peer import Peer
from leaseproof_fuzz.findings import Anomaly
from leaseproof_fuzz.generation import Round, Workload
from leaseproof_fuzz.phases import LONG_CASE, Phase
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.history_oracle import UndecidedError, judge_history
from leaseproof_spec.core.terms import Clause

DEFAULT_RECOVERY = 35.0
"""Longer than the 30 s after which many stores call a lock stale."""
_FIXED_SECONDS = 8
_JUDGE_SECONDS = 20


def fault_phases(runner: Runner, spawn: Callable[[], Peer] | None, recovery: float = DEFAULT_RECOVERY) -> list[Phase]:
    sharing = runner.contract.terms.sharing
    if not (sharing and runner.generators.workload):
        return []

    def phase(name: str, flag: str, run: Callable[[Histories, Callable[[], bool]], None], *clauses: Clause) -> Phase:
        def why_not(runner: Runner) -> str | None:
            if not runner.model.has(flag):
                return f"the target does not declare {flag}"
            if not spawn:
                return "this needs a target that is given by its name or path"
            return "another violation would show here too; fix that first" if runner.has_news else None

        def play(runner: Runner, seconds: float | None) -> None:
            assert spawn
            deadline = time.monotonic() + (seconds or 0)
            run(Histories(runner, spawn, recovery), lambda: time.monotonic() < deadline)
            if runner.findings and _drop_sequential(runner):
                made.leave_out(runner, "a known failure shows here too")

        made = Phase(name, name, play, 1, why_not, clauses)
        return made

    return [
        phase("kills", "durable", Histories.kills, sharing.survives, sharing.recovers),
        phase("races", "crossProcessSafe", Histories.races, sharing.linearizable),
    ]


def leave_to_check(runner: Runner) -> None:
    """For `fuzz` and `diff`."""
    for phase in (*fault_phases(runner, None), *([LONG_CASE] if runner.generators.long_case else [])):
        phase.leave_out(runner, "left to `leaseproof check`")


def _drop_sequential(runner: Runner) -> bool:
    """Calls that fail when one process makes them in turn say nothing about kills or races."""

    def is_sequential(anomaly: Anomaly) -> bool:
        calls = [op.call._replace(span=None) for op in anomaly.operations]
        return runner.model.admits(calls) and bool(runner.oracle.breach(calls, runner.run(calls)))

    before, runner.anomalies = runner.anomalies, [each for each in runner.anomalies if not is_sequential(each)]
    return len(runner.anomalies) < len(before)


class Histories:
    def __init__(self, runner: Runner, spawn: Callable[[], Peer], recovery: float) -> None:
        assert runner.contract.terms.sharing
        self._runner, self._spawn, self._recovery = runner, spawn, recovery
        self._clauses = runner.contract.terms.sharing
        self._draw = Draw.seeded(f"{runner.phase} {runner.seed}")

    def _processes(self) -> "closing[Processes]":
        return closing(Processes(self._spawn, self._runner.contract.name, self._runner.target.timeout, self._recovery))

    def _workload(self) -> Workload:
        assert self._runner.generators.workload
        return self._runner.generators.workload(self._runner.model, self._runner.oracle.reading, self._draw)

    def kills(self, go_on: Callable[[], bool]) -> None:
        """Whatever `go_on` says, it tries for a while to interrupt every kind of write."""
        runner, clauses, began = self._runner, self._clauses, time.monotonic()
        with self._processes() as processes:
            kills, writes = Kills(processes), self._workload().writes
            while True:
                before = kills.interrupted.total()
                passed = self._visit(processes, clauses.survives, lambda site: kills.play(site, self._workload()))
                runner.processes |= {f"kills in {kind}": kills.interrupted[kind] for kind in writes}
                runner.processes[f"kills {BETWEEN_CALLS}"] = kills.interrupted[BETWEEN_CALLS]
                if passed:
                    done = kills.interrupted.total() - before
                    runner.exercised.update({clauses.survives: done, clauses.recovers: done})
                has_gaps = not all(map(kills.interrupted.get, (*writes, BETWEEN_CALLS)))
                if passed is False or not (go_on() or (has_gaps and time.monotonic() < began + _FIXED_SECONDS)):
                    break
        missed = [f"kills in {kind}" for kind in writes if not kills.interrupted[kind]]
        runner.left_out |= dict.fromkeys(missed, "no kill landed within such a call")

    def races(self, go_on: Callable[[], bool]) -> None:
        """Whatever `go_on` says, every pair of operations is raced."""
        runner, clause, workload = self._runner, self._clauses.linearizable, self._workload()
        rounds = chain(workload.fixed_rounds(), (workload.round() for _ in iter(go_on, False)))
        with self._processes() as processes:
            races = Races(processes, kills=runner.model.has("durable") and not runner.anomalies)
            for probe in workload.probes():
                if self._visit(processes, clause, partial(races.play, plan=probe, draw=self._draw)) is False:
                    runner.anomalies.pop()
                    workload.doubts.append(probe.doubt)
                    runner.target.remarks.append(probe.doubt)
            for write, read, unblocked in workload.stalls():
                stall = partial(races.stall, write=write, read=read)
                if self._visit(processes, clause, stall, stuck=unblocked) is False:
                    return
            while first := next(rounds, None):

                def play(site: Site, first: Round = first) -> None:
                    for plan in chain([first], islice(rounds, workload.rounds_per_folder - 1)):
                        races.play(site, plan, self._draw)

                before = races.overlaps
                passed = self._visit(processes, clause, play)
                runner.processes |= {"overlapping calls": races.overlaps, "late joins": races.late_joins}
                runner.processes["kills in a race"] = races.kills
                if passed is False:
                    return
                if passed:
                    runner.exercised[clause] += races.overlaps - before

    def _visit(
        self, processes: Processes, clause: Clause, play: Callable[[Site], None], stuck: Clause | None = None
    ) -> bool | None:
        """Whether a fresh folder's history is explained. None if that could not be decided."""
        runner = self._runner
        try:
            with processes.site() as site:
                try:
                    play(site)
                finally:
                    runner.note_history(len(site.history))
        except StuckError:
            runner.anomalies.append(self._stuck(site, stuck or runner.contract.terms.returns))
            return False
        try:
            deadline, oracle = time.monotonic() + _JUDGE_SECONDS, runner.oracle
            found = judge_history(runner.model, site.history, oracle.reading, deadline, strict=oracle.strict)
        except UndecidedError:
            runner.undecided += 1
            return None
        if found:
            runner.anomalies.append(Anomaly(runner.model, clause, *found))
        return not found

    def _stuck(self, site: Site, clause: Clause) -> Anomaly:
        stuck, note = site.history[-1], ""
        cut = [op for op in site.history[:-1] if op.is_unknown and op.process != stuck.process][-1:]
        nearby = [op for op in site.history if op in cut or (op.end >= stuck.start and not op.is_unknown)]
        operations = sorted([*(op for op in nearby if op is not stuck), stuck], key=lambda op: op.start)
        if site.killed_at is not None:
            clause, note = (
                self._clauses.recovers,
                f"It was given {self._recovery:g} s from the kill; --recovery sets that.",
            )
        return Anomaly(self._runner.model, clause, operations, stuck, note)
