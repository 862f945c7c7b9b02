"""The classes of value that set off a bug, and how to make a trace do without one."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.values import NON_FINITE, Record

_CHARACTERS = {
    "NUL": "\0",
    "a lone surrogate": "[\ud800-\udfff]",
    "white space": r"\s",
    "a control character": "[\x01-\x08\x0e-\x1b\x7f]",
    "non-ASCII text": "[\x80-\ud7ff\ue000-\U0010ffff]",
    "punctuation": r"[!-/:-@[-`{-~]",
    "capitals": "[A-Z]",
}
_SHORT_TEXT, _NARROW = 24, 2**31


def _without(pattern: re.Pattern[str], value: Any) -> Any:
    return pattern.sub(lambda found: chr(ord("a") + ord(found[0]) % 26), value) if type(value) is str else value


ODDITIES: Mapping[str, Callable[[Any], Any]] = {
    **{name: partial(_without, re.compile(pattern)) for name, pattern in _CHARACTERS.items()},
    "empty text": lambda value: "x" if value == "" else value,
    "long text": lambda value: value[-_SHORT_TEXT:] if type(value) is str else value,
    "a negative number": lambda value: abs(value) if type(value) is int else value,
    "a number past 32 bits": lambda value: 1 + value % 10**9 if type(value) is int and abs(value) >= _NARROW else value,
    "a non-finite number": lambda value: 1 if value in NON_FINITE else value,
}
"""Each gives a plain value for one of its class, and leaves any other alone."""


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if type(value) is Record:
        return Record({key: _mapped(change, part) for key, part in value.items()})
    return tuple(_mapped(change, part) for part in value) if type(value) is tuple else change(value)


def calmed(calls: Sequence[Call], oddities: Iterable[str]) -> list[Call]:
    for name in oddities:
        calls = [call._replace(args=_mapped(ODDITIES[name], call.args)) for call in calls]
    return list(calls)


def oddities_in(calls: Sequence[Call]) -> set[str]:
    values: set[object] = set()
    for call in calls:
        _mapped(values.add, call.args)
    return {name for name, calm in ODDITIES.items() if any(calm(value) != value for value in values)}
