"""What a trace reaches in the spec. No code of the target is looked at, so this guides a search in any language.

There are finitely many features, which is what bounds a corpus and a campaign's memory.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from heapq import heapify, heappop, heappush
from typing import Any, NamedTuple, TypeAlias, TypeVar

from leaseproof_engines.oracle.frontier import AnySuccessor
from leaseproof_spec.core.calls import Call, Outcome, resolve
from leaseproof_spec.core.values import SURROGATE, Atom, Record

K = TypeVar("K")
Feature: TypeAlias = tuple[Hashable, ...]
"""It starts with its kind: "clause", "state", "boundary", "value", "sequence" or "fault"."""

CROWD = 10
"""More than this many of anything counts as a crowd."""


class Abstraction(NamedTuple):
    """How a call finds the spec's state, in the few terms that could matter to an implementation."""

    subject: Hashable
    """What the call is about. Sequences of clauses are followed subject by subject."""
    shape: Hashable
    boundaries: Sequence[Hashable] = ()


def few(count: int) -> str:
    if count < 2:
        return str(count)
    return "some" if count <= CROWD else "a crowd"


def near(name: str, value: int, edge: int) -> list[Hashable]:
    return [(name, value - edge)] if abs(value - edge) <= 1 else []


def features(
    abstraction: Callable[[Any, Call], Abstraction],
    state: Any,
    calls: Sequence[Call],
    seen: Sequence[Outcome],
    path: Sequence[AnySuccessor],
) -> dict[Feature, int]:
    """Each feature, with how many calls it takes to get there."""
    found: list[tuple[Feature, int]] = []
    changes: dict[Hashable, tuple[str, ...]] = {}
    for steps, (call, step) in enumerate(zip(calls, path, strict=False), 1):
        subject, shape, boundaries = abstraction(state, resolve(call, seen))
        clause, before = step.clause.name, changes.get(subject, ())
        here: list[Feature] = [("clause", each.name) for each in (step.clause, *step.also)]
        here += [("state", call.op, clause, shape), ("sequence", *before[-1:], clause), ("sequence", *before, clause)]
        here += [("boundary", call.op, clause, boundary) for boundary in boundaries]
        here += [("value", call.op, *odd) for odd in _odd_values(enumerate(call.args))]
        found += [(feature, steps) for feature in here]
        if step.state != state and before[-1:] != (clause,):
            changes[subject] = (*before[-1:], clause)
        state = step.state
    return dict(reversed(found))


def _odd_values(fields: Iterable[tuple[Hashable, Any]], *, inside: bool = False) -> Iterable[tuple[Hashable, str]]:
    """Only to the depth of a record's own fields, whose names the contract fixes."""
    for key, value in fields:
        if type(value) is str:
            if not (value.isalnum() and value.isascii() and len(value) <= 255):
                yield from ((key, kind) for kind in _kinds_of_text(value))
        elif type(value) is int:
            if value == 0:
                yield key, "zero"
            elif value < 0:
                yield key, "negative"
            elif value >= 2**31:
                yield key, "wide"
        elif type(value) is Atom or not value:
            yield key, repr(value)
        elif type(value) is Record and not inside:
            yield from _odd_values(value.items(), inside=True)


def _kinds_of_text(text: str) -> list[str]:
    tests = {
        "empty": not text,
        "long": len(text) > 255,
        "padded": text != text.strip(),
        "lines": len(text.splitlines()) > 1,
        "NUL": "\0" in text,
        "not ASCII": not text.isascii(),
        "surrogate": SURROGATE.search(text),
    }
    return [kind for kind, applies in tests.items() if applies]


def cover(traces: Mapping[K, tuple[Set[Feature], int]], reached: Set[Feature] = frozenset()) -> list[K]:
    """Few traces that together reach all that these do: greedily, by new features for each call. Best first."""
    keys, reached, chosen = list(traces), set(reached), []
    # A trace's worth can only fall, so an old figure is a bound, and few need working out again.
    queue = [(-len(found) / calls, index) for index, (found, calls) in enumerate(traces.values())]
    heapify(queue)
    while queue:
        _, index = heappop(queue)
        found, calls = traces[keys[index]]
        if not (new := found - reached):
            continue
        if queue and (-len(new) / calls, index) > queue[0]:
            heappush(queue, (-len(new) / calls, index))
        else:
            chosen.append(keys[index])
            reached |= new
    return chosen
