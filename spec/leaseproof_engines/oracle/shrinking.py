"""Cutting a history that fails down to what cannot be explained."""

import time
from collections.abc import Callable, Set
from contextlib import suppress
from functools import partial

from leaseproof_engines.oracle.histories import HistoryOracle, UndecidedError, Unexplained
from leaseproof_engines.reduce import reduce
from leaseproof_spec.core.calls import Invocation
from leaseproof_spec.core.terms import UndefinedUseError

SHRINK_SECONDS = 4
_MOST_SUSPECTS = 30


def smallest(oracle: HistoryOracle, found: Unexplained) -> list[Invocation]:
    """Deleting calls can make any history wrong. So what is left must be wrong for the reason that the whole was."""
    part, at, unfinished = found.so_far()
    operations = part.invocations
    others = set(range(len(operations))) - {at}

    def is_right(kept: Set[int], forgotten: Set[int] = frozenset()) -> bool:
        order = sorted(kept | forgotten)
        trial = [operations[i].forgotten() if i in forgotten else operations[i] for i in order]
        spared = {position for position, index in enumerate(order) if index in unfinished}
        return oracle.explains(part._replace(invocations=trial), spared, time.monotonic() + SHRINK_SECONDS / 10)

    def clash(odd: int, context: Set[int]) -> bool:
        return is_right(context | {at}) and is_right(context | {odd}) and not is_right(context | {odd, at})

    # Most often two calls clash: the history is right without either.
    for odd in sorted(others - unfinished, reverse=True)[:_MOST_SUSPECTS]:
        with suppress(UndecidedError, UndefinedUseError):
            if clash(odd, others - {odd}):
                kept = {odd, at} | _fewest(others - {odd}, partial(clash, odd))
                return [operations[index] for index in sorted(kept)]
    # Otherwise a call goes only if nothing that it might have done would help, and those that stay don't need it.
    core = _fewest(others, lambda some: not is_right(some | {at}, others - some))
    kept = core | {at} | _fewest(others - core, lambda some: is_right(core | some))
    return [operations[index] for index in sorted(kept)]


def _fewest(indices: Set[int], suffices: Callable[[set[int]], bool]) -> set[int]:
    """A small subset that still suffices. The latest calls are tried first, since the fewest others depend on them."""

    def still_suffices(subset: list[int]) -> list[int] | None:
        with suppress(UndecidedError, UndefinedUseError):
            if suffices(set(subset)):
                return subset
        return None

    deadline = time.monotonic() + SHRINK_SECONDS
    if not indices or still_suffices([]) is not None:
        return set()
    return set(reduce(sorted(indices, reverse=True), still_suffices, deadline=deadline))
