"""Judging a history against a contract, and cutting one that fails down to what cannot be explained."""

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from leaseproof_spec.core.calls import Invocation, Outcome
from leaseproof_spec.core.contract import Part, UndefinedUseError
from leaseproof_spec.core.linearize import Span, linearize
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.readings import Readings, branches, permitted
from leaseproof_spec.core.terms import Reading

MOST_TURNS = 10_000
"""Each turn keeps a few hundred states, so this bounds the memory of one part's search."""
SHRINK_SECONDS = 4
_MOST_SUSPECTS = 30

_Part: TypeAlias = Part[Any]
_Search: TypeAlias = Generator[None, None, int | None]


class UndecidedError(Exception):
    """The time or the memory ran out."""


class Unexplained(NamedTuple):
    operations: Sequence[Invocation]
    culprit: Invocation
    """The first call that no order gets past."""


def _spans(operations: Sequence[Invocation], spared: Set[int] = frozenset()) -> list[Span]:
    return [Span(op.process, op.start, op.end, op.is_unknown or i in spared) for i, op in enumerate(operations)]


def _under_any(model: AnyModel, part: _Part, readings: Readings, spared: Set[int] = frozenset()) -> _Search:
    def successors(node: tuple[Readings, Hashable], index: int) -> Iterable[tuple[Readings, Hashable]]:
        found = branches(node[0], lambda reading: part.after(reading, node[1], part.invocations[index]))
        return [(narrowed, state) for narrowed, states in found for state in states]

    return linearize(_spans(part.invocations, spared), (readings, model.contract.start), successors)


def _search(model: AnyModel, part: _Part, likely: Reading, readings: Readings) -> _Search:
    """One reading is much the quicker to follow, but only all of them can show a violation."""
    operations = part.invocations
    culprit = yield from linearize(
        _spans(operations), model.contract.start, lambda state, index: part.after(likely, state, operations[index])
    )
    return None if culprit is None else (yield from _under_any(model, part, readings))


def _first_failure(searches: Iterable[_Search], deadline: float) -> tuple[int, int] | None:
    """The searches take turns, so that a hard part cannot hide an easy violation in another."""
    waiting = deque((number, search, 0) for number, search in enumerate(searches))
    gave_up = False
    while waiting:
        number, search, turns = waiting.popleft()
        try:
            next(search)
        except StopIteration as done:
            if done.value is not None:
                return number, done.value
            continue
        if time.monotonic() > deadline:
            raise UndecidedError
        gave_up |= turns >= MOST_TURNS
        if turns < MOST_TURNS:
            waiting.append((number, search, turns + 1))
    if gave_up:
        raise UndecidedError
    return None


def judge_history(
    model: AnyModel,
    history: Sequence[Invocation],
    likely: Reading,
    deadline: float = math.inf,
    *,
    strict: bool = False,
    cut_down: bool = True,
) -> Unexplained | None:
    """`cut_down`: leave out the calls that make no difference."""
    readings = permitted(model, strict=strict)
    parts = list(model.contract.parts(sorted([op.timed() for op in history], key=lambda op: op.start), model.after))
    failure = _first_failure([_search(model, part, likely, readings) for part in parts], deadline)
    if not failure:
        return None
    part, at = parts[failure[0]], failure[1]
    return _smallest(model, part, readings, at) if cut_down else Unexplained(part.invocations, part.invocations[at])


def allowed_instead(model: AnyModel, found: Unexplained, reading: Reading) -> list[Outcome]:
    """Some outcomes that the culprit might have had. This explains a verdict, and has no part in it."""
    operations, allowed = found.operations, dict[Outcome, None]()

    def after(state: Hashable, index: int) -> Iterable[Hashable]:
        if operations[index] is not found.culprit:
            return model.after(reading, state, operations[index])
        steps = model.successors(reading, state, found.culprit.call, found.culprit.outcome)
        allowed[steps[0].outcome] = None
        return ()

    with suppress(UndecidedError, UndefinedUseError):
        _first_failure([linearize(_spans(operations), model.contract.start, after)], time.monotonic() + 1)
    return [outcome for outcome in allowed if outcome != model.view(found.culprit.call, found.culprit.outcome)]


def _smallest(model: AnyModel, part: _Part, readings: Readings, at: int) -> Unexplained:
    """Deleting calls can make any history wrong. So what is left must be wrong for the reason that the whole was."""
    culprit = part.invocations[at]
    operations = [op for op in part.invocations if op.start <= culprit.end]
    # These may depend on calls that came after the cut.
    unfinished = {index for index, op in enumerate(operations) if op.end > culprit.end}
    others = set(range(len(operations))) - {at}

    def is_right(kept: Set[int], forgotten: Set[int] = frozenset()) -> bool:
        order = sorted(kept | forgotten)
        trial = [operations[i].forgotten() if i in forgotten else operations[i] for i in order]
        spared = {position for position, index in enumerate(order) if index in unfinished}
        search = _under_any(model, part._replace(invocations=trial), readings, spared)
        return _first_failure([search], time.monotonic() + SHRINK_SECONDS / 10) is None

    def clash(odd: int, context: Set[int]) -> bool:
        return is_right(context | {at}) and is_right(context | {odd}) and not is_right(context | {odd, at})

    # Most often two calls clash: the history is right without either.
    for odd in sorted(others - unfinished, reverse=True)[:_MOST_SUSPECTS]:
        with suppress(UndecidedError):
            if clash(odd, others - {odd}):
                kept = {odd, at} | _fewest(others - {odd}, partial(clash, odd))
                return Unexplained([operations[index] for index in sorted(kept)], culprit)
    # Otherwise a call goes only if nothing that it might have done would help, and those that stay don't need it.
    core = _fewest(others, lambda some: not is_right(some | {at}, others - some))
    kept = core | {at} | _fewest(others - core, lambda some: is_right(core | some))
    return Unexplained([operations[index] for index in sorted(kept)], culprit)


def _fewest(indices: Set[int], suffices: Callable[[set[int]], bool]) -> set[int]:
    kept, deadline = set(indices), time.monotonic() + SHRINK_SECONDS
    size = len(kept)
    while size:
        order = sorted(kept, reverse=True)
        for start in range(0, len(order), size):
            if time.monotonic() > deadline:
                return kept
            with suppress(UndecidedError):
                if suffices(trial := kept.difference(order[start : start + size])):
                    kept = trial
        size = size // 2
    return kept
