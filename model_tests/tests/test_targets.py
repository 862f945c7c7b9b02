"""Targets that load in unusual ways, fail to load, or misbehave."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

QUICK = ("--budget", "0", "--seed", "1")


def test_an_async_store_runs_on_one_event_loop(leaseproof, python_store):
    store = python_store("""
        loops = set()
        async def append(self, scope, handle, msg):
            self.loops.add(asyncio.get_running_loop())
            assert len(self.loops) == 1
            print("noise")
            await asyncio.sleep(0)
            return super().append(scope, handle, msg)
    """)
    assert leaseproof("check", store.removesuffix(".py"), *QUICK).status == 0


def test_console_log_does_no_harm(leaseproof, node_store):
    store = node_store("async drop(...args) { console.log('{\"ok\": 1}'.repeat(999)); return super.drop(...args); }")
    assert leaseproof("check", store, "--phase", "fixed").status == 0


def assert_drop_does_not_return(result, observed, detail):
    [violation] = result.json["violations"]
    assert (violation["clause"], violation["steps"]) == ("mailbox.call.returns", 1)
    assert (violation["call"]["op"], list(violation["observed"])) == ("drop", [observed])
    assert detail in result.text


@pytest.mark.parametrize(
    ("body", "observed", "detail"),
    [
        ("time.sleep(999)", "hung", "no answer within"),
        ("raise KeyError('[red]\\x1b[31m')", "threw", "[red]"),
        ("os._exit(7)", "died", "status 7"),
    ],
)
def test_a_python_call_that_does_not_return_is_a_violation(leaseproof, python_store, body, observed, detail):
    store = python_store(f"def drop(self, scope, handle):\n    {body}")
    assert_drop_does_not_return(leaseproof("check", store, "--timeout", "2", "--fail-fast", *QUICK), observed, detail)


@pytest.mark.parametrize(
    ("body", "observed", "detail"),
    [
        ("await new Promise(() => {})", "hung", "no answer within"),
        ("throw new TypeError('oops')", "threw", "TypeError: oops"),
        ("console.error('last words'); process.exit(7)", "died", "last words"),
    ],
)
def test_a_node_call_that_does_not_return_is_a_violation(leaseproof, node_store, body, observed, detail):
    store = node_store(f"async drop() {{ {body}; }}")
    assert_drop_does_not_return(leaseproof("check", store, "--timeout", "2", "--fail-fast", *QUICK), observed, detail)


@pytest.mark.parametrize(
    ("name", "source", "complaint"),
    [
        ("store.py", "x = 1", "create_mailbox_store(dir)"),
        ("store.py", "def broken(:", "SyntaxError"),
        ("store.py", "import no_such_thing", "Install no_such_thing"),
        ("store.py", "raise SystemExit(0)", "did not finish loading"),
        ("store.py", "class InMemoryMailboxStore: pass", "add append(scope, handle, msg)"),
        ("store.py", "def create_mailbox_store(dir): raise OSError('no server')", "no server"),
        ("store.mjs", "export const x = 1;", "createMailboxStore({dir})"),
        ("store.mjs", "\nlet = = 1;", "store.mjs:2"),
        ("store.cjs", "exports.createMailboxStore = () => {};", "return the store"),
    ],
)
def test_a_target_that_cannot_be_loaded_exits_2_with_the_fix(leaseproof, write, program, name, source, complaint):
    if not name.endswith(".py"):
        program("node")
    result = leaseproof("check", write(name, source))
    assert result.status == 2
    assert complaint in result.text


@pytest.mark.parametrize("name", ["missing.py", "missing", "not a target"])
def test_a_missing_target_exits_2(leaseproof, name):
    assert leaseproof("check", name).status == 2


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_nothing_outlives_an_interrupted_run(python_store, scratch_root, program, ending):
    program("ps")
    store = python_store("""
        def drop(self, scope, handle):
            import subprocess
            with open("pids.tmp", "w") as file:
                print(os.getpid(), subprocess.Popen(["sleep", "999"]).pid, file=file)
            os.rename("pids.tmp", "pids")
            time.sleep(999)
    """)
    run = subprocess.Popen(
        [sys.executable, "-m", "leaseproof", "check", store, "--timeout", "999"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not os.path.exists("pids"):
        assert run.poll() is None
        time.sleep(0.05)
    run.send_signal(ending)
    assert run.wait(60) == 3
    assert not list(scratch_root.iterdir())
    assert not any(map(is_running, Path("pids").read_text().split()))
