"""One process at a time writes to a folder and is killed. The next one looks, writes, reopens and looks again."""

import math
import time
from collections import Counter
from collections.abc import Hashable, Iterator

from leaseproof.faults.processes import Member, Processes, Site, StuckError
from leaseproof.faults.stages import listing, on_separate_cores, spin, stages
from leaseproof_fuzz.generation import Workload
from leaseproof_spec.core.calls import UNKNOWN, Call, Invocation, Outcome, Stopped, resolve
from leaseproof_spec.core.draw import Draw

BETWEEN_CALLS = "between calls"
_KILLS_PER_FOLDER = 2
"""An interrupted call may take effect at any later time, so each one makes the rest of its history easier to excuse."""


class Kills:
    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._seconds: dict[str, float] = {}
        self._struck: set[tuple[str, Hashable]] = set()
        """The stages at which each kind of call has been killed. They fade when no other turns up."""
        self._tries: Counter[str] = Counter()
        self.interrupted: Counter[str] = Counter()
        """How many kills came in each kind of call."""

    def play(self, site: Site, workload: Workload) -> None:
        processes = self._processes
        for _ in range(_KILLS_PER_FOLDER):
            victim = processes.member(0)
            with on_separate_cores(victim.peer):
                self._strike(site, victim, workload)
            processes.dismiss(victim)
            heir = processes.member(0)
            processes.join(site, heir)
            if "reopen" in workload.model.contract.operations:
                site.history.append(Invocation(heir.name, Call("reopen"), None, site.clock(), site.clock()))
            processes.perform(site, heir, workload.recovery(), recovering=True)

    def _strike(self, site: Site, victim: Member, workload: Workload) -> None:
        draw = workload.draw
        # A write too quick to be hit must not take all the turns.
        kind = min((*workload.writes, BETWEEN_CALLS), key=lambda each: (self._tries[each], self.interrupted[each]))
        self._tries[kind] += 4 if kind == BETWEEN_CALLS else 1
        calls = workload.churn(draw.pick(workload.writes) if kind == BETWEEN_CALLS else kind)
        chances = [index for index, call in enumerate(calls) if kind in (call.op, BETWEEN_CALLS)]
        first, is_blind = draw.pick(chances[: 1 + len(chances) // 3]), draw.one_in(5)
        seen: list[Outcome] = []
        for index, call in enumerate(calls):
            call, began = resolve(call, seen), time.perf_counter()
            if kind == BETWEEN_CALLS and index > first and draw.one_in(5):
                break
            if call.op != kind or index < first:
                seen += self._processes.perform(site, victim, [call])
                took = time.perf_counter() - began
                self._seconds[call.op] = min(took, 2 * self._seconds.get(call.op, took))
            elif self._ambush(site, victim, call, seen, draw, is_blind=is_blind or index == chances[-1]):
                return
        self._processes.kill(site, victim)
        self.interrupted[BETWEEN_CALLS] += 1

    def _ambush(self, site: Site, victim: Member, call: Call, seen: list[Outcome], draw: Draw, is_blind: bool) -> bool:
        """Kill at a stage that has not had a kill yet, or else at a random moment. False if the call got through."""
        self._processes.join(site, victim)
        typical = self._seconds.get(call.op) or min(self._seconds.values(), default=0.0003)
        before, start = listing(site.folder), site.clock()
        victim.peer.send_calls([call])
        if is_blind:
            is_killed = self._at_random(victim, typical, draw)
            self._struck -= {known for known in self._struck if known[0] == call.op and draw.one_in(3)}
        else:
            is_killed = self._at_new_stage(victim, call.op, stages(victim.peer, site.folder, before, typical / 60))
        if is_killed:
            self._processes.kill(site, victim)
        done = Invocation(victim.name, call, victim.peer.outcome(self._processes.patience(site)), start, site.clock())
        is_stopped = isinstance(done.outcome, Stopped)
        site.history.append(done._replace(outcome=UNKNOWN, end=math.inf) if is_killed and is_stopped else done)
        if is_killed:
            self.interrupted[call.op if is_stopped else BETWEEN_CALLS] += 1
        elif is_stopped:
            raise StuckError
        seen.append(done.outcome)
        return is_killed

    def _at_random(self, victim: Member, typical: float, draw: Draw) -> bool:
        spin(typical * draw.below(100) / 100)
        return not victim.peer.has_news()

    def _at_new_stage(self, victim: Member, op: str, passing: Iterator[Hashable]) -> bool:
        for stage in passing:
            if (op, stage) not in self._struck:
                self._struck.add((op, stage))
                victim.peer.kill()
                return True
        return False
