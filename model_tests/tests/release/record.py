"""Writes stores/ and surface.json. Run it with the release's Python. The tests share `parameters` and `listed`."""

import importlib
import inspect
import json
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

CONTRACTS = ("mailbox", "holds", "landing", "clearance")
MODELS = (*CONTRACTS, "drain")
LIBRARY = [f"leaseproof_reference.{name}" for name in (*MODELS, "mailbox.postgres")]
REPLACEABLE = [*(f"leaseproof_spec.{name}.spec" for name in MODELS), "leaseproof_spec.clearance.procedure"]


def parameters(function):
    """Each as `name`, with `*` in front if it is keyword-only, and `=` behind if it may be left out."""
    marks = {"VAR_POSITIONAL": "...", "KEYWORD_ONLY": "*", "VAR_KEYWORD": "**"}
    found = []
    for each in inspect.signature(function).parameters.values():
        is_optional = each.default is not each.empty or each.kind.name.startswith("VAR")
        found.append(marks.get(each.kind.name, "") + each.name + ("=" if is_optional else ""))
    return found


def listed(text):
    """The output of `explain`: each name, and the text below it."""
    entries = re.findall(r"^(\S+)\n((?: .*\n)*)", text, re.MULTILINE)
    return {name: " ".join(meaning.split()) for name, meaning in entries}


def run(*args):
    done = subprocess.run([sys.executable, "-m", "leaseproof", *args], capture_output=True, text=True)
    return done.stdout + done.stderr


def choices(*args):
    names = re.findall(r"[\w-]+", run("explore", *args).partition("Choose from:")[2])
    return [name for name in names if name != "none"]


def command_line():
    commands = re.findall(r"^  (\w+) ", run("--help").partition("Commands:")[2], re.MULTILINE)
    names, readings = listed(run("explain")), {}
    for name, meaning in names.items():
        if found := re.search(r": (\S+) \(the reference\), or (.*?)\.( |$)", meaning):
            readings[name] = [found[1], *found[2].split(", or ")]
    return {
        "flags": {
            name: sorted(set(re.findall(r"--[a-z-]+", run(*name.split(), "--help")))) for name in ["", *commands]
        },
        "names": [name for name in names if name not in readings],
        "readings": readings,
        "variants": choices("mailbox", "--variant", "?"),
        "bounds": {model: choices(model, "--bound", "?=1") for model in MODELS},
        "assumptions": {model: choices(model, "--drop", "?") for model in MODELS},
    }


def library():
    surface = {"constants": {}, "records": {}, "signatures": {}, "others": []}
    exports = {
        name: importlib.import_module(name).__all__ for name in (*LIBRARY, "leaseproof_spec.review", "leaseproof")
    }
    exports["leaseproof_reference.formats"] = ["StoredDataError"]
    for module, names in exports.items():
        for name in names:
            path, value = f"{module}:{name}", getattr(importlib.import_module(module), name)
            if isinstance(value, str | int | tuple):
                surface["constants"][path] = value
            elif hasattr(value, "__required_keys__"):
                surface["records"][path] = sorted(value.__annotations__)
            elif inspect.isfunction(value):
                surface["signatures"][path] = parameters(value)
            else:
                surface["others"].append(path)
            if inspect.isclass(value):
                if not getattr(value, "_is_protocol", False):
                    with suppress(ValueError):  # one with a built-in's constructor
                        surface["signatures"][path] = parameters(value)
                for method, function in inspect.getmembers(value, inspect.isfunction):
                    if not method.startswith("_"):
                        surface["signatures"][f"{path}.{method}"] = parameters(function)
    return surface


def replaceable():
    return {
        f"{module}:{name}": parameters(function)
        for module in REPLACEABLE
        for name, function in inspect.getmembers(importlib.import_module(module), inspect.isfunction)
        if function.__module__ == module and not name.startswith("_")
    }


def fill_mailbox(store):
    meta = {"kind": "delivery_notice", "notice": {"state": "held", "refSeq": 1}, "urgent": True}
    store.append("s", "leased", {"content": "acked", "sentAt": 1})
    store.append(
        "s", "leased", {"content": "é\0\ud83d", "sentAt": 2.5, "from": "", "hopChain": ["a"], "peerMeta": meta}
    )
    store.append("s", "leased", {"content": "ageless", "sentAt": float("inf")})
    store.claim_lease("s", "leased", "A", 1000, 0)
    store.ack("s", "leased", "A", 1)
    store.append("old", "reaped", {"content": "m", "sentAt": 0})
    store.reap("old", 10, max_age_ms=1)
    store.append("s", "long" * 100, {"content": "m", "sentAt": 0})
    if hasattr(store, "tombstone_recipient"):
        store.tombstone_recipient("s", "gone")
        store.close()


def fill_notes(folder):
    from leaseproof_reference.clearance import ClearanceLedger, clear_entry_origin
    from leaseproof_reference.disk import Disk
    from leaseproof_reference.landing import FileNoteStore

    class Full(Disk):
        def open(self, path, flags):
            if path.name == "s.late.note":
                raise OSError("no space")
            return super().open(path, flags)

    def add(name, text):
        return [{"op": "add", "id": name, "scope": "s", "slug": name, "text": text}]

    def reject_the_second(landings):
        asked.append(landings)
        if len(asked) > 1:
            raise PermissionError

    notes, ledger, asked = FileNoteStore(folder / "notes"), ClearanceLedger(folder / "ledger"), []
    notes.apply_patches(add("Odd name", "é") + add("done", "origin: {}\nclean") + add("owed", "origin: {}\nin custody"))
    clear_entry_origin(notes, ledger, "done", request_id="r", reason="why", now=lambda: 1)
    with suppress(PermissionError):
        clear_entry_origin(notes, ledger, "owed", request_id="r", reason="why", admit=reject_the_second, now=lambda: 2)
    with suppress(OSError):
        FileNoteStore(folder / "notes", disk=Full()).apply_patches(add("late", "only in the journal"))


def stores(folder, url):
    from leaseproof_reference.mailbox import FileMailboxStore, SqliteMailboxStore
    from leaseproof_reference.mailbox.postgres import PostgresMailboxStore

    folder.mkdir()
    fill_mailbox(FileMailboxStore(folder / "mail"))
    fill_mailbox(SqliteMailboxStore(folder / "mail.db"))
    fill_mailbox(PostgresMailboxStore(url, schema="released"))
    dump = subprocess.check_output(["pg_dump", "--inserts", "--no-owner", "--schema=released", url], text=True)
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\", "SET "))]
    (folder / "mail.sql").write_text("\n".join(statements) + "\n")
    fill_notes(folder)
    for lock in list(folder.rglob("*.lock")):
        lock.unlink()


def one_entry_a_line(surface):
    def part(entries):
        if isinstance(entries, list):
            return json.dumps(entries, indent=2)
        return "{\n" + ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()) + "\n}"

    return "{\n" + ",\n".join(f'"{name}": {part(entries)}' for name, entries in surface.items()) + "\n}\n"


if __name__ == "__main__":
    stores(Path("stores"), sys.argv[1])
    Path("surface.json").write_text(one_entry_a_line(command_line() | library() | {"replaceable": replaceable()}))
