"""Landing helpers and a note store that take any permitted option on request, apart from the spec and the reference."""

import hashlib
from collections.abc import Mapping
from typing import Any

from backends.catalog import Backend
from leaseproof_spec.registry import contract

Notes = dict[str, dict[str, str]]


class Need(Exception):
    def __init__(self, landings: list[Any]) -> None:
        self.landings = landings


class Landing(Backend):
    terms = contract("landing").terms

    @classmethod
    def exports(cls) -> Mapping[str, Any]:
        helpers = cls()
        return {
            "admitting_landings": helpers.loop,
            "require_landings_admitted": helpers.require,
            "LandingsNeedAdmission": Need,
            "cut_per_landing": helpers.cut,
            "apply_each_alone": helpers.each_alone,
            "create_note_store": lambda folder: cls(),
        }

    def __init__(self) -> None:
        self.notes: Notes = {}

    def key(self, landing: Any) -> str:
        return repr([landing[part] for part in ("id", "scope", "slug")])

    def distinct(self, landings: list[Any]) -> list[Any]:
        return list({self.key(landing): landing for landing in landings}.values())

    def require(self, admitted: set[str], landings: list[Any]) -> None:
        if lacking := [landing for landing in reversed(landings) if self.key(landing) not in admitted]:
            raise Need(self.distinct(lacking) if self.option("listed-twice") == "once" else lacking)

    def rounds(self) -> tuple[int, int]:
        return int(self.option("four-rounds")[0]), int(self.option("four-rounds")[7])

    def fresh(self) -> set[str]:
        return set()

    def ask(self, admit: Any, landings: list[Any], admitted: set[str]) -> None:
        admit(landings if self.option("listed-twice") == "twice" else self.distinct(landings))
        admitted.update(map(self.key, landings))

    def give_up(self, run: Any) -> Any:
        raise TimeoutError

    def loop(self, admit: Any, run: Any) -> Any:
        if admit is None:
            return run(None)
        admitted, (asks, plans) = self.fresh(), self.rounds()
        for turn in range(plans):
            try:
                return run(admitted)
            except Need as need:
                landings = need.landings
            if turn < asks:
                self.ask(admit, landings, admitted)
        return self.give_up(run)

    def lands(self, share: Any) -> bool:
        return "landed" in share

    def cut(self, ops: list[Any], evidence: list[Any], shares: list[Any], final: Any) -> list[Any]:
        cuts, at = [], (0, 0)
        for share in filter(self.lands, shares):
            end = share["opsEnd"], share["evidenceEnd"]
            cuts.append({"ops": ops[at[0] : end[0]], "evidence": evidence[at[1] : end[1]], "account": share["landed"]})
            at = end
        rest = {"ops": ops[at[0] :], "evidence": evidence[at[1] :], "account": final}
        has_work = bool(rest["ops"] or rest["evidence"])
        if not cuts:
            return [rest] if has_work or self.option("empty-batch") == "one-cut" else []
        if has_work and self.option("trailing-work") == "forms-final-cut":
            return [*cuts, rest]
        return [*cuts[:-1], self.extended(cuts[-1], rest)]

    def extended(self, cut: Any, rest: Any) -> Any:
        return rest | {key: cut[key] + rest[key] for key in ("ops", "evidence")}

    def each_alone(self, backend: Any, patches: list[Any], before: Any) -> Any:
        reports = [(before(), backend.apply_patches([patch]))[1] for patch in patches]
        return {key: [item for report in reports for item in report[key]] for key in ("applied", "conflicts")}

    def is_stale(self, patch: Any, old: Any) -> bool:
        return "baseRev" in patch and (not old or old["rev"] != patch["baseRev"])

    def spell(self, notes: Notes, patch: Any) -> str:
        taken = [
            note["slug"] for note in notes.values() if note["scope"] == patch["scope"] and note["id"] != patch["id"]
        ]
        return next(str(slug) for n in range(999) if (slug := patch["slug"] + "-x" * n) not in taken)

    def rev(self, text: str) -> str:
        return hashlib.sha256(text.encode()).hexdigest()[:8]

    def change(self, notes: Notes, patch: Any) -> tuple[Any, Any] | None:
        old = notes.get(patch["id"])
        if self.is_stale(patch, old) or (old and patch["op"] == "add"):
            return None
        if patch["op"] == "delete":
            misses = not old or (old["slug"] != patch["slug"] and self.option("delete-elsewhere") == "conflicts")
            return None if misses else (old, None)
        if not old and patch["op"] == "update" and self.option("update-missing") == "conflicts":
            return None
        slug = self.spell(notes, patch)
        if slug != patch["slug"] and self.option("rename-collision" if old else "add-collision") == "conflict":
            return None
        return old, {
            "id": patch["id"],
            "scope": patch["scope"],
            "slug": slug,
            "text": patch["text"],
            "rev": self.rev(patch["text"]),
        }

    def landings(self, patch: Any, old: Any, new: Any) -> list[Any]:
        return self.distinct([note for note in (old, new) if note])

    def plan(self, patches: list[Any]) -> tuple[Notes, list[Any], Any]:
        notes, landings = dict(self.notes), list[Any]()
        report: dict[str, list[Any]] = {"applied": [], "conflicts": []}
        for patch in patches:
            change = self.change(notes, patch)
            report["applied" if change else "conflicts"].append(patch["id"])
            if change:
                landings += self.landings(patch, *change)
                notes = {key: note for key, note in (notes | {patch["id"]: change[1]}).items() if note}
        return notes, landings, report

    def attempt(self, patches: list[Any], admitted: set[str] | None) -> Any:
        notes, landings, report = self.plan(patches)
        if admitted is not None:
            self.require(admitted, landings)
        self.notes = notes
        return report

    def apply_patches(self, patches: list[Any], admit: Any = None) -> Any:
        return self.loop(admit, lambda admitted: self.attempt(patches, admitted))

    def list_notes(self) -> list[Any]:
        return list(self.notes.values())
