"""What every permitted reading of a contract says about a trace's last call, in a form that a test can assert."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple, TypeAlias

from leaseproof.emit.answers import GAP, AnswerSequence, CannotListError, PermittedAnswers
from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_spec.core.calls import Call, Outcome, Raised
from leaseproof_spec.core.table import nothing
from leaseproof_spec.core.terms import UndefinedUseError
from leaseproof_spec.core.values import FALSE, TRUE, UNDEFINED, Opaque, Record, Value

_MOST_ASSERTIONS = 12


class Container(Enum):
    """As an option, any value of this kind."""

    RECORD = "a record"
    LIST = "a list"


class Length(Enum):
    """At the end of a path, the length of the list that the path leads to."""

    LENGTH = "length"


class EarlierResult(NamedTuple):
    """As an option, whatever the call with this index returned."""

    call: int


class Above(NamedTuple):
    """As an option, any whole number greater than the floor."""

    floor: EarlierResult | int


ResultPath: TypeAlias = tuple[str | int | Length, ...]
"""The keys and indexes that lead from a result to a part of it."""
Option: TypeAlias = "Value | Container | EarlierResult | Above"


class Assertion(NamedTuple):
    """The part of the last result at this path is one of these options."""

    path: ResultPath
    options: Sequence[Option]


class Expectations(NamedTuple):
    assertions: Sequence[Assertion]
    codes: Sequence[str | None]
    """The codes with which the last call may throw. None stands for any code."""
    must_throw: bool
    refusable: set[int]
    """The indexes of the earlier calls that another backend may refuse."""
    undefined_is_null: bool
    """The contract takes a last result of undefined for null."""

    @property
    def used_results(self) -> set[int]:
        """The indexes of the calls whose results the assertions mention."""
        options = [option for assertion in self.assertions for option in assertion.options]
        values = [option.floor if isinstance(option, Above) else option for option in options]
        return {value.call for value in values if isinstance(value, EarlierResult)}


class _Tried(NamedTuple):
    assertion: Assertion
    fails: bool
    """The observed backend fails it."""


def expectations(oracle: Oracle, calls: Sequence[Call], seen: Sequence[Outcome]) -> Expectations | None:
    """The assertions that the observed backend fails, or all of them if it keeps the contract.

    None if they cannot be worked out, or would not catch this backend.
    """
    try:
        permitted = PermittedAnswers(oracle, calls, seen)
    except (CannotListError, UndefinedUseError):
        return None
    if not permitted.sequences:
        return None
    last = len(calls) - 1
    codes = list(dict.fromkeys(each[-1].code for each in permitted.sequences if isinstance(each[-1], Raised)))
    if last in permitted.refusable or None in codes:
        codes = [None]
    returning = [each for each in permitted.sequences if not isinstance(each[-1], Raised)]
    viewed = oracle.model.view(calls[-1], seen[-1])

    comparison = _AnswerComparison(seen, skipping=sorted(permitted.may_skip - {last}, reverse=True))
    if not returning or oracle.model.contract.operations[calls[-1].op].binding.view is nothing:
        tried = []
    elif last in permitted.may_skip:
        tried = [comparison.lower_bound(returning)]
    else:
        tried = list(comparison.assertions((), [(each[-1], each) for each in returning], viewed))

    assertions = [each.assertion for each in tried]
    if oracle.breach(calls, seen):
        if isinstance(viewed, Raised):
            is_caught = None not in codes and viewed.code not in codes
        else:
            assertions = [each.assertion for each in tried if each.fails]
            is_caught = bool(assertions) or not returning
        if not is_caught:
            return None
    return Expectations(
        assertions[:_MOST_ASSERTIONS],
        codes,
        must_throw=not returning,
        refusable=permitted.refusable - {last},
        undefined_is_null=oracle.model.view(calls[-1], UNDEFINED) is None,
    )


_Allowed: TypeAlias = Sequence[tuple[Any, AnswerSequence]]
"""Each value that a part of the last result may have, with the answers in which it has that value."""


class _AnswerComparison:
    """Derives assertions from the permitted answers, and tries each on the observed ones."""

    def __init__(self, seen: Sequence[Any], skipping: Sequence[int]) -> None:
        self._seen = seen
        self._skipping = skipping
        """The indexes of the earlier calls that may skip numbers, the latest first."""

    def lower_bound(self, sequences: Sequence[Any]) -> _Tried:
        """For a last call that may skip numbers. If it always follows on from an earlier result, that is its floor."""
        floor: EarlierResult | int = min(answers[-1] for answers in sequences) - 1
        for index in self._skipping:
            if all(answers[index] == answers[-1] - 1 for answers in sequences):
                floor = EarlierResult(index)
                break
        result = self._seen[-1]
        fails = result is None or (type(result) is int and result <= self._observed(floor))
        return _Tried(Assertion((), [Above(floor)]), fails)

    def assertions(self, path: ResultPath, allowed: _Allowed, value: Any) -> Iterator[_Tried]:
        """`value` is the observed part at this path. If the observed call threw, it is the error at every path."""
        options = list(dict.fromkeys(_kind_or_value(part) for part, _ in allowed))
        may_descend = isinstance(value, Raised) or [_kind_or_value(value)] == options
        if options == [Container.RECORD] and may_descend:
            yield from self._of_record(path, allowed, value)
        elif options == [Container.LIST] and may_descend:
            yield from self._of_list(path, allowed, value)
        else:
            if all(type(option) is int for option in options):
                options = self._number_options(allowed)
            yield _Tried(Assertion(path, options), self._fails(options, value))

    def _of_record(self, path: ResultPath, allowed: _Allowed, value: Any) -> Iterator[_Tried]:
        keys = [key for record, _ in allowed for key in record]
        if isinstance(value, Record):
            keys += value.keys()
        for key in dict.fromkeys(keys):
            parts = [(record.get(key, UNDEFINED), answers) for record, answers in allowed]
            observed = value.get(key, UNDEFINED) if isinstance(value, Record) else value
            yield from self.assertions((*path, key), parts, observed)

    def _of_list(self, path: ResultPath, allowed: _Allowed, value: Any) -> Iterator[_Tried]:
        lengths = sorted({len(items) for items, _ in allowed})
        threw = isinstance(value, Raised)
        has_wrong_length = not threw and len(value) not in lengths
        yield _Tried(Assertion((*path, Length.LENGTH), lengths), fails=threw or has_wrong_length)
        if has_wrong_length:
            return
        for index in range(lengths[0]):
            parts = [(items[index], answers) for items, answers in allowed]
            yield from self.assertions((*path, index), parts, value if threw else value[index])

    def _number_options(self, allowed: _Allowed) -> list[Any]:
        """A number that repeats an earlier result, which the backend chose, is asserted to be that result."""
        numbers = [number for number, _ in allowed]
        if len(set(numbers)) == 1:
            return [numbers[0]]
        for index in self._skipping:
            if all(answers[index] == number for number, answers in allowed):
                return [EarlierResult(index)]
        options: list[Any] = []
        for number, answers in allowed:
            sources = [EarlierResult(index) for index in self._skipping if answers[index] == number]
            options += sources or [number]
        # A small number may equal an earlier result by chance, so it is also allowed as it stands.
        options += [number for number in numbers if number <= GAP]
        return list(dict.fromkeys(options))

    def _fails(self, options: Sequence[Any], value: Any) -> bool:
        expected = [self._observed(option) for option in options]
        # In Python, True == 1 and Decimal(1) == 1, so an assertion about a number would not catch those.
        may_equal_a_number = value in (TRUE, FALSE) or isinstance(value, Opaque)
        if may_equal_a_number and any(type(each) is int for each in expected):
            return False
        return _kind_or_value(value) not in expected

    def _observed(self, option: Any) -> Any:
        return self._seen[option.call] if isinstance(option, EarlierResult) else option


def _kind_or_value(value: Any) -> Any:
    if isinstance(value, Record):
        return Container.RECORD
    if type(value) is tuple:
        return Container.LIST
    return value
