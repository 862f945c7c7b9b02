"""Any number of queues on one clock, and what each may choose: its default cap, and the decisions that it forgets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

from leaseproof_spec.core.contract import Context, Successor, UndefinedUseError
from leaseproof_spec.core.terms import Clause, Step
from leaseproof_spec.core.values import Frozen, Record, Value
from leaseproof_spec.holds import effects, spec
from leaseproof_spec.holds import terms as t

MEMORY = "PEER_HELD_DECISION_MEMORY"
UNBOUNDED = 2**53
LEAST_MEMORY = 8
"""What a queue must remember if it does not export its bound."""

Name: TypeAlias = int | tuple[str, str, str | None]
"""A number if the queue was made directly, and (scope, session, box) if it is registered."""


class Slot(NamedTuple):
    """A queue, and what is needed to judge its free choices. It forgets nothing until `decisions` shows what went."""

    queue: spec.Queue
    has_default_cap: bool = False
    omitted: tuple[str, ...] = ()
    shut: bool = False
    largest: int = 0
    spilled: int = 0
    """How many decisions it may have forgotten."""
    waiting: tuple[int, ...] = ()
    """The released seqs, in the order of their release."""

    def least_memory(self, context: Context) -> int:
        exported = context.capabilities.get(MEMORY)
        return max(exported if isinstance(exported, int) else LEAST_MEMORY, self.largest if self.has_default_cap else 0)

    def moved_to(self, queue: spec.Queue, context: Context) -> Slot:
        over = len(queue.decisions) - max(len(self.queue.decisions), self.least_memory(context))
        released = [entry.seq for entry in queue.entries if entry.released]
        waiting = tuple(dict.fromkeys([*filter(set(released).__contains__, self.waiting), *released]))
        largest = max(self.largest, len(queue.entries))
        return self._replace(queue=queue, largest=largest, spilled=self.spilled + max(over, 0), waiting=waiting)


class World(NamedTuple):
    now: int = 0
    slots: Frozen[Name, Slot] = Frozen()
    current: Name = -1

    @property
    def slot(self) -> Slot:
        if self.current not in self.slots:
            raise UndefinedUseError("there is no queue yet")
        return self.slots[self.current]

    def with_slot(self, slot: Slot) -> World:
        return self._replace(slots=self.slots.put(self.current, slot))


Steps: TypeAlias = Iterator[Successor[World]]


def quiet(result: Value = None) -> Record:
    return Record(result=result, effects=())


def heard_as(world: World, moves: Mapping[Name, spec.Move], clause: Clause, context: Context) -> Successor[World]:
    """The moves of some queues as one step. Its outcome is the one seen, if that differs only in what is free."""
    slots, expected, also = Frozen(world.slots), list[Record](), set[Clause]()
    sizes: dict[Value, effects.Sizes] = {}
    result: Value = None
    for name, (queue, outcome, _, clauses) in moves.items():
        slot = world.slots[name]
        slots[name] = slot.moved_to(queue, context)
        sizes[queue.bind.sink] = effects.Sizes(len(slot.queue.entries), len(queue.entries))
        expected += effects.on_the_wire(queue.bind.sink, slot.omitted, outcome.effects)
        also.update(clauses)
        result = Record(outcome.result._asdict()) if isinstance(outcome.result, spec.Counts) else outcome.result
    wanted = Record(result=result, effects=tuple(expected))
    fits = effects.fits(context.reading, wanted, context.seen, sizes)
    return Step(world._replace(slots=slots), context.seen if fits else wanted, clause, tuple(also))


def perform(world: World, command: spec.Command, context: Context) -> Successor[World]:
    """On the queue that was last made or found."""
    slot = world.slot
    if slot.shut or not (slot.queue.bind.sink or isinstance(command, spec.Configure)):
        raise UndefinedUseError("a queue is used only between configure and shutdown")
    move = spec.step(context.reading, slot.queue, command, world.now)
    if isinstance(command, spec.Rejudge | spec.Configure) and (first := effects.injected(context.seen)):
        reordered = spec.step(context.reading, slot.queue, command._replace(first=first), world.now)
        injected = [effect.entry for effect in reordered.outcome.effects if effect.call == "inject"]
        if spec.is_in_order(slot.queue, slot.waiting, injected):
            move = reordered
    return heard_as(world, {world.current: move}, move.clause, context)


def with_each_cap(world: World, seq: int, context: Context) -> list[World]:
    """The default cap is the backend's choice. Any size that the queue has just grown to may be it."""
    slot = world.slot
    if context.seen is None or slot.queue.cap != UNBOUNDED or not len(slot.queue.entries) == slot.largest > 0:
        return [world]
    full = world.with_slot(slot._replace(queue=slot.queue._replace(cap=slot.largest)))
    evicts = any(effects.heard(effect).seq != seq for effect in effects.effects_of(context.seen))
    return [full, world] if evicts else [world, full]


def remembered(world: World, context: Context) -> Successor[World]:
    """A full memory may forget any of its decisions."""
    slot, said = world.slot, effects.result_of(context.seen)
    decisions = slot.queue.decisions
    most = slot.least_memory(context) if MEMORY in context.capabilities else UNBOUNDED
    kept: tuple[Value, ...] = decisions[-most:]
    is_part = isinstance(said, tuple) and len(set(said)) == len(said) and set(said) <= set(decisions)
    if isinstance(said, tuple) and is_part and len(decisions) - slot.spilled <= len(said) <= most:
        kept = said
    also = [t.BOUNDED] if slot.spilled else []
    if slot.has_default_cap and len(kept) >= slot.largest > 1:
        also.append(t.ROOM)
    queue = slot.queue._replace(decisions=tuple(filter(set(kept).__contains__, decisions)))
    return Step(world.with_slot(slot._replace(queue=queue, spilled=0)), quiet(kept), t.DECIDES, tuple(also))
