"""The JetStream example, on a server of our own. Run it with pytest; it needs nats-server."""

import json
import subprocess
import time
import tomllib
from urllib.request import ProxyHandler, build_opener

import pytest


@pytest.fixture
def ports(program, tmp_path):
    """The server picks its own ports, and lists them in a file once it is ready."""
    (folder := tmp_path / "server").mkdir()
    options = ["--addr", "127.0.0.1", "--port", "-1", "--http_port", "-1", "--ports_file_dir", folder]
    with subprocess.Popen([program("nats-server"), "--jetstream", "--store_dir", folder, *options]) as server:
        try:
            while not (text := "".join(path.read_text() for path in folder.glob("*.ports"))).endswith("}"):
                assert server.poll() is None
                time.sleep(0.02)
            yield {name: urls[0] for name, urls in json.loads(text).items()}
        finally:
            server.kill()


@pytest.mark.long
def test_jetstream_breaks_only_the_known_clauses(leaseproof, repository, ports, monkeypatch):
    monkeypatch.setenv("NATS_URL", ports["nats"])
    example = repository / "docs/examples/nats"
    options = ["--known", example / "known.toml", "--budget", 0, "--seed", 1, "--timeout", 60]
    options += ["--skip", "overlap", "--skip", "connections"]
    result = leaseproof("check", example / "mailbox_store.py", *options)
    assert result.status == 0, result.text

    known = tomllib.loads((example / "known.toml").read_text())
    del known["format"]
    assert sorted(each["clause"] for each in result.json["known"]) == sorted(known)
    assert [clause for clause, entry in known.items() if "Not yet explained" in entry["reason"]] == []

    with build_opener(ProxyHandler({})).open(f"{ports['monitoring']}/jsz") as reply:
        usage = json.load(reply)
    assert usage["api"]["total"] > 0
    assert (usage["streams"], usage["consumers"]) == (0, 0)
