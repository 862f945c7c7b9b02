"""What `check` does with the required set of faults, on a small contract of a user's own."""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest

from leaseproof.commands.backends import _progress_line
from leaseproof_fuzz.required import Count
from leaseproof_fuzz.results import Results

pytestmark = pytest.mark.usefixtures("traced")

CONTRACT = """
    from leaseproof_spec.authoring import Contract, Frozen, Step, one_of

    kv = Contract("kv", start=Frozen())
    GETS, SETS, DELETES, COUNTS = (kv.clause(name, "It works.") for name in ("get", "set", "delete", "count"))

    @kv.operation(key=one_of("A", "B"))
    def get(state, key):
        return Step(state, state.get(key), GETS)

    @kv.operation(key=one_of("A", "B"), value=one_of("old", "new"))
    def set(state, key, value):
        return Step(state.put(key, value), None, SETS)

    @kv.operation(key=one_of("A", "B"))
    def delete(state, key):
        return Step(state.without(key), None, DELETES)

    @kv.operation()
    def count(state):
        return Step(state, len(state), COUNTS)
"""
SOUND = """
    import json, os, time
    from pathlib import Path

    durable = True

    class Sound:
        def __init__(self, dir):
            self.path = Path(dir, "data")

        def load(self):
            return json.loads(self.path.read_text() or "{}") if self.path.exists() else {}

        def save(self, data):
            self.path.with_suffix(".new").write_text(json.dumps(data))
            self.path.with_suffix(".new").replace(self.path)

        def get(self, key):
            return self.load().get(key)

        def set(self, key, value):
            self.save({**self.load(), key: value})

        def delete(self, key):
            self.save({name: value for name, value in self.load().items() if name != key})

        def count(self):
            return len(self.load())

    create_kv = Sound
"""
IN_PLACE_DELETE = """
        def delete(self, key):
            self.path.write_text(json.dumps({name: value for name, value in self.load().items() if name != key}))
"""


@pytest.fixture
def check(leaseproof, write):
    def run(*options, methods="\n        pass\n", more="", patch=""):
        store = write("store.py", SOUND, f"\n    class create_kv(Sound):{methods}", more)
        return leaseproof(
            "check", store, "--spec", write("kv.py", CONTRACT, patch), "--seed", 1, "--recovery", 1, *options
        )

    return run


def counts(result):
    return result.json["contracts"]["kv"]["faults"]


def test_a_pass_has_run_every_required_case_and_says_why_an_operation_has_none(check):
    result = check("--phase", "kills", "--html", "a.html")
    kills = counts(result)["kills"]
    assert result.status == 0
    assert all(kills[op]["done"] == kills[op]["required"] > 0 for op in ("set", "delete"))
    assert kills["get"] == {"done": 0, "required": 0, "why": "it changes nothing"}
    assert not [part for part in result.json["contracts"]["kv"]["notChecked"] if "required" in part]
    for text in (result.text, Path("a.html").read_text()):
        assert "{done}/{required}".format(**kills["delete"]) in text
        assert "it changes nothing" in text


@pytest.mark.long
def test_a_slow_store_on_several_workers_gets_the_same_cases(check):
    slow = """
        def save(self, data):
            time.sleep(0.01)
            super().save(data)
    """
    assert counts(check("--phase", "io", "--workers", 2, methods=slow)) == counts(check("--phase", "io"))


def test_a_budget_that_cuts_the_set_short_is_a_partial_check(check):
    result = check("--phase", "io", "--budget", 0.001)
    assert any(count["done"] < count["required"] for count in counts(result)["io"].values())
    assert "before the budget ran out" in result.json["contracts"]["kv"]["notChecked"]["the required set of I/O errors"]


def test_a_bug_in_one_operation_alone_is_found_and_its_write_is_shown(check):
    result = check("--phase", "kills", "--fail-fast", methods=IN_PLACE_DELETE)
    assert result.clauses == ["kv.crash.survives"]
    assert re.search(r'delete.*\n.*killed before write #1 \(data: "\{\\"[AB]', result.text), result.text


def test_one_run_steers_round_each_bug_and_finds_the_others(check):
    others = """
        def count(self):
            return len(self.load()) + 1

        def set(self, key, value):
            data = self.load()
            self.path.unlink(missing_ok=True)
            self.save({**data, key: value})
    """
    result = check("--phase", "fixed", "--phase", "kills", methods=IN_PLACE_DELETE + others)
    assert result.clauses == ["kv.count", "kv.crash.survives", "kv.crash.survives"], result.text
    assert "fails without the fault too" in counts(result)["kills"]["count"]["why"]


def test_a_store_that_minds_its_path_is_judged_by_real_kills(check):
    hashing = """
        def __init__(self, dir):
            import hashlib
            self.path = Path(dir, hashlib.sha256(str(dir).encode()).hexdigest())
    """
    assert check("--phase", "kills", "--budget", 0, methods=hashing).status == 0


@pytest.mark.long
def test_a_lock_that_trusts_a_process_id_draws_a_caution(check):
    locking = """
        def save(self, data):
            lock = self.path.with_suffix(".lock")
            while lock.is_symlink() and os.path.exists(f"/proc/{os.readlink(lock)}"):
                time.sleep(0.01)
            lock.unlink(missing_ok=True)
            lock.symlink_to(str(os.getpid()))
            super().save(data)
            lock.unlink()
    """
    result = check("--phase", "kills", methods=locking)
    assert (result.status, [each["clause"] for each in result.json["tracedCautions"]]) == (0, ["kv.recycled-pid"])
    assert '"recycled": true' in Path(result.json["tracedCautions"][0]["trace"]).read_text()


@pytest.mark.long
def test_a_new_store_that_a_power_cut_makes_unusable_draws_only_a_caution(check):
    header_in_place = """
        def __init__(self, dir):
            super().__init__(dir)
            header = Path(dir, "header")
            if not header.exists() or not header.stat().st_size:
                with header.open("w") as file:
                    print("magic", end="", file=file, flush=True)
                    os.fsync(file.fileno())
            assert header.read_text() == "magic"

        def save(self, data):
            self.path.with_suffix(".new").write_text(json.dumps(data))
            os.sync()
            self.path.with_suffix(".new").replace(self.path)
            os.sync()
    """
    result = check("--phase", "power", methods=header_in_place, more="power_safe = True\n")
    assert (result.status, [each["clause"] for each in result.json["tracedCautions"]]) == (0, ["kv.power.survives"])
    assert counts(result)["power"]["delete"]["done"] == counts(result)["power"]["delete"]["required"]


def test_a_case_that_cannot_be_judged_is_not_done(check):
    # The contract's file is loaded into leaseproof's own process.
    giving_up_on_deletes = """
        from leaseproof_fuzz.faults import judging

        def judge(self, run, *args, original=judging.FaultChecker.unexplained):
            if any(op.call.op == "delete" and op.step in run.struck for op in run.history):
                raise judging.UndecidedError
            return original(self, run, *args)

        judging.FaultChecker.unexplained = judge
    """
    result = check("--phase", "io", patch=giving_up_on_deletes)
    assert (result.status, counts(result)["io"]["delete"]["done"]) == (3, 0)
    assert "--skip io" in result.text


def test_progress_has_an_estimate():
    results = Results()
    results.required.counts["kills"]["set"] = Count(3, 1_200)
    results.required.seconds_left = 41.5
    runner = SimpleNamespace(results=results, contract=SimpleNamespace(name="kv"))
    assert _progress_line(runner) == "kv, required faults: 3 of 1,200, about 42 s left, 0 violations"
