"""A mailbox history, box by box. Boxes share nothing but a clock, and `reap` is atomic for each box alone."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

from leaseproof_spec.core.aspects import After, Part, Premises
from leaseproof_spec.core.calls import Invocation
from leaseproof_spec.core.terms import Reading
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, Record, Value
from leaseproof_spec.mailbox import midlife, spec
from leaseproof_spec.mailbox.choices import World
from leaseproof_spec.mailbox.clocks import UNKNOWN_TIME, Clocks
from leaseproof_spec.mailbox.history_clock import SharedClock
from leaseproof_spec.mailbox.messages import claimed
from leaseproof_spec.mailbox.spec import Address
from leaseproof_spec.mailbox.table import address_of

_READ_THE_CLOCK = ("ack", "releaseLease", "peekCount")
_COUNT_IS_OPEN = "its count may or may not include this box"
"""The note on a reap whose count is not checked."""


def by_box(history: Sequence[Invocation], after: After[World], premises: Premises) -> Iterator[Part[Any]]:
    by_key: dict[tuple[str, ...], list[Invocation]] = defaultdict(list)
    for op in history:
        scope = op.call.args[:1] if op.call.op == "reap" else ()
        by_key[address_of(op.call) or scope].append(op)
    common = by_key.get((), [])
    clock, filled, is_midlife = SharedClock(history), _filled(history), premises.is_midlife
    any_starts = () if premises.is_changed else (midlife.ANY_MAIL, midlife.ANY_BOX)
    boxes = [(key[0], key[1]) for key in by_key if len(key) == 2]
    for address in boxes:
        own, scope_name = by_key[address], address[0]
        has_mail = is_midlife or any(op.call.op == "append" for op in own)
        reaps = [_share(op, filled[scope_name], is_midlife) for op in by_key.get(address[:1], ()) if has_mail]
        step: After[Any] = partial(midlife.after, _Box(after, clock, address, own, premises).after, address)
        operations = sorted([*own, *reaps, *common], key=lambda op: op.start)
        if any(op.note == _COUNT_IS_OPEN for op in reaps):
            step = partial(_with_open_counts, step)
        yield Part[Any](operations, step, midlife.ANY_BOX if is_midlife else World(), any_starts)
    lone = [by_key[key] for key in by_key if len(key) == 1 and not filled[key[0]]]
    for reaps in lone if boxes else [*lone, []]:
        operations = sorted([*(_share(op, 0, is_midlife) for op in reaps), *common], key=lambda op: op.start)
        yield Part[Any](operations, partial(_with_open_counts, partial(_without_clock, after)), World())


def unchecked(history: Sequence[Invocation], is_midlife: bool) -> dict[str, tuple[int, str]]:
    filled = _filled(history)
    reaps = [op for op in history if op.call.op == "reap" and not op.is_unknown]
    counts = sum(_share(op, filled[op.call.args[0]], is_midlife).note == _COUNT_IS_OPEN for op in reaps)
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
    """What a reap's count says about one box. Between none and all, it says only that the reap took place."""
    if type(reap.outcome) is not int or reap.outcome <= 0 or reap.note == _COUNT_IS_OPEN:
        return reap
    if is_midlife or reap.outcome < boxes:
        return reap._replace(outcome=1, note=_COUNT_IS_OPEN)
    return reap._replace(outcome=1) if reap.outcome == boxes else reap


class _Box:
    def __init__(
        self, after: After[World], clock: SharedClock, address: Address, own: Sequence[Invocation], premises: Premises
    ) -> None:
        self._after, self._clock, self._address, self._own, self._premises = after, clock, address, own, premises

    def after(self, reading: Reading, world: World, op: Invocation) -> list[World]:
        step = self._after_unknown_append if op.call.op == "append" and op.is_unknown else self._after
        worlds = step(reading, self._with_shared_clock(world, op), op)
        # Orders that differ only in the clock are one state. All that a box keeps is whether the clock has been set.
        return [_at(each, UNKNOWN_TIME, min(each.clocks.recent, 0)) for each in worlds]

    def _with_shared_clock(self, world: World, op: Invocation) -> World:
        latest, least = self._clock.at_most(op), world.clocks.recent
        lease = world.box(self._address).lease
        if lease and op.call.op in _READ_THE_CLOCK:
            # The lower bound decides two things: whether the lease must have lapsed, or else that the clock is set.
            if latest > lease.until:
                least = max(least, self._clock.at_least(op, lease.until))
            elif least == UNKNOWN_TIME:
                least = self._clock.at_least(op, UNKNOWN_TIME)
        return _at(world, latest, least)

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


def _with_open_counts(after: After[Any], reading: Reading, state: object, op: Invocation) -> Iterable[object]:
    if op.note != _COUNT_IS_OPEN or op.is_unknown:
        return after(reading, state, op)
    return [each for cleared in (0, 1) for each in after(reading, state, op._replace(outcome=cleared))]


def _without_clock(after: After[World], reading: Reading, world: World, op: Invocation) -> list[World]:
    """For calls that meet no box, and so no lease."""
    return [World(each.store) for each in after(reading, world, op)]


def _at(world: World, latest: int, recent: int) -> World:
    clocks = world.clocks
    return World(world.store, Clocks(latest, recent, clocks.due, clocks.undated, clocks.waited))
