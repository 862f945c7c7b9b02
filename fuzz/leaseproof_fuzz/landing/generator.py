"""Random calls for landing: inputs for its three helper functions, and batches of patches for a note store.

A landing is the file that a patch writes or removes, and `admit` is the caller's callback that approves landings. The
batches use only a few slugs, so that they often collide.
"""

from collections.abc import Iterable

from leaseproof_fuzz import words
from leaseproof_fuzz.generation import Generator, Move, Walk
from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.values import FALSE, Record, Value
from leaseproof_spec.landing.spec import Note, Store

ACCOUNTS: tuple[Value, ...] = (1, 2, 0, "", FALSE, Record(), (), Record(files=3))
"""Values for a cut's "account", which the helper must pass on untouched. Some are falsy, to catch a careless test."""


def landing(note_id: str = "n", scope: str = "s", slug: str = "a") -> Record:
    return Record(id=note_id, scope=scope, slug=slug)


def twins() -> list[tuple[Record, Record]]:
    """Pairs of different landings that a badly built lookup key would treat as equal."""
    pairs = [(landing(), other) for other in (landing("m"), landing(scope="t"), landing(slug="b"))]
    for first, second in words.related_pairs():
        pairs += [(landing(*first), landing(*second)), (landing("n", *first), landing("n", *second))]
    return pairs


_TWINS = twins()


class LandingGenerator(Generator[Store]):
    refinements = {  # noqa: RUF012
        "loop": Move("admittingLandings", 2),
        "cut": Move("cutPerLanding"),
        "each_alone": Move("applyEachAlone"),
        "add": Move("applyPatches", 4),
        "batch": Move("applyPatches", 6),
        "contested": Move("applyPatches", 3),
        "retry": Move("applyPatches", 2),
        "reopen": Move("reopen"),
        "commit": Move("commitPatches", 0),
    }
    essential = tuple(refinements)

    def __init__(self, walk: Walk[Store], draw: Draw) -> None:
        super().__init__(walk, draw)
        self._slugs = ("a", "b", "a-2", "c", "d", "e")[: draw.pick((2, 3, 6))]
        # Numbers the new notes. A walk that began elsewhere has already used some, but fewer than this.
        self._made = 100 * len(walk.calls)

    def offers(self, move: str) -> bool:
        """A wait takes real time and depends on no earlier call, so the tour's cases are enough."""
        return move != WAIT and super().offers(move)

    def play(self, move: str) -> None:
        if len(self.walk.state.notes) > 8:  # each call lists every note, and a crowd shows nothing new
            self._delete(self.walk.state.notes[2:])
        super().play(move)

    def loop(self) -> None:
        """Calls the loop that plans, asks and plans again, with the landings that each successive plan needs."""
        draw = self.draw.fork()
        pool = [*draw.pick(_TWINS), *(landing(slug=f"a-{number}") for number in range(2, 8))]
        needs_a_new_one_each_time = draw.one_in(3)
        plans = []
        for turn in range(1 + draw.below(6)):
            plan = [draw.pick(pool[: turn + 2]) for _ in range(draw.below(4))]
            if needs_a_new_one_each_time:
                plan.append(pool[turn])
            plans.append(tuple(plan))
        script = Record(admit=FALSE) if draw.one_in(10) else Record()
        if draw.one_in(4):
            script |= {
                "rejects": 1 + draw.below(4),
                "rejection": draw.pick(("error", "needs-admission", "not-an-error")),
            }
        if draw.one_in(6):
            script["planFails"] = 1 + draw.below(5)
        self.walk.do("admittingLandings", tuple(plans), script)

    def cut(self, size: int | None = None) -> None:
        """Calls the helper that splits a batch into commits. Each share says where one patch's two lists end."""
        draw = self.draw.fork()
        shares = []
        ops = evidence = 0
        for _ in range(size or draw.below(6)):
            lands = draw.one_in(2)
            ops += draw.pick((1, 1, 2) if lands else (0, 0, 1))
            evidence += draw.below(3)
            share = Record(opsEnd=ops, evidenceEnd=evidence)
            shares.append(share.put("landed", draw.pick(ACCOUNTS)) if lands else share)
        self.walk.do("cutPerLanding", tuple(shares), draw.pick(ACCOUNTS))

    def each_alone(self, size: int | None = None) -> None:
        draw = self.draw.fork()
        reports = tuple(
            Record({key: (draw.pick(("same", f"{key}{n}")),) * draw.below(3) for key in ("applied", "conflicts")})
            for n in range(size or draw.below(5))
        )
        if draw.one_in(2):
            reports = tuple(Record(each, op=draw.pick(("update", "delete")), id=draw.pick("mn")) for each in reports)
        script = Record({key: 1 + draw.below(3) for key in ("beforeThrows", "applyThrows") if draw.one_in(5)})
        self.walk.do("applyEachAlone", reports, script)

    def add(self) -> None:
        self.walk.do("applyPatches", (self._new(),), Record(admit=FALSE) if self.draw.one_in(2) else Record())

    def batch(self) -> None:
        draw = self.draw
        script = Record(admit=FALSE) if draw.one_in(8) else Record(rejects=1) if draw.one_in(6) else Record()
        self.walk.do("applyPatches", self._patches(), script)

    def contested(self) -> None:
        """While `admit` is being asked, another writer takes the name that is asked about, or changes a note."""
        draw, patches = self.draw, self._patches()
        rivals: tuple[Value, ...] = ("takes-the-name",) * draw.pick((1, 1, 2, 3, 4, 5))
        if draw.one_in(2):
            known = [note.id for note in self.walk.state.notes if any(patch["id"] == note.id for patch in patches)]
            rivals = tuple(
                self._change(draw.pick(known)) if known and not draw.one_in(3) else self._new() for _ in rivals
            )
        script = Record(rivals=rivals)
        self.walk.do("applyPatches", patches, script.put("rejects", 1 + draw.below(3)) if draw.one_in(5) else script)

    def retry(self) -> None:
        """Sends an earlier batch again. What `admit` approved the first time must be asked about again."""
        if batches := [call.args[0] for call in self.walk.calls if call.op == "applyPatches"]:
            # The driver gives these ids to the notes that took a name. Deleting them frees the names.
            rivals = [note for note in self.walk.state.notes if note.id.startswith("rival")]
            if self.draw.below(2) and rivals:
                self._delete(rivals)
            self.walk.do("applyPatches", self.draw.pick(batches[-2:]))

    def commit(self) -> None:
        self.walk.do("commitPatches", (self._new(),))
        self.walk.do("listNotes")

    def reopen(self) -> None:
        self.walk.do("reopen")
        self.walk.do("applyPatches", ())

    def burst(self, size: int) -> None:
        outer, self.draw, size = self.draw, self.draw.fork(), min(size, 130)
        if self.offers("cut"):
            self.cut(size)
        if self.offers("each_alone"):
            self.each_alone(size)
        if self.offers("loop"):
            self.walk.do("admittingLandings", (tuple(landing(f"n{number}") for number in range(size)),))
        if self.offers("add"):
            self.walk.do("applyPatches", tuple(self._new() for _ in range(min(size, 25))))
        self.draw = outer

    def _delete(self, notes: Iterable[Note]) -> None:
        self.walk.do(
            "applyPatches", tuple(Record(landing(note.id, note.scope, note.slug), op="delete") for note in notes)
        )

    def _text(self) -> str:
        self._made += 1
        return f"text {self._made}"

    def _new(self) -> Record:
        text = self._text()
        scope = self.draw.pick(("s", "s", "s", "s", "t"))
        return Record(op="add", id=f"n{self._made}", scope=scope, slug=self.draw.pick(self._slugs), text=text)

    def _change(self, note_id: str) -> Record:
        draw = self.draw
        note = next(note for note in self.walk.state.notes if note.id == note_id)
        slug = draw.pick(self._slugs) if draw.one_in(2) else note.slug
        patch = Record(op="delete" if draw.one_in(3) else "update", id=note.id, scope=note.scope, slug=slug)
        if patch["op"] == "update":
            patch |= {"text": self._text(), "scope": draw.pick("st") if draw.one_in(8) else note.scope}
        return patch.put("baseRev", draw.pick(("current", "current", "stale"))) if draw.one_in(2) else patch

    def _patches(self) -> tuple[Record, ...]:
        own = [note.id for note in self.walk.state.notes]
        patches = [
            self._change(self.draw.pick(own)) if own and not self.draw.one_in(3) else self._new()
            for _ in range(self.draw.pick((1, 1, 2, 3, 4)))
        ]
        if self.draw.one_in(6):
            return tuple(patches)  # it may name one id twice, which the contract leaves open
        last_for_each_id = {patch["id"]: patch for patch in patches}
        return tuple(last_for_each_id.values())
