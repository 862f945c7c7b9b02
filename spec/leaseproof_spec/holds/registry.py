"""The rest of the held queue's table: making and finding queues, and the two checks that take real time."""

from typing import Any, TypeAlias

from leaseproof_spec.authoring import (
    NO_STATE,
    WHOLE_STATE,
    WORD,
    Binding,
    Clause,
    Raised,
    Record,
    Situation,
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
from leaseproof_spec.core.calls import Outcome
from leaseproof_spec.core.values import FALSE, TRUE, boolean
from leaseproof_spec.holds import spec
from leaseproof_spec.holds.choices import UNBOUNDED, Name, Slot, World
from leaseproof_spec.holds.table import holds

Found: TypeAlias = Step[World, Slot | None]

_CAP = whole(1)
# A search of every trace keeps to one queue, so it tries no value of these.
_NAME = WORD.trying()
_NAMES = such_that(
    "[scope, sessionId] or [scope, sessionId, box]",
    lambda v: type(v) is tuple and len(v) <= 3 and list_of(WORD, 2).fits(v),
    ("s", "a"),
    ("s", "a", "b"),
)


def _without_effects(situation: Situation, step: Step[Any, Any], world: World) -> Outcome:
    return step.outcome if isinstance(step.outcome, Raised) else Record(result=step.outcome, effects=())


def _summary(situation: Situation, step: Step[World, Any], world: World) -> Outcome:
    """What the driver reports of the queue that it got."""
    if not isinstance(step.outcome, Slot):
        return _without_effects(situation, step, world)
    queue = step.outcome.queue
    summary = Record(configured=boolean(bool(queue.bind.sink)), size=len(queue.entries))
    if isinstance(world.current, int) or situation.capabilities.has("peerHeldQueueKey"):
        summary["hasItsKey"] = TRUE
    return Record(result=summary, effects=())


_EXPORT = Binding(reach="script", key=WHOLE_STATE, answer=_without_effects)
_FINDING = _EXPORT.but(answer=_summary)


def _new(cap: int | None) -> Slot:
    return Slot(spec.Queue(cap or UNBOUNDED, UNBOUNDED), has_default_cap=cap is None)


def _found(world: World, name: Name, slot: Slot, clause: Clause) -> Found:
    return Step(World(world.now, world.slots.put(name, slot), name), slot, clause, (spec.KEYED,))


@holds.operation(_FINDING, key=_NAME, opts=options(cap=_CAP))
def create_peer_held_queue(world: World, key: str, opts: dict[str, int] | None) -> Found:
    return _found(world, len(world.slots), _new((opts or {}).get("cap")), spec.KEYED)


@holds.operation(
    _FINDING.but(needs="peerHeldQueueFor"),
    scope=_NAME,
    session=_NAME,
    opts=options(cap=_CAP, box=WORD, clock=one_of("other")),
)
def peer_held_queue_for(world: World, scope: str, session: str, opts: dict[str, Any] | None) -> Found:
    opts = opts or {}
    name = scope, session, opts.get("box")
    slot = world.slots.get(name)
    if slot is None and ("clock" in opts or opts.get("box") == session):
        raise Undefined("a new queue needs the trace's clock, and a box that is not the session's own")
    if slot and opts.get("cap", slot.queue.cap) != slot.queue.cap:
        raise Undefined("the contract does not say whether a later cap counts")
    return _found(world, name, slot or _new(opts.get("cap")), spec.ONE_QUEUE)


@holds.operation(_FINDING.but(needs="peerHeldQueueIfAny"), scope=_NAME, session=_NAME, box=optional(WORD))
def peer_held_queue_if_any(world: World, scope: str, session: str, box: str | None) -> Found:
    name = scope, session, box
    if name not in world.slots:
        return Step(world, None, spec.IF_ANY)
    return _found(world, name, world.slots[name], spec.IF_ANY)


@holds.operation(_EXPORT.but(needs="peerHeldQueueKey", key=NO_STATE), first=_NAMES, second=_NAMES)
def peer_held_queue_key(_: None, first: tuple[str, ...], second: tuple[str, ...]) -> Step[None, str]:
    if any(names[2:] == names[1:2] for names in (first, second)):
        raise Undefined("box names another box than the session's own")
    return Step(None, "same" if first == second else "different", spec.KEYED)


@holds.operation(_EXPORT.but(needs="resetPeerHeldQueuesForTests"))
def reset_peer_held_queues_for_tests(world: World) -> Step[World, None]:
    if any(isinstance(name, int) for name in world.slots):
        raise Undefined("the reset is for a trace whose queues all come from the registry")
    return Step(World(world.now), None, spec.RESETS)


@holds.operation(_EXPORT.but(needs="realPeerClock", key=NO_STATE))
def real_peer_clock(_: None) -> Step[None, Record]:
    return Step(None, Record(nowIsWallTime=TRUE, timerRan=TRUE, clearedTimerRan=FALSE), spec.REAL_CLOCK)


@holds.operation(
    _EXPORT.but(key=NO_STATE),
    ms=whole(20, 60_000),
    until=record(expiryIn=one_of("createPeerHeldQueue", "peerHeldQueueFor"), cap=optional(_CAP), box=optional(WORD)),
)
def wait(_: None, ms: int, until: Record) -> Step[None, str]:
    """The driver makes a separate queue with no clock and an expiry of `ms`, and waits for one entry to expire."""
    return Step(None, "the entry expired at its deadline", spec.DEFAULT_CLOCK)
