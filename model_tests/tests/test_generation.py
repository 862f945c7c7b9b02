import math

import pytest

from leaseproof_engines.reduce import reduce
from leaseproof_fuzz.generation import UNPREDICTABLE, generators_for
from leaseproof_fuzz.shrink import Shrinker, without
from leaseproof_fuzz.walker import walk_number
from leaseproof_spec.core.calls import Call, Ref
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import Record
from leaseproof_spec.registry import checkable


def walk(contract, seed, number):
    reading = reference_reading(contract.terms.points)
    return walk_number(generators_for(contract), Model.fullest(contract), reading, seed, number)


@pytest.mark.parametrize("contract", checkable().values(), ids=checkable())
class TestEachContract:
    def test_a_seed_means_one_trace(self, contract):
        assert walk(contract, 1, 5).calls == walk(contract, 1, 5).calls != walk(contract, 2, 5).calls

    def test_every_generated_trace_is_one_that_replay_would_take(self, contract):
        model, generators = Model.fullest(contract), generators_for(contract)
        traces = [*generators.probes(model), *(calls for group in generators.tour.values() for calls in group(model))]
        traces += [walk(contract, 0, number).calls for number in range(99)]
        assert [model.admit(calls) for calls in traces] == [None] * len(traces)

    def test_a_walk_keeps_to_what_the_contract_defines(self, contract):
        assert not any(UNPREDICTABLE in walk(contract, 3, number).predicted for number in range(60))


def test_deleting_a_call_moves_the_references_after_it():
    calls = [Call("peek"), Call("append"), Call("append"), Call("ack", (Ref(2, plus=1),))]
    assert without(calls, {0})[-1].args == (Ref(1, plus=1),)
    assert without(calls, {0, 2})[-1].args == (Ref(0, plus=1),)


def test_shrinking_leaves_only_the_calls_and_values_that_matter():
    def attempt(calls):
        puts = [index for index, call in enumerate(calls) if call.op == "put" and "\0" in call.args[0]["text"]]
        return next((i + 1 for i, call in enumerate(calls) if puts and i > puts[0] and call.op == "get"), None)

    put = Call("put", (Record(text="long \0 text", extra=7), 123_456))
    shrinker = Shrinker([*[Call("noise")] * 40, put, *[Call("noise")] * 40, Call("get")], attempt_safely(attempt), {})
    assert shrinker.run()
    assert shrinker.best == (Call("put", (Record(text="\0"), 0)), Call("get"))


def attempt_safely(attempt):
    return lambda calls: None if any(c.op == "put" and "text" not in c.args[0] for c in calls) else attempt(calls)


@pytest.mark.parametrize("needed", [[0], [499], [3, 4], [7, 250, 251, 498]])
def test_reduce_leaves_only_the_items_that_the_failure_needs(needed):
    assert reduce(range(500), lambda items: items if set(needed) <= set(items) else None) == needed


def test_reduce_deletes_neighbours_that_can_only_go_together():
    def fails_if_balanced(items):
        return items if items.count("(") == items.count(")") and items[0] == "a" and items[-1] == "z" else None

    assert reduce("a()z", fails_if_balanced) == ["a", "z"]


def test_reduce_gives_what_it_has_once_the_deadline_has_passed():
    assert reduce(range(9), lambda items: items, deadline=-math.inf) == list(range(9))
