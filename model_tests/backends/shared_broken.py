"""Backends that one process, never reopened, cannot fault. None sleeps: each window is as narrow as it comes."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from backends.shared_stores import Box, Logs, Snapshots
from leaseproof_reference.clearance import ClearanceLedger
from leaseproof_reference.disk import Disk
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.mailbox.helpers import accept_message

SHARED: dict[str, tuple[str, Mapping[str, Any]]] = {}
"""The clause that each breaks, and its exports."""
SOUND = {store.__name__: store.exports() for store in (Snapshots, Logs)}

S = TypeVar("S", bound=Snapshots)


def breaks(clause: str) -> Callable[[type[S]], type[S]]:
    def register(store: type[S]) -> type[S]:
        SHARED[store.__name__] = (f"mailbox.{clause}", store.exports())
        return store

    return register


# On reopening.


class Cached(Snapshots):
    cross_process_safe = False

    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.cache: dict[Path, Box] = {}

    def load(self, path: Path) -> Box:
        return self.cache[path] if path in self.cache else self.recover(super().load(path))

    def recover(self, box: Box) -> Box:
        return box

    def save(self, path: Path, box: Box) -> None:
        self.persist(path, self.load(path), box)
        self.cache[path] = box

    def persist(self, path: Path, before: Box, box: Box) -> None:
        super().save(path, box)


@breaks("reopen.keeps")
class NumberingFromTheMessages(Cached):
    def recover(self, box: Box) -> Box:
        return box | {"high": max((message["seq"] for message in box["messages"]), default=0)}


@breaks("reopen.keeps")
class LoadsInTextOrder(Cached):
    def recover(self, box: Box) -> Box:
        return box | {"messages": sorted(box["messages"], key=lambda message: str(message["seq"]))}


@breaks("reopen.keeps")
class SplitsAtLineSeparators(Cached):
    def recover(self, box: Box) -> Box:
        whole = [m for m in box["messages"] if len(json.dumps(m, ensure_ascii=False).splitlines()) == 1]
        return box | {"messages": whole}


@breaks("reopen.keeps")
class DeletionsStayInMemory(Cached):
    def persist(self, path: Path, before: Box, box: Box) -> None:
        if len(box["messages"]) >= len(before["messages"]):
            super().persist(path, before, box)


# Under a kill.


@breaks("crash.survives")
class WritesOnClose(Cached):
    def persist(self, path: Path, before: Box, box: Box) -> None:
        if not path.exists():
            super().persist(path, before, box)

    def close(self) -> None:
        for path, box in self.cache.items():
            self.replace(path, json.dumps(box))


@breaks("crash.recovers")
class RewritesInPlace(Snapshots):
    def replace(self, path: Path, text: str) -> None:
        path.write_text(text)


@breaks("crash.survives")
class RemovesBeforeRenaming(Snapshots):
    def replace(self, path: Path, text: str) -> None:
        (self.folder / "draft").write_text(text)
        path.unlink(missing_ok=True)
        (self.folder / "draft").rename(path)


@breaks("crash.survives")
class TornLineSwallowsTheNext(Logs):
    most_bytes = 200_000

    def extend(self, path: Path, line: str) -> None:
        with path.open("ab", buffering=0) as log:
            log.write(line.encode())
            log.write(b"\n")


@breaks("crash.survives")
class CountsAfterStoring(Snapshots):
    def save(self, path: Path, box: Box) -> None:
        super().save(path, box | {"high": self.load(path)["high"]})
        super().save(path, box)


@breaks("crash.survives")
class DeletesOneAtATime(Snapshots):
    def save(self, path: Path, box: Box) -> None:
        before = self.load(path)
        for gone in range(1, min(4, len(before["messages"]) - len(box["messages"]))):
            super().save(path, before | {"messages": before["messages"][gone:]})
        super().save(path, box)


@breaks("crash.recovers")
class LockOutlivesAnUnsignedOwner(Snapshots):
    cross_process_safe = False

    @contextmanager
    def locked(self) -> Iterator[None]:
        lock = self.folder / "lock"
        while lock.exists():
            try:
                os.kill(int(lock.read_text()), 0)
            except ProcessLookupError:
                lock.unlink()
            except ValueError:
                time.sleep(0.01)
        lock.write_text(str(os.getpid()))
        try:
            yield
        finally:
            lock.unlink()


# In a race.


class Volatile(Snapshots):
    durable = False


@breaks("race.linearizable")
class NoLock(Volatile):
    def locked(self) -> Any:
        return nullcontext()


@breaks("race.linearizable")
class ClaimChecksBeforeLocking(Volatile):
    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        now = int(time.time() * 1000) if now is None else now
        is_free = super().is_free(self.load(self.path(scope, handle)), owner, now)
        return super().claim_lease(scope, handle, owner, ttl_ms, now) if is_free else None

    def is_free(self, box: Box, owner: str, now: int) -> bool:
        return True


@breaks("race.linearizable")
class AckChecksBeforeLocking(Volatile):
    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> dict[str, bool]:
        if self.load(self.path(scope, handle))["owner"] != owner:
            return {"acked": False}
        with self.editing(self.path(scope, handle)) as box:
            box["messages"] = [message for message in box["messages"] if message["seq"] > up_to_seq]
            box["owner"] = None if up_to_seq >= box["through"] else box["owner"]
        return {"acked": True}


@breaks("race.linearizable")
class ReapChecksBeforeLocking(Volatile):
    def clear(self, path: Path, cutoff: int) -> bool:
        if is_stale := self.is_stale(self.load(path), cutoff):
            with self.editing(path) as box:
                box["messages"] = []
        return is_stale


@breaks("race.linearizable")
class NumbersBeforeItCommits(Volatile):
    def append(self, scope: str, handle: str, msg: Any) -> int:
        message = accept_message(msg)
        with self.editing(self.path(scope, handle)) as box:
            seq = box["high"] = box["high"] + 1
        with self.editing(self.path(scope, handle)) as box:
            box["messages"] = sorted([*box["messages"], {**message, "seq": seq}], key=lambda each: each["seq"])
        return int(seq)


@breaks("race.linearizable")
class CompactsOutsideTheLock(Logs):
    durable = False
    most_bytes = 200_000

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> dict[str, bool]:
        answer, path = super().ack(scope, handle, owner, up_to_seq), self.path(scope, handle)
        if path.exists() and path.stat().st_size > 20_000:
            self.replace(path, json.dumps(self.load(path)))
        return answer


@breaks("race.linearizable")
class OpeningClearsTheLock(Volatile):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        with suppress(FileNotFoundError):
            (self.folder / "lock").unlink()


@breaks("race.linearizable")
class RemembersAnEmptyBox(Volatile):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.empty: set[tuple[str, str]] = set()

    def append(self, scope: str, handle: str, msg: Any) -> int:
        self.empty.discard((scope, handle))
        return super().append(scope, handle, msg)

    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        if not self.peek_count(scope, handle):
            self.empty.add((scope, handle))
        return None if (scope, handle) in self.empty else super().claim_lease(scope, handle, owner, ttl_ms, now)


# Ledgers and note stores: the references, on a disk that lets them down.


class _Unlocked(Disk):
    def lock(self, path: Path) -> AbstractContextManager[object]:
        return nullcontext()


class _CopiesToRename(Disk):
    def rename(self, source: Path, destination: Path) -> None:
        destination.write_bytes(source.read_bytes())


class _KeepsNoJournal(Disk):
    def rename(self, source: Path, destination: Path) -> None:
        source.unlink()


class _RemovesBeforeRenaming(Disk):
    def rename(self, source: Path, destination: Path) -> None:
        destination.unlink(missing_ok=True)
        super().rename(source, destination)


class _MarkedInUse(FileNoteStore):
    def __init__(self, folder: str) -> None:
        super().__init__(folder)
        self.mark = Path(folder, "in-use")
        self.mark.touch(exist_ok=False)

    def close(self) -> None:
        self.mark.unlink()


def ledger_on(disk: Disk, flag: str = "durable") -> Mapping[str, Any]:
    return {
        "read_origin_clearances": lambda folder: ClearanceLedger(folder, disk=disk).read(),
        "open_origin_clearance": lambda folder, row: ClearanceLedger(folder, disk=disk).open(row),
        "mark_origin_clearance_tombstoned": lambda at, **given: ClearanceLedger(at, disk=disk).mark_tombstoned(**given),
        "settle_origin_clearance": lambda folder, **given: ClearanceLedger(folder, disk=disk).settle(**given),
        flag: True,
    }


def _note_store(disk: Disk, flag: str) -> Mapping[str, Any]:
    return {"create_note_store": lambda folder: FileNoteStore(folder, disk=disk), flag: True}


SHARED["UnlockedLedger"] = ("clearance.race.linearizable", ledger_on(_Unlocked(), "cross_process_safe"))
SHARED["LedgerRewrittenInPlace"] = ("clearance.crash.recovers", ledger_on(_CopiesToRename()))
SHARED["UnlockedNotes"] = ("landing.race.linearizable", _note_store(_Unlocked(), "cross_process_safe"))
SHARED["NotesWithNoJournal"] = ("landing.crash.survives", _note_store(_KeepsNoJournal(), "durable"))
SHARED["LedgerRemovedBeforeRenaming"] = ("clearance.crash.survives", ledger_on(_RemovesBeforeRenaming()))
SHARED["NotesStayMarkedInUse"] = ("landing.crash.recovers", {"create_note_store": _MarkedInUse, "durable": True})
