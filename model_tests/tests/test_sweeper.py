"""How much of a sweep is played, by a clock on which each plan takes a second."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from leaseproof.targets.resolve import open_target
from leaseproof_fuzz.faults import sweeper
from leaseproof_fuzz.faults.kinds import FaultKind
from leaseproof_fuzz.faults.sweeps import TracePlan
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.registry import checkable


@pytest.mark.parametrize(
    ("has_overtime", "minimum", "expected"), [(False, 20, 10), (True, 5, 10), (True, 20, 20), (True, 90, 30)]
)
def test_a_sweep_outlasts_its_time_only_for_its_minimum_of_plans(monkeypatch, has_overtime, minimum, expected):
    played = []
    monkeypatch.setattr(sweeper, "time", SimpleNamespace(monotonic=lambda: len(played)))
    plan = TracePlan(lambda: played.append(None) or [], is_alone=True)
    kind = FaultKind("kills", "kills", lambda *_: [plan] * 100, first_turn_size=1, minimum=minimum, share=1)
    with closing(open_target("memory")) as target:
        runner = Runner(checkable()["mailbox"], target)
        sweeper.Sweeper(runner, lambda: False, has_overtime=has_overtime).sweep(kind, 10)
    assert len(played) == expected
    assert list(runner.results.left_out) == [f"{100 - expected} more traces of kills"]
