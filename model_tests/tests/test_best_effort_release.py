"""`releaseLease` may swallow the error of an injected fault. With no fault, it must free the lease."""

import json
from pathlib import Path

import pytest

from leaseproof_engines.formats.history import History, dump_history
from leaseproof_fuzz.faults.scheduler import FaultRun
from leaseproof_spec.core.calls import Call, Invocation
from leaseproof_spec.core.faults import PAUSE, RESTART, STRIKES
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.values import Record
from leaseproof_spec.registry import contract

FUTURE, TTL = 5 * 10**12, 36_000_000
STORE = """
    from contextlib import suppress
    from backends.shared_stores import Snapshots

    class Store(Snapshots):
        def release_lease(self, *args):
            with suppress(OSError):
                %s

    globals().update(Store.exports())
"""
SWALLOWS, LOSES = STORE % "super().release_lease(*args)", STORE % "pass"
CALLS = [
    Call("append", ("s", "h", Record(content="m", sentAt=0))),
    Call("claimLease", ("s", "h", "A", TTL, FUTURE)),
    Call("releaseLease", ("s", "h", "A")),
    Call("claimLease", ("s", "h", "B", TTL, FUTURE + 1)),
]


def trace_with(**on_release):
    steps = [{"op": call.op, "args": call.args} for call in CALLS]
    steps[2] |= on_release
    Path("trace.json").write_text(json.dumps({"format": 2, "contract": "mailbox", "calls": steps}))
    return "trace.json"


@pytest.mark.usefixtures("traced")
def test_a_release_that_swallows_an_io_error_draws_no_violation(leaseproof, write):
    store = write("store.py", SWALLOWS)
    result = leaseproof("replay", trace_with(fault={"kind": "EIO", "at": "write"}), "--target", store)
    assert (result.status, "did not strike" in result.text) == (0, False), result.text
    result = leaseproof("check", store, "--phase", "io", "--seed", 1, "--budget", 5)
    assert result.status == 0, result.text


def test_a_release_that_is_lost_with_no_fault_is_a_violation(leaseproof, write):
    result = leaseproof("replay", trace_with(by="Q"), "--target", write("store.py", LOSES))
    assert result.clauses == ["mailbox.race.linearizable"], result.text


def judged_status(leaseproof, run):
    """The status of `judge` on the history that `check` would save for a run."""
    Path("log.jsonl").write_text(dump_history(History("mailbox", run.judged(Model.fullest(contract("mailbox"))))))
    return leaseproof("judge", "log.jsonl").status


def run_that_loses_the_release():
    batch = Record(messages=(Record(seq=1, content="m", sentAt=0),), maxSeq=1)
    outcomes = zip(CALLS, (1, batch, None, None), strict=True)
    return FaultRun([Invocation("P", *each, 2 * step, 2 * step + 1, step) for step, each in enumerate(outcomes)])


@pytest.mark.parametrize("kind", STRIKES)
@pytest.mark.parametrize("step", [1, 2, 3])
def test_a_saved_history_excuses_a_release_only_from_the_first_fault_on(leaseproof, kind, step):
    run = run_that_loses_the_release()
    run.struck[step] = kind
    is_excused = kind != PAUSE and step <= 2
    assert judged_status(leaseproof, run) == (0 if is_excused else 1)


def test_a_restart_of_the_server_excuses_a_release(leaseproof):
    run = run_that_loses_the_release()
    assert judged_status(leaseproof, run) == 1
    run.history.insert(2, Invocation("P", Call(RESTART), None, 3.2, 3.8))
    assert judged_status(leaseproof, run) == 0
