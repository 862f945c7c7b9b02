"""A queue's answer, with the calls that its sinks received, and what the contract leaves open about those.

On the wire an answer is `{result, effects}`, and an effect is `{sink, call, entry, args}`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

from leaseproof_spec.authoring import Pattern, Reading, Record
from leaseproof_spec.core.calls import Outcome
from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Value, freeze
from leaseproof_spec.holds import readings
from leaseproof_spec.holds.spec import Effect, Entry

_CARGO = ("seq", "box", "content", "from", "sentAt", "hopChain", "peerMeta", "heldAt")
_ABSENT = (UNDEFINED,) * len(_CARGO)
_COUNT_AT = {"onHeld": 0, "onSettled": 2}
"""Which argument of an announcement is its heldCount."""


class Heard(NamedTuple):
    """An effect, without its heldCount. An entry's `cause` and `released` may change before a callback or after."""

    sink: Value
    call: Value
    seq: Value
    args: tuple[Value, ...]
    cargo: tuple[Value, ...]


class Sizes(NamedTuple):
    """The queue behind one sink, before and after a step."""

    before: int
    after: int


class Expected(NamedTuple):
    """The effects of one step, of one queue or of several."""

    effects: tuple[Record, ...]
    sizes: Mapping[Value, Sizes]
    """By sink."""


def listed(entry: Entry) -> Record:
    shown = Record(seq=entry.seq, **entry.cargo, heldAt=entry.held_at, cause=entry.cause)
    return shown.put("released", TRUE) if entry.released else shown


def declared_part(entry: Value) -> Value:
    if not isinstance(entry, Record):
        return entry
    kept = entry.only(*_CARGO, "cause", "released")
    return kept.without("released") if kept.get("released") is FALSE else kept


def on_the_wire(sink: str, omitted: tuple[str, ...], effects: Iterable[Effect]) -> list[Record]:
    return [
        Record(sink=sink, call=call, entry=Record({"released": FALSE} | listed(entry)), args=freeze(args))
        for call, entry, args in effects
        if call not in omitted
    ]


def effects_of(outcome: Outcome) -> Sequence[Any]:
    """None at all, unless they are well formed."""
    effects = outcome.get("effects") if isinstance(outcome, Record) else None
    if not isinstance(effects, tuple):
        return ()
    for effect in effects:
        if not (isinstance(effect, Record) and isinstance(effect.get("args"), tuple)):
            return ()
    return effects


def heard(effect: Any) -> Heard:
    entry, args, call = effect.get("entry"), effect["args"], effect.get("call")
    entry = entry if isinstance(entry, Record) else Record()
    if (at := _COUNT_AT.get(call)) is not None:
        args = args[:at] + args[at + 1 :]
    return Heard(effect.get("sink"), call, entry.get("seq"), args, tuple(map(entry.get, _CARGO, _ABSENT)))


def result_of(outcome: Outcome) -> Value:
    return outcome.get("result") if isinstance(outcome, Record) else None


def injected(outcome: Outcome) -> tuple[int, ...]:
    calls = [heard(effect) for effect in effects_of(outcome) if effect.get("call") == "inject"]
    return tuple(each.seq for each in calls if each.args != ("deferred",) and isinstance(each.seq, int))


def unmatched(expected: Sequence[Any], seen: Sequence[Any], judges: Iterable[Value]) -> tuple[list[Heard], list[Heard]]:
    """The effects that are missing, and the ones too many.

    The bound judge may be asked at any time. Once `inject` has deferred, a queue may stop offering entries, or not.
    """
    ours = list(map(heard, expected))
    theirs = [heard(each) for each in seen if each.get("call") != "judge" or each.get("sink") not in judges]
    if ours == theirs:  # the usual case, and much quicker than hashing each effect
        return [], []
    wanted, got = Counter(ours), Counter(theirs)
    for deferred in [each for each in wanted if each.args == ("deferred",)]:
        del wanted[deferred], got[deferred]
    return ([], []) if wanted == got else (list(wanted - got), list(got - wanted))


class Reply(Pattern, Record):
    """An answer that equals every other with the same result and effects, in any order and with any true heldCount."""

    __hash__ = Record.__hash__  # type: ignore[assignment, misc]
    _expected: Expected
    _overdue: Expected | None
    _counts_after: dict[Value, bool]

    @classmethod
    def of(cls, reading: Reading, result: Value, expected: Expected, overdue: Expected | None = None) -> Self:
        """`overdue` has the entries that expired as the call began. A result of None means nothing."""
        reply = cls(result=result, effects=(*overdue.effects, *expected.effects) if overdue else expected.effects)
        reply._expected = expected
        reply._overdue = overdue
        reply._counts_after = {}
        for effect in (*expected.effects, *(overdue.effects if overdue else ())):
            if effect["call"] == "onSettled":
                reply._counts_after["onSettled"] = reading[readings.COUNT_SETTLED] == "after"
            elif _is_arrival(effect):
                reply._counts_after["onHeld"] = reading[readings.COUNT_HELD] == "after"
        return reply

    def put(self, key: str, value: Value) -> Self:
        """A key that a variant adds belongs to the result."""
        reply, result = type(self)(self), self["result"]
        vars(reply).update(vars(self))
        reply["result"] = result.put(key, value) if isinstance(result, Record) else result
        return reply

    def accepts(self, answer: object) -> bool:
        if not isinstance(answer, Record) or self["result"] not in (None, answer.get("result")):
            return False
        seen = effects_of(answer)
        if not (seen or self["effects"]):
            return True
        if not self._overdue:
            return self._are_right(self._expected, seen)
        expired = {heard(effect).seq for effect in self._overdue.effects}
        first = [effect for effect in seen if heard(effect).seq in expired]
        rest = [effect for effect in seen if heard(effect).seq not in expired]
        return self._are_right(self._overdue, first) and self._are_right(self._expected, rest)

    def _are_right(self, expected: Expected, seen: Sequence[Any]) -> bool:
        return unmatched(expected.effects, seen, expected.sizes) == ([], []) and self._counts_fit(expected, seen)

    def _counts_fit(self, expected: Expected, seen: Sequence[Any]) -> bool:
        """Whether each announcement has a heldCount that can be right.

        Entries that leave in one call may go one by one, or all before the first announcement, or all after the last.
        """
        arriving = any(map(_is_arrival, seen))
        gone: Counter[Value] = Counter()
        for effect in seen:
            if effect["call"] not in _COUNT_AT:
                continue
            before, after = expected.sizes[effect["sink"]]
            if effect["call"] == "onSettled":
                gone[effect["sink"]] += 1
                one_by_one = before - gone[effect["sink"]]
                if self._counts_after["onSettled"]:
                    allowed = range(after - arriving, one_by_one + 1)
                else:
                    allowed = range(one_by_one + 1, before + 1)
                allowed = allowed or range(one_by_one, before)
            elif not arriving:
                allowed = range(after, before + 1)
            else:
                allowed = range(after, after + 1) if self._counts_after["onHeld"] else range(after - 1, before + 1)
            count = effect["args"][_COUNT_AT[effect["call"]]]
            if type(count) is not int or count not in allowed:
                return False
        return True


def _is_arrival(effect: Any) -> bool:
    return bool(effect["call"] == "onHeld" and effect["args"][2] is FALSE)
