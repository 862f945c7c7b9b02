"""What a note store does with a batch, and the store that keeps its notes in memory."""

import threading
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Iterator, Sequence, Set
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeAlias, cast

from leaseproof_reference.landing.admission import admitting_landings, cut_per_landing, require_landings_admitted
from leaseproof_spec.landing.records import AdmitLandings, Note, NotePatch, PatchLanding, PatchReport, PatchShare

Place: TypeAlias = tuple[str, str]
FileOp: TypeAlias = tuple[Place, Note | None]
"""A scope and a slug, and the note to write there, or None to remove it."""


@dataclass
class Contents:
    """Every note of a store, indexed both by its place and by its id."""

    files: dict[Place, Note] = field(default_factory=dict)
    by_id: dict[str, Note] = field(default_factory=dict)
    last_rev: int = 0
    """Revs count up over the whole store, so a note that is deleted and added again never gets an old one."""

    def commit(self, ops: list[FileOp], last_rev: int) -> None:
        self.last_rev = last_rev
        for place, _ in ops:
            if old := self.files.pop(place, None):
                del self.by_id[old["id"]]
        for place, note in ops:
            if note:
                self.files[place] = self.by_id[note["id"]] = note


class _BatchPlan:
    """Works out what a batch of patches would write, without writing it."""

    def __init__(self, contents: Contents) -> None:
        # The changes go into an overlay, where None is a deleted note. The contents are neither copied nor touched.
        self._files = ChainMap[Place, Note | None]({}, cast(Any, contents.files))
        self._notes = ChainMap[str, Note | None]({}, cast(Any, contents.by_id))
        self.last_rev = contents.last_rev
        self.ops: list[FileOp] = []
        self.shares: list[PatchShare[int]] = []
        self.landings: list[PatchLanding] = []
        self.report: PatchReport = {"applied": [], "conflicts": []}

    def add(self, patch: NotePatch) -> None:
        old = self._notes.get(patch["id"])
        if reason := _conflict(patch, old):
            self.report["conflicts"].append({"op": patch["op"], "id": patch["id"], "reason": reason})
            return
        touched: dict[Place, Note | None] = {}
        if old:
            touched[old["scope"], old["slug"]] = self._notes[old["id"]] = None
            self._files.update(touched)
        new = None if patch["op"] == "delete" else self._new_note(patch, old)
        if new:
            touched[new["scope"], new["slug"]] = self._notes[new["id"]] = new
            self._files.update(touched)
        self.ops += touched.items()
        self.landings += [{"id": patch["id"], "scope": scope, "slug": slug} for scope, slug in touched]
        self.shares.append({"opsEnd": len(self.ops), "evidenceEnd": 0, "landed": self.last_rev})
        self.report["applied"].append({"op": patch["op"], **self.landings[-1], **({"rev": new["rev"]} if new else {})})

    def _new_note(self, patch: NotePatch, old: Note | None) -> Note:
        """The note that the patch writes. If its slug is taken, it gets the first free one of slug-2, slug-3..."""
        slug = patch["slug"]
        suffix = 1
        while self._files.get((patch["scope"], slug)):
            suffix += 1
            slug = f"{patch['slug']}-{suffix}"
        self.last_rev += 1
        text = patch.get("text", old["text"] if old else "")
        return {"id": patch["id"], "scope": patch["scope"], "slug": slug, "text": text, "rev": str(self.last_rev)}


def _conflict(patch: NotePatch, old: Note | None) -> str | None:
    if patch["op"] == "add":
        return "exists" if old else None
    if old is None:
        return "missing"
    if patch.get("baseRev", old["rev"]) != old["rev"]:
        return "stale"
    return None


def _checked(patch: NotePatch) -> NotePatch:
    texts = [patch.get("id"), patch.get("scope"), patch.get("slug"), patch.get("text", ""), patch.get("baseRev", "")]
    if patch.get("op") not in ("add", "update", "delete") or not all(isinstance(text, str) for text in texts):
        raise ValueError(
            f"a patch has an op of add, update or delete, and its other fields are strings: {patch!r:.200}"
        )
    return patch.copy()


class AdmittingNoteStore(ABC):
    """The part that our note stores share. A subclass supplies the lock and the storage."""

    @abstractmethod
    def _locked(self) -> AbstractContextManager[Contents]: ...

    @abstractmethod
    def _commit(self, ops: list[FileOp], last_rev: int) -> None:
        """Apply all of these operations or none. The caller holds the lock."""

    def apply_patches(self, patches: Sequence[NotePatch], *, admit: AdmitLandings | None = None) -> PatchReport:
        batch = [_checked(patch) for patch in patches]

        def attempt(admitted: Set[str] | None) -> PatchReport:
            with self._locked() as contents:
                plan = _BatchPlan(contents)
                for patch in batch:
                    plan.add(patch)
                if admitted is not None:
                    require_landings_admitted(admitted, plan.landings)
                for cut in cut_per_landing(plan.ops, list[None](), plan.shares, plan.last_rev):
                    if cut["ops"]:
                        self._commit(cut["ops"], cut["account"])
            return plan.report

        return admitting_landings(admit, attempt)

    def list_notes(self) -> list[Note]:
        with self._locked() as contents:
            return [contents.files[place].copy() for place in sorted(contents.files)]


class InMemoryNoteStore(AdmittingNoteStore):
    """Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._contents = Contents()

    @contextmanager
    def _locked(self) -> Iterator[Contents]:
        with self._lock:
            yield self._contents

    def _commit(self, ops: list[FileOp], last_rev: int) -> None:
        self._contents.commit(ops, last_rev)
