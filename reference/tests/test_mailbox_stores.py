"""What conformance checking does not cover: the stores as a library."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from functools import partial

import psycopg
import pytest

from leaseproof_reference.disk import Disk
from leaseproof_reference.mailbox import FileMailboxStore, InMemoryMailboxStore, SqliteMailboxStore
from leaseproof_reference.mailbox.postgres import PostgresMailboxStore

MESSAGE = {"content": "m", "sentAt": 0}


@pytest.fixture(params=["memory", "sqlite", "file", "postgres"])
def make(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("make_postgres")
    durable = {"sqlite": SqliteMailboxStore, "file": FileMailboxStore}.get(request.param)
    return partial(durable, tmp_path / "mail") if durable else InMemoryMailboxStore


def test_the_injected_clock_ends_a_lease(make):
    now = [1_000]
    store = make(clock=lambda: now[0])
    store.append("s", "h", MESSAGE)
    store.claim_lease("s", "h", "A", 100)
    assert (store.peek_count("s", "h"), store.claim_lease("s", "h", "B", 100)) == (0, None)
    now[0] = 1_100
    assert store.peek_count("s", "h") == 1
    assert store.claim_lease("s", "h", "B", 100)["maxSeq"] == 1


def test_threads_never_share_a_seq(make):
    store = make()
    with ThreadPoolExecutor(4) as pool:
        seqs = list(pool.map(lambda _: store.append("s", "h", MESSAGE), range(200)))
    assert sorted(seqs) == list(range(1, 201))


def test_rivals_that_create_and_drop_neighbouring_boxes_lose_none(make):
    def churn(handle):
        store = make()
        for _ in range(15):
            store.drop("s", handle)
            assert store.append("s", handle, MESSAGE) == 1
            assert store.reap("s", 0, max_age_ms=1) == 0
        return store.peek_count("s", handle)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(churn, ["", "a", "b", "long" * 100])) == [1, 1, 1, 1]


def test_sqlite_leaves_another_programs_database_alone(tmp_path):
    path = tmp_path / "theirs.db"
    with closing(sqlite3.connect(path)) as db:
        db.execute("CREATE TABLE boxes (x)")
    before = path.read_bytes()
    with pytest.raises(ValueError, match="another program's database"):
        SqliteMailboxStore(path)
    assert path.read_bytes() == before


def test_sqlite_refuses_a_later_format(tmp_path):
    SqliteMailboxStore(tmp_path / "mail.db").close()
    with closing(sqlite3.connect(tmp_path / "mail.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(ValueError, match="upgrade leaseproof"):
        SqliteMailboxStore(tmp_path / "mail.db")


@pytest.mark.parametrize(
    ("pattern", "damage", "complaint"),
    [
        ("head.json", lambda data: data.replace(b'"format": 2', b'"format": 3'), "upgrade leaseproof"),
        ("head.json", lambda data: data[:9], "is damaged"),
        ("head.json", lambda data: b"\xff" + data, "is damaged"),
        ("*.log", lambda data: b"", "is damaged"),
        ("*.log", lambda data: data[:9], "is damaged"),
    ],
)
def test_the_file_store_names_a_damaged_or_later_file_and_keeps_it(tmp_path, pattern, damage, complaint):
    store = FileMailboxStore(tmp_path)
    store.append("s", "h", MESSAGE)
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(ValueError, match=f"{path.name}.*{complaint}"):
        store.claim_lease("s", "h", "A", 1)
    assert path.read_bytes() == damaged


def test_postgres_leaves_another_programs_schema_alone(make_postgres):
    make_postgres.db.execute("CREATE TABLE boxes (x int)")
    with pytest.raises(ValueError, match="has other tables"):
        make_postgres()


def test_postgres_refuses_a_later_format(make_postgres):
    make_postgres()
    make_postgres.db.execute("UPDATE mailbox_format SET format = 3")
    with pytest.raises(ValueError, match="upgrade leaseproof"):
        make_postgres()


def test_postgres_reconnects_after_the_call_that_lost_its_connection(make_postgres):
    store = make_postgres()
    store.append("s", "h", MESSAGE)
    make_postgres.db.execute("SELECT pg_terminate_backend(%s, 5000)", [store._db.info.backend_pid])
    with pytest.raises(psycopg.OperationalError):
        store.append("s", "h", MESSAGE)
    assert store.append("s", "h", MESSAGE) == 2


@pytest.mark.parametrize("timeout", [0, 0.0001, -1])
@pytest.mark.parametrize("make", ["sqlite", "postgres"], indirect=True)
def test_no_timeout_means_no_waiting(make, timeout):
    holder = make()
    impatient = make(timeout=timeout)

    def append_meanwhile():
        return pool.submit(impatient.append, "s", "h", MESSAGE).exception(timeout=20)

    with ThreadPoolExecutor(1) as pool, holder._transaction((b"s", b"h")):
        assert isinstance(append_meanwhile(), sqlite3.OperationalError | psycopg.errors.LockNotAvailable)
    assert impatient.append("s", "h", MESSAGE) == 1


@pytest.mark.parametrize("timeout", [10**9, float("inf")])
@pytest.mark.parametrize("make", ["sqlite", "postgres"], indirect=True)
def test_a_timeout_beyond_32_bits_still_waits_for_the_lock(make, timeout):
    holder = make()
    patient = make(timeout=timeout)
    with ThreadPoolExecutor(1) as pool:
        with holder._transaction((b"s", b"h")):
            append = pool.submit(patient.append, "s", "h", MESSAGE)
            assert not wait([append], timeout=0.2).done
        assert append.result() == 1


def test_an_old_sqlite_is_refused_before_a_file_is_made(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(sqlite3.NotSupportedError, match=r"needs SQLite 3\.35"):
        SqliteMailboxStore(tmp_path / "mail.db")
    assert not list(tmp_path.iterdir())


def test_a_lock_file_outlives_its_holder(tmp_path):
    """Were it removed, one process could lock the old file and another a new one. Some releases of filelock do that."""
    with Disk().lock(tmp_path / "a.lock"):
        pass
    assert (tmp_path / "a.lock").exists()


@pytest.fixture
def database_in(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as db:

        def create(encoding):
            db.execute(f"CREATE DATABASE encoded ENCODING '{encoding}' TEMPLATE template0")
            return psycopg.conninfo.make_conninfo(postgres_url, dbname="encoded")

        yield create
        db.execute("DROP DATABASE encoded")


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_postgres_keeps_any_text_in_any_encoding(database_in, encoding):
    url = database_in(encoding)
    text = "é 雪 \0 \ud83d"
    with PostgresMailboxStore(url, schema="é") as store:
        store.append(text, text, {"content": text, "sentAt": 0})
    with PostgresMailboxStore(url, schema="é") as store:
        assert store.claim_lease(text, text, text, 1)["messages"] == [{"seq": 1, "content": text, "sentAt": 0}]


def test_postgres_refuses_a_schema_that_its_encoding_cannot_spell(database_in):
    with pytest.raises(ValueError, match="encoding, LATIN1, cannot spell the schema '雪'"):
        PostgresMailboxStore(database_in("LATIN1"), schema="雪")
