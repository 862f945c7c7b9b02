"""The file-backed references, stopped at every step, then stopped again at every step of their recovery."""

import json
import os
import re
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

import leaseproof_reference
from backends.power import PowerlessDisk
from backends.shared_broken import ledger_on
from leaseproof.drivers.backend import Backend
from leaseproof.targets.interfaces import interfaces
from leaseproof_fuzz.clearance.generator import row
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL, PAST, SOME_DAY
from leaseproof_reference.clearance import ClearanceLedger, OriginClearError, clear_entry_origin
from leaseproof_reference.disk import Disk, Folder
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.mailbox import FileMailboxStore
from leaseproof_spec.clearance.wire import MARK, OPEN, READ, SETTLE
from leaseproof_spec.core.calls import UNKNOWN, Call, Invocation
from leaseproof_spec.core.history_oracle import judge_history
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import TRUE, Record
from leaseproof_spec.registry import checkable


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
        [commit(("add", "m", "a")), commit(("update", "m", "b"), ("add", "n", "a")), commit(("delete", "m", "b"))],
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


def moments(disk, work, progress=lambda: None):
    """The disk at each step of some work, and at its end, with how far the work had got."""
    found = []
    disk.on_change = lambda: found.append((disk.after_kill(), progress()))
    work(disk)
    disk.on_change()
    return found


def wrecks(moments, root, *, kills):
    seen = set()
    for disk, progress in moments:
        if kills:
            yield disk.after_kill(), progress
        for tree in disk.after_power_cut():
            if (tree, progress) not in seen:
                seen.add((tree, progress))
                yield type(disk)(root, tree), progress


def histories(contract, root, disk):
    exports, *lives = PLAYS[contract]

    def live(disk, history, calls, *later):
        backend, history = Backend(exports(disk), interfaces()), list(history)

        def work(_):
            backend.open(contract, str(root))
            for call in calls:
                history.append(Invocation("P", call, UNKNOWN, len(history), len(history)))
                history[-1] = history[-1]._replace(outcome=backend.call(call))

        if not later:
            work(disk)
            yield tuple(history)
            return
        for wreck, so_far in wrecks(moments(disk, work, lambda: tuple(history)), root, kills=len(later) > 1):
            yield from live(wreck, so_far, *later)

    return live(disk, (), *lives)


def unexplained(contract, root, disk):
    """The first history that the spec does not allow. A call that was cut took effect before the cut, or never."""
    model, judged = Model(checkable()[contract], Record(durable=TRUE, createNoteStore=TRUE)), set()
    for history in histories(contract, root, disk):
        if history not in judged and judge_history(
            model, history, reference_reading(model.contract.terms.points), strict=True
        ):
            return history
        judged.add(history)
    assert len(judged) > 10
    return None


def custody_lost(root, disk):
    """The ledger and the note store are in different folders, so nothing but a flush orders their writes."""

    def clear(disk):
        with suppress(OriginClearError):
            store, ledger = FileNoteStore(root / "notes", disk=disk), ClearanceLedger(root / "a", disk=disk)
            clear_entry_origin(store, ledger, "n", request_id="r", reason="why", now=lambda: 1)

    patch = {"op": "add", "id": "n", "scope": "s", "slug": "a", "text": "origin: {}\nprecious"}
    FileNoteStore(root / "notes", disk=disk).apply_patches([patch])
    for first, _ in moments(disk, clear):
        for second, _ in wrecks(moments(first, clear), root, kills=False):
            texts = [each["entryText"] for each in ClearanceLedger(root / "a", disk=second).read()]
            if "precious" not in texts and not FileNoteStore(root / "notes", disk=second).list_notes():
                return True
    return False


@pytest.mark.parametrize("contract", PLAYS)
def test_the_spec_explains_whatever_a_power_cut_leaves(contract, tmp_path):
    assert unexplained(contract, tmp_path, PowerlessDisk(tmp_path)) is None


def test_a_clearance_keeps_custody_through_a_kill_and_then_a_power_cut(tmp_path):
    assert not custody_lost(tmp_path, PowerlessDisk(tmp_path))


def test_recovery_completes_at_most_one_patch(tmp_path):
    def note_files(disk):
        folder = Folder(tmp_path / "notes", disk)
        folder.create()
        return {name: folder.read(name) for name in folder.names(".note")}

    def add_three(disk):
        patches = [{"op": "add", "id": name, "scope": "s", "slug": name, "text": name} for name in "abc"]
        FileNoteStore(tmp_path / "notes", disk=disk).apply_patches(patches)

    outcomes = set()
    for disk, _ in wrecks(moments(PowerlessDisk(tmp_path), add_three), tmp_path, kills=True):
        before = note_files(disk)
        FileNoteStore(tmp_path / "notes", disk=disk).list_notes()
        after = note_files(disk)
        outcomes.add(("".join(json.loads(data)["id"] for data in after.values()), len(after.items() - before.items())))
    assert outcomes == {("", 0), *((landed, completed) for landed in ("a", "ab", "abc") for completed in (0, 1))}


PACKAGE = Path(leaseproof_reference.__file__).parent
FLUSHES = [
    (str(path), number)
    for path in sorted(PACKAGE.rglob("*.py"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
    if re.search(r"disk\.fsync\(|\.flush\(\)", line)
]


@pytest.mark.parametrize("place", FLUSHES, ids=lambda place: f"{Path(place[0]).relative_to(PACKAGE)}:{place[1]}")
def test_every_flush_is_needed(place, tmp_path):
    class Without(PowerlessDisk):
        def fsync(self, descriptor):
            frame = sys._getframe()
            while frame and (frame.f_code.co_filename, frame.f_lineno) != place:
                frame = frame.f_back
            if not frame:
                super().fsync(descriptor)

    searches = {contract: partial(unexplained, contract) for contract in PLAYS} | {"clearance": custody_lost}
    assert searches.get(Path(place[0]).parent.name, searches["mailbox"])(tmp_path, Without(tmp_path))


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS flushes with fcntl")
def test_the_real_disk_flushes_what_it_has_written(tmp_path, monkeypatch):
    flushed = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: flushed.append(os.fstat(descriptor)))
    Folder(tmp_path, Disk()).replace("file", b"data")
    assert [stat.st_ino for stat in flushed] == [(tmp_path / "file").stat().st_ino, tmp_path.stat().st_ino]
    assert flushed[0].st_size == 4
