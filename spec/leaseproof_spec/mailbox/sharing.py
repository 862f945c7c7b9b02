"""A mailbox history, box by box. Boxes share nothing but a clock, and `reap` is atomic for each box alone."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any

from leaseproof_spec.calls import WAIT, Operation
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.ways import ON_BOX, World
from leaseproof_spec.model import Model, Part, UnfitTraceError
from leaseproof_spec.terms import Reading
from leaseproof_spec.values import Record


def by_box(model: Model[World], history: Sequence[Operation]) -> Iterator[Part]:
    by_key: dict[Any, list[Operation]] = defaultdict(list)
    for op in history:
        names = 2 if op.call.op in ON_BOX else 1 if op.call.op == "reap" else 0
        by_key[op.call.args[:names]].append(op)
    if any(op.call.op == WAIT for op in history):
        raise UnfitTraceError("a history has times, and no wait")

    horizon = _horizon(history)
    boxes = [key for key in by_key if len(key) == 2]
    filled = Counter(key[0] for key in boxes if any(op.call.op == "append" for op in by_key[key]))
    for key in (*boxes, *(key for key in by_key if len(key) == 1 and not filled[key[0]]), *[()] * (not boxes)):
        own = by_key[key] if len(key) == 2 else []
        has_mail = len(key) == 1 or any(op.call.op == "append" for op in own)
        reaps = [_share(op, filled[key[0]]) for op in by_key.get(key[:1], ())] if key and has_mail else []
        operations = sorted([*own, *reaps, *by_key.get((), ())], key=lambda op: op.start)
        yield Part(operations, partial(_successors, model, horizon, own))


def _share(reap: Operation, boxes: int) -> Operation:
    """What a reap's count says about one box. Between none and all, it says nothing."""
    if type(reap.outcome) is not int or not 0 < reap.outcome <= boxes:
        return reap
    return reap._replace(outcome=1) if reap.outcome == boxes else reap.forgotten()


def _horizon(history: Sequence[Operation]) -> Callable[[float], int]:
    """The greatest `now` that any call begun by a given moment carries."""
    nows = [op.call.argument({"claimLease": 4, "reap": 1}.get(op.call.op, 9)) for op in history]
    starts, greatest = [op.start for op in history], list(accumulate((now or -1 for now in nows), max, initial=-1))
    return lambda moment: int(greatest[bisect_right(starts, moment)])


def _successors(
    model: Model[World],
    horizon: Callable[[float], int],
    own: Sequence[Operation],
    reading: Reading,
    world: World,
    op: Operation,
) -> Iterable[World]:
    seen = World(world.store, world.clocks._replace(latest=horizon(op.end), recent=-1))
    if op.is_unknown and op.call.op == "append":
        after = _after_unknown_append(model, own, reading, seen, op)
    else:
        after = model.successors(reading, seen, op)
    return [World(each.store, each.clocks._replace(latest=-1, recent=-1, span=(0, 0))) for each in after]


def _after_unknown_append(
    model: Model[World], own: Sequence[Operation], reading: Reading, world: World, op: Operation
) -> Iterable[World]:
    """Where seqs may skip, it got the next, one that a later call shows, or a seq alone with nothing stored."""
    after = list(model.successors(reading, world, op))
    if reading[spec.NUMBERING] == "contiguous":
        return after
    address, box = op.call.args[:2], world.box(op.call.args[:2])
    seqs = {other.call.args[3] + 1 for other in own if other.call.op == "ack"}
    for other in own:
        messages = other.outcome.get("messages") if isinstance(other.outcome, Record) else ()
        for message in messages if isinstance(messages, tuple) else ():
            if isinstance(message, Record) and message.get("content") == op.call.args[2]["content"]:
                seqs.add(message.get("seq"))
    for seq in seqs:
        after += model.successors(reading, world, op._replace(outcome=seq))
    return [*after, World(world.store.put(address, box._replace(high=box.high or 1)), world.clocks)]
