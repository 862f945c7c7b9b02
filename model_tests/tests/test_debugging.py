"""From a failure to its cause: `replay --verbose` and `--debug`, and a target in an environment of its own."""

import json
import os
import re
import subprocess
import sys
import time
import venv
from contextlib import ExitStack
from pathlib import Path

import pytest

APPEND = {"op": "append", "args": ["s", "the box", {"content": "m", "sentAt": 0}]}


@pytest.fixture
def trace(write):
    calls = [APPEND, {"op": "peekCount", "args": ["s", "the box"]}]
    return write("trace.json", json.dumps({"format": 1, "contract": "mailbox", "calls": calls}))


@pytest.fixture
def start():
    with ExitStack() as stack:

        def started(*command, **variables):
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            process = subprocess.Popen(command, env=os.environ | variables, text=True, bufsize=1, **pipes)
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        yield started


def read_until(process, pattern):
    text = ""
    while not (found := re.search(pattern, text)):
        letter = process.stdout.read(1)
        assert letter, text
        text += letter
    return found


def test_verbose_puts_the_backends_output_and_stack_beside_each_step(leaseproof, python_store, trace):
    store = python_store("""
        def peek_count(self, scope, handle):
            print("counting \\x1b[31m", handle)
            raise KeyError(handle)
    """)
    done = leaseproof("replay", trace, "--target", store, "--verbose")
    assert done.status == 1
    steps = r"1  append.*\n +-> 1\n +2  peekCount.*\n +\| counting .* the box\n"
    assert re.search(steps + r' +\| +File ".*store.py", line 7, in peek_count\n', done.text), done.text


def test_a_stack_has_the_lines_of_typescript(leaseproof, write, program, trace):
    program("node")
    source = """\
        interface Unused {
          lines: "that compiling removes";
        }

        export const createMailboxStore = () => ({
          append(): number {
            throw new Error("no room");
          },
          claimLease() {}, ack() {}, releaseLease() {}, peekCount() {}, drop() {}, reap() {},
        });
    """
    done = leaseproof("replay", trace, "--target", write("store.ts", source), "--verbose")
    assert re.search(r"\| Error: no room\n +\| +at .*store\.ts:7:11", done.text), done.text


def debugging(trace, store):
    return sys.executable, "-m", "leaseproof", "replay", trace, "--target", store, "--debug", "--timeout", "0.1"


def test_pdb_stops_a_python_store_for_longer_than_the_timeout(start, python_store, trace):
    store = python_store("""
        def peek_count(self, scope, handle):
            breakpoint()
            return super().peek_count(scope, handle)
    """)
    replay = start(*debugging(trace, store))
    read_until(replay, r"\(Pdb\) ")
    time.sleep(0.5)
    printed, _ = replay.communicate("p handle.upper()\ncontinue\n", timeout=60)
    assert "'THE BOX'" in printed
    assert replay.returncode == 0, printed


def test_the_inspector_stops_a_node_store_for_longer_than_the_timeout(start, node_store, trace):
    store = node_store("peekCount(scope, handle) {\ndebugger;\nreturn super.peekCount(scope, handle); }")
    replay = start(*debugging(trace, store), NODE_OPTIONS="--inspect-port=0")
    inspector = start("node", "inspect", read_until(replay, r"ws://([\d.:]+)/")[1])
    read_until(inspector, r"(?s)Break on start.*debug> ")
    inspector.stdin.write("cont\n")
    read_until(inspector, r"(?s)break in .*store.mjs:4.*debug> ")
    time.sleep(0.5)
    inspector.stdin.write("exec handle.toUpperCase()\n")
    read_until(inspector, "'THE BOX'")
    inspector.stdin.write("cont\n")
    printed, _ = replay.communicate(timeout=60)
    assert replay.returncode == 0, printed


def test_a_trace_with_faults_cannot_be_debugged(leaseproof, write):
    calls = [APPEND | {"fault": {"kind": "kill"}}]
    trace = write("trace.json", json.dumps({"format": 2, "contract": "mailbox", "calls": calls}))
    assert "use --verbose" in leaseproof("replay", trace, "--target", "file", "--debug").json["error"]
    done = leaseproof("replay", trace, "--target", "file", "--verbose")
    assert (done.status, "append(" in done.text) == (0, True), done.text


def test_python_runs_the_target_in_an_environment_that_lacks_leaseproof(leaseproof, write, monkeypatch):
    venv.create("env", symlinks=True)
    [packages] = Path("env/lib").glob("*/site-packages")
    write(packages / "only_there.py", "")
    leaseproof("init", "python")
    head = "import importlib.util, only_there\nassert not importlib.util.find_spec('typer')\n"
    write("target.py", head, "from store import *\n")
    lacking = leaseproof("check", "target.py", "--budget", 0)
    assert (lacking.status, "--python" in lacking.text) == (2, True)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    for given in ("env", "env/bin/python"):
        done = leaseproof("check", "target.py", "--budget", 0, "--python", given)
        assert done.status == 0, done.text
    assert "and absent is neither" in leaseproof("check", "target.py", "--python", "absent").json["error"]
