"""Damaged data raises StoredDataError and stays as it was. A write that fails leaves data that can be read."""

import errno
import json
import os
import resource
import sqlite3
from contextlib import closing, suppress
from itertools import count

import pytest

from leaseproof_fuzz.clearance.generator import row
from leaseproof_reference.clearance import ORIGIN_CLEARANCES_FILE, ClearanceLedger
from leaseproof_reference.disk import Disk
from leaseproof_reference.formats import StoredDataError, seal
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.mailbox import FileMailboxStore, SqliteMailboxStore
from leaseproof_spec.core.values import thaw

MESSAGE = {"content": "hello", "sentAt": 0}
MAILBOX_CALLS = {
    "append": lambda store: store.append("s", "h", MESSAGE),
    "claim": lambda store: store.claim_lease("s", "h", "A", 1, 0),
    "ack": lambda store: store.ack("s", "h", "A", 3),
    "release": lambda store: store.release_lease("s", "h", "A"),
    "peek": lambda store: store.peek_count("s", "h"),
    "drop": lambda store: store.drop("s", "h"),
    "reap": lambda store: store.reap("s", 10, max_age_ms=1),
}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def assert_refused(folder, call, *args):
    before = snapshot(folder)
    with pytest.raises(StoredDataError):
        call(*args)
    assert snapshot(folder) == before


def damage(folder, pattern, change):
    """A change gives the file's new bytes, or None to remove it.

    It may also give a record, which gets a right checksum. That tries the checks that remain for format 1.
    """
    [path] = folder.rglob(pattern)
    data = change(path.read_bytes())
    if data is None:
        path.unlink()
    elif isinstance(data, dict):
        data.pop("checksum", None)
        path.write_bytes(seal(data, path.parent.name if path.name == "head.json" else path.name))
    else:
        path.write_bytes(data)


def with_fields(**fields):
    return lambda data: json.loads(data) | fields


def three_leased(store):
    for _ in range(3):
        store.append("s", "h", MESSAGE)
    store.claim_lease("s", "h", "A", 1, 0)
    return store


BOX_DAMAGE = {
    "no head": ("head.json", lambda data: None),
    "head with no fields": ("head.json", lambda data: b'{"format": 1}'),
    "head is a string": ("head.json", lambda data: b'"abc"'),
    "head nests deeply": ("head.json", lambda data: b"[" * 100_000),
    "count is text": ("head.json", with_fields(count="3")),
    "count is 0": ("head.json", with_fields(count=0)),
    "deadline is null": ("head.json", with_fields(expires_at=None)),
    "numbering went back": ("head.json", with_fields(last_seq=2)),
    "numbering went on": ("head.json", with_fields(last_seq=9)),
    "head names no log": ("head.json", with_fields(log=None)),
    "head names another file": ("head.json", with_fields(log="head.json")),
    "no log": ("*.log", lambda data: None),
    "log cut short": ("*.log", lambda data: data[:20]),
    "log starts with zeros": ("*.log", lambda data: bytes(8) + data[8:]),
    "log ends with zeros": ("*.log", lambda data: data[:-8] + bytes(8)),
}


@pytest.mark.parametrize("kind", BOX_DAMAGE)
def test_every_call_refuses_a_damaged_box(tmp_path, kind):
    store = three_leased(FileMailboxStore(tmp_path))
    damage(tmp_path, *BOX_DAMAGE[kind])
    for call in MAILBOX_CALLS.values():
        assert_refused(tmp_path, call, store)
    assert store.append("s", "another", MESSAGE) == 1


@pytest.mark.parametrize("line", [bytes(9), b'{"seq": 7', b'{"seq": 2, "kontent"'])
def test_every_call_that_reads_a_damaged_message_refuses_it(tmp_path, line):
    store = three_leased(FileMailboxStore(tmp_path))
    damage(tmp_path, "*.log", lambda data: data.replace(b'{"seq": 2, "content"'[: len(line)], line))
    for name in ("claim", "ack", "reap"):
        assert_refused(tmp_path, MAILBOX_CALLS[name], store)


def test_a_torn_tail_is_not_damage_but_a_change_to_the_last_message_is(tmp_path):
    store = three_leased(FileMailboxStore(tmp_path))
    damage(tmp_path, "*.log", lambda data: data + b'{"seq": 4, "cont\0\0')
    assert len(MAILBOX_CALLS["claim"](store)["messages"]) == 3
    assert store.append("s", "h", {"content": "last", "sentAt": 0}) == 4
    assert MAILBOX_CALLS["claim"](store)["messages"][-1]["content"] == "last"
    damage(tmp_path, "*.log", lambda data: data.replace(b"last", b"lest"))
    assert_refused(tmp_path, MAILBOX_CALLS["claim"], store)


def test_a_box_whose_folder_is_gone_is_refused_until_its_marker_goes_too(tmp_path):
    store = three_leased(FileMailboxStore(tmp_path / "mail"))
    [marker] = tmp_path.glob("mail/box.*")
    marker.with_name(marker.name.removeprefix("box.")).rename(tmp_path / "given up")
    for call in MAILBOX_CALLS.values():
        assert_refused(tmp_path, call, store)
    marker.unlink()
    assert store.append("s", "h", MESSAGE) == 1


def test_an_empty_box_that_lost_its_head_does_not_restart_its_numbering(tmp_path):
    store = three_leased(FileMailboxStore(tmp_path))
    store.ack("s", "h", "A", 3)
    damage(tmp_path, "head.json", lambda data: None)
    assert_refused(tmp_path, MAILBOX_CALLS["append"], store)


@pytest.mark.parametrize(
    "change",
    [lambda data: b"some text\n" * 99, lambda data: data[:5000], lambda data: data[:4096] + bytes(len(data) - 4096)],
    ids=["text", "cut short", "zeroed pages"],
)
def test_sqlite_refuses_a_damaged_file(tmp_path, change):
    def reopen_and(call):
        with SqliteMailboxStore(tmp_path / "mail.db") as store:
            call(store)

    reopen_and(three_leased)
    damage(tmp_path, "mail.db", change)
    for call in MAILBOX_CALLS.values():
        assert_refused(tmp_path, reopen_and, call)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """A store with three leased messages, and another connection to its tables."""
    if request.param == "postgres":
        make = request.getfixturevalue("make_postgres")
        yield three_leased(make()), make.db
        return
    with SqliteMailboxStore(tmp_path / "db") as store, closing(sqlite3.connect(tmp_path / "db")) as db:
        db.isolation_level = None
        yield three_leased(store), db


@pytest.mark.parametrize(
    ("statement", "calls"),
    [
        ("DELETE FROM heads", MAILBOX_CALLS),
        ("DELETE FROM heads; DELETE FROM mail", MAILBOX_CALLS),
        ("DELETE FROM heads; DELETE FROM mail; DELETE FROM directory WHERE length(name) > 0", MAILBOX_CALLS),
        ("UPDATE heads SET handle = 'g'; UPDATE mail SET handle = 'g'", MAILBOX_CALLS),
        ("UPDATE heads SET checksum = checksum + 1", MAILBOX_CALLS),
        ("DELETE FROM mail WHERE seq = 1", MAILBOX_CALLS),
        ("DELETE FROM mail WHERE seq = 3", MAILBOX_CALLS),
        ("ALTER TABLE heads DROP COLUMN checksum", MAILBOX_CALLS),
        ("DROP TABLE directory", ["drop", "reap"]),
        ("DELETE FROM mail WHERE seq = 2", ["claim", "ack", "reap"]),
        ("UPDATE mail SET body = 'torn' WHERE seq = 2", ["claim", "ack", "reap"]),
        ("UPDATE mail SET checksum = (SELECT checksum FROM mail WHERE seq = 1)", ["claim", "ack", "reap"]),
    ],
)
def test_damaged_tables_are_refused(database, statement, calls):
    def rows():
        return [db.execute(f"SELECT * FROM {table}").fetchall() for table in ("heads", "mail")]

    store, db = database
    store.claim_lease("s", "h", "A", 5, 0)  # so that a claim which goes through shows
    for each in statement.split("; "):
        db.execute(each)
    before = rows()
    for name in calls:
        with pytest.raises(StoredDataError):
            MAILBOX_CALLS[name](store)
    assert rows() == before


def test_postgres_refuses_a_schema_that_lost_its_format(make_postgres):
    make_postgres()
    make_postgres.db.execute("DELETE FROM mailbox_format")
    with pytest.raises(StoredDataError):
        make_postgres()


def patch(op, name, slug=None):
    return {"op": op, "id": name, "scope": "s", "slug": slug or name, "text": op}


def journal(files):
    return lambda data: json.dumps({"format": 1, "files": files}).encode()


ACCOUNT = {"account.json": {"format": 1, "lastRev": 2}}
NOTE_DAMAGE = {
    "no account": ("account.json", lambda data: None),
    "account with no rev": ("account.json", lambda data: b'{"format": 1}'),
    "account behind its notes": ("account.json", with_fields(lastRev=1)),
    "note cut short": ("s.a.note", lambda data: data[:9]),
    "note with no fields": ("s.a.note", lambda data: b"{}"),
    "note is null": ("s.a.note", lambda data: b"null"),
    "text is a number": ("s.a.note", with_fields(text=1)),
    "rev is a word": ("s.a.note", with_fields(rev="x")),
    "note in another's place": ("s.a.note", with_fields(slug="b")),
    "note is lost": ("s.a.note", lambda data: None),
    "note has another rev": ("s.a.note", with_fields(rev="2")),
    "note has no checksum": ("s.a.note", lambda data: data.partition(b', "checksum"')[0] + b"}"),
    "two notes with one id": ("s.a.note", with_fields(id="b")),
    "journal with no files": ("journal.json", journal(None)),
    "journal with a bad note": ("journal.json", journal(ACCOUNT | {"s.a.note": {}})),
    "journal names another file": ("journal.json", journal(ACCOUNT | {"../theirs.note": None})),
}


@pytest.mark.parametrize("kind", NOTE_DAMAGE)
def test_the_note_store_refuses_damage(tmp_path, kind):
    store = FileNoteStore(tmp_path / "notes")
    store.apply_patches([patch("add", "a"), patch("add", "b")])
    (tmp_path / "theirs.note").touch()
    if kind.startswith("journal"):
        (tmp_path / "notes/journal.json").touch()
    damage(tmp_path, *NOTE_DAMAGE[kind])
    assert_refused(tmp_path, store.list_notes)
    assert_refused(tmp_path, store.apply_patches, [patch("update", "b")])


def test_a_write_does_not_cover_up_damage_that_came_after_the_last_call(tmp_path):
    store = FileNoteStore(tmp_path / "notes")
    store.apply_patches([patch("add", "a")])
    damage(tmp_path, "s.a.note", with_fields(text=1))
    assert_refused(tmp_path, store.apply_patches, [patch("update", "a")])


def test_a_write_reads_the_other_notes_only_after_a_rival_has_written(tmp_path):
    class Counting(Disk):
        listings = 0

        def names(self, folder):
            self.listings += 1
            return super().names(folder)

    ours = FileNoteStore(tmp_path, disk=(disk := Counting()))
    theirs = FileNoteStore(tmp_path)
    for name in "abc":
        ours.apply_patches([patch("add", name)])
    assert disk.listings == 1
    theirs.apply_patches([patch("delete", "a")])  # this gives out no rev
    assert ours.apply_patches([patch("update", "a")])["conflicts"] == [{"op": "update", "id": "a", "reason": "missing"}]
    assert disk.listings == 2


@pytest.mark.parametrize("fields", [{"at": float("nan")}, {"clearanceId": "c"}, {"status": "done"}], ids=str)
def test_the_ledger_refuses_a_row_that_it_could_not_have_written(tmp_path, fields):
    ledger = ClearanceLedger(tmp_path)
    ledger.open(thaw(row("c", "e")))
    ledger.open(thaw(row("d", "f")))
    first, second = ledger.read()
    damage(tmp_path, ORIGIN_CLEARANCES_FILE, with_fields(rows=[first, second | fields]))
    assert_refused(tmp_path, ledger.read)
    assert_refused(tmp_path, ledger.open, thaw(row("x", "y")))


class FailingDisk(Disk):
    """Its Nth change fails, a write after half its bytes. If that is for lack of space, so do all later writes."""

    def __init__(self, nth, code):
        self.left = nth
        self.code = code

    def change(self):
        self.left -= 1
        if self.left == 0:
            raise OSError(self.code, os.strerror(self.code))

    def write(self, descriptor, offset, data):
        if self.left <= 0 and self.code == errno.ENOSPC:
            raise OSError(self.code, os.strerror(self.code))
        super().write(descriptor, offset, data[: len(data) // 2])
        self.change()
        super().write(descriptor, offset, data)

    def open(self, path, flags):
        if flags & os.O_CREAT:
            self.change()
        return super().open(path, flags)

    def fsync(self, descriptor):
        self.change()

    def rename(self, source, destination):
        self.change()
        super().rename(source, destination)

    def remove(self, path):
        self.change()
        super().remove(path)

    def mkdir(self, path):
        self.change()
        super().mkdir(path)

    def rmdir(self, path):
        self.change()
        super().rmdir(path)


def all_mail(store):
    """Reading mail takes a lease, which is a write. A reap that finds nothing old reads it all without one."""
    return store.reap("s", 0, max_age_ms=1), store.peek_count("s", "h")


def apply(*patches):
    return lambda store: store.apply_patches(patches)


# How to open each store, how to read it, and some writes.
LIVES = {
    "mailbox": (
        FileMailboxStore,
        all_mail,
        [MAILBOX_CALLS[name] for name in ("append", "append", "claim", "ack", "append", "reap", "append", "drop")],
    ),
    "notes": (
        FileNoteStore,
        FileNoteStore.list_notes,
        [apply(patch("add", "a")), apply(patch("update", "a", "b")), apply(patch("delete", "a"))],
    ),
    "ledger": (
        ClearanceLedger,
        ClearanceLedger.read,
        [
            lambda ledger: ledger.open(thaw(row("c", "e"))),
            lambda ledger: ledger.mark_tombstoned(clearance_id="c", now=lambda: 1),
        ],
    ),
}
NEW_WRITE = {
    "mailbox": MAILBOX_CALLS["append"],
    "notes": apply(patch("add", "z")),
    "ledger": lambda ledger: ledger.open(thaw(row("x", "y"))),
}


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EIO], ids=errno.errorcode.get)
@pytest.mark.parametrize("kind", LIVES)
def test_a_write_that_fails_at_any_point_happened_wholly_or_not_at_all(tmp_path, kind, code):
    make, read, writes = LIVES[kind]
    sound = make(tmp_path / "sound")
    states = [read(sound)]
    for write in writes:
        write(sound)
        states.append(read(sound))

    for nth in count(1):
        disk = FailingDisk(10**6, code)
        done = 0
        store = make(tmp_path / str(nth), disk=disk)
        disk.left = nth
        with suppress(OSError):
            for write in writes:
                write(store)
                done += 1
        if disk.left > 0:
            break
        seen = read(store)
        assert seen in states[done : done + 2]

        with suppress(OSError):
            NEW_WRITE[kind](store)
        if code == errno.ENOSPC:
            assert read(store) == seen
        else:
            assert len(read(store)) >= len(seen)
            assert read(store) != seen
        seen = read(store)
        disk.left = 10**6
        assert read(make(tmp_path / str(nth))) == seen
    assert nth > 10


def test_sqlite_serves_on_after_its_file_could_not_grow(tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with SqliteMailboxStore(tmp_path / "mail.db") as store:
        store.append("s", "h", MESSAGE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        try:
            with pytest.raises(sqlite3.OperationalError):
                store.append("s", "h", {"content": "x" * 200_000, "sentAt": 0})
            assert store.peek_count("s", "h") == 1
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert store.append("s", "h", MESSAGE) == 2


def test_postgres_serves_on_after_a_full_disk(make_postgres):
    store = make_postgres()
    store.append("s", "h", MESSAGE)
    make_postgres.db.execute(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';"
        " CREATE TRIGGER fail AFTER INSERT ON mail EXECUTE FUNCTION fail()"
    )
    with pytest.raises(make_postgres.db.OperationalError):
        store.append("s", "h", MESSAGE)
    assert store.peek_count("s", "h") == 1
    make_postgres.db.execute("DROP TRIGGER fail ON mail")
    assert store.append("s", "h", MESSAGE) == 2
