"""Reopens, kills and races. `python -m benchmarks.processes` and `benchmarks.soak` are the long forms."""

import json
from pathlib import Path

import pytest
from benchmarks.processes import check
from benchmarks.soak import soak

from backends.shared_broken import SHARED, SOUND

QUICK = ("--budget", "0", "--seed", "1")
# Whether a narrow window is hit depends on timing, so those stores are left to the benchmark.
WIDE_OPEN = (
    *(name for name, (clause, _) in SHARED.items() if clause.endswith("reopen.keeps")),
    *("WritesOnClose", "NoLock", "RemembersAnEmptyBox", "UnlockedLedger", "UnlockedNotes"),
)


@pytest.mark.parametrize("name", WIDE_OPEN)
def test_a_store_that_one_process_cannot_fault_is_caught(name):
    # A reopen is the tour's to find, and the tour needs a budget. Kills and races come sooner without one.
    quick = [] if SHARED[name][0].endswith("reopen.keeps") else check(name, *QUICK)["violations"]
    [violation] = quick or check(name, "--budget", 90, "--seed", 1)["violations"]
    assert violation["clause"] == SHARED[name][0]


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_store_raises_no_alarm(name):
    assert check(name, *QUICK)["verdict"] == "holds"


@pytest.mark.parametrize("name", ["sqlite", "file"])
def test_a_durable_reference_is_killed_and_raced(leaseproof, name):
    result = leaseproof("check", name, "--strict", *QUICK)
    assert result.status == 0, result.text
    assert "SIGKILL cannot reveal a missing fsync" in result.text
    for contract, coverage in result.json["contracts"].items():
        assert {f"{contract}.crash.survives", f"{contract}.race.linearizable"} <= coverage["exercised"].keys()
    assert ("mailbox.tombstone.refuses" in result.json["contracts"]["mailbox"]["exercised"]) == (name == "sqlite")


def test_a_short_soak():
    runner = soak("sqlite", "mailbox", 12, 1_000)
    assert (runner.anomalies, runner.undecided) == ([], 0)
    assert runner.processes["overlapping calls"] >= 1_000


def test_a_lock_that_outlives_its_process_is_a_violation_past_the_bound(leaseproof, write):
    source = """
        import time
        from backends.shared_stores import Snapshots
        durable = True

        class create_mailbox_store(Snapshots):
            cross_process_safe = False

            def __init__(self, folder):
                super().__init__(folder)
                self.lock = self.folder / "in-use"
                if self.lock.exists() and time.time() < self.lock.stat().st_mtime + %d:
                    raise OSError("the store is locked")
                self.lock.touch()

            def close(self):
                self.lock.unlink()
    """
    result = leaseproof("check", write("store.py", source % 999), "--recovery", "0.5", "--fail-fast", *QUICK)
    assert result.clauses == ["mailbox.crash.recovers"]
    assert "--recovery sets that" in result.text
    assert "the store is locked" in result.text
    assert leaseproof("judge", result.json["violations"][0]["trace"]).clauses == result.clauses
    assert leaseproof("check", write("store.py", source % 1), *QUICK).status == 0


def test_a_node_store_that_only_claims_to_be_shared_is_caught_and_its_history_saved(leaseproof, node_store):
    result = leaseproof("check", node_store("crossProcessSafe = true;"), "--fail-fast", *QUICK)
    [violation] = result.json["violations"]
    assert violation["clause"] == "mailbox.race.linearizable"
    assert violation["steps"] <= 4
    assert json.loads(Path(violation["trace"]).read_text().splitlines()[0])["format"] == 1
    assert leaseproof("judge", violation["trace"]).clauses == result.clauses


def test_a_listing_that_throws_is_the_targets_fault(leaseproof, write):
    lines = ['{"format": 1, "contract": "landing"}', '{"op": "listNotes", "args": [], "threw": {"message": "no"}}']
    assert leaseproof("judge", write("log.jsonl", "\n".join(lines))).clauses == ["landing.call.returns"]


def test_a_tombstone_that_another_process_does_not_see_is_a_caution(leaseproof, write):
    source = """
        from backends.shared_stores import Snapshots
        from leaseproof_reference.mailbox import MailboxStoreError

        class create_mailbox_store(Snapshots):
            def __init__(self, folder):
                super().__init__(folder)
                self.tombstones = set()

            def append(self, scope, handle, msg):
                if (scope, handle) in self.tombstones:
                    raise MailboxStoreError("mailbox.recipient_tombstoned", "going away")
                return super().append(scope, handle, msg)

        def tombstone_recipient(store, scope, handle):
            store.tombstones.add((scope, handle))
    """
    result = leaseproof("check", write("store.py", source), *QUICK)
    assert result.status == 0, result.text
    assert "A tombstone is not seen by another process" in " ".join(result.text.split())
