"""The ledger's probes and its tour. `observe` ends each trace of the tour with a read."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Self

from leaseproof_fuzz import words
from leaseproof_fuzz.clearance.generator import ORIGINS, TIMES, TWINS, row
from leaseproof_fuzz.generation import TraceBuilder
from leaseproof_spec.clearance.table import (
    DAMAGE,
    MARK,
    MARK_AND_READ,
    OPEN,
    READ,
    READ_SPOILED,
    SAID,
    SETTLE,
    SPOILAGE,
    limits_of,
)
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import FALSE, TRUE, Record, Value


class ClearanceTrace(TraceBuilder):
    """Builds a trace for the ledger in folder "a", one call for each method."""

    def open(self, clearance_id: str = "c", entry_id: str = "e", **fields: Value) -> Self:
        return self.call(OPEN, "a", row(clearance_id, entry_id, **fields))

    def mark(self, now: int = 2, clearance_id: str = "c") -> Self:
        return self.call(MARK, "a", Record(clearanceId=clearance_id, now=now))

    def settle(self, to: str, clearance_id: str = "c", **fields: Value) -> Self:
        given = Record(
            clearanceId=clearance_id, to=to, requestId="resumer", eventId=f"v{len(self)}", now=90 - len(self) % 90
        )
        return self.call(SETTLE, "a", Record(given, **fields))

    def read(self) -> Self:
        return self.call(READ, "a")


def probes(model: AnyModel) -> Iterator[ClearanceTrace]:
    yield ClearanceTrace().mark()
    yield ClearanceTrace().open().settle("done").settle("done").read()
    yield ClearanceTrace().open().call("damageFile", "a", "garbage").open("d", "f")
    yield from (ClearanceTrace().open(**{key: ""}).read() for key in ("reason", "requestId"))
    yield from (ClearanceTrace().open(entryText=text) for text in ("a\0b", "a\ud83db"))


def lifecycle(model: AnyModel) -> Iterator[ClearanceTrace]:
    yield from (ClearanceTrace().read(), ClearanceTrace().call("ORIGIN_CLEARANCES_FILE"))
    yield from (
        ClearanceTrace().settle("done"),
        ClearanceTrace().open().settle("done", "e"),
        ClearanceTrace().open().mark(clearance_id="e"),
    )
    steps: tuple[Callable[[ClearanceTrace], ClearanceTrace], ...] = (
        lambda case: case.mark(len(case) - 2),
        lambda case: case.settle("done"),
        lambda case: case.settle("failed", detail="why", keepPending=FALSE),
        lambda case: case.settle("failed", detail="again", keepPending=TRUE),
        lambda case: case.settle("done", keepPending=TRUE),
        lambda case: case.open(f"c{len(case)}", scope="t", slug="b", baseRev="r2"),
    )
    for sequence in product(steps, repeat=2):
        case = ClearanceTrace().open("bystander", "f").open()
        for step in sequence:
            step(case)
        yield case.read().open("last")
    yield (
        ClearanceTrace().open().settle("failed").open("d", entryText="other").open("x").mark(3, "d").settle("done", "d")
    )
    yield ClearanceTrace().open().mark().settle("failed", keepPending=TRUE).mark(9).settle("done").settle("failed")


def _with_texts(texts: list[str]) -> ClearanceTrace:
    case = ClearanceTrace()
    for number, text in enumerate(texts):
        name = f"c{number}"
        # Only the entry's text and the origin may be blank.
        label = text if SAID.fits(text) and len(text) < 60 else "x"
        case.open(name, name, entryText=text, reason=label, requestId=label, slug=label, origin=Record(note=text))
        case.settle("done", name, detail=label, requestId=label)
    return case


def values(model: AnyModel) -> Iterator[ClearanceTrace]:
    texts = (*words.AWKWARD, *words.LONG[:3])
    ordinary = [text for text in texts if not any(limits_of(text))]
    yield from (_with_texts(ordinary[start : start + 12]) for start in range(0, len(ordinary), 12))
    # A value that a store may refuse gets a trace of its own, so that a refusal hides nothing else.
    yield from (_with_texts([text]) for text in texts if text not in ordinary)
    yield from (ClearanceTrace().open(origin=origin).mark() for origin in ORIGINS)
    yield from (
        ClearanceTrace().open(at=time).mark(time).mark(7).settle("done", now=time) for time in dict.fromkeys(TIMES)
    )
    yield ClearanceTrace().open(entryText=words.LONG[-1]).settle("failed", detail=words.LONG[1])
    for first, second in [*TWINS[::2], ("__proto__", "constructor")]:
        yield ClearanceTrace().open(first, first).open(second, second).settle("done", second)


def storage(model: AnyModel) -> Iterator[ClearanceTrace]:
    copy = ("copyFolder", "a")
    yield ClearanceTrace().open().call(*copy).read().mark().call(*copy).read().settle("done").call(*copy)
    yield (
        ClearanceTrace()
        .open(origin=ORIGINS[2])
        .scribbled()
        .settle("failed", keepPending=TRUE)
        .read()
        .scribbled()
        .mark()
    )
    yield ClearanceTrace().read().scribbled()
    yield ClearanceTrace().open().call(READ, "b").call(OPEN, "b", row("d", "e")).settle("done")
    yield from (ClearanceTrace().open().open("d", "f").read().call("damageFile", "a", kind) for kind in DAMAGE)
    spoiled = ClearanceTrace().open().open("d", "f").settle("done")
    for kind in SPOILAGE:
        spoiled.call(READ_SPOILED, "a", kind)
    yield spoiled
    yield ClearanceTrace().open().mark().open("d", "f").call(MARK_AND_READ, "a", Record(clearanceId="d", now=2))
    many = ClearanceTrace()
    for number in range(105):
        many.open(f"c{number}").settle("done", f"c{number}")
    yield many.open()
    many = ClearanceTrace().open()
    for _ in range(105):
        many.settle("failed", keepPending=TRUE)
    yield many
