"""A backend built to each shipped variant that calls made in turn can show."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from backends.clearance_conforming import Ledger
from backends.everything import BROKEN
from backends.holds_conforming import Held, Queue
from backends.landing_conforming import Landing
from backends.mailbox_conforming import Box, Store


class ClaimIgnoresLease(Store):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        if (box := self.box(scope, handle)).messages:
            box.lease = None
        return super().claim_lease(scope, handle, owner, ttl_ms, now)


class SilentAckFence(Store):
    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Any:
        super().ack(scope, handle, owner, up_to_seq)
        return {"acked": True}


class ReapByLastMessage(Store):
    def age(self, box: Box, now: int) -> float:
        return super().age(Box(box.scope, box.messages[-1:]), now)


class Roomy(Queue):
    """For a queue that outgrows its cap, and must still remember as many decisions as it has had entries."""

    memory = 10**6

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        return {**super().exports(), "PEER_HELD_DECISION_MEMORY": cls.memory}


class ExitKeepsEntry(Roomy):
    def leave(self, held: Held, word: str, reason: str) -> None:
        entries = self.held[:]
        super().leave(held, word, reason)
        self.held = entries

    def release(self, held: Held, by: str) -> str:
        """An entry that leaves is kept as it was before this release, so only one that had to wait is marked."""
        released_by = held.by
        result = super().release(held, by)
        if result in ("delivered", "failed"):
            held.by = released_by
            if not released_by:
                del held.entry["released"]
        return result


class NoEviction(Roomy):
    def victim(self) -> None:
        return None


class SilentEviction(Queue):
    def victim(self) -> None:
        if oldest := super().victim():
            self.disarm(oldest)
            self.held.remove(oldest)


class AsksForEver(Landing):
    def rounds(self) -> tuple[int, int]:
        return 10**6, 10**6


class RenameAfterJudging(Landing):
    def key(self, landing: Any) -> str:
        return repr(landing["id"])

    def distinct(self, landings: list[Any]) -> list[Any]:
        return list({Landing.key(self, landing): landing for landing in landings}.values())


class RejectionIgnored(Landing):
    def ask(self, admit: Any, landings: list[Any], admitted: set[str]) -> None:
        with suppress(Exception):
            admit(landings)
        admitted.update(map(self.key, landings))


class LandsBeforeAsking(Landing):
    def attempt(self, patches: list[Any], admitted: set[str] | None) -> Any:
        if admitted is not None and not admitted >= set(map(self.key, self.plan(patches)[1])):
            landings = self.plan(patches)[1]
            super().attempt([next(patch for patch in patches if self.change(self.notes, patch))], None)
            self.require(admitted, landings)
        return super().attempt(patches, admitted)


class LateVerdictWins(Ledger):
    def note(self, row: Any, event: Any, keep_pending: bool) -> None:
        if not keep_pending:
            row["status"] = "pending"
        super().note(row, event, keep_pending)


def _store_alone(backend: type[Landing]) -> Mapping[str, Any]:
    return {"create_note_store": backend.exports()["create_note_store"]}


REDESIGNED: Mapping[str, tuple[str, Mapping[str, Any]]] = {
    "claim-ignores-lease": ("mailbox", ClaimIgnoresLease.exports()),
    "drop-keeps-seq": ("mailbox", BROKEN["DropKeepsNumbering"].exports),
    "reap-by-last-message": ("mailbox", ReapByLastMessage.exports()),
    "reap-restarts-seq": ("mailbox", BROKEN["ReapRestartsSeq"].exports),
    "silent-ack-fence": ("mailbox", SilentAckFence.exports()),
    "unfenced-ack": ("mailbox", BROKEN["UnfencedAck"].exports),
    "approve-without-rejudging": ("holds", BROKEN["ApprovesWithoutRejudging"].exports),
    "decisions-die-with-run": ("holds", BROKEN["DecisionsDieWithRun"].exports),
    "exit-keeps-entry": ("holds", ExitKeepsEntry.exports()),
    "no-eviction": ("holds", NoEviction.exports()),
    "release-keeps-deadline": ("holds", BROKEN["ReleasedStillExpires"].exports),
    "silent-eviction": ("holds", SilentEviction.exports()),
    "asks-for-ever": ("landing", AsksForEver.exports()),
    "lands-before-asking": ("landing", _store_alone(LandsBeforeAsking)),
    "rejection-ignored": ("landing", _store_alone(RejectionIgnored)),
    "rename-after-judging": ("landing", _store_alone(RenameAfterJudging)),
    "late-verdict-wins": ("clearance", LateVerdictWins.exports()),
    "open-twice": ("clearance", BROKEN["PendingRowsQueueUp"].exports),
}
