"""Several processes, released together, make overlapping calls on one folder. Some join late, and some are killed."""

import math
import select
from dataclasses import dataclass

from leaseproof.faults.processes import Member, Processes, Site, StuckError
from leaseproof.faults.stages import listing, on_separate_cores, spin, stages
from leaseproof_fuzz.generation import Round
from leaseproof_spec.core.calls import UNKNOWN, Call, Invocation, Outcome, Raised, Stopped, resolve
from leaseproof_spec.core.draw import Draw


@dataclass(eq=False)
class _Racer:
    member: Member
    script: list[Call]
    seen: list[Outcome]
    call: Call | None = None
    """None while it is opening the folder."""
    start: float = 0


class Races:
    def __init__(self, processes: Processes, *, kills: bool) -> None:
        self._processes, self._may_kill = processes, kills
        self._typical_ms = 1.0
        self.overlaps = 0
        """The calls that were made while another was under way."""
        self.kills = 0
        self.late_joins = 0

    def play(self, site: Site, plan: Round, draw: Draw) -> None:
        processes = self._processes
        members = [processes.member(index) for index in range(len(plan.racers))]
        if plan.in_turn:
            self._take_turns(site, members[:2], plan, draw)
            return
        seen = processes.perform(site, draw.pick(members), plan.setup)
        latecomer = members[-1] if not members[-1].is_open else None
        for member in members:
            if member is not latecomer:
                processes.join(site, member)
        racers = [_Racer(member, list(script), list(seen)) for member, script in zip(members, plan.racers, strict=True)]
        victim = draw.pick(racers) if self._may_kill and plan.may_kill and (draw.one_in(25) or not self.kills) else None
        self._race(site, racers, victim, draw)
        processes.perform(site, processes.member(draw.below(2)), plan.after, recovering=victim is not None)
        if draw.one_in(10) and len(processes.members) > 1:
            processes.leave(processes.members[-1], site.folder, keep=True)

    def stall(self, site: Site, write: Call, read: Call) -> None:
        """Read at each stage of another process's write, while that one stands still."""
        writer, reader = self._processes.member(0), self._processes.member(1)
        for member in (writer, reader):
            self._processes.perform(site, member, [read])
        before, start = listing(site.folder), site.clock()
        site.history.append(pending := Invocation(writer.name, write, UNKNOWN, start, math.inf))
        with on_separate_cores(writer.peer):
            writer.peer.send_calls([write])
            for _ in stages(writer.peer, site.folder, before, 0):
                if isinstance(self._processes.perform(site, reader, [read])[0], Raised):
                    raise StuckError
        outcome = writer.peer.outcome(self._processes.patience(site))
        site.history.remove(pending)
        site.history.append(pending._replace(outcome=outcome, end=site.clock()))
        if isinstance(outcome, Stopped):
            raise StuckError

    def _take_turns(self, site: Site, members: list[Member], plan: Round, draw: Draw) -> None:
        for member in members:
            self._processes.join(site, member)
        seen = self._processes.perform(site, draw.pick(members), plan.setup)
        for member, script in zip(members, plan.racers, strict=False):
            own = list(seen)
            for call in script:
                own += self._processes.perform(site, member, [resolve(call, own)])
        self._processes.perform(site, members[0], plan.after)

    def _advance(self, site: Site, racer: _Racer) -> None:
        racer.start = site.clock()
        if racer.member.is_open:
            racer.call = resolve(racer.script.pop(0), racer.seen)
            racer.member.peer.send_calls([racer.call])
        else:
            racer.member.peer.request({"open": self._processes.contract, "dir": site.folder})
            self.late_joins += 1

    def _race(self, site: Site, racers: list[_Racer], victim: _Racer | None, draw: Draw) -> None:
        # Calls do their work at different points, so the release is sometimes spread over the length of one.
        stagger = self._typical_ms / 1000 * draw.pick((0, 0, draw.below(100) / 200))
        running = sorted(racers, key=lambda _: draw.below(1000))
        calls_before_kill = draw.below(len(victim.script)) if victim else -1
        for racer in running:
            self._advance(site, racer)
            spin(stagger)
        killed = False
        while running:
            if victim in running and victim.call and len(victim.script) <= calls_before_kill and not killed:
                spin(self._typical_ms / 1000 * draw.below(100) / 100)
                self._processes.kill(site, victim.member)
                self.kills, killed = self.kills + 1, True
            select.select([racer.member.peer for racer in running], [], [], 0.02)
            overdue = site.clock() - self._processes.patience(site) * 1000
            for racer in [each for each in running if each.member.peer.has_news() or each.start < overdue]:
                self.overlaps += len(running) > 1
                if self._collect(site, racer, killed=killed, is_victim=racer is victim) and racer.script:
                    self._advance(site, racer)
                else:
                    running.remove(racer)
        if victim and killed:
            self._processes.dismiss(victim.member)

    def _collect(self, site: Site, racer: _Racer, *, killed: bool, is_victim: bool) -> bool:
        """Whether the racer goes on."""
        member, patience = racer.member, max(0.1, self._processes.patience(site) - (site.clock() - racer.start) / 1000)
        if racer.call is None:
            member.is_open = member.peer.is_ok(patience)
            if not member.is_open:  # opening is no call of the contract, so it gets another go, on its own
                self._processes.dismiss(member)
            return member.is_open
        done = Invocation(member.name, racer.call, member.peer.outcome(patience), racer.start, site.clock())
        is_cut = killed and isinstance(done.outcome, Stopped if is_victim else Raised)
        site.history.append(done._replace(outcome=UNKNOWN, end=math.inf) if is_cut else done)
        if isinstance(done.outcome, Stopped) and not is_cut:
            raise StuckError
        racer.seen.append(done.outcome)
        self._typical_ms += (min(done.end - done.start, 2 * self._typical_ms, 20) - self._typical_ms) / 20
        return not (is_cut or (killed and is_victim))
