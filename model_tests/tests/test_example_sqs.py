"""The SQS example, on a moto server of our own. Run it with pytest; it needs the extra `examples`."""

import os
import runpy
import sys
import tomllib
from pathlib import Path

import pytest


@pytest.fixture
def endpoint(program):
    program("moto_server", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    from moto.server import ThreadedMotoServer

    # In a thread, it can pick its own port and say which.
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


@pytest.mark.long
def test_sqs_breaks_only_the_known_clauses(leaseproof, repository, endpoint, monkeypatch):
    monkeypatch.setenv("SQS_ENDPOINT_URL", endpoint)
    example = repository / "docs/examples/sqs"
    options = ["--known", example / "known.toml", "--budget", 0, "--seed", 1, "--timeout", 60]
    result = leaseproof("check", example / "mailbox_store.py", *options)
    assert result.status == 0, result.text

    known = tomllib.loads((example / "known.toml").read_text())
    del known["format"]
    assert sorted(each["clause"] for each in result.json["known"]) == sorted(known)
    assert [clause for clause, entry in known.items() if "Not yet explained" in entry["reason"]] == []

    assert not runpy.run_path(example / "mailbox_store.py")["sqs"].list_queues().get("QueueUrls")
