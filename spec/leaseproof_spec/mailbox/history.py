"""A mailbox history, box by box. Boxes share nothing but a clock, and `reap` is atomic for each box alone."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from leaseproof_spec.core.calls import WAIT, Invocation
from leaseproof_spec.core.contract import After, Part, UnfitTraceError
from leaseproof_spec.core.terms import Reading
from leaseproof_spec.core.values import Record
from leaseproof_spec.mailbox import spec
from leaseproof_spec.mailbox.wire import World, address_of, now_of


def by_box(history: Sequence[Invocation], after: After[World]) -> Iterator[Part[World]]:
    by_key: dict[tuple[str, ...], list[Invocation]] = defaultdict(list)
    for op in history:
        scope = op.call.args[:1] if op.call.op == "reap" else ()
        by_key[address_of(op.call) or scope].append(op)
    if any(op.call.op == WAIT for op in history):
        raise UnfitTraceError("a history has times, and no wait")

    horizon = _horizon(history)
    boxes = [key for key in by_key if len(key) == 2]
    filled = Counter(key[0] for key in boxes if any(op.call.op == "append" for op in by_key[key]))
    empty_scopes = [key for key in by_key if len(key) == 1 and not filled[key[0]]]
    for key in (*boxes, *empty_scopes) if boxes else (*empty_scopes, ()):
        own = by_key[key] if len(key) == 2 else []
        has_mail = len(key) == 1 or any(op.call.op == "append" for op in own)
        reaps = [_share(op, filled[key[0]]) for op in by_key.get(key[:1], ())] if key and has_mail else []
        operations = sorted([*own, *reaps, *by_key.get((), ())], key=lambda op: op.start)
        yield Part(operations, partial(_successors, after, horizon, own))


def _share(reap: Invocation, boxes: int) -> Invocation:
    """What a reap's count says about one box. Between none and all, it says nothing."""
    if type(reap.outcome) is not int or not 0 < reap.outcome <= boxes:
        return reap
    return reap._replace(outcome=1) if reap.outcome == boxes else reap.forgotten()


def _horizon(history: Sequence[Invocation]) -> Callable[[float], int]:
    """The greatest `now` that any call begun by a given moment carries."""
    nows = [now_of(op.call) for op in history]
    starts, greatest = [op.start for op in history], list(accumulate((now or -1 for now in nows), max, initial=-1))
    return lambda moment: int(greatest[bisect_right(starts, moment)])


def _successors(
    after: After[World],
    horizon: Callable[[float], int],
    own: Sequence[Invocation],
    reading: Reading,
    world: World,
    op: Invocation,
) -> Iterable[World]:
    seen = World(world.store, world.clocks._replace(latest=horizon(op.end), recent=-1))
    if op.is_unknown and op.call.op == "append":
        worlds = _after_unknown_append(after, own, reading, seen, op)
    else:
        worlds = after(reading, seen, op)
    return [World(each.store, each.clocks._replace(latest=-1, recent=-1)) for each in worlds]


def _after_unknown_append(
    after: After[World], own: Sequence[Invocation], reading: Reading, world: World, op: Invocation
) -> Iterable[World]:
    """Where seqs may skip, it got the next, one that a later call shows, or a seq alone with nothing stored."""
    worlds = list(after(reading, world, op))
    if reading[spec.NUMBERING] == "contiguous":
        return worlds
    address, box = op.call.args[:2], world.box(op.call.args[:2])
    seqs = {other.call.args[3] + 1 for other in own if other.call.op == "ack"}
    for other in own:
        messages = other.outcome.get("messages") if isinstance(other.outcome, Record) else ()
        for message in messages if isinstance(messages, tuple) else ():
            if isinstance(message, Record) and message.get("content") == op.call.args[2]["content"]:
                seqs.add(message.get("seq"))
    for seq in seqs:
        worlds += after(reading, world, op._replace(outcome=seq))
    return [*worlds, World(world.store.put(address, box._replace(high=box.high or 1)), world.clocks)]
