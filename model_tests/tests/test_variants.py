"""A variant changes the oracle of every command, which shows that there is one relation."""

from contextlib import closing

import pytest

from backends.redesigned import REDESIGNED
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof.targets.references import EVERY_CONTRACT
from leaseproof_fuzz import minimiser
from leaseproof_fuzz.phases import FIXED, PROBES, run_phases, tour, walker
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.registry import contract
from leaseproof_spec.review.variants import Variants

QUICK = ("--phase", "fixed", "--seed", "1")


def broken_clauses(design, exports, *phases):
    with closing(EmbeddedTarget(exports, timeout=2)) as target:
        runner = Runner(design, target, fail_fast=True)
        run_phases(runner, phases)
    return [clause.name for clause in runner.results.sequential]


@pytest.mark.parametrize("variant", REDESIGNED)
def test_the_reference_breaks_a_changed_design_and_a_store_built_to_it_holds(variant, monkeypatch):
    monkeypatch.setattr(minimiser, "SHRINK_CALLS", 0)
    name, exports = REDESIGNED[variant]
    changed = contract(name, Variants([variant]))
    assert broken_clauses(changed, EVERY_CONTRACT, FIXED, tour())
    written = (
        PROBES if variant in ("no-eviction", "exit-keeps-entry") else FIXED
    )  # with no cap, the suite's longest case takes a minute
    assert broken_clauses(changed, exports, written, walker(walks=20)) == []


def test_two_designs_live_in_one_process_beside_the_contract():
    designs = [contract("clearance", Variants(names)) for names in (["open-twice"], ["late-verdict-wins"], [])]
    stores = [REDESIGNED["open-twice"][1], REDESIGNED["late-verdict-wins"][1], EVERY_CONTRACT]
    fits = [[not broken_clauses(design, store, FIXED) for store in stores] for design in designs]
    assert fits == [[True, False, False], [False, True, False], [False, False, True]]


def test_check_and_replay(leaseproof):
    options = ("--variant", "unfenced-ack")
    result = leaseproof("check", "memory", "--contract", "mailbox", *QUICK, *options)
    assert (result.status, result.json["variants"]) == (1, ["unfenced-ack"])
    trace = result.json["violations"][0]["trace"]
    assert leaseproof("replay", trace, "--target", "memory", *options).status == 1
    assert leaseproof("replay", trace, "--target", "memory").status == 0


def test_the_workers_of_a_campaign_have_the_variant(leaseproof):
    options = ("--contract", "mailbox", "--phase", "campaign", "--workers", 2, "--budget", 20, "--fail-fast")
    assert leaseproof("fuzz", "memory", *options, "--variant", "claim-ignores-lease").status == 1


def test_diff(leaseproof):
    result = leaseproof("diff", "memory", "memory", "--contract", "mailbox", *QUICK, "--variant", "unfenced-ack")
    assert "Both break mailbox.ack" in result.text


def test_a_variant_that_no_call_reaches_gives_no_pass(leaseproof):
    result = leaseproof("check", "memory", "--contract", "mailbox", *QUICK, "--variant", "open-twice")
    assert result.status == 3
    assert "never called" in result.text


def test_judge(leaseproof, write):
    history = """\
        {"format": 1, "contract": "mailbox"}
        {"op": "append", "args": ["s", "h", {"content": "a", "sentAt": 1}], "ok": 1}
        {"op": "claimLease", "args": ["s", "h", "B", 9, 0], "ok": %s}
        {"op": "ack", "args": ["s", "h", "A", 1], "ok": {"acked": true}}
        {"op": "peekCount", "args": ["s", "h"], "ok": 0}
    """
    history %= '{"messages": [{"seq": 1, "content": "a", "sentAt": 1}], "maxSeq": 1}'
    assert leaseproof("judge", write("log.jsonl", history)).clauses == ["mailbox.ack.fenced"]
    assert leaseproof("judge", "log.jsonl", "--variant", "unfenced-ack").status == 0
