"""`judge` on logs from production: long ones, and those that begin in mid-life."""

import json
from pathlib import Path
from random import Random

import pytest

from benchmarks.logs import Load, calls, losing_one, write
from leaseproof_engines.formats.history import MAX_HISTORY_BYTES
from leaseproof_engines.oracle.histories import HistoryOracle
from leaseproof_fuzz.generation import UNPREDICTABLE, generators_for
from leaseproof_fuzz.walker import walk_number
from leaseproof_spec.core.calls import ANY_TIME, Invocation, resolve, waits
from leaseproof_spec.core.model import Model
from leaseproof_spec.mailbox.backlog import Backlog
from leaseproof_spec.mailbox.spec import Message
from leaseproof_spec.registry import contract

BUSY = Load(3_000, boxes=4, clients=4)


@pytest.fixture
def judge(leaseproof):
    return lambda lines, *options: leaseproof("judge", write(Path("log.jsonl"), lines), *options)


def step(op, *args, **outcome):
    return {"op": op, "args": ["s", "h", *args], **outcome}


def send(seq):
    return step("append", {"content": f"m{seq}", "sentAt": 0}, ok=seq)


def claim(owner, *seqs):
    messages = [{"seq": seq, "content": f"m{seq}", "sentAt": 0} for seq in seqs]
    return step("claimLease", owner, 1_000, 0, ok={"messages": messages, "maxSeq": seqs[-1]} if seqs else None)


def test_one_lost_message_late_in_a_log_is_shown_in_a_few_calls(judge, leaseproof):
    assert judge(calls(BUSY)).status == 0
    [violation] = judge(losing_one(calls(BUSY), 2_800)).json["violations"]
    assert violation["steps"] <= 5
    assert leaseproof("judge", violation["trace"]).clauses == [violation["clause"]]


def test_a_log_that_begins_in_midlife_passes_only_as_such_and_says_what_was_left(judge):
    tail = list(calls(BUSY._replace(unknown=0)))[1_500:]
    assert judge(tail).status == 1
    result = judge(tail, "--start", "unknown")
    assert result.status == 0, result.text
    assert "the calls before the log" in result.text


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ([send(7), send(8), claim("A", 3, 7, 8)], 0),
        ([send(7), step("ack", "A", 7, ok={"acked": True}), send(8), claim("B", 8)], 0),
        ([send(7), claim("A"), claim("B", 7)], 0),
        ([send(7), send(8), claim("A", 3, 8)], 1),
        ([send(7), send(7)], 1),
        ([claim("A", 4, 3)], 1),
        ([claim("A", 3), claim("B", 3)], 1),
        ([claim("A", 3), send(2)], 1),
        ([step("drop", ok=None), send(5)], 1),
        ([step("peekCount", ok=4), claim("A")], 3),
    ],
)
def test_what_an_unknown_start_can_and_cannot_explain(judge, lines, status):
    assert judge(lines, "--start", "unknown").status == status


def test_no_tail_of_a_sound_trace_is_a_violation_under_any_reading():
    model, random, tails = Model.fullest(contract("mailbox")), Random(1), 0
    for number in (number for number in range(400) if number % 4 != 3 and number % 32 != 20 and number % 256 != 100):
        reading = {point: random.choice(point.options) for point in model.contract.terms.points}
        walk = walk_number(generators_for(model.contract), model, reading, 1, number)
        if waits(walk.calls) or UNPREDICTABLE in walk.predicted:
            continue
        made = [resolve(call, walk.predicted)._replace(span=ANY_TIME) for call in walk.calls]
        history = [Invocation("P", *each, at, at) for at, each in enumerate(zip(made, walk.predicted, strict=True))]
        for cut in random.sample(range(len(history)), 2):
            tail = [op.forgotten() if random.random() < 0.05 else op for op in history[cut:]]
            assert not HistoryOracle(model, reading).judge(model.parts(tail, is_midlife=True)), (number, cut)
            tails += 1
    assert tails > 300


def test_an_unknown_start_is_refused_where_it_cannot_be_judged(judge):
    result = judge([send(1)], "--start", "unknown", "--variant", "unfenced-ack")
    assert "cannot be judged for a variant" in result.json["error"]


def test_a_log_of_many_boxes_keeps_the_clause_and_the_budget(judge):
    lines = [send(1) | {"args": ["s", f"h{n}", {"content": "m", "sentAt": 0}]} for n in range(12_000)]
    assert judge([*lines, send(2)]).clauses == ["mailbox.seq.starts-at-one"]
    assert "ran out of time" in judge(lines * 20, "--budget", 0).text


def test_a_reap_count_that_cannot_be_checked_is_said(judge):
    first, second = send(1), send(1) | {"args": ["s", "g", {"content": "m", "sentAt": 9}]}
    lost = step("peekCount", unknown=True)
    result = judge([first, second, {"op": "reap", "args": ["s", 5, {"maxAgeMs": 1}], "ok": 1}, lost])
    assert (result.status, "1 counts from reap" in result.text) == (0, True)


def test_a_log_past_the_limit_is_refused_unread(leaseproof):
    with open("log.jsonl", "w") as file:
        file.write(json.dumps({"format": 1, "contract": "mailbox"}) + "\nnot JSON\n")
        file.truncate(MAX_HISTORY_BYTES + 1)
    assert "at most 512 MiB" in leaseproof("judge", "log.jsonl").json["error"]


def test_a_backlog_is_the_tuple_that_it_stands_for():
    first, second, third = (Message(seq, 0, None) for seq in (1, 2, 3))
    base = Backlog((first,))
    grown, twin, other = base + (second,) + (third,), base + (second,) + (third,), base + (third,) + (second,)  # noqa: RUF005
    assert (grown == twin, hash(grown) == hash(twin), grown == other) == (True, True, False)
    assert (grown[-1], grown[1:], list(base)) == (third, (second, third), [first])
    assert grown == twin == (first, second, third)


def test_a_loss_in_midlife_with_no_overlap_is_no_race(judge):
    lines = [send(42), send(43), claim("A", 41, 43)]
    assert "pass --start unknown" in judge(lines).text
    result = judge(lines, "--start", "unknown")
    assert result.clauses == ["mailbox.claim.whole-batch"]
    assert "[41, 42, 43]" in result.text
