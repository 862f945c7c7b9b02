"""Note-store calls for kills and races."""

from collections.abc import Iterator
from itertools import combinations_with_replacement, product

from leaseproof_fuzz.generation import Round, Workload
from leaseproof_fuzz.words import padded
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.values import FALSE, Record

_MOVES = ("add", "update", "update-if-unchanged", "rename", "delete", "list")
_LIST = Call("listNotes")


class LandingWorkload(Workload):
    writes = ("commitPatches",)
    rounds_per_folder = 5

    def _patch(self, op: str, note_id: str, scope: str, slug: str, padding: int = 0) -> Record:
        patch = Record(op=op, id=note_id, scope=scope, slug=slug)
        return patch if op == "delete" else patch.put("text", padded(f"text {next(self.numbers)}", padding))

    def churn(self, op: str) -> list[Call]:
        calls, padding = list[Call](), self.draw.pick((0, 0, 5_000))
        for scope in (f"s{next(self.numbers)}" for _ in range(2)):
            m, n, o = (f"{scope}-{name}" for name in "mno")
            batches = (
                (("add", m, "a"), ("add", n, "b"), ("add", o, "c")),
                (("update", n, "d"), ("update", m, "e"), ("update", o, "c")),
                (("delete", o, "c"), ("update", m, "f"), ("delete", n, "d")),
            )
            for batch in batches:
                patches = tuple(self._patch(kind, note_id, scope, slug, padding) for kind, note_id, slug in batch)
                calls.append(Call("commitPatches", (patches,)))
        return calls

    def _add(self, scope: str, slug: str) -> Call:
        # With no `admit`, since a store may give up on a name that racers keep taking.
        return Call(
            "commitPatches", ((self._patch("add", f"n{next(self.numbers)}", scope, slug),), Record(admit=FALSE))
        )

    def recovery(self) -> list[Call]:
        return [_LIST, self._add(f"s{next(self.numbers)}", "a"), Call("reopen"), _LIST]

    def fixed_rounds(self) -> Iterator[Round]:
        yield from map(self._pair, combinations_with_replacement(_MOVES, 2))
        yield from (self._pair(pair)._replace(in_turn=True) for pair in product(_MOVES[::2] + _MOVES[-1:], _MOVES[:-1]))

    def round(self) -> Round:
        return self._pair((self.draw.pick(_MOVES), self.draw.pick(_MOVES)))

    def _script(self, move: str, scope: str, note_id: str) -> list[Call]:
        if move in ("add", "list"):
            return [self._add(scope, "b") if move == "add" else _LIST]
        patch = self._patch(
            "delete" if move == "delete" else "update", note_id, scope, "c" if move == "rename" else "a"
        )
        if move == "update-if-unchanged":
            return [_LIST, Call("commitPatches", ((patch.put("baseRev", "current"),), Record(admit=FALSE)))]
        return [Call("commitPatches", ((patch,), Record(admit=FALSE)))]

    def _pair(self, pair: tuple[str, ...]) -> Round:
        scope = f"s{next(self.numbers)}"
        first = self._add(scope, "a")
        racers = [self._script(move, scope, first.args[0][0]["id"]) for move in pair * self.draw.pick((1, 2))]
        return Round([first], racers, [_LIST, self._add(scope, "z")])
