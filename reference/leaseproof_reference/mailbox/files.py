"""A durable mailbox store in a folder, which threads and processes on one machine can share.

    SCOPE.HANDLE/head.json   the box's numbering and lease, and which bytes of which log are its messages
    SCOPE.HANDLE/NAME.log    one message a line
    box.SCOPE.HANDLE         an empty marker, which shows that the box exists even if its folder is lost

Replacing the head is the commit. Bytes of a log beyond its end were never acknowledged, so a torn write needs no
repair. An append reads only the head and the two ends of the log. A box gets its head before its first log, and then
keeps a log even when it is empty, so a log with no head is always damage. The marker is made after the head and
removed before it, so a marker with no head is always damage too.

The head and each line end in a checksum, which also covers the box's name. Format 1 had no checksums and no markers.
Such a box is upgraded by the first call that may change it, which writes a new log and commits in the usual way.

Names are hashed: a file system may fold, refuse or interpret them.
"""

import hashlib
import os
import re
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, fields

from leaseproof_reference.clock import wall_clock_ms
from leaseproof_reference.disk import Disk, Folder
from leaseproof_reference.formats import StoredDataError, decoding, load_versioned, require_seal, seal
from leaseproof_reference.mailbox.helpers import accept_message, is_stale, load_messages
from leaseproof_spec.mailbox.records import MailboxAckResult, MailboxAppendMessage, MailboxLease, MailboxMessage

FORMAT = 2
_HEAD = "head.json"
_MARKER_PREFIX = "box."
_BLOCK = 4096
_LOCKS = 32
"""Boxes share these. A lock of a box's own could never be removed safely, since someone may be waiting on it."""


@dataclass
class _FileHead:
    last_seq: int = 0
    count: int = 0
    """How many messages the box holds."""
    log: str | None = None
    """The name of the log file. The messages are its bytes from `start` to `end`."""
    start: int = 0
    end: int = 0
    owner: str | None = None
    expires_at: int = 0
    leased_through: int = 0
    """The last seq that the lease covers."""

    @property
    def first_seq(self) -> int:
        return self.last_seq - self.count + 1

    def is_coherent(self) -> bool:
        numbers = (self.last_seq, self.count, self.start, self.end, self.leased_through)
        return (
            all(type(number) is int and number >= 0 for number in numbers)
            and isinstance(self.expires_at, int | float)
            and max(self.count, self.leased_through) <= self.last_seq
            and (self.start < self.end if self.count else self.start == self.end)
            and (self.end == 0 if self.log is None else bool(re.fullmatch(r"[0-9a-f]+\.log", self.log)))
        )


class _FileBox:
    """The files of one box. It reads and checks the head, and is good only while the box's lock is held."""

    def __init__(self, root: Folder, name: str) -> None:
        folder = Folder(root.path / name, root.disk)
        self.root = root
        self.name = name
        self.marker = _MARKER_PREFIX + name
        self.folder = folder
        self.is_committed = False
        self.format = FORMAT
        data = folder.read(_HEAD)
        self.exists = data is not None
        self.is_marked = root.read(self.marker) is not None
        self.head = _FileHead() if data is None else self._decode(data)
        if not self.exists and self._logs():
            raise StoredDataError(f"{folder.path} is damaged: it has a log but no {_HEAD}")
        if not self.exists and self.is_marked:
            raise StoredDataError(f"{folder.path} is damaged: it has no {_HEAD}, but {self.marker} shows it had one")
        if self.head.log:
            self._check_ends()

    def _decode(self, data: bytes) -> _FileHead:
        path = self.folder.path / _HEAD
        with decoding(path):
            stored = load_versioned(path, data, self.name, FORMAT)
            self.format = stored["format"]
            head = _FileHead(**{field.name: stored[field.name] for field in fields(_FileHead)})
            if not head.is_coherent():
                raise StoredDataError(f"{path} is damaged: its fields do not fit together")
        return head

    def _logs(self) -> list[str]:
        with suppress(FileNotFoundError):
            return self.folder.names(".log")
        return []

    def _read(self, offset: int, size: int) -> bytes:
        with suppress(FileNotFoundError), self.folder.opened(str(self.head.log), os.O_RDONLY) as log:
            return self.folder.disk.read(log, offset, size)
        raise self._damaged("it is missing")

    def _damaged(self, why: str) -> StoredDataError:
        return StoredDataError(f"{self.folder.path / str(self.head.log)} is damaged: {why}")

    def _check_ends(self) -> None:
        """Check that the log starts and ends where the head says, without reading the middle."""
        head = self.head
        opening = b'{"seq": %d,' % head.first_seq
        found = self._read(head.start, len(opening))
        if head.count and (found != opening or self._read(head.end - 2, 2) != b"}\n"):
            raise self._damaged(f"it should hold messages {head.first_seq} to {head.last_seq}")

    def lines(self) -> list[bytes]:
        return self.first_lines(self.head.count)

    def first_lines(self, count: int) -> list[bytes]:
        """The lines of the first `count` messages. It guesses their size, and reads more only if that falls short."""
        if not count:
            return []
        head = self.head
        total = head.end - head.start
        size = total * count // max(head.count, 1) + _BLOCK
        while True:
            lines = self._read(head.start, min(size, total)).splitlines(keepends=True)
            has_read_all = size >= total
            if has_read_all and len(lines) != head.count:
                raise self._damaged(f"it should hold {head.count} messages")
            if len(lines) > count or has_read_all:  # the last line of a partial read may be cut off
                return lines[:count]
            size *= 2

    def last_message(self) -> MailboxMessage:
        head = self.head
        size = _BLOCK
        while True:
            start = max(head.start, head.end - size)
            lines = self._read(start, head.end - start).splitlines()
            if len(lines) > 1 or start == head.start:
                return self._load(lines[-1:], head.last_seq)[0]
            size *= 2

    def messages(self, lines: list[bytes]) -> list[MailboxMessage]:
        """Parse and check lines that begin with the box's first message."""
        return self._load(lines, self.head.first_seq)

    def _load(self, lines: list[bytes], first_seq: int) -> list[MailboxMessage]:
        path = self.folder.path / str(self.head.log)
        if self.format == FORMAT:
            for line in lines:
                require_seal(path, line.removesuffix(b"\n"), self.name)
        return load_messages(path, lines, first_seq)

    def _line(self, message: MailboxMessage) -> bytes:
        return seal(message, self.name) + b"\n"

    def upgrade(self) -> None:
        if self.format != FORMAT:
            messages = self.messages(self.lines())
            self.format = FORMAT
            self.rewrite([self._line(message) for message in messages])

    def commit(self) -> None:
        self.folder.replace(_HEAD, seal({"format": FORMAT, **asdict(self.head)}, self.name))
        self.is_committed = True
        if not self.is_marked:
            # The marker is not flushed. If a power cut takes it, the box is still whole and its next commit makes one.
            with self.root.opened(self.marker, os.O_WRONLY | os.O_CREAT):
                self.is_marked = True

    def append(self, message: MailboxAppendMessage) -> None:
        head = self.head
        if head.log is None:
            self.folder.create()
            self.commit()
        head.last_seq += 1
        line = self._line({"seq": head.last_seq, **message})
        if head.log is None:
            self.rewrite([line])
            return
        with self.folder.opened(head.log, os.O_WRONLY) as log:
            self.folder.disk.write(log, head.end, line)
            self.folder.disk.fsync(log)
        head.end += len(line)
        head.count += 1
        self.commit()

    def rewrite(self, lines: list[bytes]) -> None:
        """Make these the box's messages. They go into a new log, since the old one is needed until the commit."""
        head = self.head
        data = b"".join(lines)
        head.log = f"{secrets.token_hex(8)}.log"
        head.start = 0
        head.end = len(data)
        head.count = len(lines)
        self.folder.overwrite(head.log, data)
        self.folder.flush()  # orders the names
        self.commit()
        for name in self._logs():
            if name != head.log:
                self.folder.remove(name)


def _lock_number(name: str) -> int:
    return zlib.crc32(name.encode()) % _LOCKS


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:40]


class FileMailboxStore:
    """Creates the folder if need be. It needs a local file system, with working `flock`."""

    cross_process_safe = True

    def __init__(
        self, path: str | os.PathLike[str], *, clock: Callable[[], int] = wall_clock_ms, disk: Disk | None = None
    ) -> None:
        self._clock = clock
        self._root = Folder(path, disk)
        self._root.create()

    @contextmanager
    def _locked(self, name: str, *, upgrade: bool = True) -> Iterator[_FileBox]:
        with self._root.locked(f"{_lock_number(name)}.lock"):
            box = _FileBox(self._root, name)
            if upgrade:
                box.upgrade()
            yield box
            if box.is_committed:
                return
            # The answer may rest on a commit or a drop whose writer died before flushing it.
            if box.exists:
                box.folder.flush()
            else:
                self._root.flush()

    @staticmethod
    def _name(scope: str, handle: str) -> str:
        return f"{_hashed(scope)}.{_hashed(handle)}"

    def append(self, scope: str, handle: str, msg: MailboxAppendMessage) -> int:
        message = accept_message(msg)
        with self._locked(self._name(scope, handle)) as box:
            box.append(message)
            return box.head.last_seq

    def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None
    ) -> MailboxLease | None:
        with self._locked(self._name(scope, handle)) as box:
            head = box.head
            now = self._clock() if now is None else now
            if not head.count or (head.owner not in (None, owner) and now < head.expires_at):
                return None
            messages = box.messages(box.lines())
            head.expires_at = now + ttl_ms
            head.owner = owner
            head.leased_through = head.last_seq
            box.commit()
            return {"messages": messages, "maxSeq": head.last_seq}

    def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> MailboxAckResult:
        with self._locked(self._name(scope, handle)) as box:
            head = box.head
            if head.owner is None or head.owner != owner:
                return {"acked": False}
            acked = box.first_lines(min(head.count, max(0, up_to_seq - head.first_seq + 1)))
            box.messages(acked)  # to delete a damaged message would hide the damage
            head.start += sum(map(len, acked))
            head.count -= len(acked)
            if up_to_seq >= head.leased_through:
                head.owner = None
            if 2 * head.start > head.end:  # more than half of the log is acked mail
                box.rewrite(box.lines())
            else:
                box.commit()
            return {"acked": True}

    def release_lease(self, scope: str, handle: str, owner: str) -> None:
        with self._locked(self._name(scope, handle)) as box:
            if box.exists and box.head.owner == owner:
                box.head.owner = None
                box.commit()

    def peek_count(self, scope: str, handle: str) -> int:
        # An upgrade is a write, and this must work on a full disk.
        with self._locked(self._name(scope, handle), upgrade=False) as box:
            head = box.head
            is_leased = head.owner is not None and self._clock() < head.expires_at
            return min(head.count, head.last_seq - head.leased_through) if is_leased else head.count

    def drop(self, scope: str, handle: str) -> None:
        name = self._name(scope, handle)
        trash = Folder(self._root.path / f"{_lock_number(name)}.dropped", self._root.disk)
        with self._locked(name, upgrade=False) as box:
            if not box.exists:
                return
            with suppress(FileNotFoundError):
                trash.destroy()  # an earlier drop may have crashed before emptying it
            self._root.remove(box.marker)
            self._root.flush()  # orders the names
            # The box goes in one step, since a part of it would look damaged.
            self._root.disk.rename(box.folder.path, trash.path)
            self._root.flush()
            box.is_committed = True
            trash.destroy()

    def reap(self, scope: str, now: int, *, max_age_ms: int | None = None) -> int:
        if max_age_ms is None:
            return 0
        cleared = 0
        prefix = f"{_hashed(scope)}."
        names = {name.removeprefix(_MARKER_PREFIX) for name in self._root.names()}
        for name in sorted(name for name in names if name.startswith(prefix)):
            with self._locked(name) as box:
                # The last message alone most often shows that a box is young.
                if not (box.head.count and is_stale([box.last_message()], now, max_age_ms)):
                    continue
                if is_stale(box.messages(box.lines()), now, max_age_ms):
                    box.rewrite([])
                    cleared += 1
        return cleared
