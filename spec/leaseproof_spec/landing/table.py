"""Landing's table of operations: each free function with its scripted callbacks, and then the note store."""

from collections.abc import Iterator, Sequence
from itertools import count, pairwise
from typing import Any, TypeAlias

from leaseproof_spec.core.calls import WAIT, Call, Invocation, Raised, Stopped
from leaseproof_spec.core.contract import Context, Operations, Successor, UndefinedUseError
from leaseproof_spec.core.shapes import (
    ANYTHING,
    TEXT,
    WORD,
    either,
    list_of,
    one_of,
    optional,
    options,
    record,
    such_that,
    whole,
)
from leaseproof_spec.core.terms import Clause, Reading, Step
from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Opaque, Record, Value
from leaseproof_spec.landing import batches, spec
from leaseproof_spec.landing import terms as t
from leaseproof_spec.landing.batches import DepartureError, Script
from leaseproof_spec.landing.records import MAX_LANDING_ADMISSION_ROUNDS, SLOW_LANDING
from leaseproof_spec.landing.spec import Batch, Landing, Notes, Patch, Share, Store

operations = Operations()
Steps: TypeAlias = Iterator[Successor[Notes]]
Given: TypeAlias = dict[str, Any]

_NTH, _NO = whole(1), one_of(FALSE)
_LANDINGS = list_of(record(id=TEXT, scope=TEXT, slug=TEXT))
# Python has one word for null and undefined, so no account is null.
_ACCOUNT = such_that("any value but null", lambda v: v not in (None, UNDEFINED) and ANYTHING.fits(v), 1, "a")
_NAME = such_that(
    "a word of small letters, digits and -",
    lambda v: isinstance(v, str) and v != "" and not v.strip("abcdefghijklmnopqrstuvwxyz0123456789-"),
    "a",
    "b",
)
_BASE_REV = optional(one_of("current", "stale"))
_WHERE = {"id": _NAME, "scope": _NAME, "slug": _NAME}
_PATCH = either(
    record(op=one_of("add"), **_WHERE, text=WORD),
    record(op=one_of("update"), **_WHERE, text=WORD, baseRev=_BASE_REV),
    record(op=one_of("delete"), **_WHERE, baseRev=_BASE_REV),
)
_REPORT = record(
    op=optional(one_of("update", "delete")), id=optional(_NAME), applied=list_of(TEXT), conflicts=list_of(TEXT)
)

# Views. Landings may come in any order, and any record with further keys.


def _only(value: Value, *keys: str) -> Value:
    return value.only(*keys) if isinstance(value, Record) else value


def _in_any_order(landings: Value) -> Value:
    if not isinstance(landings, tuple) or not all(isinstance(landing, Record) for landing in landings):
        return landings
    return tuple(sorted([Record({key: each.get(key) for key in Landing._fields}) for each in landings], key=repr))  # type: ignore[union-attr]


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


def _declared_report(seen: Value) -> Value:
    return seen.put("result", _only(seen.get("result"), "applied", "conflicts")) if isinstance(seen, Record) else seen


# The free functions.

operations.constant("MAX_LANDING_ADMISSION_ROUNDS", MAX_LANDING_ADMISSION_ROUNDS, t.EXPORTS)


@operations.add(
    "LandingsNeedAdmission", landings=_LANDINGS, reach="script", needs="LandingsNeedAdmission", view=_each_in_any_order
)
def need_admission(notes: Notes, landings: Value) -> Successor[Notes]:
    return Step(notes, Record(isError=TRUE, landings=_in_any_order(landings)), t.EXPORTS)


@operations.add(
    plans=list_of(_LANDINGS, least=1),
    script=options(
        admit=_NO, rejects=_NTH, rejection=one_of("error", "needs-admission", "not-an-error"), planFails=_NTH
    ),
    reach="script",
    needs="admittingLandings",
    view=_declared_loop,
)
def admitting_landings(
    notes: Notes, plans: Sequence[Sequence[Given]], script: Given | None, context: Context
) -> Successor[Notes]:
    """The driver's `run` takes the next plan each time, or the last one again."""
    reading, script, events = context.reading, script or {}, list[Value]()
    batch: Batch | None = Batch((), None if "admit" in script else frozenset())

    def named(landings: Sequence[Landing]) -> Value:
        return _in_any_order(tuple([Record(landing._asdict()) for landing in landings]))

    def ending(result: str, clause: Clause) -> Successor[Notes]:
        also = (t.NAMES_MISSING, t.IDENTITY, t.ADDS_UP) if "admit resolves" in events else ()
        return Step(notes, Record(events=tuple(events), result=result), clause, also)

    while batch and spec.may_plan(reading, batch.asks):
        if script.get("planFails") == batch.asks + 1:
            events.append("plan fails")
            return ending("that failure", t.PROPAGATES)
        landings = tuple([Landing(**each) for each in plans[min(batch.asks, len(plans) - 1)]])
        store = spec.attempt(reading, Store(), batch, spec.bare_plan(landings)).state
        if store.locked:
            events.append("plan runs unconditioned" if batch.admitted is None else "plan passes")
            return ending("run's result", t.UNCONDITIONED if batch.admitted is None else t.ASKS)
        lacking = spec.missing(reading, batch.admitted or frozenset(), landings)
        events.append(Record(planNeeds=named(lacking)))
        if not store.batch:
            break
        once = tuple(dict.fromkeys(lacking))
        events.append(Record(admit=named(once if once != lacking and reading[t.LISTED_TWICE] != "twice" else lacking)))
        admits = script.get("rejects") != store.batch.asks
        events.append("admit resolves" if admits else "admit rejects")
        if not (batch := spec.answer(store, store.batch, admits).state.batch):
            return ending("that rejection", t.PROPAGATES)
    return ending("another error", t.ROUNDS)


@operations.add(
    shares=list_of(record(opsEnd=whole(0), evidenceEnd=whole(0), landed=optional(_ACCOUNT))),
    final=_ACCOUNT,
    reach="script",
    needs="cutPerLanding",
    view=_declared_cuts,
)
def cut_per_landing(notes: Notes, given: Sequence[Given], final: Value, context: Context) -> Steps:
    """The driver numbers the operations from 0, and the evidence from 100."""
    shares = tuple([Share(share["opsEnd"], share["evidenceEnd"], share.get("landed", UNDEFINED)) for share in given])
    if any(b.ops_end < a.ops_end or b.evidence_end < a.evidence_end for a, b in pairwise(shares)):
        raise UndefinedUseError("the ends of the shares must not fall")
    if shares and max(shares[-1][:2]) > 10_000:
        raise UndefinedUseError("a batch may have at most 10,000 operations")
    for ends in spec.permitted_cuts(context.reading, shares, final):
        cuts = tuple(
            Record(
                ops=tuple(range(start.ops_end, end.ops_end)),
                evidence=tuple(range(100 + start.evidence_end, 100 + end.evidence_end)),
                account=end.landed,
            )
            for start, end in pairwise((Share(0, 0), *ends))
        )
        yield Step(notes, Record(cuts=cuts, argumentsUnchanged=TRUE), t.CUT_WHOLE, (t.ONE_LANDING, t.CUT_ACCOUNT))


@operations.add(
    reports=list_of(_REPORT),
    script=options(beforeThrows=_NTH, applyThrows=_NTH),
    reach="script",
    needs="applyEachAlone",
    view=_declared_report,
)
def apply_each_alone(notes: Notes, reports: Sequence[Given], script: Given | None) -> Successor[Notes]:
    """The driver makes one patch for each report, with its op and id, and numbers them from 1."""
    script, events = script or {}, list[Value]()
    for number in range(1, len(reports) + 1):
        events.append("before")
        if script.get("beforeThrows") != number:
            events += [Record(applyPatches=(number,)), "applyPatches ends"]
        if number in script.values():
            return Step(notes, Record(events=tuple(events), result="that failure"), t.BEFORE_EACH)
    merged = Record(
        {key: tuple(item for report in reports for item in report[key]) for key in ("applied", "conflicts")}
    )
    return Step(notes, Record(events=tuple(events), result=merged), t.EACH_ALONE, (t.BEFORE_EACH, t.MERGES))


# The note store. Where its outcome is wrong, the step's outcome is a description of the right one.

_SUFFIXED = " with a suffix"


def _rival_id(taken: Sequence[str]) -> str:
    return next(name for number in count(1) if (name := f"rival{number}") not in taken)


def _patch(given: Given, base_rev: Value = None) -> Patch:
    return Patch(given["op"], given["id"], given["scope"], given["slug"], given.get("text", ""), base_rev)


def _patches(given: Sequence[Given], seen: object) -> tuple[Patch, ...]:
    """The driver says which revs it gave. Until then, only a stale one matters."""
    revs = seen.get("baseRevs") if isinstance(seen, Record) else None
    if not isinstance(revs, tuple) or len(revs) != len(given):
        revs = tuple(0 if seen is None and each.get("baseRev") == "stale" else None for each in given)
    return tuple(map(_patch, given, revs))


def _predicted(reading: Reading, notes: Notes, batch: Batch, script: Script) -> Notes:
    """With the spec's own spellings, for a generator to go on from."""
    store = Store(notes, (), batch)
    while store.batch:
        asks, asking = store.batch.asks, store.batch.asking
        rival = script.rival(asks) if asking else "none"
        if rival == "takes-the-name":
            rival = Patch("add", _rival_id([note.id for note in store.notes]), *asking[0][1:], "rival")
        if isinstance(rival, Patch):
            store = spec.step(reading, store, spec.Rival(rival)).state
        store = spec.step(reading, store, spec.Proceed(script.rejects != asks)).state
    return store.notes


@operations.add(
    patches=list_of(_PATCH),
    script=options(admit=_NO, rejects=_NTH, rivals=list_of(either(one_of("none", "takes-the-name"), _PATCH))),
    needs="createNoteStore",
)
def apply_patches(notes: Notes, patches: Sequence[Given], given: Given | None, context: Context) -> Successor[Notes]:
    reading, seen, given = context.reading, context.seen, given or {}
    batch = Batch(_patches(patches, seen), None if "admit" in given else frozenset())
    script = Script(
        given.get("rejects"), tuple(each if isinstance(each, str) else _patch(each) for each in given.get("rivals", ()))
    )
    if not isinstance(seen, Record):
        return Step(_predicted(reading, notes, batch, script), Opaque("a report"), t.RETURNS)
    follower = batches.Follower(reading, notes, batch, script)
    try:
        after = follower.follow(seen)
    except DepartureError as departure:
        return Step(notes, Opaque(departure.expected), departure.clause)
    return Step(after, seen, follower.clauses[0], tuple(follower.clauses))


@operations.add(patches=list_of(_PATCH), script=options(admit=_NO), reach="script", needs="createNoteStore")
def commit_patches(notes: Notes, patches: Sequence[Given], script: Given | None, context: Context) -> Steps:
    """For traces with faults, where a listing is a call of its own. Until one comes, revs and suffixes are unknown."""
    reading, seen, planned, plan = context.reading, context.seen, notes, []
    for patch in _patches(patches, seen):
        if change := spec.plan_one(reading, planned, patch):
            if change.new and seen is not None:
                slug = patch.slug if change.new.slug == patch.slug else patch.slug + _SUFFIXED
                change = change._replace(new=change.new._replace(slug=slug, rev=None))
            plan.append(change)
            planned = spec.changed(planned, change)
    stores = [spec.attempt(reading, Store(notes), Batch((), None), tuple(plan)).state]
    while stores[-1].batch:
        stores.append(spec.step(reading, stores[-1], spec.Proceed()).state)
    # A delete of what is not there may be reported either way.
    most = len(plan) + sum(patch["op"] == "delete" and not spec.find(notes, patch["id"]) for patch in patches)
    fits = isinstance(seen, Record) and seen.get("applied") in range(len(plan), most + 1)
    outcome = seen if fits else Opaque(f"{len(plan)} applied")
    ends = reversed(stores) if isinstance(seen, Stopped) else stores[-1:]
    yield from (Step(after, outcome, t.APPLIES) for after in dict.fromkeys(store.notes for store in ends))


def landed(call: Call, later: Sequence[Invocation]) -> int:
    """How many of an admitted batch's new notes the next listing has."""
    listings = [op.outcome for op in later if op.call.op == "listNotes" and isinstance(op.outcome, tuple)]
    if call.op != "commitPatches" or call.argument(1) or not listings:
        return 0
    notes = {(note.id, note.text) for note in batches.notes_of(listings[0])}
    return len(notes & {(patch["id"], patch["text"]) for patch in call.args[0] if patch["op"] == "add"})


@operations.add(needs="createNoteStore")
def list_notes(notes: Notes, context: Context) -> Successor[Notes]:
    if isinstance(context.seen, Raised | Stopped):
        return Step(notes, Opaque("a list of notes"), t.RETURNS)
    try:
        listed = batches.notes_of(context.seen)
    except DepartureError as departure:
        return Step(notes, Opaque(departure.expected), departure.clause)
    fits = len(listed) == len(notes) and all(
        (ours.id, ours.scope, ours.text) == (theirs.id, theirs.scope, theirs.text)
        and (ours.slug == theirs.slug or ours.slug.endswith(_SUFFIXED))
        and ours.rev in (None, theirs.rev)
        for ours, theirs in zip(notes, listed, strict=False)
    )
    wanted = Opaque(", ".join(f"{batches.tell(note)} ({note.text[:40]})" for note in notes) or "no notes")
    return Step(listed, context.seen, t.APPLIES) if fits else Step(notes, wanted, t.APPLIES)


@operations.add(
    WAIT,
    ms=whole(0, 60_000),
    where=record(inAdmitOf=one_of("applyPatches", "admittingLandings")),
    reach="script",
    view=_declared_loop,
)
def wait(notes: Notes, ms: int, where: Given, context: Context) -> Successor[Notes]:
    """The driver makes that call for one new note, with an `admit` that takes `ms` to say yes the first time."""
    if where["inAdmitOf"] == "admittingLandings":
        return admitting_landings(notes, [[SLOW_LANDING]], None, context)
    step = apply_patches(notes, [{**SLOW_LANDING, "op": "add", "text": "slow"}], None, context)
    return step._replace(also=(*step.also, t.AWAITS))


@operations.add(reach="script", needs="durable")
def reopen(notes: Notes) -> Successor[Notes]:
    return Step(notes, None, t.REOPEN_KEEPS)
