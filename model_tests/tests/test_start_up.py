"""A system or an installation on which leaseproof cannot start must never look like a violated contract."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

COMMANDS = {"script": [Path(sys.executable).with_name("leaseproof")], "module": [sys.executable, "-m", "leaseproof"]}
LIKE_WINDOWS = """
import os, signal, sys
sys.modules["fcntl"] = sys.modules["resource"] = None
del os.killpg, os.setsid, signal.SIGHUP
"""


def run_after(preparation, *command):
    """Runs the command in a Python that first runs `preparation`."""
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(preparation)
    return subprocess.run(command, env=os.environ | {"PYTHONPATH": "site"}, text=True, capture_output=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_on_windows_the_command_says_to_use_wsl(command):
    done = run_after(LIKE_WINDOWS, *COMMANDS[command], "check")
    assert (done.returncode, done.stdout) == (2, "")
    [message] = done.stderr.splitlines()
    assert "needs a POSIX system" in message
    assert "WSL" in message


@pytest.mark.parametrize("name", ["suite", "state_machine"])
def test_on_windows_the_library_says_to_use_wsl(name):
    done = run_after(LIKE_WINDOWS, sys.executable, "-c", f"from leaseproof import {name}")
    assert done.stderr.splitlines()[-1].startswith("ImportError: leaseproof needs a POSIX system")


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("module", ["typer", "leaseproof_spec"])
def test_a_missing_module_is_named_and_gives_status_2(command, module):
    done = run_after(f"import sys; sys.modules[{module!r}] = None", *COMMANDS[command], "check")
    assert done.returncode == 2
    assert "Install it again" in done.stderr
    assert module in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("source", ["def cut_short(", "raise SystemExit(1)"])
def test_a_dependency_that_fails_as_it_loads_gives_status_2(source):
    Path("typer.py").write_text(source)
    done = run_after("import sys; sys.path.insert(0, '.')", *COMMANDS["script"], "check")
    assert done.returncode == 2
    assert "typer.py" in done.stderr


def test_a_contract_that_fails_to_load_after_start_up_gives_status_2():
    preparation = "import sys; sys.modules['leaseproof_spec.drain.contract'] = None"
    done = run_after(preparation, *COMMANDS["script"], "explain")
    assert done.returncode == 2
    assert "leaseproof_spec.drain.contract" in done.stderr
