"""A contract in one file, as `init contract` writes it, under every command."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SPEC = ("--spec", "lock.py")
SOON = ("--fail-fast", "--seed", 1, "--budget", 200)


@pytest.fixture(autouse=True)
def _starter(leaseproof):
    assert leaseproof("init", "contract").status == 0


def edit(name, right, wrong):
    text = Path(name).read_text()
    assert right in text
    Path(name).write_text(text.replace(right, wrong))


@pytest.mark.long
def test_the_starter_passes_every_command(leaseproof, program):
    program("node")
    for command in (("explore", "lock"), ("prove",), ("explain", "lock.exclusive")):
        assert leaseproof(*command, *SPEC).status == 0
    assert leaseproof("check", "lock_store.mjs", *SPEC, "--budget", 0).status == 0
    assert leaseproof("fuzz", "lock_store.mjs", *SPEC, "--budget", 1, "--workers", 2).status == 0
    assert leaseproof("diff", "lock_store.mjs", "lock_store.mjs", *SPEC, "--phase", "fixed").status == 0
    result = leaseproof("check", "lock_store.py", *SPEC, "--phase", "kills", "--budget", 0)
    assert result.status == 0, result.text
    assert result.json["contracts"]["lock"]["exercised"]["lock.crash.survives"]


def test_a_sequential_bug_is_shrunk_and_replayed(leaseproof, program):
    program("node")
    edit("lock_store.mjs", "now < this.until", "now <= this.until")
    result = leaseproof("check", "lock_store.mjs", *SPEC, *SOON, "--html", "a.html", "--junit", "a.xml")
    [violation] = result.json["violations"]
    assert (violation["clause"], violation["steps"]) == ("lock.token-rises", 2)
    assert "--spec lock.py" in result.text
    assert leaseproof("replay", violation["trace"], "--target", "lock_store.mjs", *SPEC).status == 1


@pytest.mark.parametrize(
    ("store", "right", "wrong", "phase", "clause"),
    [
        (
            "lock_store.mjs",
            "    this.holder = owner;",
            "    await 0; this.holder = owner;",
            "overlap",
            "overlap.linearizable",
        ),
        ("lock_store.py", "synchronous = EXTRA", "synchronous = OFF", "power", "power.survives"),
    ],
)
def test_faults_need_no_further_code(leaseproof, program, store, right, wrong, phase, clause):
    program("node")
    edit(store, right, wrong)
    assert leaseproof("check", store, *SPEC, "--phase", phase, "--recovery", 1, *SOON).clauses == [f"lock.{clause}"]


def test_judge(leaseproof, write):
    log = """\
        {"format": 1, "contract": "lock"}
        {"process": "A", "start": 0, "end": 2, "op": "acquire", "args": ["A", 5, 0], "ok": 1}
        {"process": "B", "start": 1, "end": 3, "op": "acquire", "args": ["B", 5, 0], "ok": %s}
    """
    assert leaseproof("judge", write("log.jsonl", log % "null"), *SPEC).status == 0
    assert leaseproof("judge", write("log.jsonl", log % "2"), *SPEC).status == 1


def test_a_variant_of_it(leaseproof, write):
    source = """
        import lock
        from leaseproof_spec.review import replaces

        @replaces(lock.release)
        def release(original, state, owner):
            step = original(state, owner)
            return step._replace(state=step.state._replace(token=0)) if step.outcome else step
    """
    options = (*SPEC, "--variant", write("v.py", source))
    assert leaseproof("explore", "lock", *options).clauses == ["lock.token-once"]
    assert leaseproof("explore", "lock", *options, "--refines").clauses == ["lock.token-rises"]
    assert "false in a reachable state" in leaseproof("prove", *options).text
    assert leaseproof("check", "lock_store.py", *options, *SOON).status == 1


def test_a_property_that_is_not_inductive_is_proved_once_another_helps_it(leaseproof):
    def add(name, test):
        with open("lock.py", "a") as file:
            file.write(f"\n@lock.always('So.')\ndef {name}(state):\n    return {test}\n")

    add("holder_has_a_token", "state.holder is None or state.token > 0")
    result = leaseproof("prove", *SPEC)
    assert result.status == 3
    assert result.json["machines"][0]["obligations"]["token-once"]["status"] == "proved"
    assert "token: -" in result.json["notInductive"][0]["note"]
    add("never_negative", "state.token >= 0")
    assert leaseproof("prove", *SPEC).status == 0


def test_liveness_is_undecided_where_runs_are_cut_off(leaseproof):
    with open("lock.py", "a") as file:
        file.write("\n@lock.eventually('So.')\ndef late(now):\n    return now > 100\n")
    assert leaseproof("explore", "lock", *SPEC).clauses == ["lock.late"]
    with open("lock.py", "a") as file:
        file.write("\n@lock.weakly_fair('So.')\ndef time_passes(event):\n    return event.action == 'tick'\n")
    assert leaseproof("explore", "lock", *SPEC).json["properties"]["late"] == "undecided"


@pytest.mark.parametrize("is_installed", [pytest.param(False, marks=pytest.mark.long), True])
def test_the_state_machine_and_the_suite(write, is_installed):
    source = """
        import leaseproof
        from hypothesis import settings
        from lock import lock
        from lock_store import LockStore

        class Broken(LockStore):
            def release(self, owner):
                return super().release("A")

        TestBroken = leaseproof.state_machine(%s, lambda dir: Broken(dir)).TestCase
        TestBroken.settings = settings(TestBroken.settings, derandomize=True, phases=["generate"])
        TestSound = leaseproof.suite(%s, lambda dir: LockStore(dir), seed=1, walks=3)
    """
    if is_installed:
        Path("locks-1.dist-info").mkdir()
        write("locks-1.dist-info/METADATA", "Name: locks\nVersion: 1\n")
        write("locks-1.dist-info/entry_points.txt", "[leaseproof.contracts]\nlock = lock:lock\n")
    write("test_lock.py", source % (('"lock"' if is_installed else "lock",) * 2))
    command = [sys.executable, "-m", "pytest", "-q", "-k", "Broken or walker or shipped"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert "1 failed, 2 passed" in done.stdout, done.stdout
    assert "lock.release.f" in done.stdout


@pytest.mark.parametrize("command", [("explore", "lock"), ("check", "lock_store.py")])
@pytest.mark.parametrize(
    ("right", "wrong", "line", "fix"),
    [
        ("ttl=integers", "tll=integers", 22, "Spell them alike"),
        ("owner=names(2), ttl", "owner=str, ttl", 22, "names(2)"),
        ("state_after: Lock) -> bool", "state_afer: Lock) -> bool", 36, "It may take: setup, state, now"),
        ("Lock(owner, now + ttl,", "Lock([owner], now + ttl,", 22, "a tuple for a list"),
        ("start=Lock()", "start={}", 14, "Frozen for a dict"),
        ("if state.holder is not None and now <", "import time\n    if time.time() <", 24, "now=clock()"),
        (
            "    if state.holder != owner:",
            "    FREES.__dict__['n'] = n = FREES.__dict__.get('n', 0) + 1\n    if n % 2:",
            29,
            "pure",
        ),
        ("return Step(state, False, FENCED)", "return False", 29, "Return Step(state, result, CLAUSE)"),
        ("state.holder != owner", "state.holdr != owner", 31, "has no attribute 'holdr'"),
        ('Contract("lock"', 'Contract("mailbox"', 14, "another name"),
        ("class Lock(NamedTuple):", "class Lock(NamedTuple)", 8, "SyntaxError"),
    ],
)
def test_a_mistake_gets_its_line_and_its_fix(leaseproof, command, right, wrong, line, fix):
    edit("lock.py", right, wrong)
    result = leaseproof(*command, *SPEC)
    assert result.status == 2
    assert f"lock.py:{line}:" in result.json["error"] or f'lock.py", line {line}' in result.json["error"]
    assert fix in result.json["error"]
    assert "leaseproof_spec" not in result.json["error"]
