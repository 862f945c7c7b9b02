"""The reference's clearance procedure, run one ledger or store call at a time so that tests can interleave callers."""

import queue
import threading
from pathlib import Path
from typing import Any

from leaseproof_reference.clearance import ClearanceLedger, OriginClearError, clear_entry_origin
from leaseproof_reference.landing import InMemoryNoteStore
from leaseproof_spec.clearance.procedure import CLEARED, ENTRY_ID, REJECTED, Shadow, Site

_MARKER = 'origin: {"kind": "web"}\n'


class _Crash(BaseException):
    pass


class RealSite:
    def __init__(self, folder: Path) -> None:
        self.store, self.ledger, self.now = InMemoryNoteStore(), ClearanceLedger(folder), 0

    def delete(self) -> None:
        self.store.apply_patches([{"op": "delete", "id": ENTRY_ID, "scope": "s", "slug": "a"}])

    def write(self, text: str, *, marked: bool) -> None:
        self.delete()
        self.store.apply_patches(
            [{"op": "add", "id": ENTRY_ID, "scope": "s", "slug": "a", "text": _MARKER * marked + text}]
        )

    def summary(self) -> object:
        rows = [
            (row["status"], row.get("tombstonedAt"), row["entryText"], [(e["to"], e["at"]) for e in row["events"]])
            for row in self.ledger.read()
        ]
        return rows, [(note["text"].removeprefix(_MARKER), _MARKER in note["text"]) for note in self.store.list_notes()]


def summary(site: Site) -> object:
    """The same as `RealSite.summary`, for the model."""
    rows = [
        (row.status, row.tombstoned_at, row.cargo["entryText"], [event[:2] for event in row.events])
        for row in site.account
    ]
    return rows, [site.entry[:2]] if site.entry else []


class RealCaller:
    """A thread that stops before each call on the ledger or the store."""

    def __init__(self, site: RealSite, request_id: str) -> None:
        self.result: str | None = None
        self.shadow: Shadow | None = None
        self._site, self._admitted = site, True
        self._go: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._paused = threading.Semaphore(0)
        threading.Thread(target=self._run, args=[request_id], daemon=True).start()
        self._paused.acquire()

    def advance(self, *, admitted: bool = True) -> None:
        self._admitted = admitted
        self._go.put(True)
        self._paused.acquire()

    def crash(self) -> None:
        self._go.put(False)

    def _stepped(self, real: object) -> Any:
        def member(_: object, name: str) -> Any:
            if name != "flush":
                self._paused.release()
                if not self._go.get():
                    raise _Crash
            return getattr(real, name)

        return type("Stepped", (), {"__getattr__": member})()

    def _admit(self, landings: object) -> None:
        if not self._admitted:
            raise PermissionError

    def _run(self, request_id: str) -> None:
        store, ledger = self._stepped(self._site.store), self._stepped(self._site.ledger)
        try:
            clear_entry_origin(
                store,
                ledger,
                ENTRY_ID,
                request_id=request_id,
                reason="why",
                admit=self._admit,
                now=lambda: self._site.now,
            )
            self.result = CLEARED
        except OriginClearError as error:
            self.result = error.code
            self.shadow = Shadow(error.shadow["requestId"], error.shadow["settledAt"]) if error.shadow else None
        except PermissionError:
            self.result = REJECTED
        except _Crash:
            pass
        finally:
            self._paused.release()
