"""A note store in a folder, which threads and processes on one machine can share.

SCOPE.SLUG.note   one note, as JSON
account.json      the format, the last rev, a digest of which notes there are, and a stamp that is new at each commit
journal.json      the files of the one commit in progress; whoever next takes the lock completes it

Writing the journal is the commit. If the disk is too full to complete it, reads go by the journal.

Each file ends in a checksum, which also covers its name. The digest shows a note that is missing or out of date.
Format 1 had neither. The first call upgrades such a store, with one commit that writes every note again.
"""

import hashlib
import json
import operator
import os
import re
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leaseproof_reference.disk import Disk, Folder
from leaseproof_reference.formats import StoredDataError, decoding, load_versioned, require_seal, seal
from leaseproof_reference.landing.store import AdmittingNoteStore, Contents, FileOp, Place
from leaseproof_spec.landing.records import Note

FORMAT = 2
_ACCOUNT = "account.json"
_JOURNAL = "journal.json"
_PLAIN_NAME = re.compile("[a-z0-9_-]{1,100}")
_OUR_FILE_NAME = re.compile(r"[a-z0-9_.-]+\.note|account\.json")


def _file_name(place: Place) -> str:
    """Anything but a plain name is hashed, so that no name can leave the folder or meet another by case folding."""
    if all(map(_PLAIN_NAME.fullmatch, place)):
        return f"{place[0]}.{place[1]}.note"
    return f"{hashlib.sha256(json.dumps(place).encode()).hexdigest()}.note"


def _digest(notes: Iterable[Note | None]) -> int:
    """The XOR of a hash of each note. So a commit can take notes out and put notes in without reading the rest."""
    digest = 0
    for note in notes:
        if note is not None:
            identity = json.dumps([note["id"], note["scope"], note["slug"], note["rev"]])
            digest ^= int.from_bytes(hashlib.sha256(identity.encode()).digest()[:8])
    return digest


def _check_note(path: Path, note: Any, last_rev: int) -> None:
    with decoding(path):
        if not all(isinstance(note[key], str) for key in ("id", "scope", "slug", "text", "rev")):
            raise StoredDataError(f"{path} is damaged: a field is not text")
        if _file_name((note["scope"], note["slug"])) != path.name:
            raise StoredDataError(f"{path} is damaged: it holds a note that belongs in another file")
        if int(note["rev"]) > last_rev:
            raise StoredDataError(f"{path} or {_ACCOUNT} is damaged: rev {note['rev']} has not been given out")


class FileNoteStore(AdmittingNoteStore):
    """Creates the folder if need be. It reads every note for a listing, and after another instance has written."""

    def __init__(self, path: str | os.PathLike[str], *, disk: Disk | None = None) -> None:
        self._folder = Folder(path, disk)
        self._folder.create()
        self._cached = Contents()
        self._stamp: str | None = None
        """While the account file has this stamp, `_cached` is up to date. None forces the notes to be read again."""
        self._digest = 0
        self._needs_upgrade = False

    def list_notes(self) -> list[Note]:
        self._stamp = None
        return super().list_notes()

    def _load_versioned(self, name: str) -> dict[str, Any] | None:
        data = self._folder.read(name)
        return None if data is None else load_versioned(self._folder.path / name, data, name, FORMAT)

    def _load_note(self, name: str, *, is_sealed: bool = True) -> dict[str, Any] | None:
        path = self._folder.path / name
        data = self._folder.read(name)
        if data is None:
            return None
        with decoding(path):
            note = {**json.loads(data)}
            if is_sealed or "checksum" in note:
                require_seal(path, data, name)
                del note["checksum"]
        return note

    def _journal(self) -> dict[str, Any]:
        """The files of a commit that is not yet complete, if there is one."""
        path = self._folder.path / _JOURNAL
        journal = self._load_versioned(_JOURNAL)
        if journal is None:
            return {}
        files = journal.get("files")
        if not (isinstance(files, dict) and files.get(_ACCOUNT) and all(map(_OUR_FILE_NAME.fullmatch, files))):
            raise StoredDataError(f"{path} is damaged: it does not list the files of a commit")
        with decoding(path):
            if files[_ACCOUNT]["format"] != journal["format"]:
                raise StoredDataError(f"{path} is damaged: it holds an account of another format")
        return files

    def _read_all(self, account: dict[str, Any] | None, journal: dict[str, Any]) -> None:
        """Load and check every note. A file that the journal names may be half written, so we use the journal's."""
        account_path = self._folder.path / _ACCOUNT
        names = self._folder.names(".note")
        if account is None:
            if names:
                raise StoredDataError(f"{account_path} is missing, and without it revs would be used again")
            self._cached = Contents()
            self._digest = 0
            self._needs_upgrade = False
            return
        is_sealed = account["format"] == FORMAT
        with decoding(account_path):
            contents = Contents(last_rev=operator.index(account["lastRev"]))
        files: dict[str, Any] = {
            name: self._load_note(name, is_sealed=is_sealed) for name in names if name not in journal
        }
        for name, note in (files | journal).items():
            if name != _ACCOUNT and note is not None:
                _check_note(self._folder.path / name, note, contents.last_rev)
                contents.files[note["scope"], note["slug"]] = contents.by_id[note["id"]] = note
        if len(contents.by_id) != len(contents.files):
            raise StoredDataError(f"{self._folder.path} is damaged: two notes have one id")
        digest = _digest(contents.files.values())
        if is_sealed and account.get("digest") != f"{digest:016x}":
            raise StoredDataError(f"{self._folder.path} is damaged: a note is missing, out of date or not its own")
        self._cached = contents
        self._digest = digest
        self._needs_upgrade = not is_sealed

    @contextmanager
    def _locked(self) -> Iterator[Contents]:
        with self._folder.locked("notes.lock"):
            journal = self._journal()
            account = journal[_ACCOUNT] if journal else self._load_versioned(_ACCOUNT)
            stamp = None if journal or account is None else account.get("stamp")
            if stamp is None or stamp != self._stamp:
                self._stamp = None
                self._read_all(account, journal)
                self._stamp = stamp
            with suppress(OSError):  # a read works without recovery, and a commit tries it again
                self._recover(journal)
            yield self._cached

    def _recover(self, journal: dict[str, Any]) -> None:
        """Leaves the files complete, and in today's format."""
        if self._needs_upgrade:
            # This commit takes the place of the journal's, so it must also remove the files that the journal removes.
            files: dict[str, Any] = dict.fromkeys(journal)
            files |= {_file_name(place): note for place, note in self._cached.files.items()}
            self._write(files, self._cached.last_rev, self._digest)
            self._needs_upgrade = False
        elif journal:
            # Its writer may have died before the journal's name was durable.
            self._folder.flush()  # orders the names
            self._complete(journal)

    def _commit(self, ops: list[FileOp], last_rev: int) -> None:
        self._stamp = None
        self._recover(self._journal())
        changes = dict(ops)
        for place in changes:
            name = _file_name(place)
            if self._load_note(name) != self._cached.files.get(place):
                raise StoredDataError(f"{self._folder.path / name} is damaged, or another program has changed it")
        digest = self._digest ^ _digest(map(self._cached.files.get, changes)) ^ _digest(changes.values())
        stamp = self._write({_file_name(place): note for place, note in changes.items()}, last_rev, digest)
        self._cached.commit(ops, last_rev)
        self._stamp = stamp
        self._digest = digest

    def _write(self, notes: dict[str, Any], last_rev: int, digest: int) -> str:
        """Commits these files, and gives the new stamp. None stands for a file to remove."""
        self._stamp = None
        stamp = secrets.token_hex(8)
        account = {"format": FORMAT, "lastRev": last_rev, "digest": f"{digest:016x}", "stamp": stamp}
        files = notes | {_ACCOUNT: account}
        self._folder.replace(_JOURNAL, seal({"format": FORMAT, "files": files}, _JOURNAL))
        self._complete(files)
        return stamp

    def _complete(self, files: dict[str, Any]) -> None:
        """Write out the journal's files and remove it. Doing this twice is harmless, so the removal is not flushed."""
        for name, content in files.items():
            if content is None:
                self._folder.remove(name)
            else:
                self._folder.overwrite(name, seal(content, name))
        self._folder.flush()  # orders the names
        self._folder.remove(_JOURNAL)
