"""A failure that was seen is never passed over, and neither is a promise that could not be tried."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

FAILURES = Path(".leaseproof/failures")
QUICK = ("--budget", 0, "--recovery", 1, "--seed", 1)
ON_FILES = """
    import os
    from leaseproof_reference.mailbox import FileMailboxStore

    durable = True

    class Store(FileMailboxStore):
        cross_process_safe = False

    create_mailbox_store = Store
"""
POWER_CUT = [
    {"op": "append", "args": ["s", "h", {"content": "a", "sentAt": 0}], "fault": {"kind": "power-cut"}},
    {"op": "peekCount", "args": ["s", "h"]},
]


def save_failure(calls, clause=None):
    FAILURES.mkdir(parents=True)
    trace = {"format": 2, "contract": "mailbox", "clause": clause, "calls": calls}
    (FAILURES / "earlier.json").write_text(json.dumps(trace))


def verdict_line(result):
    return result.text.splitlines()[-1]


def statuses(result):
    return {case["name"]: case["status"] for case in result.json["cases"]}


@pytest.mark.parametrize("workers", [pytest.param(1, marks=pytest.mark.long), 2])
@pytest.mark.long
def test_a_message_that_is_lost_once_is_a_violation_with_a_history(leaseproof, python_store, workers):
    store = python_store("""
        def claim_lease(self, *args):
            lease = super().claim_lease(*args)
            if lease and len(lease["messages"]) == 9 and not os.path.exists("lost"):
                open("lost", "w").close()
                del lease["messages"][0]
            return lease
    """)
    result = leaseproof("check", store, "--phase", "walker", "--budget", 99, "--fail-fast", "--workers", workers)
    [violation] = result.json["violations"]
    assert (violation["clause"], violation["repeats"]) == ("mailbox.claim.whole-batch", False)
    assert leaseproof("judge", violation["seen"]).status == 1


COUNTER = """
    from leaseproof_spec.authoring import Contract, Step

    counter = Contract("counter", start=0)
    COUNTS = counter.clause("counts", "Each call gives the next number.")

    @counter.operation()
    def add(state):
        return Step(state + 1, state + 1, COUNTS)
"""
ON_ONE_FILE = """
    from pathlib import Path

    class Counter:
        def __init__(self, dir):
            Path("shared").write_text("")

        def add(self):
            with open("shared", "a") as file:
                file.write(".")
            return len(Path("shared").read_text())

    create_counter = Counter
"""


@pytest.mark.parametrize(("command", "phase"), [("check", "walker"), ("fuzz", "campaign")])
def test_copies_that_share_their_storage_are_inconclusive(leaseproof, write, command, phase):
    target = (write("store.py", ON_ONE_FILE), "--spec", write("counter.py", COUNTER))
    result = leaseproof(command, *target, "--phase", phase, "--budget", 200, "--fail-fast", "--workers", 2)
    assert result.status == 3, result.text
    [failure] = result.json["unconfirmed"]
    assert "--workers 1" in failure["advice"]
    assert Path(failure["trace"]).is_file()
    assert statuses(result)[failure["clause"]] == "error"


@pytest.mark.long
def test_a_loss_under_an_error_that_needs_earlier_errors_is_a_violation(leaseproof, write):
    swallowing = """
        errors = 0

        def append(self, *args):
            global errors
            try:
                return FileMailboxStore.append(self, *args)
            except OSError:
                errors += 1
                if errors < 4:
                    raise
                return 1

        Store.append = append
    """
    result = leaseproof("check", write("store.py", ON_FILES, swallowing), "--phase", "io", *QUICK, "--fail-fast")
    [violation] = result.json["violations"]
    assert (violation["clause"], violation["history"]) == ("mailbox.io.honest", True)
    assert leaseproof("judge", violation["trace"]).status == 1
    assert statuses(result)["mailbox.io.recovers"] == "skipped"


def test_a_probe_that_fails_counts_though_its_phase_was_not_chosen(leaseproof, python_store):
    store = python_store("""
        def append(self, scope, handle, msg):
            return super().append(scope, handle[:100], msg)
    """)
    assert leaseproof("check", store, "--phase", "leaks").status == 1


def test_clauses_whose_search_was_stopped_have_not_passed(leaseproof, python_store):
    store = python_store("def peek_count(self, *box):\n    return 0")
    result = leaseproof("check", store, "--fail-fast", "--junit", "report.xml")
    assert result.json["contracts"]["mailbox"]["exercised"]["mailbox.seq.rises"] > 0
    assert "passed" not in statuses(result).values()
    assert all(len(case) for case in ElementTree.parse("report.xml").iter("testcase"))


@pytest.mark.parametrize("command", ["check", "fuzz"])
def test_a_saved_failure_that_cannot_be_read_is_an_error(leaseproof, command):
    save_failure(POWER_CUT)
    (FAILURES / "earlier.json").write_text("<<<<<<< HEAD\n{}\n=======\n")
    options = ("memory", "--contract", "landing", "--budget", 0)
    result = leaseproof(command, *options)
    assert result.status == 2
    assert "earlier.json is not JSON" in result.text
    assert leaseproof(command, *options, "--skip", "saved").status == 0


def test_what_cannot_run_here_is_inconclusive_until_the_user_skips_it(leaseproof, write, monkeypatch):
    monkeypatch.setenv("LEASEPROOF_NO_SECCOMP", "1")
    save_failure(POWER_CUT, "mailbox.power.survives")
    store = write("store.py", ON_FILES, "power_safe = True\n")
    result = leaseproof("check", store, *QUICK)
    assert (result.status, result.json["skipToAccept"]) == (3, ["saved", "io", "power"])
    options = "--skip saved --skip io --skip power"
    assert "LEASEPROOF_NO_SECCOMP is set" in verdict_line(result)
    assert options in verdict_line(result)

    result = leaseproof("check", store, *QUICK, *options.split())
    assert (result.status, result.json["partial"]) == (0, True)
    assert verdict_line(result).startswith("Verdict: holds; a partial check, without the saved failures, I/O errors")
    assert "kept all" not in result.text
    assert statuses(result)["mailbox.power.survives"] == "skipped"


@pytest.mark.long
def test_a_store_on_a_server_owes_lost_connections_and_no_io_errors(leaseproof, postgres_url, monkeypatch):
    monkeypatch.setenv("LEASEPROOF_NO_SECCOMP", "1")
    phases = ("--phase", "io", "--phase", "power", "--phase", "connections")
    assert leaseproof("check", postgres_url, *phases, *QUICK).json["skipToAccept"] == ["connections"]
    assert leaseproof("check", postgres_url, *phases, *QUICK, "--skip", "connections").status == 0


def test_a_store_in_memory_needs_no_seccomp(leaseproof, python_store, monkeypatch):
    monkeypatch.setenv("LEASEPROOF_NO_SECCOMP", "1")
    result = leaseproof("check", python_store("pass"), *QUICK)
    assert result.status == 0
    assert "connections" not in verdict_line(result)


def test_a_power_cut_cannot_be_tried_on_data_outside_the_folder(leaseproof, write):
    elsewhere = """
        power_safe = True

        def create_mailbox_store(dir):
            os.makedirs(os.path.basename(dir), exist_ok=True)
            return Store(os.path.basename(dir))
    """
    result = leaseproof("check", write("store.py", ON_FILES, elsewhere), "--phase", "power", *QUICK)
    assert (result.status, result.json["skipToAccept"]) == (3, ["power"])


@pytest.mark.long
def test_a_fault_that_is_skipped_does_not_come_back_in_another_phase(leaseproof, write):
    store = write("store.py", ON_FILES)
    phases = ("--phase", "leaks", "--phase", "faults", "--budget", 1, "--seed", 1)
    assert "I/O errors" in leaseproof("check", store, *phases).json["contracts"]["mailbox"]["processes"]
    skipping = leaseproof("check", store, *phases, "--skip", "io")
    assert "I/O errors" not in skipping.json["contracts"]["mailbox"]["processes"]


@pytest.mark.long
def test_the_verdict_leads_with_lost_data(leaseproof, write):
    store = write("store.py", ON_FILES, "os.fsync = os.fdatasync = lambda descriptor: None\n")
    line = verdict_line(leaseproof("check", store, "--phase", "power", *QUICK))
    assert line.startswith("Verdict: holds; caution: a power cut ")
    assert line.index("mailbox.power.survives") < line.index("a partial check") < line.index("store.py kept")


@pytest.mark.long
def test_the_suite_fails_for_what_cannot_run_until_it_is_skipped(pytester, monkeypatch, write):
    monkeypatch.setenv("LEASEPROOF_NO_SECCOMP", "1")
    write("store.py", ON_FILES)
    suites = """
        import leaseproof

        TestWhole = leaseproof.suite("mailbox", "store.py")
        TestPartial = leaseproof.suite("mailbox", "store.py", skip=["io"])
    """
    result = pytester.runpytest_subprocess(write("test_store.py", suites), "-k", "processes and durable")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*I/O errors could not be tried*pass skip=[[]'io'[]] to suite()*"])


def test_a_limit_is_reported_where_it_lies_with_the_stores_error(leaseproof, python_store):
    store = python_store("""
        def append(self, scope, handle, msg):
            if len(handle) > 255 or "\\0" in msg["content"]:
                raise ValueError("does not fit the column")
            return super().append(scope, handle, msg)
    """)
    details = leaseproof("check", store, "--phase", "fixed").json["contracts"]["mailbox"]["limitDetails"]
    assert details["mailbox.limit.long-name"].startswith("A handle of 255 bytes is accepted, and one of 256 throws")
    assert "scope" not in details["mailbox.limit.long-name"]
    assert all("does not fit the column" in text for text in details.values())
    assert len(details) == 2


def test_a_shrunk_trace_keeps_to_the_declared_names_and_a_rising_clock(leaseproof):
    leaseproof("init", "contract")
    sound = Path("lock_store.py").read_text()
    Path("lock_store.py").write_text(
        sound
        + """

class Capped(LockStore):
    def acquire(self, *args):
        token = super().acquire(*args)
        return token and min(token, 2)

create_lock = Capped
"""
    )
    result = leaseproof("check", "lock_store.py", "--spec", "lock.py", "--budget", 0, "--fail-fast", "--seed", 1)
    calls = json.loads(Path(result.json["violations"][0]["trace"]).read_text())["calls"]
    assert {call["args"][0] for call in calls} <= {"A", "B"}
    times = [call["args"][2] for call in calls if call["op"] == "acquire"]
    assert len(times) == 3
    assert times == sorted(times)
