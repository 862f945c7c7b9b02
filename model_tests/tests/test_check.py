"""Verdicts, end to end."""

import shlex
from contextlib import closing
from pathlib import Path

import pytest

from leaseproof.reports.coverage import Coverage
from leaseproof.reports.report import Report
from leaseproof.reports.verdict import Verdict
from leaseproof.targets.resolve import open_target
from leaseproof_fuzz.faults.phases import Faults
from leaseproof_fuzz.phases import FIXED, PROBES, run_phases, tour
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.registry import checkable

QUICK = ("--budget", "0", "--seed", "1")
UNFENCED = """
    def ack(self, scope, handle, owner, up_to_seq):
        box = self._find(scope, handle)
        return super().ack(scope, handle, box.owner if box else owner, up_to_seq)
"""
SILENT_DROP = """
    def drop(self, scope, handle):
        pass
"""


def test_the_reference_keeps_every_contract_under_its_own_readings(leaseproof):
    result = leaseproof("check", "--strict", "--budget", "4", "--seed", "1")
    assert result.status == 0
    assert list(result.json["contracts"]) == list(checkable())
    for coverage in result.json["contracts"].values():
        assert all(coverage["exercised"].values())
        assert not coverage["limits"]
    assert "Not checked" in result.text


def test_the_json_counts_probes_apart_from_the_rest_of_the_fixed_pass(leaseproof):
    traces = leaseproof("check", "memory", "--contract", "mailbox", *QUICK).json["contracts"]["mailbox"]["traces"]
    with closing(open_target("memory")) as target:
        runner = Runner(checkable()["mailbox"], target)
        run_phases(runner, [FIXED])
    assert traces["probes"] == runner.results.traces["probes"] > 0
    assert traces["fixed"] == runner.results.traces["fixed"] > 0


@pytest.mark.long
@pytest.mark.parametrize("contract", checkable())
def test_the_javascript_example_passes(leaseproof, repository, program, contract):
    program("node")
    result = leaseproof("check", repository / f"docs/examples/{contract}.mjs", "--budget", "0.5", "--seed", "1")
    assert (result.status, list(result.json["contracts"])) == (0, [contract]), result.text


def test_a_reap_that_restarts_numbering_is_found_and_replayed(leaseproof, repository, program):
    program("node")
    sound = repository / "docs/examples/mailbox.mjs"
    clear = "box.messages = [];"
    assert sound.read_text().count(clear) == 1
    Path("my store.mjs").write_text(sound.read_text().replace(clear, f"{clear} box.lastSeq = 0;"))

    result = leaseproof("check", "my store.mjs", *QUICK)
    assert result.status == 1
    [violation] = result.json["violations"]
    assert (violation["clause"], violation["steps"]) == ("mailbox.seq.never-reused", 3)
    assert "expected a seq above 1" in result.text

    [printed] = [shlex.split(line) for line in result.text.splitlines() if "leaseproof replay" in line]
    assert leaseproof(*printed[1:]).clauses == ["mailbox.seq.never-reused"]
    assert leaseproof("replay", violation["trace"], "--target", sound).status == 0
    assert leaseproof("replay", ".leaseproof/failures", "--target", "memory").status == 0


def test_each_clause_is_reported_once_unless_failing_fast(leaseproof, python_store):
    store = python_store(UNFENCED + SILENT_DROP)
    clauses = leaseproof("check", store, *QUICK).clauses
    assert {"mailbox.ack.fenced", "mailbox.drop.ends-box"} <= set(clauses)
    assert len(clauses) == len(set(clauses))
    assert len(leaseproof("check", store, "--fail-fast", *QUICK).clauses) == 1


def test_a_permitted_reading_passes_except_under_strict(leaseproof, python_store):
    store = python_store("""
        def peek_count(self, scope, handle):
            box = self._find(scope, handle)
            return len(box.messages) if box else 0
    """)
    result = leaseproof("check", store, *QUICK)
    assert result.status == 0
    assert "peek-under-lease: everything *" in result.text
    assert leaseproof("check", store, "--strict", *QUICK).clauses == ["mailbox.peek-under-lease"]


def test_a_clean_refusal_of_an_exotic_value_is_a_limit(leaseproof, python_store):
    store = python_store("""
        def append(self, scope, handle, msg):
            if "\\0" in msg["content"]:
                raise ValueError("no NUL")
            return super().append(scope, handle, msg)
    """)
    result = leaseproof("check", store, "--budget", "1", "--seed", "1")
    assert (result.status, result.json["contracts"]["mailbox"]["limits"]) == (0, ["mailbox.limit.nul-in-text"])


def test_a_small_budget_leaves_the_tour_of_a_slow_store_unfinished_and_says_so(leaseproof, python_store):
    store = python_store("def _find(self, *args):\n    time.sleep(0.003)\n    return super()._find(*args)")
    result = leaseproof("check", store, "--budget", "0.1", "--seed", "1")
    assert result.status == 0
    assert "cases of the tour: the budget ran out" in result.text


def test_a_failure_that_does_not_repeat_says_so(leaseproof, python_store):
    store = python_store("""
        def peek_count(self, scope, handle):
            if not os.path.exists("once"):
                open("once", "w").close()
                return 77
            return super().peek_count(scope, handle)
    """)
    result = leaseproof("check", store, *QUICK)
    assert [violation["repeats"] for violation in result.json["violations"]] == [False]
    assert "did not repeat" in result.text
    assert "-> 77" in result.text


@pytest.mark.long
def test_a_store_with_its_own_clock_is_judged_by_real_waits(leaseproof, python_store):
    ignores_now = """
        def claim_lease(self, scope, handle, owner, ttl_ms, now=None):
            return super().claim_lease(scope, handle, owner, ttl_ms * %d)
        def reap(self, scope, now, *, max_age_ms=None):
            return super().reap(scope, self._clock(), max_age_ms=max_age_ms)
    """
    assert leaseproof("check", python_store(ignores_now % 1, "own_clock = True"), "--phase", "fixed").status == 0
    seconds_for_ms = python_store(ignores_now % 1000, "own_clock = True")
    result = leaseproof("check", seconds_for_ms, "--fail-fast", *QUICK)
    assert '"A", 20)' in result.text  # shrinking must leave real durations alone
    assert "wait(1521)" in result.text


def test_an_unreached_clause_makes_the_verdict_inconclusive():
    target = open_target("memory")
    runner = Runner(checkable()["mailbox"], target)
    run_phases(runner, [PROBES])
    assert Report(contracts=[Coverage.of(runner)]).verdict is Verdict.inconclusive
    run_phases(runner, [tour(), *Faults(runner).first_turns()])
    assert Report(contracts=[Coverage.of(runner)]).verdict is Verdict.holds
    assert Report().verdict is Verdict.inconclusive
    target.close()


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (("check", "--contract", "mailbx"), "choose from mailbox"),
        (("check", "--budget", "nan"), "--budget takes"),
        (("replay", "missing.json", "--target", "memory"), "cannot read missing.json"),
        (("explain", "ack.fencd"), "Did you mean ack.fenced?"),
    ],
)
def test_misuse_exits_2_with_the_cause(leaseproof, args, complaint):
    result = leaseproof(*args)
    assert result.status == 2
    assert complaint in result.text


def test_explain_gives_clauses_and_readings(leaseproof):
    assert "Only drop restarts" in leaseproof("explain", "mailbox.seq.never-reused").text
    assert "expired (the reference), or live" in leaseproof("explain", "lease-at-deadline").text


def test_a_run_of_some_phases_says_what_it_left_out(leaseproof):
    result = leaseproof("check", "memory", "--contract", "mailbox", "--phase", "walker", "--budget", 0.5)
    coverage = result.json["contracts"]["mailbox"]
    assert {phase for phase, count in coverage["traces"].items() if count} == {"walker"}
    assert coverage["notChecked"]["the tour"] == "--phase leaves it out"
    assert "a partial check, without the saved failures, the fixed pass, leaks" in " ".join(result.text.split())
    assert "choose from saved, fixed" in leaseproof("check", "memory", "--phase", "wlaker").text


def test_one_stray_error_on_an_exotic_value_is_no_limit(leaseproof, python_store):
    methods = """
        def append(self, scope, handle, msg, thrown=[]):
            if "\\0" in msg["content"] and not thrown:
                thrown.append(True)
                raise OSError("a hiccup")
            return super().append(scope, handle, msg)
    """
    result = leaseproof("check", python_store(methods), "--phase", "fixed")
    assert result.clauses == ["mailbox.call.returns"]
