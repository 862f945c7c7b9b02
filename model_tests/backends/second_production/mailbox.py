"""A mailbox kept as a snapshot and a log of the changes since, under one file lock.

The snapshot's first line is its generation, which names its log. A change is one line of the log, and it has happened
once its newline is written. Every instance keeps the boxes in memory and reads the log's new lines before each call.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from backends.second_production.messages import Record, encode, is_too_old, leased_batch, wall_clock
from backends.second_production.switch import chosen_fault

durable = True
thread_safe = True

faults = {
    "process-wide-lock": (
        "The lock is a POSIX record lock, which the threads of a process share, so two threads that append at once"
        " get the same seq."
    ),
    "lock-file-removed": (
        "The holder removes the lock file as it leaves, so a waiter locks the removed file while a newcomer locks a"
        " new one, and both hand out the same seq or lease."
    ),
    "first-open-unlocked": (
        "The first files are made without the lock, so of two processes that open an empty folder, the slower one"
        " empties the log that the faster one has already appended to."
    ),
    "stat-error-means-new": (
        "Opening takes any error from stat to mean that there is no snapshot, so one I/O error there replaces all"
        " stored mail with an empty store."
    ),
    "torn-tail-kept": (
        "Half a line that a full disk left in the log is not cut off, so the next change is joined to it, returns,"
        " and is skipped by every reader as damage."
    ),
    "log-emptied-before-snapshot": (
        "Compaction empties the old log before the new snapshot is in place, so a kill or an error between the two"
        " loses every change since the last snapshot."
    ),
    "compaction-unnoticed": (
        "An instance does not look for another process's compaction, so it goes on writing to the removed log, and"
        " nobody else ever sees those changes."
    ),
    "ack-applied-before-logged": (
        "An ack changes memory before it writes the log, so after a failed write the instance says that the mail is"
        " gone, and the next instance delivers it again."
    ),
    "reap-logged-box-by-box": (
        "Reap writes a line for each box, so a kill or an error after the first leaves one old box cleared and"
        " another full."
    ),
    "takeover-in-two-steps": (
        "A takeover clears the expired lease, leaves the lock, and then writes its own lease with no second look, so"
        " a rival that claims in between holds the same messages."
    ),
}
FAULT = chosen_fault(faults)

COMPACT_AFTER_CHANGES = 8


def _key(scope: str, handle: str) -> str:
    return json.dumps([scope, handle])


def _new_box() -> Record:
    return {"lastSeq": 0, "messages": [], "lease": None}


class LogMailbox:
    cross_process_safe = True

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._snapshot = folder / "snapshot"
        self._boxes: dict[str, Record] = {}
        self._generation: int | None = None
        self._log: FileIO | None = None
        self._offset = 0
        self._changes = 0
        folder.mkdir(parents=True, exist_ok=True)
        if FAULT == "first-open-unlocked":
            self._create_if_new()
        else:
            with self._locked():
                self._create_if_new()

    def append(self, scope: str, handle: str, message: Record) -> int:
        body = encode(message)
        key = _key(scope, handle)
        with self._up_to_date():
            seq: int = self._box(key)["lastSeq"] + 1
            self._commit({"op": "append", "box": key, "seq": seq, "body": body})
            return seq

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: float, now: float | None = None
    ) -> Record | None:
        key = _key(scope, handle)
        with self._up_to_date():
            now = wall_clock() if now is None else now
            box = self._box(key)
            is_rival = box["lease"] is not None and box["lease"]["owner"] != owner
            if not box["messages"] or (is_rival and now < box["lease"]["expiresAt"]):
                return None
            batch = leased_batch(box["messages"])
            lease = {"owner": owner, "expiresAt": now + ttl_ms, "maxSeq": batch["maxSeq"]}
            if not (is_rival and FAULT == "takeover-in-two-steps"):
                self._commit({"op": "lease", "box": key, "lease": lease})
                return batch
            self._commit({"op": "lease", "box": key, "lease": None})
        with self._up_to_date():
            self._commit({"op": "lease", "box": key, "lease": lease})
            return batch

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> Record:
        key = _key(scope, handle)
        with self._up_to_date():
            lease = self._box(key)["lease"]
            if lease is None or lease["owner"] != owner:
                return {"acked": False}
            limit = min(up_to_seq, lease["maxSeq"])
            change = {"op": "ack", "box": key, "upTo": limit, "lease": lease if limit < lease["maxSeq"] else None}
            if FAULT == "ack-applied-before-logged":
                self._apply(change)
            self._commit(change)
            return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        key = _key(scope, handle)
        with self._up_to_date():
            lease = self._box(key)["lease"]
            if lease is not None and lease["owner"] == owner:
                self._commit({"op": "lease", "box": key, "lease": None})

    def peek_count(self, scope: str, handle: str) -> int:
        with self._up_to_date():
            box = self._box(_key(scope, handle))
            lease = box["lease"]
            leased_up_to = lease["maxSeq"] if lease and wall_clock() < lease["expiresAt"] else 0
            return sum(seq > leased_up_to for seq, _ in box["messages"])

    def drop(self, scope: str, handle: str) -> None:
        key = _key(scope, handle)
        with self._up_to_date():
            if key in self._boxes:
                self._commit({"op": "drop", "box": key})

    def reap(self, scope: str, now: float, max_age_ms: float | None = None) -> int:
        if max_age_ms is None:
            return 0
        with self._up_to_date():
            old = [
                key
                for key, box in self._boxes.items()
                if key == _key(scope, json.loads(key)[1])
                and is_too_old([json.loads(body)["sentAt"] for _, body in box["messages"]], now, max_age_ms)
            ]
            if FAULT == "reap-logged-box-by-box":
                for key in old:
                    self._commit({"op": "reap", "boxes": [key]})
            elif old:
                self._commit({"op": "reap", "boxes": old})
            return len(old)

    def close(self) -> None:
        self._generation = None
        log, self._log = self._log, None
        if log is not None:
            log.close()

    def _box(self, key: str) -> Record:
        return self._boxes.get(key) or _new_box()

    def _log_path(self, generation: int) -> Path:
        return self._folder / f"log.{generation}"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # Each call opens the file anew, so flock keeps out this process's other threads too.
        lock = fcntl.lockf if FAULT == "process-wide-lock" else fcntl.flock
        with FileIO(self._folder / "lock", "a") as file:
            lock(file, fcntl.LOCK_EX)
            try:
                yield
            finally:
                if FAULT == "lock-file-removed":
                    (self._folder / "lock").unlink(missing_ok=True)
                lock(file, fcntl.LOCK_UN)

    @contextmanager
    def _up_to_date(self) -> Iterator[None]:
        with self._locked():
            self._load_snapshot()
            self._read_log()
            yield
            if self._changes >= COMPACT_AFTER_CHANGES:
                # The call has already succeeded, and the next one tries the compaction again.
                with suppress(OSError):
                    self._compact()

    def _create_if_new(self) -> None:
        if FAULT == "stat-error-means-new":
            if not os.path.exists(self._snapshot):
                self._start_generation(0)
            return
        try:
            self._snapshot.stat()
        except FileNotFoundError:
            self._start_generation(0)

    def _start_generation(self, generation: int) -> None:
        self._log_path(generation).write_bytes(b"")
        draft = self._folder / "snapshot.tmp"
        with draft.open("w") as file:
            file.write(f"{generation}\n{json.dumps(self._boxes)}")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._snapshot)

    def _compact(self) -> None:
        assert self._generation is not None
        old_log = self._log_path(self._generation)
        if FAULT == "log-emptied-before-snapshot":
            os.truncate(old_log, 0)
        self._start_generation(self._generation + 1)
        self.close()
        old_log.unlink()

    def _load_snapshot(self) -> None:
        if FAULT == "compaction-unnoticed" and self._generation is not None:
            return
        with self._snapshot.open() as file:
            generation = int(file.readline())
            if generation == self._generation:
                return
            boxes = json.loads(file.read())
        self.close()
        self._log = FileIO(self._log_path(generation), "a+")
        self._boxes, self._generation, self._offset, self._changes = boxes, generation, 0, 0

    def _read_log(self) -> None:
        assert self._log is not None
        unread = b""
        while chunk := os.pread(self._log.fileno(), 1 << 16, self._offset + len(unread)):
            unread += chunk
        *lines, torn_tail = unread.split(b"\n")
        for line in lines:
            try:
                self._apply(json.loads(line))
            except json.JSONDecodeError:
                if FAULT != "torn-tail-kept":
                    raise
            self._offset += len(line) + 1
            self._changes += 1
        if torn_tail and FAULT != "torn-tail-kept":
            self._log.truncate(self._offset)

    def _commit(self, change: Record) -> None:
        assert self._log is not None
        unwritten = json.dumps(change).encode() + b"\n"
        while unwritten:
            unwritten = unwritten[os.write(self._log.fileno(), unwritten) :]
        os.fsync(self._log.fileno())
        # Memory only ever follows the log, so the two agree wherever an error strikes.
        self._read_log()

    def _apply(self, change: Record) -> None:
        if change["op"] == "reap":
            for key in change["boxes"]:
                self._box(key).update(messages=[], lease=None)
            return
        if change["op"] == "drop":
            self._boxes.pop(change["box"], None)
            return
        box = self._boxes.setdefault(change["box"], _new_box())
        if change["op"] == "append":
            box["messages"].append((change["seq"], change["body"]))
            box["lastSeq"] = change["seq"]
            return
        if change["op"] == "ack":
            box["messages"] = [(seq, body) for seq, body in box["messages"] if seq > change["upTo"]]
        box["lease"] = change["lease"]


def create_mailbox_store(dir: str) -> LogMailbox:
    return LogMailbox(Path(dir))
