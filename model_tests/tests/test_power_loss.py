"""What `check` does not try on the references: a kill that leaves data unflushed, and then a power cut."""

import os
import re
import sys
import tempfile
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest

import leaseproof_reference
from backends.shared_broken import ledger_on
from leaseproof.drivers.backend import PythonBackend
from leaseproof.targets.interfaces import interfaces
from leaseproof.tracing.disk.model import DiskModel
from leaseproof_engines.oracle.histories import judge_history
from leaseproof_fuzz.clearance.generator import row
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL, PAST, SOME_DAY
from leaseproof_reference.clearance import ClearanceLedger, OriginClearError, clear_entry_origin
from leaseproof_reference.disk import Disk, Folder
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.mailbox import FileMailboxStore
from leaseproof_spec.clearance.table import MARK, OPEN, READ, SETTLE
from leaseproof_spec.core.calls import UNKNOWN, Call, Fault, Invocation
from leaseproof_spec.core.faults import KILL, POWER_CUTS
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import TRUE, Record
from leaseproof_spec.registry import checkable

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the model of a disk needs /proc")


def send(content):
    return Call("append", ("s", "h", Record(content=content, sentAt=PAST)))


def claim(owner, later=0):
    return Call("claimLease", ("s", "h", owner, LONG_TTL, FUTURE + later))


def commit(*patches):
    records = (Record(op=op, id=note, scope="s", slug=slug) for op, note, slug in patches)
    return Call("commitPatches", (tuple(r if r["op"] == "delete" else r.put("text", str(patches)) for r in records),))


def settle(name, event, **fields):
    return Call(SETTLE, ("a", Record(clearanceId=name, to="done", requestId="r", eventId=event, now=5, **fields)))


# The exports on a given disk; the first life; the second; and what a third does in order to see all that is there.
PLAYS = {
    "mailbox": (
        lambda disk: {"create_mailbox_store": lambda folder: FileMailboxStore(Path(folder, "mail"), disk=disk)},
        [
            *(send("a"), send("b"), send("c"), claim("A")),
            *(Call("ack", ("s", "h", "A", 1)), Call("ack", ("s", "h", "A", 2)), Call("releaseLease", ("s", "h", "A"))),
            *(Call("reap", ("s", SOME_DAY, Record(maxAgeMs=1))), send("d"), Call("drop", ("s", "h"))),
        ],
        [Call("peekCount", ("s", "h")), send("e")],
        [claim("B"), send("f"), claim("B", later=2 * LONG_TTL)],
    ),
    "landing": (
        lambda disk: {"create_note_store": lambda folder: FileNoteStore(Path(folder, "notes"), disk=disk)},
        [
            *(commit(("add", "m", "a")), commit(("update", "m", "a"))),
            *(commit(("update", "m", "b"), ("add", "n", "a")), commit(("delete", "m", "b"))),
        ],
        [Call("listNotes")],
        [Call("listNotes"), commit(("add", "o", "z")), Call("listNotes")],
    ),
    "clearance": (
        ledger_on,
        [
            Call(OPEN, ("a", row("c", "e"))),
            Call(MARK, ("a", Record(clearanceId="c", now=3))),
            *(settle("c", "v", keepPending=TRUE), settle("c", "w")),
        ],
        [Call(OPEN, ("a", row("d", "f")))],
        [Call(READ, ("a",))],
    ),
}


class Crash(BaseException):
    pass


class Failing(Disk):
    """Stops its process just before the Nth flush. `without` is a line whose flush is left out.

    It stands in for the tracer, and tells the model of each rename and removal.
    """

    def __init__(self, model, nth, without):
        self.model, self.left, self.without = model, nth, without

    def rename(self, source, destination):
        self.model.before_naming(0, [str(source), str(destination)])
        super().rename(source, destination)
        self.model.after_call(0)

    def remove(self, path):
        self.model.before_naming(0, [str(path)])
        super().remove(path)
        self.model.after_call(0)

    def rmdir(self, path):
        self.model.before_naming(0, [str(path)])
        super().rmdir(path)
        self.model.after_call(0)

    def open(self, path, flags):
        self.model.before_naming(0, [os.path.normpath(path)])
        descriptor = super().open(path, flags)
        self.model.after_call(0)
        return descriptor

    def fsync(self, descriptor):
        frame = sys._getframe()
        while frame and (frame.f_code.co_filename, frame.f_lineno) != self.without:
            frame = frame.f_back
        self.left -= 1
        if self.left == 0:
            raise Crash
        if not frame:
            self.model.flush(f"/proc/self/fd/{descriptor}")


@contextmanager
def wreck(root, lives, crashes, without):
    """Gives the folder that the lives left, and whether the last was cut short. Each crash is an Nth and a kind."""
    with tempfile.TemporaryDirectory(dir=root) as folder, closing(DiskModel(folder)) as model:
        for live, (nth, kind) in zip(lives, crashes, strict=False):
            with suppress(Crash):
                live(Path(folder), disk := Failing(model, nth, without))
            if kind != KILL:
                model.cut(Fault(kind))
        yield Path(folder), disk.left <= 0


def wrecks(root, lives, without):
    """A power cut at each flush of the first life. Then a kill there, and a power cut at each flush of the second."""

    def sweep(*earlier):
        for nth in count(1):
            for kind in POWER_CUTS[: 1 if earlier else 3]:
                with wreck(root, lives, [*earlier, (nth, kind)], without) as (folder, was_cut_short):
                    yield folder
            if not was_cut_short:
                return nth

    for nth in range(1, (yield from sweep())):
        yield from sweep((nth, KILL))


def unexplained(contract, root, without=None):
    """The first history that the spec does not allow. A call that was cut took effect before the cut, or never."""
    exports, first, second, third = PLAYS[contract]
    model, history, judged = Model(checkable()[contract], Record(durable=TRUE, createNoteStore=TRUE)), [], 0

    def live(calls, folder, disk):
        backend = PythonBackend(exports(disk), interfaces())
        backend.open(contract, str(folder))
        for call in calls:
            history.append(Invocation("P", call, UNKNOWN, len(history), len(history)))
            history[-1] = history[-1]._replace(outcome=backend.call(call))

    for folder in wrecks(root, [partial(live, first), partial(live, second)], without):
        live(third, folder, Unflushed())
        if judge_history(model, history, reference_reading(model.contract.terms.points), strict=True):
            return history
        judged += 1
        history.clear()
    assert judged > 20
    return None


class Unflushed(Disk):
    def fsync(self, descriptor):
        pass


def custody_lost(root, without=None):
    """The ledger and the note store are in different folders, so nothing but a flush orders their writes."""

    def clear(folder, disk):
        with suppress(OriginClearError):
            store, ledger = FileNoteStore(folder / "notes", disk=disk), ClearanceLedger(folder / "a", disk=disk)
            clear_entry_origin(store, ledger, "n", request_id="r", reason="why", now=lambda: 1)

    def add_and_clear(folder, disk):
        patch = {"op": "add", "id": "n", "scope": "s", "slug": "a", "text": "origin: {}\nprecious"}
        FileNoteStore(folder / "notes", disk=Unflushed()).apply_patches([patch])
        disk.model.flush_all()
        clear(folder, disk)

    for folder in wrecks(root, [add_and_clear, clear], without):
        texts = [each["entryText"] for each in ClearanceLedger(folder / "a", disk=Unflushed()).read()]
        if "precious" not in texts and not FileNoteStore(folder / "notes", disk=Unflushed()).list_notes():
            return True
    return False


@pytest.mark.long
@pytest.mark.parametrize("contract", PLAYS)
def test_the_spec_explains_whatever_a_power_cut_leaves(contract, tmp_path):
    assert unexplained(contract, tmp_path) is None


@pytest.mark.long
def test_a_clearance_keeps_custody_through_a_kill_and_then_a_power_cut(tmp_path):
    assert not custody_lost(tmp_path)


PACKAGE = Path(leaseproof_reference.__file__).parent
# These power cuts keep or lose a folder's names together, so they cannot miss a flush that only orders them.
FLUSHES = [
    (str(path), number)
    for path in sorted(PACKAGE.rglob("*.py"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"disk\.fsync\(|\.flush\(\)", line) and "orders the names" not in line
]


@pytest.mark.long
@pytest.mark.parametrize("place", FLUSHES, ids=lambda place: f"{Path(place[0]).relative_to(PACKAGE)}:{place[1]}")
def test_every_flush_is_needed(place, tmp_path):
    searches = {contract: partial(unexplained, contract) for contract in PLAYS} | {"clearance": custody_lost}
    assert searches.get(Path(place[0]).parent.name, searches["mailbox"])(tmp_path, place)


def test_the_real_disk_flushes_what_it_has_written(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor)))
    Folder(tmp_path, Disk()).replace("file", b"data")
    assert [stat.st_ino for stat in flushed] == [(tmp_path / "file").stat().st_ino, tmp_path.stat().st_ino]
    assert flushed[0].st_size == 4
