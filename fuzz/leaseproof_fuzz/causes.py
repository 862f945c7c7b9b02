"""Telling one bug from another, from outside the backend."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from leaseproof_engines.oracle.oracle import Breach
from leaseproof_spec.core.calls import Call, Outcome
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.core.values import Record, strings_in

_WORD = re.compile(r"[A-Za-z_-]+")


class Flaw(NamedTuple):
    """One part of a wrong answer, without the numbers and the text that shrinking changes."""

    is_missing: bool
    field: str
    word: str = ""


class FailureSignature(NamedTuple):
    """How a trace fails, in terms that shrinking does not change. Two bugs usually have different ones."""

    symptom: Clause
    op: str
    step: Clause
    """The clause under which the spec would have taken the last call."""
    flaws: frozenset[Flaw]
    own_flaws: frozenset[Flaw]
    """Without the words that may come from a call's arguments. Those left are the contract's, such as "expired"."""

    def includes(self, smaller: FailureSignature) -> bool:
        """A smaller trace may get less wrong, but nothing new."""
        same_ending = (self.symptom, self.op, self.step) == (smaller.symptom, smaller.op, smaller.step)
        return same_ending and smaller.own_flaws <= self.flaws


def signature_of(model: AnyModel, breach: Breach) -> FailureSignature:
    calls, expected = breach.mismatch.calls, breach.mismatch.expected[0]
    wanted = Counter(_leaves(expected.outcome))
    seen = Counter(_leaves(model.view(calls[-1], breach.mismatch.seen[-1])))
    flaws = set()
    for is_missing, leaves in ((True, wanted - seen), (False, seen - wanted)):
        for field, leaf in leaves:
            flaws.add(Flaw(is_missing, field))
            if isinstance(leaf, str) and _WORD.fullmatch(leaf):
                flaws.add(Flaw(is_missing, field, leaf))
    given = " ".join(strings_given(calls)).lower()
    own = frozenset(flaw for flaw in flaws if not flaw.word or flaw.word.lower() not in given)
    return FailureSignature(breach.symptom, calls[-1].op, expected.clause, frozenset(flaws), own)


def strings_given(calls: Sequence[Call]) -> set[str]:
    return {text for call in calls for text in strings_in(call.args)}


def _leaves(outcome: Outcome, field: str = "") -> Iterator[tuple[str, Outcome]]:
    """Positions in a list are left out, since they move when calls are deleted."""
    if isinstance(outcome, Record):
        for key, value in outcome.items():
            yield from _leaves(value, f"{field}.{key}")
    elif isinstance(outcome, tuple):
        for value in outcome:
            yield from _leaves(value, field)
    elif outcome is not None:
        yield field, outcome
