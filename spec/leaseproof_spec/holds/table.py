"""The held queue's table of operations. A method goes to the queue that was last made or found."""

from collections.abc import Callable
from typing import Any, TypedDict

from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.contract import Context, Operations, Successor, UndefinedUseError
from leaseproof_spec.core.shapes import (
    ANYTHING,
    TEXT,
    WORD,
    Shape,
    either,
    list_of,
    one_of,
    optional,
    options,
    record,
    such_that,
    whole,
)
from leaseproof_spec.core.terms import Clause, Step
from leaseproof_spec.core.values import FALSE, TRUE, Record, Value, boolean
from leaseproof_spec.holds import effects, queues, spec
from leaseproof_spec.holds import terms as t
from leaseproof_spec.holds.queues import UNBOUNDED, Name, Slot, Steps, World, perform, quiet
from leaseproof_spec.holds.records import CAUSES

operations = Operations()

LONGEST_DELAY = 2**31 - 1
"""Node's own timers fire at once beyond this, so a backend on an injected clock cannot be blamed."""

_SEQ, _CAP, _VERDICT = whole(1), whole(1), one_of("accept", "refuse", *CAUSES)
_SCRIPT = options(
    judge=_VERDICT, bySeq=list_of(record(seq=_SEQ, judge=_VERDICT)), injectThrows=list_of(_SEQ), deferAfter=whole(0)
)
_ENTRY = record(
    **{"from": optional(TEXT)},
    seq=_SEQ,
    box=TEXT,
    content=TEXT,
    sentAt=whole(0),
    hopChain=optional(list_of(TEXT)),
    peerMeta=ANYTHING,
    cause=one_of(*CAUSES),
)
_BIND = record(
    sink=WORD,
    dialogExpiryMs=either(one_of(None), whole(0, LONGEST_DELAY)),
    omit=optional(list_of(one_of("inject", "onHeld", "onSettled"))),
)
_NAMES = such_that(
    "[scope, sessionId] or [scope, sessionId, box]",
    lambda v: type(v) is tuple and len(v) <= 3 and list_of(WORD, 2).fits(v),
    ("s", "a"),
    ("s", "a", "b"),
)


class _Script(TypedDict, total=False):
    judge: str
    bySeq: tuple[dict[str, Any], ...]
    injectThrows: tuple[int, ...]
    deferAfter: int


def script_of(given: _Script | None) -> spec.Script:
    given = given or {}
    verdicts = tuple((each["seq"], each["judge"]) for each in given.get("bySeq", ()))
    return spec.Script(given.get("judge"), verdicts, given.get("injectThrows", ()), given.get("deferAfter"))


def _method(name: str, **parameters: Shape) -> Callable[[Callable[..., Steps]], None]:
    """Adds a method of the queue. Overdue entries may expire as it begins, and their callbacks then come with it."""

    def add(steps: Callable[..., Steps]) -> None:
        def with_overdue(world: World, *args: Value, context: Context) -> Steps:
            yield from steps(world, *args, context)
            if effects.effects_of(context.seen) and (
                move := spec.expire_overdue(context.reading, world.slot.queue, world.now)
            ):
                first, rest = effects.split(context.seen, {effect.entry.seq for effect in move.outcome.effects})
                swept = queues.heard_as(world, {world.current: move}, move.clause, context._replace(seen=first))
                for step in steps(swept.state, *args, context._replace(seen=rest)):
                    if (swept.outcome, step.outcome) == (first, rest):
                        yield step._replace(outcome=context.seen)

        operations.add(name, reach="method", needs=None, view=None, **parameters)(with_overdue)

    return add


@_method("configure", config=_BIND, script=_SCRIPT)
def configure(world: World, config: dict[str, Any], script: _Script | None, context: Context) -> Steps:
    if any(slot.queue.bind.sink == config["sink"] for name, slot in world.slots.items() if name != world.current):
        raise UndefinedUseError("each queue needs sinks of its own")
    omitted = config.get("omit", ())
    command = spec.Configure(
        spec.Bind(config["sink"], config["dialogExpiryMs"], "inject" not in omitted), script_of(script)
    )
    yield perform(world.with_slot(world.slot._replace(omitted=omitted)), command, context)


@_method("detachLeg")
def detach_leg(world: World, context: Context) -> Steps:
    yield perform(world, spec.Detach(), context)


@_method("hold", entry=_ENTRY)
def hold(world: World, entry: Record, context: Context) -> Steps:
    seq, queue = entry["seq"], world.slot.queue
    assert isinstance(seq, int)
    if queue.find(seq) or seq in dict(queue.decisions):
        raise UndefinedUseError("that seq is held already, or its decision is not yet forgotten")
    command = spec.Hold(seq, str(entry["cause"]), entry.without("seq").without("cause"))
    for each in queues.with_each_cap(world, seq, context):
        yield perform(each, command, context)


@_method("rejudge", script=_SCRIPT)
def rejudge(world: World, script: _Script | None, context: Context) -> Steps:
    yield perform(world, spec.Rejudge(script_of(script)), context)


@_method("settle", seq=_SEQ, decision=one_of("approve", "deny", "cancel"), script=_SCRIPT)
def settle(world: World, seq: int, decision: str, script: _Script | None, context: Context) -> Steps:
    for first_stands in (False, True) if seq in world.slot.waiting else (False,):
        yield perform(world, spec.Settle(seq, decision, script_of(script), first_stands), context)


@_method("reconcile", present=list_of(_SEQ))
def reconcile(world: World, present: tuple[int, ...], context: Context) -> Steps:
    yield perform(world, spec.Reconcile(frozenset(present)), context)


@_method("forgetDecisions", seqs=list_of(_SEQ), kind=optional(one_of("array", "set", "iterator")))
def forget_decisions(world: World, seqs: tuple[int, ...], kind: str | None, context: Context) -> Steps:
    yield perform(world, spec.Forget(frozenset(seqs)), context)


@_method("shutdown")
def shutdown(world: World, context: Context) -> Steps:
    step = perform(world, spec.Shutdown(), context)
    yield step._replace(state=step.state.with_slot(step.state.slot._replace(shut=True)))


@_method("configured")
def configured(world: World, context: Context) -> Steps:
    yield Step(world, quiet(boolean(bool(world.slot.queue.bind.sink))), t.CONFIGURED)


@_method("size")
def size(world: World, context: Context) -> Steps:
    yield Step(world, quiet(len(world.slot.queue.entries)), t.LISTS)


@_method("list")
def list_entries(world: World, context: Context) -> Steps:
    """In any order, and with further keys."""
    entries: tuple[Value, ...] = tuple(map(effects.listed, world.slot.queue.entries))
    said = effects.result_of(context.seen)
    if isinstance(said, tuple) and len(said) == len(entries) and set(map(effects.declared_part, said)) == set(entries):
        entries = said
    yield Step(world, quiet(entries), t.LISTS, (t.VERBATIM,))


@_method("decisions")
def decisions(world: World, context: Context) -> Steps:
    yield queues.remembered(world, context)


@operations.add(ms=whole(1), reach="script")
def advance(world: World, ms: int, context: Context) -> Successor[World]:
    world, heard = world._replace(now=world.now + ms), list(map(effects.heard, effects.effects_of(context.seen)))
    moves = {}
    for name, slot in world.slots.items():
        chosen = tuple(each.seq for each in heard if each.sink == slot.queue.bind.sink and isinstance(each.seq, int))
        moves[name] = spec.step(context.reading, slot.queue, spec.Tick(chosen), world.now)
    return queues.heard_as(world, moves, t.DEADLINE_FIRES, context)


# Making and finding queues.


def _new(cap: int | None) -> Slot:
    return Slot(spec.Queue(cap or UNBOUNDED, UNBOUNDED), has_default_cap=cap is None)


def _found(world: World, name: Name, slot: Slot, clause: Clause, context: Context) -> Successor[World]:
    found = Record(configured=boolean(bool(slot.queue.bind.sink)), size=len(slot.queue.entries))
    if isinstance(name, int) or context.capabilities.has("peerHeldQueueKey"):
        found["hasItsKey"] = TRUE
    return Step(World(world.now, world.slots.put(name, slot), name), quiet(found), clause, (t.KEYED,))


@operations.add(key=WORD, opts=options(cap=_CAP), reach="script")
def create_peer_held_queue(world: World, key: str, opts: dict[str, int] | None, context: Context) -> Successor[World]:
    return _found(world, len(world.slots), _new((opts or {}).get("cap")), t.KEYED, context)


@operations.add(
    scope=WORD,
    session=WORD,
    opts=options(cap=_CAP, box=WORD, clock=one_of("other")),
    reach="script",
    needs="peerHeldQueueFor",
)
def peer_held_queue_for(
    world: World, scope: str, session: str, opts: dict[str, Any] | None, context: Context
) -> Successor[World]:
    opts = opts or {}
    name = scope, session, opts.get("box")
    slot = world.slots.get(name)
    if slot is None and ("clock" in opts or opts.get("box") == session):
        raise UndefinedUseError("a new queue needs the trace's clock, and a box that is not the session's own")
    if slot and opts.get("cap", slot.queue.cap) != slot.queue.cap:
        raise UndefinedUseError("the contract does not say whether a later cap counts")
    return _found(world, name, slot or _new(opts.get("cap")), t.ONE_QUEUE, context)


@operations.add(scope=WORD, session=WORD, box=optional(WORD), reach="script", needs="peerHeldQueueIfAny")
def peer_held_queue_if_any(
    world: World, scope: str, session: str, box: str | None, context: Context
) -> Successor[World]:
    slot = world.slots.get((scope, session, box))
    return _found(world, (scope, session, box), slot, t.IF_ANY, context) if slot else Step(world, quiet(), t.IF_ANY)


@operations.add(first=_NAMES, second=_NAMES, reach="script", needs="peerHeldQueueKey")
def peer_held_queue_key(world: World, first: tuple[str, ...], second: tuple[str, ...]) -> Successor[World]:
    if any(names[2:] == names[1:2] for names in (first, second)):
        raise UndefinedUseError("box names another box than the session's own")
    return Step(world, quiet("same" if first == second else "different"), t.KEYED)


@operations.add(reach="script", needs="resetPeerHeldQueuesForTests")
def reset_peer_held_queues_for_tests(world: World) -> Successor[World]:
    if any(isinstance(name, int) for name in world.slots):
        raise UndefinedUseError("the reset is for a trace whose queues all come from the registry")
    return Step(World(world.now), quiet(), t.RESETS)


@operations.add(reach="script", needs="realPeerClock")
def real_peer_clock(world: World) -> Successor[World]:
    return Step(world, quiet(Record(nowIsWallTime=TRUE, timerRan=TRUE, clearedTimerRan=FALSE)), t.REAL_CLOCK)


@operations.add(
    WAIT,
    ms=whole(20, 60_000),
    until=record(expiryIn=one_of("createPeerHeldQueue", "peerHeldQueueFor"), cap=optional(_CAP), box=optional(WORD)),
    reach="script",
)
def wait(world: World, ms: int, until: Record) -> Successor[World]:
    """The driver makes a separate queue with no clock and an expiry of `ms`, and waits for one entry to expire."""
    return Step(world, quiet("the entry expired at its deadline"), t.DEFAULT_CLOCK)
