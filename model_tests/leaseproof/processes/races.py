"""Several processes, released together, make overlapping calls on one folder. Some join late, and some are killed."""

import math
import select
from dataclasses import dataclass

from leaseproof.processes.crew import Crew, Member, Site, StuckError
from leaseproof.processes.stages import spin
from leaseproof_fuzz.generation import Draw, Round
from leaseproof_spec.calls import UNKNOWN, Call, Operation, Outcome, Raised, Stopped, resolve


@dataclass(eq=False)
class _Racer:
    member: Member
    script: list[Call]
    seen: list[Outcome]
    call: Call | None = None
    """None while it is opening the folder."""
    start: float = 0


class Races:
    def __init__(self, crew: Crew, *, kills: bool) -> None:
        self._crew, self._may_kill = crew, kills
        self._typical_ms = 1.0
        self.overlaps = 0
        """The calls that were made while another was under way."""
        self.kills = 0
        self.late_joins = 0

    def play(self, site: Site, plan: Round, draw: Draw) -> None:
        crew = self._crew
        members = [crew.member(index) for index in range(len(plan.racers))]
        if plan.in_turn:
            self._take_turns(site, members[:2], plan, draw)
            return
        seen = crew.perform(site, draw.pick(members), plan.setup)
        latecomer = members[-1] if not members[-1].is_open else None
        for member in members:
            if member is not latecomer:
                crew.join(site, member)
        racers = [_Racer(member, list(script), list(seen)) for member, script in zip(members, plan.racers, strict=True)]
        victim = draw.pick(racers) if self._may_kill and plan.may_kill and (draw.one_in(25) or not self.kills) else None
        self._race(site, racers, victim, draw)
        crew.perform(site, crew.member(draw.below(2)), plan.after, recovering=victim is not None)
        if draw.one_in(10) and len(crew.members) > 1:
            crew.leave(crew.members[-1], site.folder, keep=True)

    def _take_turns(self, site: Site, members: list[Member], plan: Round, draw: Draw) -> None:
        for member in members:
            self._crew.join(site, member)
        seen = self._crew.perform(site, draw.pick(members), plan.setup)
        for member, script in zip(members, plan.racers, strict=False):
            own = list(seen)
            for call in script:
                own += self._crew.perform(site, member, [resolve(call, own)])
        self._crew.perform(site, members[0], plan.after)

    def _advance(self, site: Site, racer: _Racer) -> None:
        racer.start = site.clock()
        if racer.member.is_open:
            racer.call = resolve(racer.script.pop(0), racer.seen)
            racer.member.peer.send_calls([racer.call])
        else:
            racer.member.peer.request({"open": self._crew.contract, "dir": site.folder})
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
                self._crew.kill(site, victim.member)
                self.kills, killed = self.kills + 1, True
            select.select([racer.member.peer for racer in running], [], [], 0.02)
            overdue = site.clock() - self._crew.patience(site) * 1000
            for racer in [each for each in running if each.member.peer.has_news() or each.start < overdue]:
                self.overlaps += len(running) > 1
                if self._collect(site, racer, killed=killed, is_victim=racer is victim) and racer.script:
                    self._advance(site, racer)
                else:
                    running.remove(racer)
        if victim and killed:
            self._crew.dismiss(victim.member)

    def _collect(self, site: Site, racer: _Racer, *, killed: bool, is_victim: bool) -> bool:
        """Whether the racer goes on."""
        member, patience = racer.member, max(0.1, self._crew.patience(site) - (site.clock() - racer.start) / 1000)
        if racer.call is None:
            member.is_open = member.peer.is_ok(patience)
            if not member.is_open:  # opening is no call of the contract, so it gets another go, on its own
                self._crew.dismiss(member)
            return member.is_open
        done = Operation(member.name, racer.call, member.peer.outcome(patience), racer.start, site.clock())
        is_cut = killed and isinstance(done.outcome, Stopped if is_victim else Raised)
        site.history.append(done._replace(outcome=UNKNOWN, end=math.inf) if is_cut else done)
        if isinstance(done.outcome, Stopped) and not is_cut:
            raise StuckError
        racer.seen.append(done.outcome)
        self._typical_ms += (min(done.end - done.start, 2 * self._typical_ms, 20) - self._typical_ms) / 20
        return not (is_cut or (killed and is_victim))
