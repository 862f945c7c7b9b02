"""Calls on a ledger, chosen by the spec's state: which rows are pending, marked and settled."""

from leaseproof_fuzz import words
from leaseproof_fuzz.generation import Generator, Move, Walk
from leaseproof_spec.clearance.table import DAMAGE, MARK, MARK_AND_READ, OPEN, READ, SAID, SETTLE, Folders, limits_of
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.values import FALSE, MAX_SAFE_INTEGER, TRUE, UNDEFINED, Record, Value

TIMES = (5, 1_400_000_000_123, MAX_SAFE_INTEGER, 0, 0, *words.EDGES)
ORIGINS: tuple[Value, ...] = (
    Record(kind="web"),
    Record(),
    Record(via=("b", "a", Record(depth=1.5)), none=None, no=FALSE, zero=0, empty="", at=2**53 - 1),
    Record({"__proto__": Record(x=1), "toJSON": "x", "": TRUE, "status": "done"}),
)
TWINS = [pair for pair in words.TWINS if all(map(SAID.fits, pair))]


def row(clearance_id: str, entry_id: str, **fields: Value) -> Record:
    """Returns the argument that opens a clearance, with plain values for the fields that are not given."""
    names = Record(clearanceId=clearance_id, entryId=entry_id, scope="s", slug="a", baseRev="r1")
    return Record(Record(names, origin=ORIGINS[0], requestId="opener", reason="why", at=1, entryText="text"), **fields)


class ClearanceGenerator(Generator[Folders]):
    refinements = {  # noqa: RUF012
        "open": Move(OPEN, 5),
        "mark": Move(MARK, 4),
        "settle": Move(SETTLE, 4),
        "keep_pending": Move(SETTLE, 2),
        "read": Move(READ, 2),
        "copy": Move("copyFolder"),
        "damage": Move("damageFile"),
        "mark_and_read": Move(MARK_AND_READ, 0),
    }
    essential = ("open",)

    def __init__(self, walk: Walk[Folders], draw: Draw) -> None:
        super().__init__(walk, draw)
        self._folders = draw.pick(("a", "a", "a", "ab"))
        self._uses_awkward_text = draw.one_in(3)
        self._mutates_values = draw.one_in(4)
        twins = draw.pick(TWINS)
        self._entries = (*twins, "e") if draw.one_in(3) and self._accepts(twins) else ("e", "f", "g")

    def open(self) -> None:
        draw = self.draw
        fields = Record(
            scope=draw.pick("st"), slug=self._non_blank_text("a"), baseRev=draw.pick(("r1", "2")), at=draw.pick(TIMES)
        )
        fields |= Record(origin=draw.pick(ORIGINS), reason=self._non_blank_text("why"), entryText=self._text())
        opened = row(
            f"c{len(self.walk.calls)}", draw.pick(self._entries), requestId=self._non_blank_text("opener"), **fields
        )
        self.walk.do(OPEN, self._folder(), opened, scribble=self._mutates_values)

    def mark_and_read(self) -> None:
        self.mark(MARK_AND_READ)

    def mark(self, op: str = MARK) -> None:
        folder = self._folder()
        self.walk.do(op, folder, Record(clearanceId=self._clearance(folder), now=self.draw.pick(TIMES)))

    def settle(self, keep_pending: Value = None) -> None:
        draw = self.draw
        folder = self._folder()
        given = Record(clearanceId=self._clearance(folder), to=draw.pick(("done", "failed")), now=draw.pick(TIMES))
        given |= Record(
            requestId=self._non_blank_text(draw.pick(("opener", "resumer"))), eventId=f"v{len(self.walk.calls)}"
        )
        if draw.one_in(2):
            given["detail"] = self._non_blank_text("detail")
        if keep_pending:
            given["keepPending"] = keep_pending
        elif draw.one_in(3):
            given["keepPending"] = draw.pick((FALSE, UNDEFINED))
        self.walk.do(SETTLE, folder, given)

    def keep_pending(self) -> None:
        self.settle(TRUE)

    def read(self) -> None:
        self.walk.do(READ, self.draw.pick(self._folders), scribble=self._mutates_values)

    def copy(self) -> None:
        self.walk.do("copyFolder", self._folder())

    def damage(self) -> None:
        # Damage is permanent, so it is rare, and only the second folder gets it.
        if self._folders == "ab" and self.draw.one_in(3):
            self.walk.do("damageFile", "b", self.draw.pick(DAMAGE))
            self.walk.do(READ, "b")

    def burst(self, size: int) -> None:
        outer_draw = self.draw
        self.draw = outer_draw.fork()
        moves = self.draw.pick(((self.open, self.settle), (self.keep_pending,)))
        self.open()
        for _ in range(min(size, 120)):
            for move in moves:
                move()
        self.draw = outer_draw

    def _folder(self) -> str:
        folder = self.draw.pick(self._folders)
        is_damaged = self.walk.state.get(folder, ()) is None
        return "a" if is_damaged else folder

    def _clearance(self, folder: str) -> str:
        rows = self.walk.state.get(folder)
        if not rows or self.draw.one_in(10):
            return self.draw.pick(("c", "e", "constructor"))
        return self.draw.pick(self.draw.pick((rows[-1:], rows[-3:], rows))).clearance_id

    def _accepts(self, value: Value) -> bool:
        return self.walk.accepts(limits_of(value))

    def _text(self) -> str:
        if self._uses_awkward_text:
            text = self.draw.pick(words.AWKWARD)
            if self._accepts(text):
                return text
        return f"text {len(self.walk.calls)}\n"

    def _non_blank_text(self, plain: str) -> str:
        if self._uses_awkward_text:
            text = self._text()
            if SAID.fits(text):
                return text
        return plain


def observe(walk: Walk[Folders]) -> None:
    """Add a read of each folder that the trace has used."""
    for folder in dict.fromkeys(call.args[0] for call in walk.calls if call.args):
        walk.do(READ, folder)
