"""Faults that a Python backend cannot have, through the Node driver."""

import pytest

from backends.javascript import JAVASCRIPT

NEEDS_THE_TOUR = ("HandleZeroIsNoTimer", "TakesSilenceForYes")


@pytest.mark.parametrize("name", JAVASCRIPT)
def test_a_fault_of_javascript_is_caught_under_its_clause(leaseproof, write, program, name):
    program("node")
    clause, source = JAVASCRIPT[name]
    budget = () if name in NEEDS_THE_TOUR else ("--budget", 0)
    result = leaseproof("check", write("backend.mjs", source), *budget, "--seed", 1, "--fail-fast")
    assert result.clauses == [clause], result.text
