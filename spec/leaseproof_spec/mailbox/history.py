"""A mailbox history, box by box. Boxes share nothing but a clock, and `reap` is atomic for each box alone."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import Any

from leaseproof_spec.core.calls import WAIT, Invocation
from leaseproof_spec.core.contract import After, Part, Premises, UnfitTraceError
from leaseproof_spec.core.terms import Reading
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, Record, Value
from leaseproof_spec.mailbox import midlife, spec
from leaseproof_spec.mailbox.clocks import Clocks
from leaseproof_spec.mailbox.wire import World, address_of, claimed, now_of


def by_box(history: Sequence[Invocation], after: After[World], premises: Premises) -> Iterator[Part[Any]]:
    by_key: dict[tuple[str, ...], list[Invocation]] = defaultdict(list)
    for op in history:
        scope = op.call.args[:1] if op.call.op == "reap" else ()
        by_key[address_of(op.call) or scope].append(op)
    common = by_key.get((), [])
    if any(op.call.op == WAIT for op in common):
        raise UnfitTraceError("a history has times, and no wait")

    horizon, filled, is_midlife = _horizon(history), _filled(history), premises.is_midlife
    any_starts = () if premises.is_changed else (midlife.ANY_MAIL, midlife.ANY_BOX)
    boxes = [(key[0], key[1]) for key in by_key if len(key) == 2]
    for address in boxes:
        own, scope_name = by_key[address], address[0]
        has_mail = is_midlife or any(op.call.op == "append" for op in own)
        reaps = [_share(op, filled[scope_name], is_midlife) for op in by_key.get(address[:1], ()) if has_mail]
        step = partial(midlife.after, _Box(after, horizon, own, premises).after, address)
        operations = sorted([*own, *reaps, *common], key=lambda op: op.start)
        yield Part[Any](operations, step, midlife.ANY_BOX if is_midlife else World(), any_starts)
    lone = [by_key[key] for key in by_key if len(key) == 1 and not filled[key[0]]]
    for reaps in lone if boxes else [*lone, []]:
        operations = sorted([*(_share(op, 0, is_midlife) for op in reaps), *common], key=lambda op: op.start)
        yield Part(operations, _Box(after, horizon, [], premises).after, World())


def unchecked(history: Sequence[Invocation], is_midlife: bool) -> dict[str, tuple[int, str]]:
    filled = _filled(history)
    reaps = [op for op in history if op.call.op == "reap" and not op.is_unknown]
    counts = sum(_share(op, filled[op.call.args[0]], is_midlife).is_unknown for op in reaps)
    why = "a scope may have boxes that the log never names" if is_midlife else "each box is judged alone"
    found = {"counts from reap": (counts, why)}
    if is_midlife:
        why = "until a box is claimed or dropped, its lease and its older mail are unknown"
        found["answers that depend on the start"] = midlife.count_unjudged(history), why
    return found


def _filled(history: Sequence[Invocation]) -> Counter[str]:
    """For each scope, how many of its boxes ever get mail."""
    return Counter(scope for scope, _ in {op.call.args[:2] for op in history if op.call.op == "append"})


def _share(reap: Invocation, boxes: int, is_midlife: bool) -> Invocation:
    """What a reap's count says about one box. Between none and all, it says nothing."""
    if type(reap.outcome) is not int or reap.outcome <= 0:
        return reap
    if is_midlife or reap.outcome < boxes:
        return reap.forgotten()
    return reap._replace(outcome=1) if reap.outcome == boxes else reap


def _horizon(history: Sequence[Invocation]) -> Callable[[float], int]:
    """The greatest `now` that any call begun by a given moment carries."""
    greatest = list(accumulate((now_of(op.call) or -1 for op in history), max, initial=-1))
    starts = [op.start for op in history]
    return lambda moment: greatest[bisect_right(starts, moment)]


class _Box:
    def __init__(
        self, after: After[World], horizon: Callable[[float], int], own: Sequence[Invocation], premises: Premises
    ) -> None:
        self._after, self._horizon, self._own, self._premises = after, horizon, own, premises

    def after(self, reading: Reading, world: World, op: Invocation) -> list[World]:
        seen = _at(world, self._horizon(op.end))
        step = self._after_unknown_append if op.call.op == "append" and op.is_unknown else self._after
        return [_at(each, -1) for each in step(reading, seen, op)]

    def _after_unknown_append(self, reading: Reading, world: World, op: Invocation) -> Iterable[World]:
        """Where seqs may skip, it got the next, one that a later call shows, or a seq alone with nothing stored.

        Such calls could come in any order at any time, so what the rest of the history rules out is not tried.
        """
        address, content = op.call.args[:2], op.call.args[2]["content"]
        box, shown = world.box(address), self._claimed.get(content, set())
        taken = self._appended[bisect_right(self._appended, min(box.high, MAX_SAFE_INTEGER))]
        worlds = list(self._after(reading, world, op))
        if reading[spec.NUMBERING] == "rising":
            past_acks = self._past_acks[bisect_right(self._past_acks, box.high) : bisect_right(self._past_acks, taken)]
            for seq in {*past_acks, *shown}:
                worlds += self._after(reading, world, op._replace(outcome=seq))
            worlds.append(World(world.store.put(address, box._replace(high=box.high or 1)), world.clocks))
        # A call with an end may be one that shrinking has forgotten, and whose own seq is the one that is taken.
        if op.end < math.inf or self._premises.is_changed:
            return worlds
        is_shown = bool(shown) and self._sent[content] == 1 and not self._premises.is_midlife
        return [each for each in worlds if (high := each.box(address).high) < taken and (high in shown or not is_shown)]

    @cached_property
    def _sent(self) -> Counter[Value]:
        return Counter(op.call.args[2]["content"] for op in self._own if op.call.op == "append")

    @cached_property
    def _appended(self) -> list[int]:
        """Unless the numbering restarts, a seq that was given lies below the next of these."""
        restarts = self._premises.is_changed or any(op.call.op == "drop" for op in self._own)
        seqs = [op.outcome for op in self._own if op.call.op == "append" and type(op.outcome) is int and not restarts]
        return sorted([*seqs, MAX_SAFE_INTEGER + 1])

    @cached_property
    def _past_acks(self) -> list[int]:
        return sorted({op.call.args[3] + 1 for op in self._own if op.call.op == "ack"})

    @cached_property
    def _claimed(self) -> dict[Value, set[Value]]:
        """The seqs under which each content was handed out."""
        seqs: dict[Value, set[Value]] = defaultdict(set)
        for op in self._own:
            for message in claimed(op.outcome) if isinstance(op.outcome, Record) else ():
                seqs[message.get("content")].add(message.get("seq"))
        return seqs


def _at(world: World, latest: int) -> World:
    clocks = world.clocks
    return World(world.store, Clocks(latest, -1, clocks.due, clocks.undated, clocks.waited))
