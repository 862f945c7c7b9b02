"""Fits a long list of steps into a few rows. A run of similar steps becomes one row, and the middle may be left out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

from leaseproof.reports.document import ShownStep, Steps

_NUMBER = re.compile(r"[0-9]{1,20}")
_SHORTEST_RUN = 4


class StepRow(NamedTuple):
    indices: range
    step: ShownStep | None
    """Stands for all the steps of the row, as in `ack(1..9)`. None if they are left out."""

    @property
    def label(self) -> str:
        if len(self.indices) == 1:
            return str(self.indices.stop)
        return f"{self.indices.start + 1}-{self.indices.stop}"

    @property
    def note(self) -> str:
        count = len(self.indices)
        if self.step is None:
            return f"... {count:,} more steps, in the saved trace ..."
        return f"  ({count:,} like steps)" if count > 1 else ""


def fold(block: Steps, most_rows: int) -> list[StepRow]:
    steps = block.steps
    if not block.outcome_titles:
        # Each event comes with its own changes, and a loop refers to one by its number.
        return list(_one_row_each(steps, 0, len(steps)))
    # The last step is usually the one at fault, so it always has a row of its own.
    rows = [*_fold_runs(steps[:-1]), *_one_row_each(steps, len(steps) - 1, len(steps))]
    if len(rows) <= most_rows:
        return rows
    head = rows[: most_rows // 4]
    tail = rows[-(most_rows // 2) :]
    left_out = StepRow(range(head[-1].indices.stop, tail[0].indices.start), None)
    return [*head, left_out, *tail]


def _one_row_each(steps: Sequence[ShownStep], start: int, stop: int) -> Iterator[StepRow]:
    for index in range(start, stop):
        yield StepRow(range(index, index + 1), steps[index])


def _fold_runs(steps: Sequence[ShownStep]) -> Iterator[StepRow]:
    shown = 0  # the steps before this index already have a row
    last = 0
    for stride, pairs in groupby(pairwise(steps), lambda pair: _stride(*pair)):
        # Neighbouring runs share a step. It belongs to the earlier run, if that was folded.
        first = max(last, shown)
        last += len(list(pairs))
        if stride is not None and last - first + 1 >= _SHORTEST_RUN:
            yield from _one_row_each(steps, shown, first)
            yield StepRow(range(first, last + 1), _merge(steps[first], steps[last]))
            shown = last + 1
    yield from _one_row_each(steps, shown, len(steps))


def _stride(first: ShownStep, second: ShownStep) -> list[int] | None:
    """How much each number grows from one step to the next, or None if anything else differs.

    Only steps with the same stride are folded, so the reader can work out every step from the row.
    """
    before, after = _text_of(first), _text_of(second)
    if _NUMBER.split(before) != _NUMBER.split(after):
        return None
    return [int(new) - int(old) for old, new in zip(_NUMBER.findall(before), _NUMBER.findall(after), strict=True)]


def _text_of(step: ShownStep) -> str:
    return "\n".join([step.action, *step.outcomes, step.remark])


def _merge(first: ShownStep, last: ShownStep) -> ShownStep:
    return replace(
        first,
        action=_with_ranges(first.action, last.action),
        outcomes=tuple(map(_with_ranges, first.outcomes, last.outcomes)),
        remark=_with_ranges(first.remark, last.remark),
    )


def _with_ranges(first: str, last: str) -> str:
    """From `ack(1)` and `ack(9)`, make `ack(1..9)`."""
    ends = iter(_NUMBER.findall(last))

    def as_range(number: re.Match[str]) -> str:
        start, end = number[0], next(ends)
        return start if start == end else f"{start}..{end}"

    return _NUMBER.sub(as_range, first)
