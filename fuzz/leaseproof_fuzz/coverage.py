"""Measures which features of the spec a trace covers. It never looks at the target's code, so any language will do.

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
"""A feature starts with its kind: "clause", "state", "boundary", "value", "sequence" or "fault"."""

_MANY = 10
"""Coverage does not distinguish between counts above this one."""


class Abstraction(NamedTuple):
    """A summary of the spec's state before a call. It keeps only what could matter to an implementation."""

    subject: Hashable
    """What the call is about. Sequences of clauses are followed subject by subject."""
    shape: Hashable
    """A coarse description of the subject's state, such as whether a box is empty or leased."""
    boundaries: Sequence[Hashable] = ()
    """The edge cases that the call meets, such as a claim exactly at the deadline."""


def few(count: int) -> str:
    """Puts a count into one of four buckets."""
    if count < 2:
        return str(count)
    return "some" if count <= _MANY else "a crowd"


def near(name: str, value: int, edge: int) -> list[Hashable]:
    """Returns one boundary if the value is within 1 of the edge, and otherwise none."""
    offset = value - edge
    return [(name, offset)] if abs(offset) <= 1 else []


def features(
    abstraction: Callable[[Any, Call], Abstraction],
    state: Any,
    calls: Sequence[Call],
    seen: Sequence[Outcome],
    path: Sequence[AnySuccessor],
) -> dict[Feature, int]:
    """Returns each feature that the trace covers, with the number of calls that it takes to first reach it."""
    found: list[tuple[Feature, int]] = []
    # For each subject, this has the last two distinct clauses that changed the state.
    changes: dict[Hashable, tuple[str, ...]] = {}
    for steps, (call, step) in enumerate(zip(calls, path, strict=False), 1):
        subject, shape, boundaries = abstraction(state, resolve(call, seen))
        clause = step.clause.name
        before = changes.get(subject, ())
        here: list[Feature] = [("clause", each.name) for each in (step.clause, *step.also)]
        here += [("state", call.op, clause, shape), ("sequence", *before[-1:], clause), ("sequence", *before, clause)]
        here += [("boundary", call.op, clause, boundary) for boundary in boundaries]
        here += [("value", call.op, *edge_case) for edge_case in _edge_cases(enumerate(call.args))]
        found += [(feature, steps) for feature in here]
        if step.state != state and before[-1:] != (clause,):
            changes[subject] = (*before[-1:], clause)
        state = step.state
    return dict(reversed(found))


def _edge_cases(fields: Iterable[tuple[Hashable, Any]], *, inside: bool = False) -> Iterable[tuple[Hashable, str]]:
    """Yields the key and the kind of each unusual value.

    It looks only one level into a record. The contract fixes those field names, which keeps the features finite.
    """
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
            yield from _edge_cases(value.items(), inside=True)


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
    """Chooses a small set of traces that covers all their features, apart from those already `reached`.

    Each trace is given as its features and its number of calls. This is greedy set cover: it always takes the trace
    with the most new features per call, and returns the keys in that order.
    """
    keys = list(traces)
    covered = set(reached)
    chosen = []
    # Scores are negated, since the heap gives the smallest first. A trace's score can only get worse as others are
    # chosen, so it needs to be computed again only when the trace comes to the top.
    queue = [(-len(found) / calls, index) for index, (found, calls) in enumerate(traces.values())]
    heapify(queue)
    while queue:
        _, index = heappop(queue)
        found, calls = traces[keys[index]]
        new = found - covered
        if not new:
            continue
        rescored = (-len(new) / calls, index)
        if queue and rescored > queue[0]:
            heappush(queue, rescored)
        else:
            chosen.append(keys[index])
            covered |= new
    return chosen
