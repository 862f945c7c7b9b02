"""Each clause about kills, races and other faults is reported for a store that breaks it.

One piece of code judges the faults of every contract, so one contract's broken store stands for all.
"""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from leaseproof_spec.registry import checkable
from tools import postgres

BACKENDS = Path(__file__).parents[1] / "backends"
CATALOG = tomllib.loads((BACKENDS / "faulty/catalog.toml").read_text())["store"]
SHARED_STORES = [
    {"module": "../shared.py", "fault": "WritesOnClose", "phase": "kills", "clause": "mailbox.crash.survives"},
    {"module": "../shared.py", "fault": "RewritesInPlace", "phase": "kills", "clause": "mailbox.crash.recovers"},
    {"module": "../shared.py", "fault": "NoLock", "phase": "races", "clause": "mailbox.race.linearizable"},
]


def without_contract(clause):
    return clause.partition(".")[2]


STORES = {without_contract(store["clause"]): store for store in (*CATALOG, *SHARED_STORES) if "clause" in store}
CLAUSES = sorted({without_contract(clause.name) for each in checkable().values() for clause in each.terms.scheduled})


@pytest.fixture
def folder_with_postgres(repository, program, monkeypatch):
    """A copy of the faulty stores with their client installed, and a server of their own."""
    program("initdb", postgres.SEARCH_PATH)
    # The stores import the JavaScript example, so the copy keeps its place in the tree.
    Path("docs/examples").mkdir(parents=True)
    shutil.copy(repository / "docs/examples/mailbox.mjs", "docs/examples")
    folder = shutil.copytree(
        BACKENDS / "faulty", Path("model_tests/backends/faulty"), ignore=shutil.ignore_patterns("node_modules")
    )
    monkeypatch.setenv("NODE_DISABLE_COMPILE_CACHE", "1")  # npm would leave it in TMPDIR, which must end up empty
    subprocess.run([program("npm"), "install", "--ignore-scripts", "--no-audit", "--silent"], cwd=folder, check=True)
    with postgres.server() as variables:
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield folder


@pytest.mark.long
@pytest.mark.usefixtures("traced")
@pytest.mark.parametrize(
    ("fault", "phase", "clause"),
    [
        ("takeover-in-two-steps", "kills", "mailbox.crash.survives"),
        ("reap-lists-then-clears", "races", "mailbox.race.linearizable"),
        ("pooled-inside-a-failed-transaction", "server-errors", "mailbox.connection.recovers"),
    ],
)
def test_a_bug_on_a_rare_path_is_found(leaseproof, folder_with_postgres, monkeypatch, fault, phase, clause):
    monkeypatch.setenv("FAULT", fault)
    result = leaseproof("check", (folder_with_postgres / "postgres.mjs").resolve(), "--phase", phase, "--fail-fast")
    assert result.clauses == [clause], result.text


@pytest.mark.long
@pytest.mark.usefixtures("traced")
@pytest.mark.parametrize("clause", CLAUSES)
def test_it_is_reported_for_a_store_that_breaks_it(leaseproof, program, monkeypatch, request, clause):
    assert clause in STORES, "add a store that breaks this clause to model_tests/backends/faulty/catalog.toml"
    store = STORES[clause]
    program("node")
    folder = request.getfixturevalue("folder_with_postgres") if "needs" in store else BACKENDS / "faulty"
    options = ["--phase", store["phase"], "--fail-fast", "--seed", 1, "--budget", 400, "--recovery", 2, "--timeout", 3]
    if "from" in store:
        options += ["--from", folder / store["from"]]
    monkeypatch.setenv("FAULT", store["fault"])

    result = leaseproof("check", (folder / store["module"]).resolve(), *options)
    assert result.clauses == [store["clause"]], result.text


@pytest.mark.long
@pytest.mark.usefixtures("traced")
@pytest.mark.parametrize("module", sorted(path.name for path in (BACKENDS / "unusual").glob("[a-z]*.*")))
def test_a_sound_store_of_unusual_build_passes_the_first_turns(leaseproof, program, module):
    program("node")
    phases = ("--phase", "io", "--phase", "kills", "--phase", "power")
    result = leaseproof("check", BACKENDS / "unusual" / module, *phases, "--budget", 0, "--seed", 1)
    assert result.status == 0, result.text
