from contextlib import ExitStack, closing

import pytest

from backends.catalog import short_name
from backends.everything import BROKEN, CONFORMING
from backends.mailbox_conforming import Store
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof_fuzz import differences
from leaseproof_fuzz.phases import FIXED, run_phases, walker
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.registry import checkable

QUICK = ("--budget", "0", "--seed", "1")


def compare(contract, *backends, walks=0):
    with ExitStack() as stack:
        pair = tuple(
            Runner(checkable()[contract], stack.enter_context(closing(EmbeddedTarget(each))), seed=1)
            for each in backends
        )
        for runner in pair:
            run_phases(runner, [FIXED, walker(walks=walks)])
        shared, unshown = set(), []
        found = [*differences.violations(pair, shared), *differences.readings(pair, unshown)]
    assert not unshown
    return found, shared


@pytest.mark.parametrize(
    ("contract", "options"),
    [
        ("mailbox", {"lease-at-deadline": "live", "numbering": "rising", "limit.nul-in-text": "refused"}),
        *(
            (name, {short_name(point): point.options[1] for point in checkable()[name].terms.points[:2]})
            for name in ("holds", "landing", "clearance")
        ),
    ],
)
def test_each_differing_reading_gets_a_short_trace(contract, options):
    found, _ = compare(contract, CONFORMING[contract]({}), CONFORMING[contract](options))
    assert {short_name(each.term): each.options[1] for each in found} == options
    assert all(len(each.calls) <= 5 and each.seen[0][-1] != each.seen[1][-1] for each in found)


def test_a_fault_that_both_share_is_no_difference():
    found, shared = compare("mailbox", BROKEN["UnfencedAck"].exports, BROKEN["UnfencedAck"].exports)
    assert (found, [clause.name for clause in shared]) == ([], ["mailbox.ack.fenced"])


def test_two_faults_under_one_clause_are_told_apart():
    class Ignores(Store):
        def drop(self, scope, handle):
            pass

    class IgnoresOne(Store):
        def drop(self, scope, handle):
            if len(self.box(scope, handle).messages) != 1:
                super().drop(scope, handle)

    found, _ = compare("mailbox", Ignores.exports(), IgnoresOne.exports(), walks=40)
    assert [(each.term.name, each.broken_by) for each in found] == [("mailbox.drop.ends-box", (0,))]


def test_a_violation_is_put_down_to_its_owner(leaseproof, python_store):
    store = python_store("def drop(self, scope, handle):\n    pass")
    result = leaseproof("diff", store, "memory", *QUICK)
    [difference] = result.json["violations"]
    assert (difference["clause"], difference["steps"], difference["brokenBy"]) == ("mailbox.drop.ends-box", 3, [store])
    assert "a violation by A" in result.text
    assert leaseproof("replay", difference["trace"], "--target", store).status == 1


def test_two_references_can_be_swapped(leaseproof):
    result = leaseproof("diff", "memory", "sqlite", *QUICK)
    assert result.status == 0
    assert "only B declares durable" in result.text


def test_a_side_that_cannot_load_is_named(leaseproof):
    result = leaseproof("diff", "memory", "missing.py")
    assert result.status == 2
    assert "cannot check missing.py" in result.text
