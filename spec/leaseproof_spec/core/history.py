"""The history file: versioned JSON lines, one finished call a line. `docs/histories.md` describes it."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof_spec.core.calls import (
    ANY_TIME,
    UNKNOWN,
    Invocation,
    Ref,
    Stopped,
    call_from_json,
    call_to_json,
    outcome_from_json,
    outcome_to_json,
)
from leaseproof_spec.core.files import caution, caution_unknown, parse_json, reading
from leaseproof_spec.core.values import Record, from_json, show, to_json

FORMAT = 1
_OUTCOMES = ("ok", "threw", "unknown", "hung", "died")


class History(NamedTuple):
    contract: str
    operations: Sequence[Invocation]
    capabilities: Record = Record()
    clause: str | None = None
    """The clause that it broke when it was saved."""


def dump_history(history: History) -> str:
    head = {"format": FORMAT, "contract": history.contract, "capabilities": to_json(history.capabilities)}
    lines: list[dict[str, Any]] = [head | {"clause": history.clause}]
    for op in history.operations:
        times = {"start": op.start} | ({"end": op.end} if op.end < math.inf else {})
        outcome = {"unknown": True} if op.outcome is UNKNOWN else outcome_to_json(op.outcome)
        lines.append({"process": op.process, **times, **call_to_json(op.call), **outcome})
    return "".join(json.dumps(line) + "\n" for line in lines)


def read_history(path: Path) -> History:
    with reading(path) as content:
        head: dict[str, Any] | None = None
        operations: list[Invocation] = []
        timed = set()
        for number, line in enumerate(content.decode("utf-8-sig").split("\n"), 1):
            try:
                if not line.strip():
                    continue
                if head is None and line.rstrip().endswith('"calls": ['):
                    raise ValueError("this is a trace, which has no outcomes; use `leaseproof replay`")
                data = parse_json(line)
                if not isinstance(data, dict):
                    raise ValueError("each line is one JSON object")
                if head is None:
                    head = _head(data)
                elif data != head:  # logs that were joined with `cat` repeat it
                    operations.append(_operation(data, number))
                    timed.add("start" in data)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number}, column {error.colno}: not JSON ({error.msg})") from error
            except ValueError as error:
                raise ValueError(f"line {number}: {error}") from error
        if head is None or not operations:
            raise ValueError("it holds no calls")
        if len(timed) > 1:
            raise ValueError('either every call has a "start", or none has')
        caution_unknown(str(path), "key", head, ("format", "contract", "capabilities", "clause"))
        if not isinstance(head.get("clause"), str | None):
            caution(f'{path} has a "clause" that is not a string, which was passed over.')
        capabilities = Record({key: from_json(value) for key, value in head.get("capabilities", {}).items()})
        return History(head["contract"], operations, capabilities, head.get("clause"))


def _head(data: dict[str, Any]) -> dict[str, Any]:
    fits = isinstance(data.get("contract"), str) and isinstance(data.get("capabilities", {}), dict)
    if type(data.get("format")) is not int or not fits:
        raise ValueError(f'the first line must be {{"format": {FORMAT}, "contract": NAME}}')
    if data["format"] != FORMAT:
        raise ValueError(f"this release reads history format {FORMAT}, not {data['format']}; upgrade leaseproof")
    if "calls" in data:
        raise ValueError("this is a trace, which has no outcomes; use `leaseproof replay`")
    return data


def _operation(data: dict[str, Any], number: int) -> Invocation:
    if unknown := data.keys() - {"process", "start", "end", "op", "args", *_OUTCOMES}:
        raise ValueError(f"a call has no key {show(min(unknown))}")
    if sum(key in data for key in _OUTCOMES) != 1 or data.get("unknown", True) is not True:
        raise ValueError('a call has one of "ok" (null if it returns nothing), "threw" and "unknown": true')
    call = call_from_json({key: data[key] for key in ("op", "args") if key in data})
    if Ref in map(type, call.args):
        raise ValueError("a history has the real arguments, and no references")
    is_unknown = "unknown" in data
    start = data.get("start", number)
    end: Any = data.get("end", math.inf if is_unknown else None if "start" in data else number)
    if not (type(start) in (int, float) and type(end) in (int, float) and -math.inf < start <= end):
        raise ValueError('"start" and "end" are numbers of milliseconds, in that order')
    if (end == math.inf and not is_unknown) or ("end" in data and "start" not in data):
        raise ValueError('a call that came back has both a "start" and a finite "end", or neither')
    if "start" not in data:
        call = call._replace(span=ANY_TIME)
    # With no name, a call is ordered by its times alone.
    process = data.get("process", f"line {number}")
    if type(process) not in (int, str):
        raise ValueError('"process" is a string or a whole number')
    if stop := data.keys() & {"hung", "died"}:
        return Invocation(process, call, Stopped("hung" in stop, str(data[min(stop)])), start, end)
    return Invocation(process, call, UNKNOWN if is_unknown else outcome_from_json(data), start, end)
