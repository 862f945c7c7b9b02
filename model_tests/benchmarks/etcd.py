"""Jepsen histories of one etcd register, with Porcupine's verdicts: does our search agree, and how fast?

They are the test data of anishathalye/porcupine, which credits them to ahorn/linearizability-checker, converted to
one `{"name", "linearizable", "events"}` a line. An event is `[process, type, function, value]`.
"""

import json
import math
import time
from pathlib import Path
from typing import Any

import typer

from leaseproof_engines.oracle.linearize import Span, linearize


def is_linearizable(events: list[Any]) -> bool:
    spans: list[Span] = []
    calls: list[tuple[str, str, Any]] = []
    open_calls: dict[int, int] = {}
    for moment, (process, kind, function, value) in enumerate(events):
        if kind == "invoke":
            open_calls[process] = len(spans)
            spans.append(Span(process, moment, math.inf, optional=True))
            calls.append(("info", function, value))
        elif kind != "info":
            index = open_calls.pop(process)
            spans[index] = Span(process, spans[index].start, moment)
            calls[index] = (kind, function, value if function == "read" else calls[index][2])

    def successors(register: int | None, index: int) -> list[int | None]:
        kind, function, value = calls[index]
        if function == "read":
            return [register] if kind != "ok" or value == register else []
        if function == "write":
            return [value]
        expected, new = value  # a compare-and-set
        if kind == "fail":
            return [register] if register != expected else []
        return [new] if register == expected else []

    search = linearize(spans, None, successors)
    try:
        while True:
            next(search)
    except StopIteration as done:
        return done.value is None


def main(path: Path) -> None:
    histories = list(map(json.loads, path.read_text().splitlines()))
    began = time.perf_counter()
    agreed = sum(is_linearizable(history["events"]) == history["linearizable"] for history in histories)
    print(f"{agreed} of {len(histories)} verdicts agree, in {time.perf_counter() - began:.2f} s")
    if agreed != len(histories):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
