"""After any one bit of a store has flipped, each call gives the answer that it would have given, or StoredDataError.

The files are copied while the store is open, as a kill would leave them.
"""

import random
import shutil
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from leaseproof_fuzz.clearance.generator import row
from leaseproof_reference.clearance import ClearanceLedger
from leaseproof_reference.disk import Disk
from leaseproof_reference.formats import StoredDataError
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.mailbox import FileMailboxStore, MailboxStoreError, SqliteMailboxStore
from leaseproof_spec.core.values import thaw

REFUSED = object()


class Unflushed(Disk):
    def fsync(self, descriptor):
        pass


def fill_mailbox(store):
    for number, text in enumerate(["acked", "two", "three", "four"]):
        store.append("s", "leased", {"content": text, "sentAt": number})
    store.claim_lease("s", "leased", "A", 1000, 0)
    store.ack("s", "leased", "A", 1)
    store.append("old", "emptied", {"content": "reaped", "sentAt": 0})
    store.reap("old", 10, max_age_ms=1)
    if hasattr(store, "tombstone_recipient"):
        store.tombstone_recipient("s", "gone")
    store.append("t", "last", {"content": "the last acknowledged record", "sentAt": 5})


def append_twice(store, scope, handle):
    try:
        for _ in range(2):
            yield store.append(scope, handle, {"content": "more", "sentAt": 9})
    except MailboxStoreError as error:
        yield error.code
    yield store.claim_lease(scope, handle, "B", 1, 1000)


def ask_the_leased_box(store):
    yield store.peek_count("s", "leased")
    yield store.claim_lease("s", "leased", "B", 1, 999)
    yield store.ack("s", "leased", "A", 1)
    yield store.claim_lease("s", "leased", "B", 1, 1000)
    yield from append_twice(store, "s", "leased")


def ask_the_last_box(store):
    yield store.reap("t", 6, max_age_ms=1)
    yield store.claim_lease("t", "last", "B", 1, 0)
    yield store.reap("t", 7, max_age_ms=1)
    yield from append_twice(store, "t", "last")
    yield store.drop("t", "last")
    yield store.peek_count("t", "last")


def until_refused(answers):
    found = []
    try:
        for answer in answers:
            found.append(answer)
    except StoredDataError:
        found.append(REFUSED)
    return found


def mailbox_answers(store):
    """A list of answers for each box, so that a refusal in one box cannot hide a wrong answer in the next."""
    yield until_refused(ask_the_leased_box(store))
    yield until_refused(ask_the_last_box(store))
    for scope, handle in [("old", "emptied"), ("s", "gone"), ("s", "new")]:
        yield until_refused(append_twice(store, scope, handle))


def patch(op, name):
    return {"op": op, "id": name, "scope": "s", "slug": name, "text": f"{op} {name}"}


def fill_notes(store):
    store.apply_patches([patch("add", "a"), patch("add", "b"), patch("add", "c"), patch("delete", "c")])


def note_answers(store):
    yield [store.apply_patches([patch("add", "d"), patch("update", "a")])]
    yield [store.list_notes()]


def fill_ledger(ledger):
    ledger.open(thaw(row("c", "e")))
    ledger.mark_tombstoned(clearance_id="c", now=lambda: 1)


def ledger_answers(ledger):
    yield [ledger.read()]


def open_sqlite(folder, stack):
    return stack.enter_context(closing(SqliteMailboxStore(folder / "mail.db", clock=lambda: 0)))


# How to open each store, how to fill it, and calls whose answers depend on all that it holds.
STORES = {
    "sqlite": (open_sqlite, fill_mailbox, mailbox_answers),
    "file": (lambda at, _: FileMailboxStore(at, clock=lambda: 0, disk=Unflushed()), fill_mailbox, mailbox_answers),
    "notes": (lambda at, _: FileNoteStore(at, disk=Unflushed()), fill_notes, note_answers),
    "ledger": (lambda at, _: ClearanceLedger(at, disk=Unflushed()), fill_ledger, ledger_answers),
}


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def outcome(answers, expected):
    verdict = "harmless"
    try:
        for found, right in zip(answers, expected, strict=True):
            if found[-1] is REFUSED and found[:-1] == right[: len(found) - 1]:
                verdict = "refused"
            elif found != right:
                return "wrong answer"
    except StoredDataError:
        return "refused"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return verdict


class Copies:
    """Fills a store once, and then asks questions of changed copies of its files."""

    def __init__(self, kind, root):
        self.open, fill, self.ask = STORES[kind]
        self.folder = root / "copy"
        (original := root / "original").mkdir()
        with ExitStack() as stack:
            fill(self.open(original, stack))
            paths = sorted(path for path in original.rglob("*") if path.is_file())
            self.files = {path.relative_to(original): path.read_bytes() for path in paths}
        self.expected = list(self.answers(self.files))

    def answers(self, files):
        shutil.rmtree(self.folder, ignore_errors=True)
        for name, data in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data)
        with ExitStack() as stack:
            yield from self.ask(self.open(self.folder, stack))

    def after_flip(self, name, bit):
        return outcome(self.answers(self.files | {name: flipped(self.files[name], bit)}), self.expected)

    def bits(self):
        """Most of a database's page is unused zeros, so a byte counts only if it or a near neighbour is not zero."""
        return [
            (name, bit)
            for name, data in self.files.items()
            for bit in range(8 * len(data))
            if any(data[max(0, bit // 8 - 8) : bit // 8 + 9])
        ]


@pytest.mark.parametrize("flips", [60, pytest.param(1_500, marks=pytest.mark.long)])
@pytest.mark.parametrize("kind", STORES)
def test_a_flipped_bit_in_a_file_is_refused_or_harmless(kind, flips, tmp_path):
    copies = Copies(kind, tmp_path)
    bits = copies.bits()
    outcomes = Counter(copies.after_flip(*each) for each in random.Random(1).sample(bits, flips))
    assert set(outcomes) - {"harmless"} == {"refused"}, outcomes


def test_a_flipped_bit_in_the_write_version_of_sqlite_is_damage(tmp_path):
    """SQLite itself takes it for a sound file that it may only read."""
    copies = Copies("sqlite", tmp_path)
    [name] = [name for name in copies.files if name.suffix == ".db"]
    assert copies.after_flip(name, 18 * 8 + 7) == "refused"


@pytest.mark.parametrize("kind", ["file", "notes"])
def test_a_lost_file_or_folder_is_refused_or_harmless(kind, tmp_path):
    copies = Copies(kind, tmp_path)
    outcomes = Counter()
    for lost in {*copies.files, *(name.parent for name in copies.files if name.parent.name)}:
        kept = {name: data for name, data in copies.files.items() if not name.is_relative_to(lost)}
        outcomes[outcome(copies.answers(kept), copies.expected)] += 1
    assert set(outcomes) - {"harmless"} == {"refused"}, outcomes


def postgres_outcomes(make, sample):
    """The server owns its files, so this flips bits in the values of its rows, and also deletes each row."""
    store = make(clock=lambda: 0)
    db = make.db
    fill_mailbox(store)
    names = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema ORDER BY 1").fetchall()
    tables = {name: db.execute(f"SELECT * FROM {name}").fetchall() for (name,) in names if name != "mailbox_format"}
    expected = list(mailbox_answers(store))

    changes = [(name, old, None) for name, rows in tables.items() for old in rows]
    flips = [
        (name, old, (*old[:column], new, *old[column + 1 :]))
        for name, old, _ in changes
        for column, value in enumerate(old)
        for new in flipped_values(value)
    ]
    outcomes = Counter()
    for table, old, new in changes + random.Random(1).sample(flips, sample):
        for name, rows in tables.items():
            db.execute(f"DELETE FROM {name}")
            for each in rows:
                values = new if (name, each) == (table, old) else each
                if values is not None:
                    db.execute(
                        f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(values))}) ON CONFLICT DO NOTHING", values
                    )
        outcomes[outcome(mailbox_answers(store), expected)] += 1
    return outcomes


def flipped_values(value):
    if isinstance(value, int):
        return [value ^ 1 << bit for bit in range(63)]
    if isinstance(value, bytes):
        return [flipped(value, bit) for bit in range(8 * len(value))]
    return []


@pytest.mark.parametrize("flips", [20, pytest.param(400, marks=pytest.mark.long)])
def test_a_flipped_bit_or_lost_row_in_postgres_is_refused_or_harmless(make_postgres, flips):
    outcomes = postgres_outcomes(make_postgres, flips)
    assert set(outcomes) - {"harmless"} == {"refused"}, outcomes
