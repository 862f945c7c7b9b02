"""A history gets the same verdict box by box as it gets whole."""

from collections import Counter
from random import Random

import pytest

from leaseproof_engines.oracle.histories import HistoryOracle
from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_spec.core.calls import Call, Invocation
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.values import TRUE, Record
from leaseproof_spec.mailbox.history_clock import UNKNOWN_TIME, SharedClock
from leaseproof_spec.registry import contract

MAILBOX = contract("mailbox")
PAST, FUTURE, TTL = 1_000_000, 5 * 10**12, 1_000


def random_call(random, epoch):
    box, owner = ("s", random.choice("hg")), random.choice("AAB")
    now = epoch + random.choice((0, 1, TTL, 3 * TTL, 5 * TTL))
    calls = {
        Call("append", (*box, Record(content="m", sentAt=0))): 4,
        Call("claimLease", (*box, owner, TTL, now)): 6,
        Call("ack", (*box, owner, random.randrange(3))): 3,
        Call("releaseLease", (*box, owner)): 2,
        Call("peekCount", box): 3,
        Call("reap", ("s", now)): 1,
        Call("reopen"): 0.5,
    }
    return random.choices(list(calls), list(calls.values()))[0]


def erratic_history(model, random):
    """One call at a time, by a store that now and then changes its readings, or loses what a call did."""
    state, reading, history, moment = MAILBOX.start, None, [], 0
    epoch = random.choice((PAST, FUTURE))
    for _ in range(30):
        if not reading or random.random() < 0.3:
            reading = {point: random.choice(point.options) for point in MAILBOX.terms.points}
        moment += random.choice((2, 2, 2, 2 * TTL))
        call = random_call(random, epoch)._replace(span=(moment, moment + 1))
        step = random.choice(model.successors(reading, state, call))
        if call.op not in ("releaseLease", "ack") or random.random() < 0.8:
            state = step.state
        history.append(Invocation("P", call, step.outcome, *call.span))
    return history


@pytest.mark.parametrize("capabilities", [Record(), Record(crossProcessSafe=TRUE)], ids=["one process", "shared"])
def test_the_parts_are_neither_laxer_nor_stricter_than_the_whole(capabilities):
    model, verdicts = Model.fullest(MAILBOX, capabilities), Counter()
    for seed in range(160):
        history, oracle = erratic_history(model, Random(seed)), Oracle(model)
        is_violated = oracle.breach([op.call for op in history], [op.outcome for op in history]) is not None
        found = HistoryOracle(model, oracle.reading).judge_as_one_store(lambda calls=history: model.parts(calls))
        assert (found is not None) == is_violated, seed
        verdicts[is_violated] += 1
    assert min(verdicts[True], verdicts[False]) > 8


def claim(process, start, end, now):
    return Invocation(process, Call("claimLease", ("s", "g", "A", 1, now)), Record(), start, end)


def test_the_bounds_on_the_clock_allow_for_every_order_of_overlapping_calls():
    peek = Invocation("P", Call("peekCount", ("s", "h")), 0, 10, 12)

    def bounds(*others):
        clock = SharedClock(sorted([*others, peek], key=lambda op: op.start))
        return clock.at_least(peek, UNKNOWN_TIME), clock.at_most(peek)

    assert bounds(claim("Q", 0, 1, 5), claim("Q", 2, 3, 7)) == (7, 7)
    assert bounds(claim("Q", 0, 2, 5), claim("R", 2, 3, 7)) == (5, 7)
    assert bounds(claim("Q", 0, 1, 5), claim("Q", 2, 10, 7)) == (5, 7)
    assert bounds(claim("Q", 0, 1, 5), claim("Q", 12, 13, 3), claim("R", 12, 13, 9)) == (3, 9)
    assert bounds(claim("Q", 0, 1, 5), claim("P", 12, 13, 9), claim("Q", 13, 14, 3)) == (5, 5)
