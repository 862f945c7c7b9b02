"""The short form of `python -m benchmarks.detection`."""

import math
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from backends.catalog import random_options, short_name, single_departures
from backends.everything import BROKEN, CONFORMING
from backends.javascript import JAVASCRIPT
from backends.shared_broken import SHARED
from benchmarks.detection import examine
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof_fuzz import findings
from leaseproof_fuzz.phases import FIXED, run_phases
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.registry import checkable

FAULTY = Path(__file__).parents[1] / "backends/faulty/catalog.toml"
SHOWS_RARELY = {"may-change", "as-approval"}
SLOW_TO_SHRINK = ("KeepsTheLastHundredEvents", "FirstThousandOnly", "MemoryOneShort", "MemoryUnbounded")
# Each breaks a plain sentence of its contract, so no budget may be too small for it.
BLATANT = (
    *("RefusesContentOver255", "NamesCutAt63Bytes", "MemoryOfOne", "BindRestartsDeadlines"),
    *("AdmissionsOutliveTheBatch", "WrongShapeReadsAsEmpty", "DamagedRowsLeftOut", "ReadWaitsForTheWriter"),
    *("InfiniteFinishedAtBecomesNull", "FractionalRefSeqRounded", "NegativeRefSeqWraps"),
    "InfiniteMaxAgeReapsEverything",
    "DefaultClockRingsAtOnce",
)
DEPARTURES = [(name, options) for name, each in checkable().items() for options in single_departures(each.terms)]


def test_every_clause_has_a_backend_that_breaks_it():
    broken = {f"{contract}.{clause}" for contract, clause, _ in BROKEN.values()}
    broken |= {clause for clause, _ in (*SHARED.values(), *JAVASCRIPT.values())}
    broken |= {entry["clause"] for entry in tomllib.loads(FAULTY.read_text())["store"] if "clause" in entry}
    # One piece of code judges the faults of every contract, so one contract's broken store stands for all.
    shared = {clause.name.partition(".")[2] for each in checkable().values() for clause in each.terms.scheduled}
    wanted = {clause.name for each in checkable().values() for clause in each.terms.clauses}
    assert broken <= wanted
    assert {name.partition(".")[2] for name in wanted - broken} <= shared & {name.partition(".")[2] for name in broken}


@pytest.mark.parametrize("name", BLATANT)
def test_the_fixed_pass_alone_catches_a_blatant_fault(name):
    contract, clause, exports = BROKEN[name]
    with closing(EmbeddedTarget(exports, timeout=2)) as target:
        runner = Runner(checkable()[contract], target, fail_fast=True)
        run_phases(runner, [FIXED])
    assert [found.name for found in runner.findings] == [f"{contract}.{clause}"]


QUICK = [name for name in BROKEN if name not in SLOW_TO_SHRINK]
ONE_A_CLAUSE = {BROKEN[name][:2]: name for name in reversed(QUICK)}.values()


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.long] * (name not in ONE_A_CLAUSE)) for name in QUICK]
)
def test_a_broken_backend_is_caught_under_its_clause(name, monkeypatch):
    monkeypatch.setattr(findings, "SHRINK_SECONDS", math.inf)  # a shrink that is cut short can name a nearby clause
    contract, clause, exports = BROKEN[name]
    runner = examine(contract, exports, seed=0, walks=1000, until=clause)
    assert f"{contract}.{clause}" in [finding.clause.name for finding in runner.distinct_findings()]


@pytest.mark.parametrize("name", SLOW_TO_SHRINK)
def test_a_fault_behind_a_burst_is_caught(name, monkeypatch):
    monkeypatch.setattr(findings, "SHRINK_CALLS", 0)
    contract, clause, exports = BROKEN[name]
    assert f"{contract}.{clause}" in [found.name for found in examine(contract, exports, 0, 0, until=clause).findings]


@pytest.mark.parametrize(("contract", "options"), DEPARTURES, ids=str)
def test_a_permitted_option_raises_no_alarm(contract, options):
    runner = examine(contract, CONFORMING[contract](options), seed=1, walks=10, fixed=False)
    assert not runner.findings
    assert not runner.oracle.mixed
    learnt = {short_name(point): option for point, option in runner.oracle.shown_readings().items()}
    assert options.items() <= learnt.items() or set(options.values()) & SHOWS_RARELY


@pytest.mark.parametrize("contract", checkable())
@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.long), 1])
def test_a_mix_of_options_raises_no_alarm(contract, seed):
    options = random_options(checkable()[contract].terms, seed)
    assert not examine(contract, CONFORMING[contract](options), seed, walks=60).findings


def test_shrinking_a_value_that_is_both_a_field_and_an_argument():
    contract, clause, exports = BROKEN["TrailingWorkLost"]
    assert examine(contract, exports, seed=2, walks=1000, fixed=False, until=clause).findings
