"""Two sound mailboxes that processes can share, made of small methods to override: a file a box, and a log a box."""

import fcntl
import hashlib
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leaseproof_reference.mailbox.helpers import accept_message, newest_sent_at

Box = dict[str, Any]


def empty() -> Box:
    return {"high": 0, "messages": [], "owner": None, "until": 0, "through": 0}


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:20]


class Snapshots:
    cross_process_safe = True
    durable = True

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)

    @classmethod
    def exports(cls) -> dict[str, Any]:
        return {"create_mailbox_store": cls, "durable": cls.durable}

    def path(self, scope: str, handle: str) -> Path:
        return self.folder / f"{_hashed(scope)}-{_hashed(handle)}.box"

    @contextmanager
    def locked(self) -> Iterator[None]:
        with open(self.folder / "lock", "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def load(self, path: Path) -> Box:
        return dict(json.loads(path.read_bytes())) if path.exists() else empty()

    def save(self, path: Path, box: Box) -> None:
        self.replace(path, json.dumps(box) + "\n")

    def replace(self, path: Path, text: str) -> None:
        draft = self.folder / f"{os.getpid()}.tmp"
        draft.write_text(text)
        draft.replace(path)

    @contextmanager
    def editing(self, path: Path) -> Iterator[Box]:
        with self.locked():
            before = self.load(path)
            yield (box := dict(before))
            if box != before:
                self.save(path, box)

    def append(self, scope: str, handle: str, msg: Any) -> int:
        message = accept_message(msg)
        with self.editing(self.path(scope, handle)) as box:
            box["high"] += 1
            box["messages"] = [*box["messages"], {**message, "seq": box["high"]}]
        return int(box["high"])

    def is_free(self, box: Box, owner: str, now: int) -> bool:
        return box["owner"] in (None, owner) or now >= box["until"]

    def claim_lease(self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None) -> Any:
        now = int(time.time() * 1000) if now is None else now
        with self.editing(self.path(scope, handle)) as box:
            if not box["messages"] or not self.is_free(box, owner, now):
                return None
            box.update(owner=owner, until=now + ttl_ms, through=box["messages"][-1]["seq"])
        return {"messages": json.loads(json.dumps(box["messages"])), "maxSeq": box["through"]}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> dict[str, bool]:
        with self.editing(self.path(scope, handle)) as box:
            if box["owner"] != owner:
                return {"acked": False}
            box["messages"] = [message for message in box["messages"] if message["seq"] > up_to_seq]
            box["owner"] = None if up_to_seq >= box["through"] else owner
        return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        with self.editing(self.path(scope, handle)) as box:
            box["owner"] = None if box["owner"] == owner else box["owner"]

    def peek_count(self, scope: str, handle: str) -> int:
        with self.editing(self.path(scope, handle)) as box:
            return len(box["messages"])

    def drop(self, scope: str, handle: str) -> None:
        with self.editing(self.path(scope, handle)) as box:
            box.update(empty())

    def is_stale(self, box: Box, cutoff: int) -> bool:
        newest = newest_sent_at(box["messages"])
        return newest is not None and newest < cutoff

    def clear(self, path: Path, cutoff: int) -> bool:
        with self.editing(path) as box:
            if is_stale := self.is_stale(box, cutoff):
                box["messages"] = []
        return is_stale

    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> int:
        paths = sorted(self.folder.glob(f"{_hashed(scope)}-*.box"))
        return 0 if max_age_ms is None else sum(self.clear(path, now - max_age_ms) for path in paths)


class Logs(Snapshots):
    """Each line is the whole box, and the last one that parses counts."""

    most_bytes = 6_000

    def load(self, path: Path) -> Box:
        for line in reversed(path.read_bytes().split(b"\n")) if path.exists() else ():
            with suppress(ValueError):
                return dict(json.loads(line))
        return empty()

    def save(self, path: Path, box: Box) -> None:
        if path.exists() and path.stat().st_size > self.most_bytes:
            self.replace(path, json.dumps(box) + "\n")
        else:
            self.extend(path, json.dumps(box))

    def extend(self, path: Path, line: str) -> None:
        with path.open("a") as log:
            log.write(f"\n{line}\n")  # the first newline ends a line that a crash tore
