"""Programs on stdio, sound and unsound."""

import json
import shlex
import sys
from pathlib import Path

import jsonschema
import pytest

from leaseproof.targets import peer
from leaseproof.targets.resolve import open_target
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.registry import checkable

HELLO = """echo '{"leaseproof": 1, "batches": false, "contracts": {"mailbox": {}}}'"""
OPENS = f"""{HELLO}; read a; echo '{{"ok": {{}}}}'"""
DURABLE = """
    from leaseproof_reference.mailbox import FileMailboxStore
    import adapter, store

    store.durable, store.MailboxStore, store.create_mailbox_store = True, FileMailboxStore, FileMailboxStore
    adapter.main()
"""


def shell(script):
    return f"exec:sh -c {shlex.quote(script)}"


@pytest.mark.parametrize(
    ("script", "complaints"),
    [
        ("echo why >&2; echo Listening...; sleep 99", ["`Listening...`", "why"]),
        ("yes", ["`y`", "one JSON object"]),
        ("cat /dev/zero", ["at most 64 MiB"]),
        ("echo no config >&2; exit 3", ["status 3", "no config"]),
        ("echo waiting >&2; sleep 99", ["no answer within", "waiting"]),
        ("yes chatter >&2", ["no answer within", "chatter"]),
        ("""echo '{"leaseproof": 2}'""", ["speaks version 1"]),
        (f"""{HELLO}; yes '{{"ok": 1}}'""", ['`{"ok": 1}`', "nothing had asked for it"]),
        (f"""{HELLO}; while read a; do echo '{{"fine": 1}}'; done""", ['`{"fine": 1}`', '"ok" or "error"']),
        (f"""{OPENS}; while read a; do echo '[]'; done""", ["`[]`"]),
    ],
)
def test_a_program_that_breaks_the_protocol_cannot_be_checked(monkeypatch, script, complaints):
    monkeypatch.setattr(peer, "LEAST_SETUP_SECONDS", 1.5 if "no answer within" in complaints else 60)
    target = open_target(shell(script), timeout=1)
    try:
        with pytest.raises(TargetError) as raised:
            Runner(checkable()["mailbox"], target).probe()
    finally:
        target.close()
    assert [complaint for complaint in complaints if complaint not in str(raised.value)] == [], raised.value


def test_garbage_exits_2_and_stays_text(leaseproof):
    result = leaseproof("check", shell(r"printf '\033[2J[red]\377\n'"))
    assert result.status == 2
    assert r"\x1b[2J[red]" in result.text


@pytest.mark.long
def test_single_calls_cover_reopening_kills_and_races(leaseproof, write):
    leaseproof("init", "stdio")
    command = f"{shlex.quote(sys.executable)} {write('durable.py', DURABLE)}"
    result = leaseproof("check", f"exec:{command}", "--budget", "0", "--seed", "1")
    coverage = result.json["contracts"]["mailbox"]
    assert result.status == 0, result.text
    assert all(
        coverage["exercised"][f"mailbox.{name}"] for name in ("reopen.keeps", "crash.survives", "race.linearizable")
    )
    assert "mailbox.copy.results" in coverage["notChecked"]


def test_every_line_fits_the_schema(leaseproof, repository):
    leaseproof("init", "stdio")
    recorded = shell(f"tee -a to | {shlex.quote(sys.executable)} adapter.py | tee -a from")
    assert leaseproof("check", recorded, "--budget", "0").status == 0
    schema = json.loads((repository / "docs/protocol.schema.json").read_text())
    documented = (repository / "docs/protocol.md").read_text().splitlines()
    reference = {"$": "result", "of": 1, "key": None, "plus": 0}
    for name, mark, extra in (("to", "> {", [{"calls": [{"op": "ack", "args": [reference]}]}]), ("from", "< {", [])):
        validator = jsonschema.Draft202012Validator({"$defs": schema["$defs"], "$ref": f"#/$defs/{name}Program"})
        lines = {*Path(name).read_text().splitlines(), *(line[2:] for line in documented if line.startswith(mark))}
        assert len(lines) > 20
        for message in (*map(json.loads, lines), *extra):
            validator.validate(message)
        assert not any(map(validator.is_valid, ({"ok": {"$": "nan"}}, {"op": "drop"})))
    assert '"result"' not in Path("to").read_text()
