"""Drives a Python clearance ledger, which is a set of functions on a control folder. The twin of clearance.mjs.

A trace names a folder "a" or "b". It may also copy a folder, or damage the ledger's file in it.
"""

import inspect
import json
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from leaseproof.drivers.arguments import Added, as_options, with_options
from leaseproof.drivers.base import Driver
from leaseproof.drivers.boundary import blame_backend
from leaseproof.drivers.threads import from_another_thread
from leaseproof_spec.clearance.records import ORIGIN_CLEARANCES_FILE

READ = "readOriginClearances"
MARK = "markOriginClearanceTombstoned"
SETTLE = "settleOriginClearance"
READ_SPOILED = "readSpoiled"
MARK_AND_READ = "markAndRead"


class ClearanceDriver(Driver):
    def open(self) -> None:
        self._folders: dict[str, Path] = {}
        self._copy_numbers = count(1)

    def capabilities(self) -> dict[str, object] | None:
        found = super().capabilities()
        if found is None:
            return None
        can_read = self.exports.supports(READ)
        return found | {READ_SPOILED: can_read, MARK_AND_READ: can_read and self.exports.supports(MARK)}

    def perform(self, op: str, args: list[Any], added: Added) -> object:
        if not args:
            return self.exports.get(op)  # only a constant takes no folder
        name, *rest = args
        folder = self._folder(name)
        if op == "copyFolder":
            self._folders[name] = self._copy(folder)
            return None
        if op == READ_SPOILED:
            copy = self._copy(folder)
            if not _spoil(copy / ORIGIN_CLEARANCES_FILE, rest[0]):
                return False
            return self.invoke(self.exports.get(READ), str(copy))
        if op == "damageFile":
            return _damage(folder, rest[0])
        if op in (MARK, MARK_AND_READ, SETTLE):
            return self._write_with_clock(op, folder, rest[0] | as_options(added))
        return super().perform(op, [str(folder), *rest], added)

    def _folder(self, name: str) -> Path:
        folder = self._folders.setdefault(name, Path(self.directory, name))
        if not folder.is_dir():
            with blame_backend:  # an injected fault may strike here, and then counts as striking the call
                folder.mkdir(exist_ok=True)
        return folder

    def _copy(self, folder: Path) -> Path:
        return shutil.copytree(folder, Path(self.directory, f"copy{next(self._copy_numbers)}"))

    def _write_with_clock(self, op: str, folder: Path, options: dict[str, Any]) -> object:
        """A trace gives `now` as a number, and the ledger takes a function."""

        def now() -> object:
            with self.errors:
                if op == MARK_AND_READ:
                    self._read_during_write(folder)
                return options["now"]

        write = self.exports.get(SETTLE if op == SETTLE else MARK)
        return with_options(write, str(folder), **(options | {"now": now}))

    def _read_during_write(self, folder: Path) -> None:
        """A writer usually holds its lock when it calls `now`, so a read that waits for the lock hangs here."""
        read = self.exports.get(READ)
        if inspect.iscoroutinefunction(read):
            return  # `now` is a plain function, so it cannot await
        from_another_thread(lambda: read(str(folder)))
        with blame_backend:
            read(str(folder))


def _spoil(path: Path, kind: str) -> bool:
    """Gives the ledger's file the wrong shape. Returns False if the file lacks the part that was to be changed."""
    try:
        root = [json.loads(path.read_bytes())]  # in a list, so that the whole document can be replaced like any part
    except (OSError, ValueError):
        return False
    if kind == "not-json":
        text = "not json"
    elif kind == "null":
        text = "null"
    elif kind == "other-container":
        text = "{}" if isinstance(root[0], list) else "[]"
    else:
        places = _path_to_first_row(root)
        if not places:
            return False
        if kind == "rows-a-number" and len(places) > 1:
            places.pop()  # replace the container that holds the row
        parent, key = places[-1]
        parent[key] = 7
        text = json.dumps(root[0])
    path.write_text(text + "\n")
    return True


def _path_to_first_row(parent: Any) -> list[tuple[Any, Any]]:
    """Each container from the top down, with the key that leads to the next. Empty if there is no row."""
    children = parent.items() if isinstance(parent, dict) else enumerate(parent)
    for key, child in children:
        if isinstance(child, dict) and "entryId" in child:
            return [(parent, key)]
        if isinstance(child, dict | list) and (rest := _path_to_first_row(child)):
            return [(parent, key), *rest]
    return []


def _damage(folder: Path, kind: str) -> dict[str, bool]:
    """Corrupts the ledger's file. All other files are removed, so that no journal or backup can replace it."""
    path = folder / ORIGIN_CLEARANCES_FILE
    data = path.read_bytes() if path.is_file() else b"{}"
    try:
        json.loads(data)
        was_json = True
    except ValueError:
        was_json = False
    shutil.rmtree(folder)
    folder.mkdir()
    damaged = {"garbage": b"not json\n" * 3, "truncated": data[: len(data) // 2], "empty": b"", "nul-filled": bytes(99)}
    path.write_bytes(damaged[kind])
    return {"wasJson": was_json}
