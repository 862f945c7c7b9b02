"""Summarises the held queue's state before a call, so that coverage can tell one situation from another."""

from collections.abc import Hashable

from leaseproof_fuzz.coverage import Abstraction, few, near
from leaseproof_spec.core.calls import Call
from leaseproof_spec.holds.choices import World


def abstraction(world: World, call: Call) -> Abstraction:
    if world.current not in world.slots:
        return Abstraction(None, None)
    queue = world.slot.queue
    deadlines = [entry.deadline for entry in queue.entries if entry.deadline is not None]
    boundaries: list[Hashable] = [("queues", few(len(world.slots))), ("decisions", few(len(queue.decisions)))]
    if call.op == "advance":
        for deadline in deadlines:
            boundaries += near("now and a deadline", world.now + call.args[0], deadline)
    elif call.op == "hold":
        boundaries += near("size and cap", len(queue.entries) + 1, queue.cap)
        if any(entry.seq > call.args[0]["seq"] for entry in queue.entries):
            boundaries.append(("out of seq order",))
    elif call.op == "settle" and (entry := queue.find(call.args[0])):
        boundaries += [(call.args[1], entry.released, entry.deadline is None)]
    waiting = any(entry.released for entry in queue.entries)
    return Abstraction(world.current, (few(len(queue.entries)), bool(deadlines), waiting, queue.bind.live), boundaries)
