"""`Results`: what one process makes of its workers' failures and counts."""

from dataclasses import replace

import pytest

from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_fuzz.checks import check_trace
from leaseproof_fuzz.results import Results
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.model import Model
from leaseproof_spec.registry import contract


def wrong_count(length):
    """An empty box is counted rightly, until the last call."""
    calls = [Call("peekCount", ("s", "h"))] * length
    return check_trace(Oracle(Model.fullest(contract("mailbox"))), calls, [0] * (length - 1) + [7])


def added_up(*failures):
    total = Results()
    for failure in failures:
        worker = Results()
        worker.add_failure(failure)
        worker.add_trace("walker", len(failure.history))
        total.add(worker)
    return total


@pytest.mark.parametrize("lengths", [(2, 5), (5, 2)])
def test_the_shorter_trace_is_kept_and_both_are_counted(lengths):
    total = added_up(*map(wrong_count, lengths))
    assert [len(failure.trace) for failure in total.failures] == [2]
    assert (total.calls, total.traces) == (7, {"walker": 2})


@pytest.mark.parametrize("has_faults", [False, True])
@pytest.mark.parametrize("is_known_first", [False, True])
def test_a_known_failure_never_hides_a_new_one(has_faults, is_known_first):
    known, new = replace(wrong_count(1), is_known=True), wrong_count(5)
    if has_faults:
        known, new = replace(known, diagnosis=None), replace(new, diagnosis=None)
    total = added_up(known, new) if is_known_first else added_up(new, known)
    assert total.violations == [new]


def test_under_faults_one_failure_is_kept_for_each_cause():
    def struck(length, *traits):
        return replace(wrong_count(length), diagnosis=None, traits=frozenset(traits))

    first, same_code, other = struck(1, "ack", "rename"), struck(2, "drop", "rename"), struck(3, "reap", "unlink")
    assert added_up(first, same_code, other).violations == [first, other]
