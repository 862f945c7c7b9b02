"""The corpus that ships as the fixed pass. `make suite` regenerates it."""

from contextlib import closing

import pytest

from backends.everything import BROKEN
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof_fuzz.corpus import SUITE, shipped_suite
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.kits import KITS
from leaseproof_reference.holds import queue
from leaseproof_spec.calls import WAIT
from leaseproof_spec.trace import read_trace
from tools.recounted import RECOUNTED
from tools.suite import FULLEST


def unreached(examiner):
    exempt = {*examiner.model.unchecked(examiner.arbiter.reading), *(examiner.model.sharing or ())}
    return [c.name for c in examiner.model.terms.clauses if c not in exempt and not examiner.exercised[c]]


@pytest.mark.parametrize("contract", KITS)
def test_the_suite_alone_reaches_every_clause(contract):
    with closing(EmbeddedTarget(FULLEST)) as target:
        examiner = Examiner(KITS[contract], target)
        for trace in filter(examiner.suits, shipped_suite()):
            examiner.play(examiner.walk(trace.calls, observe=False))
    assert not examiner.model.unchecked(examiner.arbiter.reading)
    assert (unreached(examiner), examiner.findings) == ([], {})


def test_the_fixed_pass_of_all_contracts_fits_ten_seconds_at_5_ms_a_call():
    calls = 0
    with closing(EmbeddedTarget(FULLEST)) as target:
        for kit in KITS.values():
            examiner = Examiner(kit, target)
            examiner.fixed_pass()
            calls += examiner.calls
    waited = sum(call.args[0] for trace in shipped_suite() for call in trace.calls if call.op == WAIT)
    assert 1_000 < calls * 5 + waited < 10_000


def test_the_tour_supplies_what_the_suite_cannot_reach_on_some_target(monkeypatch):
    monkeypatch.setattr(queue, "PEER_HELD_DECISION_MEMORY", 450)
    with closing(EmbeddedTarget({**FULLEST, "PEER_HELD_DECISION_MEMORY": 450})) as target:
        examiner = Examiner(KITS["holds"], target)
        examiner.fixed_pass()
    assert (unreached(examiner), examiner.findings) == ([], {})


def test_each_recounted_bug_ships():
    for contract, bugs in RECOUNTED.items():
        for title, calls in bugs.items():
            assert read_trace(SUITE / f"{contract}-{title}.json").calls[: len(calls)] == list(calls)


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("ReapRestartsSeq", "mailbox-reap-restarts-seq"),
        ("UnfencedAck", "mailbox-stale-owner-acks"),
        ("DecisionsDieWithRun", "holds-denial-dies-with-the-run"),
        ("OneCommitPerBatch", "landing-one-landing-behind-another"),
    ],
)
def test_a_recounted_bugs_trace_shows_that_bug(name, file):
    with closing(EmbeddedTarget(BROKEN[name].exports)) as target:
        trace = read_trace(SUITE / f"{file}.json")
        assert Examiner(KITS[trace.contract], target).replay(trace.calls, None)
