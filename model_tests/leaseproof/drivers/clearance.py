import inspect
import json
import shutil
from itertools import count
from pathlib import Path
from typing import Any

from leaseproof.drivers.base import Driver, with_options
from leaseproof.drivers.boundary import blame_backend
from leaseproof.drivers.threads import from_another_thread
from leaseproof_spec.clearance.records import ORIGIN_CLEARANCES_FILE

READ, MARK, SETTLE = "readOriginClearances", "markOriginClearanceTombstoned", "settleOriginClearance"
READ_SPOILED, MARK_AND_READ = "readSpoiled", "markAndRead"


class ClearanceDriver(Driver):
    def open(self) -> None:
        self._folders: dict[str, Path] = {}
        self._copies = count(1)

    def capabilities(self) -> dict[str, object] | None:
        found = super().capabilities()
        reads, marks = self.exports.supports(READ), self.exports.supports(MARK)
        return None if found is None else found | {READ_SPOILED: reads, MARK_AND_READ: reads and marks}

    def call(self, op: str, args: list[Any]) -> object:
        export = self.exports.get(op)
        if not args:
            return export
        folder = self._folders.setdefault(args[0], Path(self.directory, args[0]))
        if not folder.is_dir():
            with blame_backend:  # an injected fault may strike here, and then counts as striking the call
                folder.mkdir(exist_ok=True)
        if op == "copyFolder":
            self._folders[args[0]] = self._copy(folder)
            return None
        if op == READ_SPOILED:
            copy = self._copy(folder)
            return _spoil(copy / ORIGIN_CLEARANCES_FILE, args[1]) and self.invoke(self.exports.get(READ), str(copy))
        if op == "damageFile":
            return _damage(folder, args[1])
        if op not in (MARK, MARK_AND_READ, SETTLE):
            with blame_backend:
                return export(str(folder), *args[1:])

        def now() -> object:
            with self.errors:
                if op == MARK_AND_READ:
                    self._read_meanwhile(folder)
                return args[1]["now"]

        return with_options(export or self.exports.get(MARK), str(folder), **(args[1] | {"now": now}))

    def _copy(self, folder: Path) -> Path:
        return shutil.copytree(folder, Path(self.directory, f"copy{next(self._copies)}"))

    def _read_meanwhile(self, folder: Path) -> None:
        """A writer asks the time under its lock, if anywhere. A coroutine cannot be awaited from there."""
        read = self.exports.get(READ)
        if not inspect.iscoroutinefunction(read):
            from_another_thread(lambda: read(str(folder)))
            with blame_backend:
                read(str(folder))


def _spoil(path: Path, kind: str) -> bool:
    """False if the file has no such part."""
    try:
        whole = [json.loads(path.read_bytes())]
    except (OSError, ValueError):
        return False
    if kind in ("rows-a-number", "row-a-number"):
        if not (places := _way_to_a_row(whole)):
            return False
        parent, key = places[-1] if kind == "row-a-number" else places[max(len(places) - 2, 0)]
        parent[key] = 7
    other = "{}" if isinstance(whole[0], list) else "[]"
    path.write_text(
        {"not-json": "not json", "null": "null", "other-container": other}.get(kind, json.dumps(whole[0])) + "\n"
    )
    return True


def _way_to_a_row(parent: Any) -> list[tuple[Any, Any]]:
    """Each container from the top down, with the key that leads on."""
    for key, part in parent.items() if isinstance(parent, dict) else enumerate(parent):
        if isinstance(part, dict) and "entryId" in part:
            return [(parent, key)]
        if isinstance(part, dict | list) and (rest := _way_to_a_row(part)):
            return [(parent, key), *rest]
    return []


def _damage(folder: Path, kind: str) -> dict[str, bool]:
    """Whatever else is in the folder goes, so that no journal or backup can stand in."""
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
