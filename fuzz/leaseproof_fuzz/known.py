"""Known failures. Each is tolerated by its cause: what a trace needs in order to show it, and what then goes wrong."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain
from typing import NamedTuple

from leaseproof_engines.oracle.frontier import AnyMismatch
from leaseproof_engines.oracle.oracle import Breach
from leaseproof_fuzz.edge_cases import EDGE_CASES, edge_cases_in, without_edge_cases
from leaseproof_fuzz.failure import Failure
from leaseproof_spec.core.calls import Call, Outcome, Raised, Stopped
from leaseproof_spec.core.faults import MOMENT, PAUSE, POINTS
from leaseproof_spec.core.values import UNDEFINED, Record

_LENGTHS = {f"over {length} calls": length for length in (10, 100, 1000)}
_STRIKES = {point: f"a fault at {point}" for point in POINTS}
CONDITIONS = (*EDGE_CASES, *_LENGTHS, *_STRIKES.values())
"""What a cause may need, beside operations."""
_ANSWER, ANYTHING = "the answer", "anything"
_MOST_CAUSES = 8
"""A clause that fails in more ways than this most likely has one cause that they all miss."""


class Cause(NamedTuple):
    needs: frozenset[str]
    wrong: frozenset[str]


WHOLE_CLAUSE = Cause(frozenset(), frozenset([ANYTHING]))


class KnownFailures:
    def __init__(self, causes: Mapping[str, Sequence[Cause]] | None = None, *, is_listing: bool = False) -> None:
        """By the name of the clause. `is_listing`: whatever fails becomes known."""
        self.causes = {name: list(each) for name, each in (causes or {}).items()}
        self.is_listing = is_listing

    def __bool__(self) -> bool:
        return self.is_listing or bool(self.causes)

    @property
    def has_whole_clause(self) -> bool:
        return WHOLE_CLAUSE in chain(*self.causes.values())

    def copy(self) -> "KnownFailures":
        return KnownFailures(self.causes, is_listing=self.is_listing)

    def merge(self, other: "KnownFailures") -> None:
        for clause, causes in other.causes.items():
            for cause in causes:
                self.add(clause, cause)

    def add(self, clause: str, cause: Cause) -> None:
        listed = self.causes.setdefault(clause, [])
        if not _covering(listed, cause):
            listed[:] = [*(each for each in listed if not _covering([cause], each)), cause]
        if len(listed) > _MOST_CAUSES:
            listed[:] = [WHOLE_CLAUSE]

    def tolerates(self, failure: Failure) -> bool:
        return bool(_covering(self.causes.get(failure.clause.name, ()), circumstances(failure)))

    def suspects(self, breach: Breach) -> list[Cause]:
        """The causes that may be at work in a trace that has not been shrunk, and whose clause is not yet sure."""
        narrow = [cause for cause in chain(*self.causes.values()) if cause != WHOLE_CLAUSE]
        return _covering([*narrow, *self.causes.get(breach.symptom.name, ())], _of_mismatch(breach.mismatch))


def _covering(causes: Iterable[Cause], seen: Cause) -> list[Cause]:
    """Those that apply, provided that between them they account for all that is wrong."""
    applying = [cause for cause in causes if cause.needs <= seen.needs]
    wrong = {each for cause in applying for each in cause.wrong}

    def is_covered(what: str) -> bool:
        is_field = " " not in what and what != ANYTHING
        return what in wrong or ANYTHING in wrong or (is_field and _ANSWER in wrong)

    return applying if applying and all(map(is_covered, seen.wrong)) else []


def circumstances(failure: Failure) -> Cause:
    """All that a failing trace has, needed or not. Where a race is lost is too much a matter of chance to count."""
    if failure.diagnosis:
        return _of_mismatch(failure.diagnosis.mismatch)
    faults = [call.fault for call in failure.trace if call.fault and call.fault.kind != PAUSE]
    strikes = {_STRIKES[fault.at] for fault in faults if fault.at and fault.at != MOMENT}
    return Cause(frozenset(strikes), frozenset([ANYTHING]))


def _of_mismatch(mismatch: AnyMismatch) -> Cause:
    calls, seen = mismatch.calls, mismatch.viewed
    lengths = {name for name, length in _LENGTHS.items() if len(calls) > length}
    present = frozenset({call.op for call in calls} | edge_cases_in(calls) | lengths)
    if isinstance(seen, Raised | Stopped):
        how = "throws" if isinstance(seen, Raised) else "hangs or dies"
        return Cause(present, frozenset([f"{calls[-1].op} {how}"]))
    fields = min((set(_wrong_fields(step.outcome, seen, ())) for step in mismatch.expected), key=len)
    return Cause(present, frozenset([_ANSWER] if _ANSWER in fields or not fields else fields))


def _wrong_fields(wanted: Outcome, seen: Outcome, path: tuple[str, ...]) -> Iterator[str]:
    """Fields are told apart only while the answer has the right records, in the right order."""
    if wanted == seen:
        return
    if len(path) > 1:
        yield _ANSWER if _is_identity(path[-1]) else ".".join(path).replace(" ", "_")
    elif isinstance(wanted, Record) and isinstance(seen, Record):
        for key in wanted | seen:
            yield from _wrong_fields(wanted.get(key, UNDEFINED), seen.get(key, UNDEFINED), (*path, key))
    elif isinstance(wanted, tuple) and isinstance(seen, tuple):
        if len(wanted) != len(seen):
            yield _ANSWER
        for pair in zip(wanted, seen, strict=False):
            yield from _wrong_fields(*pair, path)
    else:
        yield path[0].replace(" ", "_") if path and not _is_identity(path[0]) else _ANSWER


def _is_identity(key: str) -> bool:
    return key in ("seq", "id") or key.endswith("Id")


def cause_of(failure: Failure, passes: Callable[[Sequence[Call]], bool]) -> Cause:
    """What a trace needs in order to fail like this minimal one.

    An odd value is needed if the trace `passes` without it. The last call's operation is needed, unless that call
    only reveals the harm that an earlier one did.
    """
    present, wrong = circumstances(failure)
    if not (failure.is_minimal and failure.diagnosis):
        return Cause(frozenset(), wrong)
    only_reveals = failure.clause not in (failure.diagnosis.signature.symptom, failure.diagnosis.signature.step)
    needed_calls = failure.trace[:-1] if only_reveals else failure.trace
    operations = {call.op for call in needed_calls}
    edge_cases = {name for name in present & EDGE_CASES.keys() if passes(without_edge_cases(failure.trace, [name]))}
    return Cause(frozenset(operations | edge_cases | (present & _LENGTHS.keys())), wrong)


def triggers(causes: Iterable[Cause]) -> Set[str]:
    return {need for cause in causes for need in cause.needs if need in EDGE_CASES}
