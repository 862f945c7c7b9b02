"""The rest of landing's table: the free functions, each with the script of the callbacks that the driver gives it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from leaseproof_spec.authoring import (
    ANYTHING,
    NO_STATE,
    TEXT,
    Binding,
    Clause,
    Reading,
    Record,
    Step,
    Undefined,
    list_of,
    one_of,
    optional,
    options,
    record,
    such_that,
    whole,
)
from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Value
from leaseproof_spec.landing import reports, spec, table
from leaseproof_spec.landing.batches import Conduct
from leaseproof_spec.landing.records import MAX_LANDING_ADMISSION_ROUNDS, SLOW_LANDING
from leaseproof_spec.landing.spec import Batch, Landing, Share, Store
from leaseproof_spec.landing.table import NAME, landing

Given: TypeAlias = dict[str, Any]
Answer: TypeAlias = Step[None, Value]

_NTH = whole(1)
_LANDING_KEYS = ("id", "scope", "slug")
_LANDINGS = list_of(record(id=TEXT, scope=TEXT, slug=TEXT))
# Python has one word for null and undefined, so no account is null.
_ACCOUNT = such_that("any value but null", lambda v: v not in (None, UNDEFINED) and ANYTHING.fits(v), 1, "a")
_REPORT = record(
    op=optional(one_of("update", "delete")), id=optional(NAME), applied=list_of(TEXT), conflicts=list_of(TEXT)
)

# Views. Landings may come in any order, and any record with further keys.


def _only(value: Value, *keys: str) -> Value:
    return value.only(*keys) if isinstance(value, Record) else value


def _in_any_order(landings: Value) -> Value:
    if not isinstance(landings, tuple) or not all(isinstance(landing, Record) for landing in landings):
        return landings
    return tuple(sorted([Record({key: each.get(key) for key in _LANDING_KEYS}) for each in landings], key=repr))  # type: ignore[union-attr]


def _each_in_any_order(event: Value) -> Value:
    return Record({key: _in_any_order(item) for key, item in event.items()}) if isinstance(event, Record) else event


def _declared_loop(seen: Value) -> Value:
    if not isinstance(seen, Record) or not isinstance(events := seen.get("events"), tuple):
        return seen
    return Record(events=tuple(map(_each_in_any_order, events)), result=seen.get("result"))


def _declared_cuts(seen: Value) -> Value:
    if not isinstance(seen, Record) or not isinstance(cuts := seen.get("cuts"), tuple):
        return seen
    return seen.put("cuts", tuple(_only(cut, "ops", "evidence", "account") for cut in cuts))


def _declared_merge(seen: Value) -> Value:
    return seen.put("result", _only(seen.get("result"), "applied", "conflicts")) if isinstance(seen, Record) else seen


def _export(name: str) -> Binding:
    return Binding(name, "script", needs=name, key=NO_STATE)


# The operations.

landing.constant("MAX_LANDING_ADMISSION_ROUNDS", MAX_LANDING_ADMISSION_ROUNDS, spec.EXPORTS)


@landing.operation(_export("LandingsNeedAdmission").but(view=_each_in_any_order), landings=_LANDINGS)
def need_admission(_: None, landings: Value) -> Answer:
    return Step(None, Record(isError=TRUE, landings=_in_any_order(landings)), spec.EXPORTS)


@landing.operation(
    _export("admittingLandings").but(view=_declared_loop),
    plans=list_of(_LANDINGS, least=1),
    script=options(
        admit=one_of(FALSE), rejects=_NTH, rejection=one_of("error", "needs-admission", "not-an-error"), planFails=_NTH
    ),
)
def admitting_landings(_: None, plans: Sequence[Sequence[Given]], script: Given | None, *, reading: Reading) -> Answer:
    """The driver's `run` takes the next plan each time, or the last one again."""
    script = script or {}
    events: list[Value] = []
    batch: Batch | None = Batch((), None if "admit" in script else frozenset())

    def named(landings: Sequence[Landing]) -> Value:
        return _in_any_order(tuple([Record(landing._asdict()) for landing in landings]))

    def ending(result: str, clause: Clause) -> Answer:
        also = (spec.NAMES_MISSING, spec.IDENTITY, spec.ADDS_UP) if "admit resolves" in events else ()
        return Step(None, Record(events=tuple(events), result=result), clause, also)

    while batch and spec.may_plan(reading, batch.asks):
        if script.get("planFails") == batch.asks + 1:
            events.append("plan fails")
            return ending("that failure", spec.PROPAGATES)
        landings = tuple([Landing(**each) for each in plans[min(batch.asks, len(plans) - 1)]])
        store = spec.attempt(reading, Store(), batch, spec.bare_plan(landings)).state
        if store.locked:
            events.append("plan runs unconditioned" if batch.admitted is None else "plan passes")
            return ending("run's result", spec.UNCONDITIONED if batch.admitted is None else spec.ASKS)
        lacking = spec.missing(reading, batch.admitted or frozenset(), landings)
        events.append(Record(planNeeds=named(lacking)))
        if not store.batch:
            break
        events.append(Record(admit=named(spec.as_asked(reading, lacking))))
        admits = script.get("rejects") != store.batch.asks
        events.append("admit resolves" if admits else "admit rejects")
        batch = spec.answer(store, store.batch, admits).state.batch
        if not batch:
            return ending("that rejection", spec.PROPAGATES)
    return ending("another error", spec.ROUNDS)


@landing.operation(
    _export("cutPerLanding").but(view=_declared_cuts),
    shares=list_of(record(opsEnd=whole(0), evidenceEnd=whole(0), landed=optional(_ACCOUNT))),
    final=_ACCOUNT,
)
def cut_per_landing(_: None, shares: Sequence[Given], final: Value, *, reading: Reading) -> list[Answer]:
    given = tuple([Share(share["opsEnd"], share["evidenceEnd"], share.get("landed", UNDEFINED)) for share in shares])
    if any(b.ops_end < a.ops_end or b.evidence_end < a.evidence_end for a, b in pairwise(given)):
        raise Undefined("the ends of the shares must not fall")
    if given and max(given[-1][:2]) > 10_000:
        raise Undefined("a batch may have at most 10,000 operations")
    also = (spec.ONE_LANDING, spec.CUT_ACCOUNT)
    return [Step(None, _cuts(ends), spec.CUT_WHOLE, also) for ends in spec.permitted_cuts(reading, given, final)]


def _cuts(ends: Sequence[Share]) -> Record:
    """The driver numbers the operations from 0, and the evidence from 100."""
    cuts = tuple(
        Record(
            ops=tuple(range(start.ops_end, end.ops_end)),
            evidence=tuple(range(100 + start.evidence_end, 100 + end.evidence_end)),
            account=end.landed,
        )
        for start, end in pairwise((Share(0, 0), *ends))
    )
    return Record(cuts=cuts, argumentsUnchanged=TRUE)


@landing.operation(
    _export("applyEachAlone").but(view=_declared_merge),
    reports=list_of(_REPORT),
    script=options(beforeThrows=_NTH, applyThrows=_NTH),
)
def apply_each_alone(_: None, reports: Sequence[Given], script: Given | None) -> Answer:
    """The driver makes one patch for each report, with its op and id, and numbers them from 1."""
    script = script or {}
    events: list[Value] = []
    for number in range(1, len(reports) + 1):
        events.append("before")
        if script.get("beforeThrows") != number:
            events += [Record(applyPatches=(number,)), "applyPatches ends"]
        if number in script.values():
            return Step(None, Record(events=tuple(events), result="that failure"), spec.BEFORE_EACH)
    merged = Record(
        {key: tuple(item for report in reports for item in report[key]) for key in ("applied", "conflicts")}
    )
    return Step(None, Record(events=tuple(events), result=merged), spec.EACH_ALONE, (spec.BEFORE_EACH, spec.MERGES))


@landing.operation(
    table.REPORTING.but(reach="script", needs=None, view=lambda seen: _declared_loop(reports.declared_report(seen))),
    ms=whole(0, 60_000).trying(1),
    where=record(inAdmitOf=one_of("applyPatches", "admittingLandings")).trying({"inAdmitOf": "applyPatches"}),
    conduct=table.CONDUCT,
)
def wait(store: Store, ms: int, where: Given, conduct: Conduct, *, reading: Reading) -> Step[Store, Any]:
    """The driver makes that call for one new note, with an `admit` that takes `ms` to say yes the first time."""
    if where["inAdmitOf"] == "applyPatches":
        return table.apply_slowly(store, conduct, reading=reading)
    _, outcome, clause, also = admitting_landings(None, [[SLOW_LANDING]], None, reading=reading)
    return Step(store, outcome, clause, also)
