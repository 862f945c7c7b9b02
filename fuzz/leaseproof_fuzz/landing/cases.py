"""The probes and the tour of landing admission."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from leaseproof_fuzz.generation import TraceBuilder
from leaseproof_fuzz.landing.generator import ACCOUNTS, landing, twins
from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import FALSE, Record, Value

_TAKE = "takes-the-name"
_SHARE_SIZES = {"landing": (1, 2), "rename": (2, 0), "operations": (1, 0), "evidence": (0, 1), "nothing": (0, 0)}
"""How many operations and how many pieces of evidence each kind of share has."""
_SLOW_ADMIT_MS = 1_200
"""This is long enough to expose a backend that gives up on `admit` after one second."""


def _loop(*plans: tuple[Record, ...], **script: Any) -> TraceBuilder:
    return TraceBuilder().call("admittingLandings", plans, Record(script))


def _changing_plans(times: int) -> list[tuple[Record, ...]]:
    """Returns successive plans in which one landing keeps its name and the other gets a new name each time."""
    return [(landing("fixed"), landing(slug=f"a-{number}")) for number in range(times)]


def _cut(*shares: tuple[int, int] | tuple[int, int, Value], final: Value = "final") -> TraceBuilder:
    given = tuple(Record(zip(("opsEnd", "evidenceEnd", "landed"), share, strict=False)) for share in shares)
    return TraceBuilder().call("cutPerLanding", given, final)


def _patch(op: str, note_id: str, slug: str, **more: Value) -> Record:
    patch = Record(op=op, id=note_id, scope="s", slug=slug)
    return Record(patch if op == "delete" else patch.put("text", f"{op} {note_id} at {slug}"), **more)


def _store(*patches: Record, **script: Any) -> TraceBuilder:
    """Applies the patches to a store with two notes: "m" named "a", and "n" named "b", which has been updated once."""
    case = TraceBuilder().call("applyPatches", (_patch("add", "m", "a"), _patch("add", "n", "b")), Record(admit=FALSE))
    case.call("applyPatches", (_patch("update", "n", "b", text="second"),))
    return case.call("applyPatches", patches, Record(script))


def probes(model: AnyModel) -> Iterator[TraceBuilder]:
    yield from (_loop(*_changing_plans(5)), _loop((landing(), landing())), _cut((1, 1, "one"), (2, 2)), _cut())
    yield _store(_patch("add", "o", "a"))
    yield _store(_patch("update", "n", "a"))
    yield _store(_patch("update", "o", "c"))
    yield _store(_patch("delete", "n", "a"))


def loop(model: AnyModel) -> Iterator[TraceBuilder]:
    one = (landing(),)
    yield from (
        TraceBuilder().call("MAX_LANDING_ADMISSION_ROUNDS"),
        TraceBuilder().call("LandingsNeedAdmission", _changing_plans(1)[0]),
    )
    yield from (_loop(()), _loop(one, admit=FALSE), _loop(one, admit=FALSE, planFails=1))
    yield _loop(one).call("admittingLandings", (one,))
    yield _loop(one, rejects=1).call("admittingLandings", (one,))
    yield _loop(one, (landing("m"),), (*one, landing("m"), landing("o")))
    yield from (_loop(*_changing_plans(times)) for times in range(1, 7))
    for nth, kind in product((1, 2, 3, 4), ("error", "needs-admission", "not-an-error")):
        yield _loop(*_changing_plans(5), rejects=nth, rejection=kind)
    yield from (_loop(*_changing_plans(5), planFails=nth) for nth in (1, 2, 4, 5))
    yield from (_loop((first,), (second,)) for first, second in twins())
    yield from (_loop((first, second)) for first, second in twins()[:30])
    yield _loop(tuple(landing(f"n{number}") for number in range(130)))


def _shares(kinds: Iterable[str]) -> list[Any]:
    """Returns an argument for `cutPerLanding` that has one share of each given kind, in order."""
    shares: list[Any] = []
    ops_end = evidence_end = 0
    for number, kind in enumerate(kinds, 1):
        ops, evidence = _SHARE_SIZES[kind]
        ops_end += ops
        evidence_end += evidence
        if kind in ("landing", "rename"):
            shares.append((ops_end, evidence_end, f"after {number}"))
        else:
            shares.append((ops_end, evidence_end))
    return shares


def cuts(model: AnyModel) -> Iterator[TraceBuilder]:
    for length in range(4):
        for kinds in product(_SHARE_SIZES, repeat=length):
            yield _cut(*_shares(kinds))
    yield from (_cut((1, 1, account), (2, 2, "two"), final=account) for account in ACCOUNTS)
    yield _cut((1, 1, "same"), (2, 2, "same"), final="same")


def each_alone(model: AnyModel) -> Iterator[TraceBuilder]:
    reports = tuple(Record(applied=a, conflicts=c) for a, c in ((("1",), ()), ((), ("2",)), (("1", "3"), ("4",))))
    yield from (TraceBuilder().call("applyEachAlone", reports[:count]) for count in range(4))
    yield TraceBuilder().call("applyEachAlone", tuple(Record(report, op="update", id="n") for report in reports))
    for key, nth in product(("beforeThrows", "applyThrows"), (1, 2, 3)):
        yield TraceBuilder().call("applyEachAlone", reports, Record({key: nth}))


def note_store(model: AnyModel) -> Iterator[TraceBuilder]:
    add = _patch("add", "o", "c")
    rename = _patch("update", "n", "d")
    singles = [add, rename, _patch("add", "o", "a"), _patch("add", "o", "a", scope="t"), _patch("update", "n", "a")]
    singles += [_patch(op, "n", slug) for op, slug in (("update", "b"), ("delete", "b"), ("delete", "a"))]
    singles += [_patch(op, "n", "b", baseRev=rev) for op, rev in product(("update", "delete"), ("current", "stale"))]
    batches = [(patch,) for patch in singles] + [(), (add, _patch("add", "p", "c"), rename, _patch("delete", "m", "a"))]
    batches += [
        (_patch("delete", "n", "b", baseRev="stale"), add),
        (_patch("delete", "m", "a"), _patch("add", "o", "a")),
    ]
    rivals = (_TAKE, _patch("update", "n", "e"), _patch("update", "n", "b", text="rival"), _patch("delete", "n", "b"))
    for batch in batches:
        yield from (_store(*batch), _store(*batch, admit=FALSE), _store(*batch, rejects=1))
        yield from (_store(*batch, rivals=(rival,)) for rival in rivals)
    yield from (_store(_patch("update", "m", "a"), add, rivals=(_TAKE,) * times) for times in range(2, 7))
    yield _store(_patch("update", "m", "a"), add, rivals=(_TAKE,), rejects=2)
    yield from (_store(_patch("update", "n", "b", scope="t")), _store(rename, _patch("update", "n", "e")))
    for refused in (_store(add, rejects=1), _store(add, rivals=(_TAKE,), rejects=2)):
        yield refused.call("applyPatches", (_patch("delete", "rival1", "c"),)).call("applyPatches", (add,))
    # The admission of a name that the rival took was never used, and must not be kept for later.
    gone = (_patch("delete", "rival1", "c"), _patch("delete", "o", "c"))
    yield _store(add, rivals=(_TAKE,)).call("applyPatches", gone).call("applyPatches", (add,))
    yield _store(add).call("applyPatches", (_patch("delete", "o", "c"),)).call("applyPatches", (add,))
    yield (
        _store(add, rename, _patch("delete", "m", "a")).call("reopen").call("applyPatches", (_patch("add", "p", "c"),))
    )
    yield _store(*(_patch("add", f"o{number}", "a") for number in range(12)))


def slow_admit(model: AnyModel) -> Iterator[TraceBuilder]:
    """Checks that a backend waits for a slow `admit`. The first trace is quick enough for the fixed pass."""
    if not model.has("realTime"):
        return
    yield TraceBuilder().call(WAIT, 150, Record(inAdmitOf="applyPatches"))
    for op in ("applyPatches", "admittingLandings"):
        yield TraceBuilder().call(WAIT, _SLOW_ADMIT_MS, Record(inAdmitOf=op))
