"""`check --workers`: the same failures as one process finds, and no others."""

import os
from pathlib import Path

import pytest

SEARCH = ("--phase", "walker", "--seed", 3)
NOTING = 'open(f"pid-{os.getpid()}", "w").close()\n'


def test_a_seed_gives_the_same_failure_on_any_number_of_cores(leaseproof, python_store):
    store = python_store("""
        def peek_count(self, scope, handle):
            return min(super().peek_count(scope, handle), 90)
    """)
    runs = [leaseproof("check", store, *SEARCH, "--budget", 200, "--fail-fast", "--workers", n) for n in (1, 3)]
    assert runs[0].clauses == ["mailbox.peek.counts"]
    assert runs[0].json["violations"] == runs[1].json["violations"]
    assert "several" not in runs[1].text


def test_the_tour_is_shared_out_whole_and_no_process_is_left(leaseproof, python_store):
    store = python_store("pass", NOTING)
    alone = leaseproof("check", store, "--phase", "tour", "--workers", 1).json["contracts"]["mailbox"]
    copies = len(list(Path().glob("pid-*")))
    shared = leaseproof("check", store, "--phase", "tour", "--workers", 2).json["contracts"]["mailbox"]
    assert (shared["calls"], shared["exercised"]) == (alone["calls"], alone["exercised"])
    assert 2 * copies < len(list(Path().glob("pid-*"))) <= 2 * copies + 2
    for path in Path().glob("pid-*"):
        with pytest.raises(ProcessLookupError):
            os.kill(int(path.name[4:]), 0)


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "status", "told"),
    [
        ("def peek_count(self, *box):\n    return super().peek_count(*box) + IS_SECOND", 3, "pass --workers 1"),
        ("def __init__(self):\n    assert not IS_SECOND, 'port in use'\n    super().__init__()", 0, "port in use"),
    ],
)
def test_copies_that_upset_each_other_raise_no_alarm(leaseproof, python_store, method, status, told):
    store = python_store(method, 'IS_SECOND = os.path.exists("first")\nopen("first", "w").close()\n')
    result = leaseproof("check", store, "--phase", "tour", "--workers", 2)
    assert result.status == status, result.text
    assert told in " ".join(result.text.split())


@pytest.mark.long
def test_a_fault_that_only_a_worker_sweeps_is_reported(leaseproof, write):
    source = """
        from leaseproof_reference.mailbox import FileMailboxStore

        durable = True

        class InMemoryMailboxStore(FileMailboxStore):
            def ack(self, *args):
                try:
                    return super().ack(*args)
                except OSError:
                    return {"acked": True}

        create_mailbox_store = InMemoryMailboxStore
    """
    result = leaseproof("check", write("store.py", source), "--workers", 2, "--fail-fast", "--seed", 1)
    assert result.clauses == ["mailbox.io.honest"]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.long
def test_the_hypothesis_phase_finds_a_failure_and_leaves_no_folder(leaseproof, python_store, workers):
    store = python_store("""
        def peek_count(self, scope, handle):
            return min(super().peek_count(scope, handle), 7)
    """)
    options = ("--phase", "hypothesis", "--seed", 1, "--budget", 200, "--fail-fast", "--workers", workers)
    result = leaseproof("check", store, *options)
    assert [(each["clause"], each["steps"]) for each in result.json["violations"]] == [("mailbox.peek.counts", 9)]
    assert result.json["contracts"]["mailbox"]["traces"]["hypothesis"] > 0
    assert not Path(".hypothesis").exists()


def test_a_target_that_starts_more_slowly_than_the_budget_is_still_searched(leaseproof, python_store):
    store = python_store("pass", 'time.sleep(3 if os.path.exists("first") else 0)\nopen("first", "w").close()\n')
    result = leaseproof("check", store, *SEARCH, "--budget", 1, "--workers", 2)
    assert result.json["contracts"]["mailbox"]["traces"]["walker"] > 2
