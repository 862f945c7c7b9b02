"""Processes of one target that share a folder, and the history of their calls.

A call's span runs from just before its request is written to just after its answer is read. That can only be wider
than the truth, so it can hide a fault but never invent one.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count

from leaseproof.targets.channel import NoAnswerError
from leaseproof.targets.peer import Peer
from leaseproof.targets.scratch import Scratch
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import UNKNOWN, Call, Invocation, Outcome, Raised, Stopped, resolve

_RETRY_SECONDS = 0.2


class StuckError(Exception):
    """A call hung, ended its process, or kept throwing. It is the last one in the history."""


@dataclass(eq=False)
class Member:
    peer: Peer
    name: str
    is_open: bool = False


@dataclass
class Site:
    folder: str
    history: list[Invocation] = field(default_factory=list)
    killed_at: float | None = None
    began: float = field(default_factory=time.monotonic)

    def clock(self) -> float:
        return round((time.monotonic() - self.began) * 1000, 4)


class Processes:
    def __init__(self, spawn: Callable[[], Peer], contract: str, timeout: float, recovery: float) -> None:
        self.members: list[Member] = []
        self.contract, self._spawn, self._timeout, self._recovery = contract, spawn, timeout, recovery
        self._spares: list[Peer] = []
        self._names = count(1)
        self._scratch = Scratch()

    def member(self, index: int) -> Member:
        """A spare is always loading, since that takes longer than all else that a kill costs."""
        while len(self.members) <= index:
            while len(self._spares) < 2:
                self._spares.append(self._spawn())
            self.members.append(Member(self._spares.pop(0), f"P{next(self._names)}"))
        self.members[index].peer.greet()
        return self.members[index]

    def patience(self, site: Site) -> float:
        return self._timeout if site.killed_at is None else max(self._recovery, min(self._timeout, 2))

    def kill(self, site: Site, member: Member) -> None:
        member.peer.kill()
        site.killed_at = time.monotonic()

    def dismiss(self, member: Member) -> None:
        self.members.remove(member)
        member.peer.close()

    @contextmanager
    def site(self) -> Iterator[Site]:
        with self._scratch.folder() as folder:
            try:
                yield Site(folder)
            except BaseException:
                for member in list(self.members):
                    self.dismiss(member)
                raise
            finally:
                self._vacate(folder)

    def _vacate(self, folder: str) -> None:
        """Only the last to leave has the target destroy its storage."""
        for member in [member for member in self.members[1:] if member.is_open]:
            self.leave(member, folder, keep=True)
        with suppress(TargetError):
            self.leave(self.member(0), folder, keep=False)

    def leave(self, member: Member, folder: str, *, keep: bool) -> None:
        member.is_open = False
        try:
            member.peer.ask({"close": self.contract, "dir": folder, "keep": keep}, self._timeout)
        except NoAnswerError:
            self.dismiss(member)

    def _may_retry(self, site: Site) -> bool:
        """After a kill, a store may say that it is locked until its own notion of staleness has passed."""
        if site.killed_at is None or time.monotonic() > site.killed_at + self._recovery:
            return False
        time.sleep(_RETRY_SECONDS)
        return True

    def join(self, site: Site, member: Member) -> None:
        while not member.is_open:
            start = site.clock()
            try:
                trouble = member.peer.ask({"open": self.contract, "dir": site.folder}, self.patience(site)).get("error")
                outcome: Outcome = Raised(None, str(trouble))
            except NoAnswerError as error:
                trouble, outcome = str(error), Stopped(error.hung, str(error))
            member.is_open = trouble is None
            if trouble and site.killed_at is None:
                raise TargetError(f"a further process could not open the same folder: {trouble}")
            if trouble and (isinstance(outcome, Stopped) or not self._may_retry(site)):
                site.history.append(Invocation(member.name, Call("reopen"), outcome, start, site.clock()))
                raise StuckError

    def perform(self, site: Site, member: Member, calls: Sequence[Call], *, recovering: bool = False) -> list[Outcome]:
        self.join(site, member)
        seen: list[Outcome] = []
        for call in calls:
            done = self._attempt(site, member, resolve(call, seen))
            if recovering and isinstance(done.outcome, Raised):
                site.history.append(done._replace(outcome=UNKNOWN, end=math.inf))
                while isinstance(done.outcome, Raised) and self._may_retry(site):
                    done = self._attempt(site, member, done.call)
            site.history.append(done)
            if isinstance(done.outcome, Stopped) or (recovering and isinstance(done.outcome, Raised)):
                raise StuckError
            seen.append(done.outcome)
        return seen

    def _attempt(self, site: Site, member: Member, call: Call) -> Invocation:
        start = site.clock()
        member.peer.send_calls([call])
        return Invocation(member.name, call, member.peer.outcome(self.patience(site)), start, site.clock())

    def close(self) -> None:
        for peer in (*self._spares, *(member.peer for member in self.members)):
            peer.close()
        self._scratch.close()
