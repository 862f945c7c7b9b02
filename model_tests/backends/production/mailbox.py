"""Model-written from the declaration alone, without sight of the checker.

A mailbox as a spool: a file for each message, and for each scope an index that is replaced
whole, under flock. The index alone says which messages exist.
FAULT=<name> turns on one bug of `faults`. With FAULT unset, the store is meant to be sound.
"""

import fcntl
import hashlib
import json
import math
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

durable = True
power_safe = True
thread_safe = True

faults = {
    "process_wide_lock": "The lock is a POSIX record lock, which does not keep apart the threads of one process.",
    "lock_file_removed": "The lock file is removed on release, so a waiter and a newcomer lock different files.",
    "shared_temp_name": "Scopes have their own locks but share one temporary file, so one gets another's index.",
    "cache_by_mtime": "The index is cached by its mtime in whole seconds, which hides another process's write.",
    "bodies_removed_first": "Messages are removed before the index is replaced, so a crash leaves a box unreadable.",
    "unreadable_body_skipped": "A claim skips a message that it fails to read, and the ack then deletes it unseen.",
    "rollback_after_commit": "A failed append removes its message file even if the new index is already in place.",
    "flush_error_ignored": "An error from fsync is ignored, so a call confirms data that a power cut then loses.",
    "body_not_flushed": "A message's file is not flushed, so after a power cut the index names an empty file.",
    "unlock_skipped_on_error": "The lock is not released when a call fails, so every later call on the scope hangs.",
    "folder_descriptor_leak": "The descriptor that is opened to flush the folder is never closed.",
}

_FAULT = os.environ.get("FAULT") or None
if _FAULT is not None and _FAULT not in faults:
    raise ValueError(f"unknown FAULT: {_FAULT}")

_Record = dict[str, Any]
_Fields = dict[str, Callable[[Any], bool]]


def _bug(name: str) -> bool:
    assert name in faults
    return name == _FAULT


class _InvalidPeerMetaError(ValueError):
    code = "mailbox.invalid_peer_meta"


def _is_text(value: object) -> bool:
    return isinstance(value, str) and value != ""


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _one_of(*words: str) -> Callable[[Any], bool]:
    return lambda value: value in words


def _fits(record: object, fields: _Fields) -> bool:
    return isinstance(record, dict) and all(key in fields and fields[key](value) for key, value in record.items())


_NOTICE_FIELDS: _Fields = {
    "state": _one_of("held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable"),
    "refSeq": _is_number,
    "recipient": _is_text,
    "dropReason": _is_text,
    "finishedAt": _is_number,
    "detail": _is_text,
    "target": _is_text,
}

_META_FIELDS: _Fields = {
    "fromSession": _is_text,
    "fromRoot": _is_text,
    "fromMode": _one_of("bypass", "prompting"),
    "senderKey": _is_text,
    "kind": _one_of("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
    "fromScope": _is_text,
    "gateReceiptId": _is_text,
    "notice": lambda notice: _fits(notice, _NOTICE_FIELDS) and "state" in notice,
    "urgent": lambda value: isinstance(value, bool),
}


def _clock() -> int:
    return time.time_ns() // 1_000_000


def _flush(fd: int) -> None:
    try:
        os.fsync(fd)
    except OSError:
        if not _bug("flush_error_ignored"):
            raise


def _flush_folder(folder: Path) -> None:
    fd = os.open(folder, os.O_RDONLY)
    try:
        _flush(fd)
    finally:
        if not _bug("folder_descriptor_leak"):
            os.close(fd)


def _write_file(file: Path, text: str, *, flush: bool = True) -> None:
    data = text.encode()
    fd = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    try:
        while data:
            data = data[os.write(fd, data) :]
        if flush:
            _flush(fd)
    finally:
        os.close(fd)


@contextmanager
def _locked(file: Path) -> Iterator[None]:
    """Each call opens the file anew, so flock keeps threads apart as well as processes."""
    lock = fcntl.lockf if _bug("process_wide_lock") else fcntl.flock
    fd = os.open(file, os.O_RDWR | os.O_CREAT, 0o644)
    failed = True
    try:
        lock(fd, fcntl.LOCK_EX)
        yield
        failed = False
    finally:
        if _bug("lock_file_removed"):
            file.unlink(missing_ok=True)
        if not (failed and _bug("unlock_skipped_on_error")):
            with suppress(OSError):
                lock(fd, fcntl.LOCK_UN)
            os.close(fd)


class _SpoolMailboxStore:
    """An index maps a handle to {lastSeq, lease, entries}, and an entry is {seq, sentAt, file}."""

    cross_process_safe = True

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._dir = Path(folder).absolute()
        self._prepared = False
        self._cache: dict[str, tuple[int, str]] = {}

    def append(self, scope: str, handle: str, msg: _Record) -> int:
        if "peerMeta" in msg and not _fits(msg["peerMeta"], _META_FIELDS):
            raise _InvalidPeerMetaError("malformed peerMeta")
        body = json.dumps(
            {key: msg[key] for key in ("from", "content", "sentAt", "hopChain", "peerMeta") if key in msg}
        )
        with self._index(scope) as boxes:
            file = self._path(scope, f"{uuid.uuid4().hex}.message")
            _write_file(file, body, flush=not _bug("body_not_flushed"))
            _flush_folder(self._dir)
            box = boxes.setdefault(handle, {"lastSeq": 0, "lease": None, "entries": []})
            seq: int = box["lastSeq"] + 1
            box["lastSeq"] = seq
            box["entries"].append({"seq": seq, "sentAt": msg["sentAt"], "file": file.name})
            try:
                self._save(scope, boxes)
            except OSError:
                if _bug("rollback_after_commit"):
                    file.unlink()
                raise
            return seq

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: float, now: float | None = None
    ) -> _Record | None:
        with self._index(scope) as boxes:
            at = _clock() if now is None else now
            box = boxes.get(handle)
            if box is None or not box["entries"]:
                return None
            lease = box["lease"]
            if lease and lease["owner"] != owner and lease["until"] > at:
                return None
            messages = []
            for entry in box["entries"]:
                try:
                    messages.append({"seq": entry["seq"], **json.loads((self._dir / entry["file"]).read_bytes())})
                except OSError:
                    if not _bug("unreadable_body_skipped"):
                        raise
            max_seq = box["entries"][-1]["seq"]
            box["lease"] = {"owner": owner, "until": at + ttl_ms, "maxSeq": max_seq}
            self._save(scope, boxes)
            return {"messages": messages, "maxSeq": max_seq}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: float) -> _Record:
        with self._index(scope) as boxes:
            box = boxes.get(handle)
            if not (box and box["lease"] and box["lease"]["owner"] == owner):
                return {"acked": False}
            box["entries"] = [entry for entry in box["entries"] if entry["seq"] > up_to_seq]
            if up_to_seq >= box["lease"]["maxSeq"]:
                box["lease"] = None
            self._save(scope, boxes)
            return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        with self._index(scope) as boxes:
            box = boxes.get(handle)
            if box and box["lease"] and box["lease"]["owner"] == owner:
                box["lease"] = None
                self._save(scope, boxes)

    def peek_count(self, scope: str, handle: str) -> int:
        with self._index(scope) as boxes:
            box = boxes.get(handle)
            if box is None:
                return 0
            lease = box["lease"]
            leased_up_to = lease["maxSeq"] if lease and lease["until"] > _clock() else 0
            return sum(entry["seq"] > leased_up_to for entry in box["entries"])

    def drop(self, scope: str, handle: str) -> None:
        with self._index(scope) as boxes:
            if boxes.pop(handle, None) is not None:
                self._save(scope, boxes)

    def reap(self, scope: str, now: float, *, max_age_ms: float | None = None) -> int:
        if max_age_ms is None:
            return 0
        with self._index(scope) as boxes:
            old = [
                box
                for box in boxes.values()
                if box["entries"]
                and all(_is_number(entry["sentAt"]) and now - entry["sentAt"] > max_age_ms for entry in box["entries"])
            ]
            for box in old:
                box.update(entries=[], lease=None)
            if old:
                self._save(scope, boxes)
            return len(old)

    def _path(self, scope: str, suffix: str) -> Path:
        return self._dir / f"{hashlib.sha256(json.dumps(scope).encode()).hexdigest()[:32]}.{suffix}"

    @contextmanager
    def _index(self, scope: str) -> Iterator[dict[str, _Record]]:
        if not self._prepared:
            self._dir.mkdir(parents=True, exist_ok=True)
            _flush_folder(self._dir.parent)
            self._prepared = True
        with _locked(self._path(scope, "lock")):
            # The last writer may have died, or failed, between its rename and its flush.
            _flush_folder(self._dir)
            yield json.loads(self._read_index(scope))

    def _read_index(self, scope: str) -> str:
        file = self._path(scope, "index")
        try:
            if _bug("cache_by_mtime") and scope in self._cache:
                mtime, text = self._cache[scope]
                if mtime == int(file.stat().st_mtime):
                    return text
            return file.read_text()
        except FileNotFoundError:
            return "{}"

    def _save(self, scope: str, boxes: dict[str, _Record]) -> None:
        if _bug("bodies_removed_first"):
            self._sweep(scope, boxes)
        index = self._path(scope, "index")
        temp = self._dir / "index.tmp" if _bug("shared_temp_name") else self._path(scope, "tmp")
        text = json.dumps(boxes)
        _write_file(temp, text)
        temp.replace(index)
        if _bug("cache_by_mtime"):
            self._cache[scope] = (int(index.stat().st_mtime), text)
        _flush_folder(self._dir)
        self._sweep(scope, boxes)

    def _sweep(self, scope: str, boxes: dict[str, _Record]) -> None:
        """Remove the message files that the index does not name. What is missed goes at the next write."""
        named = {entry["file"] for box in boxes.values() for entry in box["entries"]}
        with suppress(OSError):
            for file in list(self._dir.glob(self._path(scope, "*.message").name)):
                if file.name not in named:
                    file.unlink()


def create_mailbox_store(dir: str | os.PathLike[str]) -> _SpoolMailboxStore:
    return _SpoolMailboxStore(dir)
