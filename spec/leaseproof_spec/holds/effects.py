"""Comparing the calls that the sinks received with the spec's, leaving free what the contract leaves free.

On the wire an outcome is `{result, effects}`, and an effect is `{sink, call, entry, args}`.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

from leaseproof_spec.core.calls import Outcome
from leaseproof_spec.core.terms import Reading
from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Record, Value, freeze
from leaseproof_spec.holds import terms as t
from leaseproof_spec.holds.spec import Effect, Entry

_CARGO = ("seq", "box", "content", "from", "sentAt", "hopChain", "peerMeta", "heldAt")
_COUNT_AT = {"onHeld": 0, "onSettled": 2}


class Heard(NamedTuple):
    """An effect, without its heldCount. An entry's `cause` and `released` may change before a callback or after."""

    sink: Value
    call: Value
    seq: Value
    args: tuple[Value, ...]
    cargo: tuple[Value, ...]


class Sizes(NamedTuple):
    """The queue behind one sink, over one call."""

    before: int
    after: int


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
    effects = outcome.get("effects") if isinstance(outcome, Record) else None
    well_formed = isinstance(effects, tuple) and all(
        isinstance(effect, Record) and isinstance(effect.get("args"), tuple) for effect in effects
    )
    return effects if well_formed else ()  # type: ignore[return-value]


def heard(effect: Any) -> Heard:
    entry, args, call = effect.get("entry"), effect["args"], effect.get("call")
    entry = entry if isinstance(entry, Record) else Record()
    if (at := _COUNT_AT.get(call)) is not None:
        args = args[:at] + args[at + 1 :]
    return Heard(effect.get("sink"), call, entry.get("seq"), args, tuple([entry.get(key, UNDEFINED) for key in _CARGO]))


def result_of(outcome: Outcome) -> Value:
    return outcome.get("result") if isinstance(outcome, Record) else None


def injected(outcome: Outcome) -> tuple[int, ...]:
    calls = [heard(effect) for effect in effects_of(outcome) if effect.get("call") == "inject"]
    return tuple(each.seq for each in calls if each.args != ("deferred",) and isinstance(each.seq, int))


def split(outcome: Outcome, seqs: Container[Value]) -> tuple[Record, Record]:
    """The outcome with only its effects about those seqs, and with only the others."""
    about = tuple(effect for effect in effects_of(outcome) if heard(effect).seq in seqs)
    others = tuple(effect for effect in effects_of(outcome) if heard(effect).seq not in seqs)
    return Record(result=result_of(outcome), effects=about), Record(result=result_of(outcome), effects=others)


def unmatched(expected: Sequence[Any], seen: Sequence[Any], judges: Iterable[Value]) -> tuple[list[Heard], list[Heard]]:
    """The effects that are missing, and the ones too many.

    The bound judge may be asked at any time. Once `inject` has deferred, a queue may stop offering entries, or not.
    """
    wanted = Counter(map(heard, expected))
    got = Counter(heard(e) for e in seen if e.get("call") != "judge" or e.get("sink") not in judges)
    for deferred in [each for each in wanted if each.args == ("deferred",)]:
        del wanted[deferred], got[deferred]
    return ([], []) if wanted == got else (list(wanted - got), list(got - wanted))


def _counts_fit(reading: Reading, seen: Sequence[Any], sizes: dict[Value, Sizes]) -> bool:
    """Whether each announcement has a heldCount that can be right.

    Entries that leave in one call may go one by one, or all before the first announcement, or all after the last.
    """
    arriving = any(effect["call"] == "onHeld" and effect["args"][2] is FALSE for effect in seen)
    gone: Counter[Value] = Counter()
    for effect in seen:
        if effect["call"] not in _COUNT_AT:
            continue
        count, (before, after) = effect["args"][_COUNT_AT[effect["call"]]], sizes[effect["sink"]]
        if effect["call"] == "onSettled":
            gone[effect["sink"]] += 1
            one_by_one = before - gone[effect["sink"]]
            is_after = reading[t.COUNT_SETTLED] == "after"
            allowed = range(after - arriving, one_by_one + 1) if is_after else range(one_by_one + 1, before + 1)
            allowed = allowed or range(one_by_one, before)
        elif arriving:
            allowed = range(after, after + 1) if reading[t.COUNT_HELD] == "after" else range(after - 1, before + 1)
        else:
            allowed = range(after, before + 1)
        if type(count) is not int or count not in allowed:
            return False
    return True


def fits(reading: Reading, wanted: Record, seen: Outcome, sizes: dict[Value, Sizes]) -> bool:
    result, said, got = wanted["result"], result_of(seen), effects_of(seen)
    if isinstance(result, Record) and isinstance(said, Record):
        said = Record({key: said.get(key) for key in result})
    if not isinstance(seen, Record) or result not in (None, said):
        return False
    return unmatched(effects_of(wanted), got, sizes) == ([], []) and _counts_fit(reading, got, sizes)
