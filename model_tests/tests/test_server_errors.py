"""A real PostgreSQL server answers a statement with an error, and a report says which statement that was."""

import json
import struct

import pytest

from leaseproof.tracing import postgres_wire
from leaseproof.tracing.excerpts import readable_request

CONTRACT = """
    from leaseproof_spec.authoring import Contract, Step

    counter = Contract("counter", start=0)
    COUNTS = counter.clause("counts", "It counts.")

    @counter.operation()
    def increment(count):
        return Step(count + 1, count + 1, COUNTS)

    @counter.operation()
    def read(count):
        return Step(count, count, COUNTS)
"""
STORE = """
    import os, psycopg

    durable = True

    class create_counter:
        def __init__(self, dir):
            self.db, self.name = psycopg.connect(os.environ["DATABASE_URL"]), os.path.basename(dir)
            self.run("CREATE TABLE IF NOT EXISTS counts (name text, note text); SELECT 0")

        def run(self, statement, *parameters):
            try:
                cursor = self.db.execute(statement, parameters or None)
                row = cursor.description and cursor.fetchone()
                self.db.commit()
                return row and row[0]
            except psycopg.Error:
                if not os.environ.get("FORGETS"):
                    self.db.rollback()
                raise

        def increment(self):
            added = "WITH added AS (INSERT INTO counts VALUES (%s, 'private'))"
            return self.run(f"{added} SELECT count(*) + 1 FROM counts WHERE name = %s", self.name, self.name)

        def read(self):
            return self.run("SELECT count(*) FROM counts WHERE name = %s", self.name)

        def close(self):
            self.db.close()
"""


@pytest.fixture
def run(leaseproof, write, postgres_url, monkeypatch, traced):
    monkeypatch.setenv("DATABASE_URL", postgres_url)
    write("store.py", STORE)
    return lambda *args: leaseproof(*args, "--spec", write("counter.py", CONTRACT))


def test_a_connection_that_is_left_in_its_failed_transaction_is_a_violation(run, monkeypatch):
    sound = run("check", "store.py", "--phase", "server-errors")
    assert (sound.status, sound.json["tracedCautions"]) == (0, []), sound.text
    assert sound.json["contracts"]["counter"]["faults"]["server-errors"]["increment"]["done"]
    monkeypatch.setenv("FORGETS", "1")
    result = run("check", "store.py", "--phase", "server-errors", "--fail-fast")
    assert result.clauses == ["counter.connection.recovers"]
    assert "(\"WITH added AS (INSERT INTO counts VALUES ($1, '...'))" in result.text
    trace = result.json["violations"][0]["trace"]
    assert run("replay", trace, "--target", "store.py").clauses == result.clauses


def test_nothing_of_an_opening_is_shown(run, write):
    calls = [{"op": "reopen", "fault": {"kind": "cut", "at": "send", "nth": nth}} for nth in (1, 2, 3)]
    trace = write("trace.json", json.dumps({"format": 2, "contract": "counter", "calls": calls}))
    text = run("replay", trace, "--target", "store.py", "--verbose").text
    assert "the connection was cut at send #2" in text
    assert "hunter2" not in text


def message(kind, body):
    return kind + struct.pack("!I", len(body) + 4) + body


def test_only_the_execution_of_a_prepared_statement_is_replaced():
    session = postgres_wire.Session()
    assert session.read(message(b"P", b"one\0DELETE FROM t\0\0\0") + message(b"S", b"")) is None
    bind = message(b"B", b"\0one\0" + bytes(6))
    request = session.read(bind + message(b"E", bytes(5)) + message(b"S", b""))
    sent = request.failing_with("deadlock")
    assert request.statement == "DELETE FROM t"
    assert sent.startswith(bind + b"Q")
    assert sent.endswith(b"END $$\0")


@pytest.mark.parametrize(
    ("statement", "errors"), [("BEGIN", 0), ("ROLLBACK", 0), ("SET x = 1", 0), ("COMMIT", 1), ("BEGIN; UPDATE t", 3)]
)
def test_a_statement_gets_only_the_errors_that_it_could_meet(statement, errors):
    assert len(postgres_wire.Session().read(message(b"Q", statement.encode() + b"\0")).errors) == errors


@pytest.mark.parametrize(
    ("data", "shown"),
    [
        (b"*3\r\n$4\r\nHGET\r\n$3\r\nbox\r\n$1\r\nh\r\n", "HGET box h"),
        (b"*2\r\n$4\r\nAUTH\r\n$7\r\nhunter2\r\n", ""),
        (b"POST /queue?key=hunter2 HTTP/1.1\r\nX-Key: hunter2\r\n", "POST /queue"),
        (b"\x17\x03\x03\x00\x20printable by chance, and a record of TLS", ""),
        (b"\x0e\x00\x00\x00\x03SELECT \x1b[31m1 FROM t", "SELECT [31m1 FROM t"),
    ],
)
def test_a_request_of_another_protocol_is_shown_without_credentials(data, shown):
    assert readable_request(data) == shown
