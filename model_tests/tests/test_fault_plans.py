"""What the fault search derives from a contract's table. No backend runs here."""

import pytest

from leaseproof_fuzz.faults.alphabet import Alphabet
from leaseproof_fuzz.faults.cases import Case, by_turns
from leaseproof_fuzz.faults.endings import LOOK, READ, WRITE, Endings
from leaseproof_fuzz.faults.joining import can_join, in_one_trace
from leaseproof_fuzz.faults.transitions import churn, rivals, transitions
from leaseproof_fuzz.generation import Walk
from leaseproof_spec.authoring import Contract, Step, Undefined, one_of
from leaseproof_spec.core.calls import Call, Fault, Ref
from leaseproof_spec.core.defaults import complete
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import TRUE, Record
from leaseproof_spec.mailbox import spec
from leaseproof_spec.registry import contract


def alphabet_of(chosen, avoided=frozenset(), **flags):
    return Alphabet(Model.fullest(chosen, Record(flags)), reference_reading(chosen.terms.points), avoided)


@pytest.fixture(scope="module")
def mailbox():
    return alphabet_of(contract("mailbox"))


def writes(alphabet):
    return [each for each in transitions(alphabet) if each.effect and not each.is_variation]


def calls_for(alphabet, clause):
    found = next(each for each in writes(alphabet) if each.clause is clause)
    return alphabet.labelled([*found.way, found.call])


def killed(calls):
    return [*calls[:-1], calls[-1]._replace(fault=Fault("kill"))]


@pytest.mark.parametrize("flags", [{}, {"ownClock": TRUE}], ids=["dated", "own clock"])
def test_every_way_in_which_a_mailbox_changes_is_a_transition(flags):
    alphabet = alphabet_of(contract("mailbox"), **flags)
    assert {each.clause.name.removeprefix("mailbox.") for each in writes(alphabet)} >= {
        *("seq.starts-at-one", "seq.rises", "seq.never-reused", "claim.whole-batch", "lease.renews", "lease.expires"),
        *("ack.deletes-prefix", "release.frees", "drop.ends-box", "reap.counts"),
    }
    assert all(alphabet.model.admits(alphabet.labelled([*each.way, each.call])) for each in transitions(alphabet))


def test_unlike_writes_under_one_clause_are_transitions_of_their_own():
    found = writes(alphabet_of(contract("landing")))
    assert sorted([patch["op"] for patch in each.call.args[0]] for each in found) == [
        ["add"],
        ["add", "add"],
        ["delete"],
        ["update"],
    ]
    assert [len(each.call.args[0]) for each in found if each.is_in_parts] == [2]


def test_a_step_that_is_to_be_avoided_is_in_no_transition():
    alphabet = alphabet_of(contract("mailbox"), frozenset({("claimLease", spec.CLAIM_WHOLE)}))
    assert {each.call.op for each in writes(alphabet)} >= {"append", "drop", "reap"}


def test_a_release_is_raced_with_a_takeover_although_the_two_commute(mailbox):
    *setup, release = calls_for(mailbox, spec.RELEASE_FREES)
    clauses = {
        Walk(mailbox.model, mailbox.reading, [*setup, rival.call]).path[-1].clause
        for rival in rivals(mailbox, setup, release)
    }
    assert {spec.LEASE_EXPIRES, spec.ACK_DELETES, spec.SEQ_RISES} <= clauses


def test_the_rival_of_a_reap_is_mail_that_it_must_spare(mailbox):
    *setup, reap = calls_for(mailbox, spec.REAP_COUNTS)
    append = next(rival.call for rival in rivals(mailbox, setup, reap) if rival.call.op == "append")
    assert append.args[2]["sentAt"] > reap.args[1]


def test_a_look_tells_every_state_that_a_kill_can_leave_from_the_others_and_from_a_loss(mailbox):
    for transition in writes(mailbox):
        calls = mailbox.labelled([*transition.way, transition.call])
        look = Endings(mailbox).fill([*killed(calls), LOOK])[len(calls) :]
        walks = [Walk(mailbox.model, mailbox.reading, [*calls[:length], *look]) for length in (-1, len(calls))]
        before, after = (walk.predicted[-len(look) :] for walk in walks)
        assert before != after, transition.clause
        assert any(isinstance(answer, Record) and "messages" in answer for answer in after + before), transition.clause


def test_an_ending_is_defined_whether_or_not_the_call_took_effect():
    jobs = Contract("once", start=frozenset())
    keeps = jobs.clause("keeps", "A job is kept.")

    @jobs.operation(job=one_of("a", "b", "c"))
    def add(state, job):
        if job in state:
            raise Undefined("a name is used once")
        return Step(state | {job}, None, keeps)

    @jobs.operation()
    def listing(state):
        return Step(state, sorted(state), keeps)

    complete(jobs)
    endings, start = Endings(alphabet_of(jobs)), killed([Call("add", ("a",)), Call("add", ("b",))])
    assert endings.fill([*start, READ, WRITE, LOOK])[2:] == [Call("listing"), Call("add", ("c",)), Call("listing")]
    assert endings.fill([*start, Call("add", ("b",))]) is None


@pytest.mark.parametrize("name", ["mailbox", "landing", "clearance"])
def test_the_run_that_brings_a_compaction_about_never_stalls(name):
    alphabet = alphabet_of(contract(name))
    first = writes(alphabet)[0]
    calls = churn(alphabet, alphabet.labelled([*first.way, first.call]), 60, 0)
    assert len(calls) >= 60
    assert alphabet.model.admits(calls)


def test_every_operation_gets_a_case_before_any_gets_a_second():
    assert [case.op for case in by_turns(Case(op, ()) for op in "aaabbc")] == list("abcaba")


def test_cases_that_share_a_schema_keep_to_keys_of_their_own(mailbox):
    append = Call("append", ("s", "h", Record(content="s", sentAt=0)))
    calls = [append, Call("ack", ("s", "h", "A", Ref(0))), Call("reap", ("s", 1))]
    joined = in_one_trace(mailbox.model.contract, [calls, calls])
    assert [call.args[0] for call in joined] == ["s1"] * 3 + ["s2"] * 3
    assert (joined[3].args[2]["content"], joined[4].args[3]) == ("s", Ref(3))
    assert can_join(mailbox.model.contract, calls)
    assert not can_join(mailbox.model.contract, killed(calls))
    assert not can_join(mailbox.model.contract, [*calls, Call("reopen")])
