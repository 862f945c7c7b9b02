"""A note store in a folder, which threads and processes on one machine can share.

SCOPE.SLUG.note   one note, as JSON
account.json      {"format": 1, "lastRev": 7, "stamp": "..."}; the stamp is new at each commit, and may be absent
journal.json      the files of the one commit in progress; whoever next takes the lock completes it

Writing the journal is the commit. If the disk is too full to complete it, reads go by the journal.
"""

import hashlib
import json
import operator
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from leaseproof_reference.disk import Disk, Folder
from leaseproof_reference.formats import StoredDataError, decoding, require_format
from leaseproof_reference.landing.store import AdmittingNoteStore, Contents, FileOp, Place
from leaseproof_spec.landing.records import Note

FORMAT = 1
_ACCOUNT, _JOURNAL = "account.json", "journal.json"
_PLAIN = re.compile("[a-z0-9_-]{1,100}")
_OURS = re.compile(r"[a-z0-9_.-]+\.note|account\.json")


def _file_name(place: Place) -> str:
    """Anything but a plain name is hashed, so that no name can leave the folder or meet another by case folding."""
    if all(map(_PLAIN.fullmatch, place)):
        return f"{place[0]}.{place[1]}.note"
    return f"{hashlib.sha256(json.dumps(place).encode()).hexdigest()}.note"


def _last_rev(path: Path, account: Any) -> int:
    if account is None:
        raise StoredDataError(f"{path} is missing, and without it revs would be used again")
    with decoding(path):
        require_format(path, account.get("format"), FORMAT)
        return operator.index(account["lastRev"])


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
        self._known = Contents()
        self._stamp: str | None = None
        """While the account has this, the notes are as this instance knows them."""

    def list_notes(self) -> list[Note]:
        self._stamp = None
        return super().list_notes()

    def _load(self, name: str) -> dict[str, Any] | None:
        data = self._folder.read(name)
        with decoding(self._folder.path / name):
            return None if data is None else {**json.loads(data)}

    def _journal(self) -> dict[str, Any]:
        """The files of a commit that is not yet complete, if there is one."""
        path, journal = self._folder.path / _JOURNAL, self._load(_JOURNAL)
        if journal is None:
            return {}
        require_format(path, journal.get("format"), FORMAT)
        files = journal.get("files")
        if not (isinstance(files, dict) and files.get(_ACCOUNT) and all(map(_OURS.fullmatch, files))):
            raise StoredDataError(f"{path} is damaged: it does not list the files of a commit")
        return files

    def _contents(self, journal: dict[str, Any]) -> Contents:
        """A file that the journal names may be torn, so it is not read."""
        names = [_ACCOUNT, *self._folder.names(".note")]
        files: dict[str, Any] = {name: self._load(name) for name in names if name not in journal} | journal
        account = files.pop(_ACCOUNT)
        if account is None and not files:
            return Contents()
        contents = Contents(last_rev=_last_rev(self._folder.path / _ACCOUNT, account))
        for name, note in files.items():
            if note is not None:
                _check_note(self._folder.path / name, note, contents.last_rev)
                contents.files[note["scope"], note["slug"]] = contents.by_id[note["id"]] = note
        if len(contents.by_id) != len(contents.files):
            raise StoredDataError(f"{self._folder.path} is damaged: two notes have one id")
        return contents

    @contextmanager
    def _locked(self) -> Iterator[Contents]:
        with self._folder.locked("notes.lock"):
            journal = self._journal()
            stamp = None if journal else (self._load(_ACCOUNT) or {}).get("stamp")
            if stamp is None or stamp != self._stamp:
                self._stamp = None
                self._known, self._stamp = self._contents(journal), stamp
            with suppress(OSError):  # a read can do without, and a commit tries again
                self._recover(journal)
            yield self._known

    def _recover(self, journal: dict[str, Any]) -> None:
        if journal:
            # Its writer may have died before the journal's name was durable.
            self._folder.flush()  # orders the names
            self._complete(journal)

    def _commit(self, ops: list[FileOp], last_rev: int) -> None:
        self._stamp, stamp = None, secrets.token_hex(8)
        self._recover(self._journal())
        for place, _ in ops:
            if self._load(name := _file_name(place)) != self._known.files.get(place):
                raise StoredDataError(f"{self._folder.path / name} is damaged, or another program has changed it")
        files: dict[str, object] = {_file_name(place): note for place, note in ops}
        files[_ACCOUNT] = {"format": FORMAT, "lastRev": last_rev, "stamp": stamp}
        self._folder.replace(_JOURNAL, json.dumps({"format": FORMAT, "files": files}).encode())
        self._complete(files)
        self._known.commit(ops, last_rev)
        self._stamp = stamp

    def _complete(self, files: dict[str, object]) -> None:
        """Doing this twice is harmless, so the journal's removal need not be flushed."""
        for name, content in files.items():
            if content is None:
                self._folder.remove(name)
            else:
                self._folder.overwrite(name, json.dumps(content).encode())
        self._folder.flush()  # orders the names
        self._folder.remove(_JOURNAL)
