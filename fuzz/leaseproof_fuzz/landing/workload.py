"""Note-store calls for traces with faults."""

from leaseproof_fuzz.generation import Scenario, Workload
from leaseproof_fuzz.words import padded
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.values import FALSE, Record

_LIST = Call("listNotes")


class LandingWorkload(Workload):
    singles = (
        *(("filled", move) for move in ("add", "update", "update-if-unchanged", "rename", "delete", "list")),
        ("new", "batch"),
        ("large", "mixed-batch"),
    )
    cycle = ("update",)
    batch = ("new", "batch")
    unraced = ("batch", "mixed-batch")
    storing = ("applyPatches",)

    def scene(self, start: str, *moves: str) -> Scenario:
        scope = f"s{next(self.numbers)}"
        padding = 5_000 if start in ("large", "cycling") else 0
        note = f"{scope}-n"

        def patch(op: str, slug: str, note_id: str = "") -> Record:
            number = next(self.numbers)
            made = Record(op=op, id=note_id or f"n{number}", scope=scope, slug=slug or f"x{number}")
            return made if op == "delete" else made.put("text", padded(f"text {number}", padding))

        def commit_one(patch: Record) -> Call:
            # There is no `admit`, since a store may give up on a name that concurrent calls keep taking.
            return Call("commitPatches", ((patch,), Record(admit=FALSE)))

        def call_for(move: str) -> Call:
            match move:
                case "list":
                    return _LIST
                case "batch":
                    return Call("commitPatches", ((patch("add", ""), patch("add", "")),))
                case "mixed-batch":
                    return Call("commitPatches", ((patch("update", "", note), patch("add", "")),))
                case "add":
                    return commit_one(patch("add", "b"))
                case "update-if-unchanged":
                    return commit_one(patch("update", "a", note).put("baseRev", "current"))
                case "rename":
                    return commit_one(patch("update", "c", note))
            return commit_one(patch(move, "a", note))

        setup = [] if start == "new" else [commit_one(patch("add", "a", note)), _LIST]
        calls = [call_for(move) for move in moves]
        writes = [commit_one(patch("add", "")) for _ in range(2)]
        return Scenario(setup, calls, read=_LIST, writes=writes, look=[_LIST])
