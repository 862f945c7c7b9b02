"""From a call on the wire to the spec's commands and back, for any number of queues on one clock."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

from leaseproof_spec.calls import Call, Outcome
from leaseproof_spec.holds import effects, spec
from leaseproof_spec.holds import terms as t
from leaseproof_spec.holds.effects import Span
from leaseproof_spec.model import UndefinedUseError, Way
from leaseproof_spec.terms import Clause, Reading, Step
from leaseproof_spec.values import FALSE, TRUE, Frozen, Record, Value, boolean

UNBOUNDED = 2**53
LEAST_MEMORY = 8
"""What a queue must remember if it does not export its bound."""


class Slot(NamedTuple):
    """A queue, and what is needed to judge its free choices. It forgets nothing until `decisions` shows what went."""

    queue: spec.Queue
    omitted: tuple[str, ...] = ()
    shut: bool = False
    has_default_cap: bool = False
    largest: int = 0
    spilled: int = 0
    """How many decisions it may have forgotten."""
    waiting: tuple[int, ...] = ()
    """The released seqs, in the order of their release."""


class World(NamedTuple):
    now: int = 0
    slots: Frozen[Any, Slot] = Frozen()
    """By number if made directly, and by (scope, session, box) if registered."""
    current: Any = None

    @property
    def slot(self) -> Slot:
        if self.current not in self.slots:
            raise UndefinedUseError("there is no queue yet")
        return self.slots[self.current]


def script_of(call: Call) -> spec.Script:
    given = call.argument({"rejudge": 0, "configure": 1, "settle": 2}[call.op]) or {}
    verdicts = tuple((each["seq"], each["judge"]) for each in given.get("bySeq", ()))
    return spec.Script(given.get("judge"), verdicts, given.get("injectThrows", ()), given.get("deferAfter"))


def quiet(result: Value = None) -> Record:
    return Record(result=result, effects=())


def _result(seen: Outcome) -> Value:
    return seen.get("result") if isinstance(seen, Record) else None


def injected(seen: Outcome) -> tuple[Any, ...]:
    calls = [effects.heard(effect) for effect in effects.effects_of(seen) if effect.get("call") == "inject"]
    return tuple(each.seq for each in calls if each.args != ("deferred",))


def _is_in_order(slot: Slot, move: spec.Move) -> bool:
    """Waiting entries may go before the newly accepted or after. Each lot may go by arrival, by seq or by release."""
    sent = [effect.entry for effect in move.outcome.effects if effect.call == "inject"]
    arrival = {entry.seq: position for position, entry in enumerate(slot.queue.entries)}
    turn = {seq: position for position, seq in enumerate(slot.waiting)}
    return not any(
        bool(first.released) == bool(second.released)
        and first.seq > second.seq
        and arrival[first.seq] > arrival[second.seq]
        and turn.get(first.seq, 0) >= turn.get(second.seq, 0)
        for first, second in combinations(sent[:200], 2)
    )


class Ways:
    def __init__(self, memory: int | None, *, has_keys: bool) -> None:
        self._memory = memory
        self._has_keys = has_keys

    def __call__(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        yield from self._ways(reading, world, call, seen)
        heard = effects.effects_of(seen)
        if not heard or call.op == "advance" or world.current not in world.slots:
            return
        entries = world.slot.queue.entries
        overdue = [entry.seq for entry in entries if entry.deadline is not None and entry.deadline <= world.now]
        if overdue and reading[t.OVERDUE] == "expires-at-next-call":
            assert isinstance(seen, Record)
            first = seen.put("effects", tuple(each for each in heard if effects.heard(each).seq in overdue))
            rest = seen.put("effects", tuple(each for each in heard if effects.heard(each).seq not in overdue))
            tick = spec.step(reading, world.slot.queue, spec.Tick(tuple(overdue)), world.now)
            swept = self._way(reading, world, {world.current: tick}, tick.clause, first)
            if swept.outcome == first:
                ways = self._ways(reading, swept.state, call, rest)
                yield from (way._replace(outcome=seen) for way in ways if way.outcome == rest)

    def _ways(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[Way[World]]:
        if call.op == "advance":
            world = world._replace(now=world.now + call.args[0])
            heard = list(map(effects.heard, effects.effects_of(seen)))
            ticks = {
                name: spec.Tick(tuple(h.seq for h in heard if h.sink == slot.queue.bind.sink))  # type: ignore[misc]
                for name, slot in world.slots.items()
            }
            moves = {n: spec.step(reading, world.slots[n].queue, tick, world.now) for n, tick in ticks.items()}
            yield self._way(reading, world, moves, t.DEADLINE_FIRES, seen)
        elif call.op in ("configured", "list", "size", "decisions"):
            yield self._look(world, call.op, seen)
        elif "Peer" in call.op or call.op.startswith("peer"):
            yield self._export(world, call)
        else:
            for before, move in self._moves(reading, world, call, seen):
                yield self._way(reading, before, {world.current: move}, move.clause, seen)

    def _moves(self, reading: Reading, world: World, call: Call, seen: Outcome) -> Iterator[tuple[World, spec.Move]]:
        slot, queue = world.slot, world.slot.queue
        if slot.shut or not (queue.bind.sink or call.op == "configure"):
            raise UndefinedUseError("a queue is used only between configure and shutdown")
        command: spec.Command
        match call.op:
            case "configure":
                given = call.argument(0)
                if any(s.queue.bind.sink == given["sink"] for n, s in world.slots.items() if n != world.current):
                    raise UndefinedUseError("each queue needs sinks of its own")
                slot = slot._replace(omitted=given.get("omit", ()))
                bind = spec.Bind(given["sink"], given["dialogExpiryMs"], "inject" not in slot.omitted)
                command = spec.Configure(bind, script_of(call))
            case "hold":
                entry = call.argument(0)
                if queue.find(entry["seq"]) or entry["seq"] in dict(queue.decisions):
                    raise UndefinedUseError("that seq is held already, or its decision is not yet forgotten")
                others = any(effects.heard(effect).seq != entry["seq"] for effect in effects.effects_of(seen))
                if queue.cap == UNBOUNDED and others and len(queue.entries) == slot.largest > 0:
                    queue = queue._replace(cap=slot.largest)  # the default cap is the backend's choice
                command = spec.Hold(entry["seq"], entry["cause"], entry.without("seq").without("cause"))
            case "rejudge":
                command = spec.Rejudge(script_of(call))
            case "settle":
                command = spec.Settle(call.args[0], call.args[1], script_of(call))
            case "reconcile":
                command = spec.Reconcile(frozenset(call.args[0]))
            case "forgetDecisions":
                command = spec.Forget(frozenset(call.args[0]))
            case "shutdown":
                slot, command = slot._replace(shut=True), spec.Shutdown()
            case _:
                command = spec.Detach()

        world = world._replace(slots=world.slots.put(world.current, slot))
        if isinstance(command, spec.Rejudge | spec.Configure) and (first := injected(seen)):
            reordered = spec.step(reading, queue, command._replace(first=first), world.now)
            if _is_in_order(slot, reordered):
                yield world, reordered
                return
        yield world, spec.step(reading, queue, command, world.now)
        if isinstance(command, spec.Settle) and command.seq in slot.waiting:
            yield world, spec.step(reading, queue, command._replace(first_stands=True), world.now)

    def _way(
        self, reading: Reading, world: World, moves: dict[Any, spec.Move], why: Clause, seen: Outcome
    ) -> Way[World]:
        slots, expected, also = Frozen(world.slots), [], set[Clause]()
        spans: dict[Value, Span] = {}
        result: Value = None
        for name, (queue, outcome, _, clauses) in moves.items():
            slot = world.slots[name]
            slots[name] = self._after(slot, queue)
            spans[queue.bind.sink] = Span(len(slot.queue.entries), len(queue.entries))
            expected += effects.on_the_wire(queue.bind.sink, slot.omitted, outcome.effects)
            also.update(clauses)
            result = Record(outcome.result._asdict()) if isinstance(outcome.result, spec.Counts) else outcome.result
        got, said = effects.effects_of(seen), _result(seen)
        if isinstance(result, Record) and isinstance(said, Record):
            said = Record({key: said.get(key) for key in result})
        fits = (
            isinstance(seen, Record)
            and (result is None or said == result)
            and effects.unmatched(expected, got, spans) == ([], [])
            and not effects.miscounted(reading, got, spans)
        )
        allowed = seen if fits else Record(result=result, effects=tuple(expected))
        return Step(world._replace(slots=slots), allowed, why, tuple(also))

    def _least_memory(self, slot: Slot) -> int:
        return max(self._memory or LEAST_MEMORY, slot.largest if slot.has_default_cap else 0)

    def _after(self, slot: Slot, queue: spec.Queue) -> Slot:
        over = len(queue.decisions) - max(len(slot.queue.decisions), self._least_memory(slot))
        released = [entry.seq for entry in queue.entries if entry.released]
        waiting = tuple(dict.fromkeys([*filter(set(released).__contains__, slot.waiting), *released]))
        largest = max(slot.largest, len(queue.entries))
        return slot._replace(queue=queue, largest=largest, spilled=slot.spilled + max(over, 0), waiting=waiting)

    def _look(self, world: World, op: str, seen: Outcome) -> Way[World]:
        slot, queue, said = world.slot, world.slot.queue, _result(seen)
        if op == "configured":
            return Step(world, quiet(boolean(bool(queue.bind.sink))), t.CONFIGURED)
        if op == "size":
            return Step(world, quiet(len(queue.entries)), t.LISTS)
        if op == "list":
            entries: tuple[Value, ...] = tuple(map(effects.listed, queue.entries))
            if isinstance(said, tuple) and len(said) == len(entries):
                entries = said if set(map(effects.declared_part, said)) == set(entries) else entries
            return Step(world, quiet(entries), t.LISTS, (t.VERBATIM,))
        most = self._least_memory(slot) if self._memory else UNBOUNDED
        kept: Any = queue.decisions[-most:]
        if isinstance(said, tuple) and len(set(said)) == len(said) and set(said) <= set(queue.decisions):
            kept = said if len(queue.decisions) - slot.spilled <= len(said) <= most else kept
        remembered = set(kept)
        queue = queue._replace(decisions=tuple([each for each in queue.decisions if each in remembered]))
        world = world._replace(slots=world.slots.put(world.current, slot._replace(queue=queue, spilled=0)))
        also = [t.BOUNDED] if slot.spilled else []
        if slot.has_default_cap and len(kept) >= slot.largest > 1:
            also.append(t.ROOM)
        return Step(world, quiet(kept), t.DECIDES, tuple(also))

    def _export(self, world: World, call: Call) -> Way[World]:
        match call.op:
            case "realPeerClock":
                return Step(
                    world, quiet(Record(nowIsWallTime=TRUE, timerRan=TRUE, clearedTimerRan=FALSE)), t.REAL_CLOCK
                )
            case "peerHeldQueueKey":
                if any(names[2:] == names[1:2] for names in call.args):
                    raise UndefinedUseError("box names another box than the session's own")
                return Step(world, quiet("same" if call.args[0] == call.args[1] else "different"), t.KEYED)
            case "resetPeerHeldQueuesForTests":
                if any(isinstance(name, int) for name in world.slots):
                    raise UndefinedUseError("the reset is for a trace whose queues all come from the registry")
                return Step(World(world.now), quiet(), t.RESETS)
        direct = call.op == "createPeerHeldQueue"
        options: Any = (call.argument(1 if direct else 2) or {}) if call.op != "peerHeldQueueIfAny" else None
        box = call.argument(2) if options is None else options.get("box")
        name = len(world.slots) if direct else (*call.args[:2], box)
        slot, why = world.slots.get(name), t.KEYED if direct else t.IF_ANY if options is None else t.ONE_QUEUE
        if slot is None and options is None:
            return Step(world, quiet(), why)
        if slot is None:
            if "clock" in options or (not direct and box == call.args[1]):
                raise UndefinedUseError("a new queue needs the trace's clock, and a box that is not the session's own")
            slot = Slot(spec.Queue(options.get("cap", UNBOUNDED), UNBOUNDED), has_default_cap="cap" not in options)
        elif options and options.get("cap", slot.queue.cap) != slot.queue.cap:
            raise UndefinedUseError("the contract does not say whether a later cap counts")
        found = Record(configured=boolean(bool(slot.queue.bind.sink)), size=len(slot.queue.entries))
        if direct or self._has_keys:
            found["hasItsKey"] = TRUE
        return Step(World(world.now, world.slots.put(name, slot), name), quiet(found), why, (t.KEYED,))
