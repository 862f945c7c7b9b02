"""What the release wrote still opens whole, and all that it offered is still there.

These go only through the command line and the public imports, so they need no change when the code behind them moves.
"""

import errno
import json
import math
import multiprocessing
import os
import pkgutil
import re
import runpy
import shlex
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing, nullcontext
from functools import partial
from itertools import count
from pathlib import Path

import psycopg
import pytest

from leaseproof_reference.clearance import ClearanceLedger, clear_entry_origin
from leaseproof_reference.disk import Disk
from leaseproof_reference.formats import StoredDataError
from leaseproof_reference.landing import FileNoteStore
from leaseproof_reference.mailbox import FileMailboxStore, MailboxStoreError, SqliteMailboxStore
from leaseproof_reference.mailbox.postgres import PostgresMailboxStore
from tools import forked

RELEASE = Path(__file__).parent / "release"
SURFACE = json.loads((RELEASE / "surface.json").read_text())
RECORDER = runpy.run_path(str(RELEASE / "record.py"))
parameters, listed = RECORDER["parameters"], RECORDER["listed"]
BROKEN_CLAUSE = "mailbox.drop.ends-box"


@pytest.fixture(autouse=True)
def _work_on_a_copy(_work_in_a_scratch_folder):
    shutil.copytree(RELEASE, ".", dirs_exist_ok=True)


def load(path):
    return json.loads(Path(path).read_text())


def lost_keys(old, new, path=""):
    """Where `new` lacks a key of `old`, or has a value of another type."""
    if old is not None and type(old) is not type(new):
        return [path]
    if isinstance(old, list):
        return lost_keys(old[0], new[0] if new else None, f"{path}[0]") if old else []
    if not isinstance(old, dict):
        return []
    # Which clauses, readings and cases a run comes to is no part of the format.
    keys = [key for key in old if key.isidentifier()]
    lost = [f"{path}.{key}" for key in keys if key not in new]
    return lost + [each for key in keys if key in new for each in lost_keys(old[key], new[key], f"{path}.{key}")]


def words(text):
    return set(re.findall(r"[\w-]+", text))


# The command's files.


def test_a_saved_failure_shows_its_bug_and_no_other(leaseproof):
    result = leaseproof("replay", "trace.json", "--target", "broken.py")
    assert result.clauses == [BROKEN_CLAUSE]
    assert result.json["violations"][0]["steps"] == 3
    assert leaseproof("replay", "trace.json", "--target", "memory").status == 0


@pytest.mark.parametrize("contract", ["mailbox", "holds", "landing", "clearance"])
def test_every_trace_of_a_corpus_is_replayed(leaseproof, contract):
    traces = sorted(Path("corpus").glob(f"{contract}-*"))
    result = leaseproof("replay", *traces, "--target", "memory" if contract == "holds" else "file")
    assert result.status == 0, result.text
    assert [trace.name in result.text for trace in traces] == [True, True]


def test_a_campaign_takes_up_a_corpus(leaseproof):
    result = leaseproof("fuzz", "memory", "--contract", "mailbox", "--corpus", "corpus", "--minimise", "--seed", 1)
    assert result.status == 0, result.text
    campaign = result.json["contracts"]["mailbox"]["campaign"]
    assert campaign["corpus"] + campaign["removed"] - campaign["added"] == 2
    assert "corpus/" not in result.text


def test_a_saved_history_is_judged_as_it_was(leaseproof):
    assert leaseproof("judge", "history.jsonl").clauses == ["mailbox.race.linearizable"]


def test_a_known_file_tolerates_its_failure(leaseproof):
    result = leaseproof("check", "broken.py", "--budget", 0, "--seed", 1, "--known", "known.toml")
    assert result.status == 0, result.text
    assert BROKEN_CLAUSE in json.dumps(result.json["known"])


def test_a_report_has_all_that_it_had(leaseproof):
    result = leaseproof("check", "broken.py", "--budget", 0, "--seed", 1)
    assert (result.json["format"], result.clauses[0]) == (1, BROKEN_CLAUSE)
    assert lost_keys(load("report.json"), result.json) == []


def test_a_counterexample_has_all_that_it_had(leaseproof):
    result = leaseproof("explore", "mailbox", "--variant", "reap-restarts-seq", "--property", "seq-never-reused")
    old, new = load("counterexample.json"), load(result.json["violations"][0]["trace"])
    assert (new["format"], new["property"], len(new["steps"])) == (1, old["property"], len(old["steps"]))
    assert lost_keys(old, new) == []


@pytest.mark.parametrize("adapter", ["adapter.py", "batches.py"])
def test_an_adapter_of_protocol_1_passes(leaseproof, adapter):
    command = shlex.join([sys.executable, f"adapters/{adapter}"])
    result = leaseproof("check", f"exec:{command}", "--budget", 0, "--seed", 1)
    assert result.status == 0, result.text
    exercised = result.json["contracts"]["mailbox"]["exercised"]
    assert BROKEN_CLAUSE in exercised
    assert ("mailbox.copy.results" in exercised) == (adapter == "batches.py")


# The reference's data.


class Released:
    """One of the release's stores, in the working folder or on the test's server."""

    def __init__(self, kind, url):
        self.kind, self.url = kind, url
        self.restore()

    def restore(self):
        shutil.rmtree("stores")
        shutil.copytree(RELEASE / "stores", "stores")
        if self.kind == "postgres":
            self.execute("DROP SCHEMA IF EXISTS released CASCADE;" + Path("stores/mail.sql").read_text())

    def execute(self, statement):
        if self.kind == "postgres":
            with psycopg.connect(self.url, autocommit=True, options="-c search_path=released") as db:
                cursor = db.execute(statement)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect("stores/mail.db", isolation_level=None)) as db:
            return db.execute(statement).fetchall()

    def open(self):
        if self.kind == "postgres":
            return PostgresMailboxStore(self.url, schema="released")
        if self.kind == "sqlite":
            return SqliteMailboxStore("stores/mail.db")
        return nullcontext(FileMailboxStore("stores/mail") if self.kind == "file" else FileNoteStore("stores/notes"))

    def upgrade(self):
        """Calls that reach all the data, and change none of it."""
        with self.open() as store:
            if self.kind == "notes":
                store.list_notes()
            else:
                store.reap("s", 0, max_age_ms=1)
                store.reap("old", 0, max_age_ms=1)

    def versions(self):
        """What the release looks at before it reads anything else."""
        if self.kind in ("file", "notes"):
            pattern = "mail/*/head.json" if self.kind == "file" else "notes/*.json"
            return {load(path)["format"] for path in Path("stores").glob(pattern)}
        return set(self.execute("PRAGMA user_version" if self.kind == "sqlite" else "TABLE mailbox_format")[0])

    def assert_whole(self):
        with self.open() as store:
            if self.kind == "notes":
                assert_has_the_notes(store)
            else:
                assert_has_the_mail(store)
        assert self.versions() == {2}


@pytest.fixture(params=["file", "sqlite", "postgres", "notes"])
def released(request):
    url = request.getfixturevalue("postgres_url") if request.param == "postgres" else None
    yield (store := Released(request.param, url))
    if url:
        store.execute("DROP SCHEMA released CASCADE")


def assert_has_the_mail(mailbox):
    message = {"content": "m", "sentAt": 0}
    meta = {"kind": "delivery_notice", "notice": {"state": "held", "refSeq": 1}, "urgent": True}
    assert mailbox.claim_lease("s", "leased", "B", 1, 999) is None
    assert mailbox.ack("s", "leased", "A", 1) == {"acked": True}
    assert mailbox.claim_lease("s", "leased", "B", 1, 1000)["messages"] == [
        {"seq": 2, "content": "é\0\ud83d", "sentAt": 2.5, "from": "", "hopChain": ["a"], "peerMeta": meta},
        {"seq": 3, "content": "ageless", "sentAt": math.inf},
    ]
    assert mailbox.claim_lease("s", "long" * 100, "B", 1, 0)["messages"] == [{"seq": 1, **message}]
    assert mailbox.peek_count("old", "reaped") == 0
    assert mailbox.reap("s", 10, max_age_ms=1) == 1
    assert (mailbox.append("s", "leased", message), mailbox.append("old", "reaped", message)) == (4, 2)
    if not isinstance(mailbox, FileMailboxStore):
        with pytest.raises(MailboxStoreError, match="being deleted"):
            mailbox.append("s", "gone", message)


def assert_has_the_notes(notes):
    assert [(note["id"], note["slug"], note["text"], note["rev"]) for note in notes.list_notes()] == [
        ("Odd name", "Odd name", "é", "1"),
        ("done", "done", "clean", "4"),
        ("late", "late", "only in the journal", "5"),
    ]


def test_a_store_keeps_all_that_it_held_and_takes_a_version_that_the_release_refuses(released):
    assert released.versions() == {1}
    released.assert_whole()


def start(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    return process


def exit_code(process):
    process.join()
    return process.exitcode


@pytest.mark.long
def test_an_upgrade_that_is_killed_at_any_step_loses_nothing(released):
    """A step is a statement, a commit, or a call that changes a file."""

    def upgrade_until(nth):
        steps = count(1)

        def watch(frame, event, function):
            if event == "c_call":
                is_step = function.__name__ in ("execute", "commit", "fsync", "replace", "unlink", "write")
                is_step = is_step and not isinstance(function.__self__, str)
            else:
                is_step = event == "call" and frame.f_code.co_qualname in ("Connection.execute", "Transaction.__exit__")
            if is_step and next(steps) == nth:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.setprofile(watch)
        released.upgrade()

    for nth in count(1):
        released.restore()
        code = exit_code(start(partial(upgrade_until, nth)))
        released.assert_whole()
        if code != -signal.SIGKILL:
            break
    assert (code, nth > 10) == (0, True)


@pytest.mark.long
@pytest.mark.parametrize("released", ["sqlite"], indirect=True)
def test_an_upgrade_that_is_killed_at_any_system_call_of_sqlite_loses_nothing(released, program):
    script = "from leaseproof_reference.mailbox import SqliteMailboxStore; SqliteMailboxStore('stores/mail.db')"
    kills = 0
    for call in ("pwrite64", "ftruncate", "fsync", "fdatasync", "?unlink", "unlinkat"):
        for nth in count(1):
            released.restore()
            strace = [program("strace"), "-o", os.devnull, "-e", f"inject={call}:signal=KILL:when={nth}"]
            code = subprocess.run([*strace, sys.executable, "-c", script]).returncode
            released.assert_whole()
            if code == 0:
                break
            assert code == -signal.SIGKILL
            kills += 1
    assert kills > 20


def test_processes_that_upgrade_at_once_lose_nothing(released):
    def upgrade_with_the_others():
        barrier.wait(timeout=60)
        released.upgrade()

    barrier = multiprocessing.get_context("fork").Barrier(3)
    for _ in range(5):
        released.restore()
        processes = [start(upgrade_with_the_others) for _ in range(3)]
        assert [exit_code(process) for process in processes] == [0, 0, 0]
        released.assert_whole()


@pytest.mark.parametrize("released", ["sqlite"], indirect=True)
def test_sqlite_is_not_upgraded_while_the_release_has_it_open(released):
    with closing(sqlite3.connect("stores/mail.db")) as theirs:
        theirs.execute("SELECT * FROM boxes").fetchall()
        with pytest.raises(sqlite3.OperationalError) as refusal:
            SqliteMailboxStore("stores/mail.db", timeout=0)
    assert "Stop it first" in refusal.value.__notes__[0]
    assert released.versions() == {1}
    released.assert_whole()


@pytest.mark.parametrize("released", ["sqlite", "postgres"], indirect=True)
def test_an_upgrade_copies_a_large_box_and_does_not_cover_up_a_damaged_one(released):
    released.execute("INSERT INTO boxes SELECT scope, scope, 250, NULL, NULL, NULL FROM tombstones")
    released.execute(
        "WITH RECURSIVE seqs (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM seqs WHERE n < 250) INSERT INTO messages"
        """ SELECT scope, scope, n, n, '{"content": "m", "sentAt": ' || n || '}' FROM seqs, tombstones"""
    )
    released.execute("DELETE FROM messages WHERE seq = 3 AND handle <> scope")
    with released.open() as store:
        assert [each["sentAt"] for each in store.claim_lease("s", "s", "A", 1)["messages"]] == list(range(1, 251))
        with pytest.raises(StoredDataError, match="'leased'"):
            store.peek_count("s", "leased")


@pytest.mark.parametrize("damage", ["header", "index"])
def test_a_damaged_sqlite_file_is_not_upgraded(damage):
    path = Path("stores/mail.db")
    data = bytearray(path.read_bytes())
    # Byte 18 is the version that a writer needs. The last copy of a box's name is in the index of the messages.
    data[18 if damage == "header" else data.rindex(b"leased")] ^= 4
    path.write_bytes(data)
    with pytest.raises(StoredDataError):
        SqliteMailboxStore(path)
    assert path.read_bytes() == data


def test_released_files_can_be_read_on_a_disk_too_full_for_an_upgrade():
    class Full(Disk):
        def write(self, descriptor, offset, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    assert FileMailboxStore("stores/mail", disk=Full()).peek_count("s", "leased") == 2
    assert_has_the_notes(FileNoteStore("stores/notes", disk=Full()))


def test_a_ledger_gives_back_its_custody():
    notes, ledger = FileNoteStore("stores/notes"), ClearanceLedger("stores/ledger")
    assert ledger.read() == load(RELEASE / "stores/ledger/origin-clearances.json")["rows"]
    assert [row["status"] for row in ledger.read()] == ["done", "pending"]
    clear_entry_origin(notes, ledger, "owed", request_id="later", reason="why")
    assert notes.list_notes()[-1] == {"id": "owed", "scope": "s", "slug": "owed", "text": "in custody", "rev": "6"}


# The names.


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_a_command_keeps_its_flags(command):
    status, text = forked.run([*command.split(), "--help"])  # the fixture would want a verdict
    assert status == 0
    assert set(SURFACE["flags"][command]) - words(text) == set()


def test_clauses_properties_and_readings_keep_their_names(leaseproof):
    entries = listed(leaseproof("explain").text)
    assert {*SURFACE["names"], *SURFACE["readings"]} - entries.keys() == set()
    assert [name for name, options in SURFACE["readings"].items() if set(options) - words(entries[name])] == []


def test_the_shipped_variants_keep_their_names(leaseproof):
    assert set(SURFACE["variants"]) - words(leaseproof("explore", "mailbox", "--variant", "?").text) == set()


@pytest.mark.parametrize("model", SURFACE["bounds"])
def test_a_model_keeps_its_bounds_and_assumptions(leaseproof, model):
    assert set(SURFACE["bounds"][model]) - words(leaseproof("explore", model, "--bound", "?=1").text) == set()
    assert set(SURFACE["assumptions"][model]) - words(leaseproof("explore", model, "--drop", "?").text) == set()


def test_the_library_keeps_its_names_constants_and_records():
    for name in SURFACE["others"]:
        pkgutil.resolve_name(name)
    constants = {name: pkgutil.resolve_name(name) for name in SURFACE["constants"]}
    assert json.loads(json.dumps(constants)) == SURFACE["constants"]
    for name, keys in SURFACE["records"].items():
        assert set(keys) <= pkgutil.resolve_name(name).__annotations__.keys(), name


def takes_every_call(old, new):
    """It may have gained optional parameters, and defaults."""

    def names(signature, *, keywords):
        return [each.rstrip("=") for each in signature if each.startswith("*") == keywords]

    positional = names(old, keywords=False)
    return (
        names(new, keywords=False)[: len(positional)] == positional
        and set(names(old, keywords=True)) <= set(names(new, keywords=True))
        and all(each in old for each in new if not each.endswith("="))
    )


def test_the_library_takes_every_call_that_it_took():
    now = {name: parameters(pkgutil.resolve_name(name)) for name in SURFACE["signatures"]}
    assert {
        name: now[name] for name, old in SURFACE["signatures"].items() if not takes_every_call(old, now[name])
    } == {}


def test_the_functions_that_variants_replace_keep_their_parameters():
    """A replacement gets all of the original's arguments, so even a new optional one would break it."""
    assert {name: parameters(pkgutil.resolve_name(name)) for name in SURFACE["replaceable"]} == SURFACE["replaceable"]
