import os
import shutil

import pytest

from leaseproof.tracing import seccomp
from tools import postgres


@pytest.fixture(scope="session")
def program():
    """Finds a program, or skips the test."""

    def find(name, path=None):
        found = shutil.which(name, path=path)
        if not found:
            pytest.skip(f"{name} is not installed")
        return found

    return find


@pytest.fixture
def traced():
    """Skips the test where system calls cannot be traced."""
    if reason := seccomp.why_unavailable():
        pytest.skip(reason)


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LEASEPROOF_WORKERS", "1")  # the tests themselves fill the cores


@pytest.fixture(scope="session")
def postgres_url(program):
    program("initdb", postgres.SEARCH_PATH)
    with postgres.server() as variables:
        yield variables["DATABASE_URL"]


def pytest_collection_modifyitems(config, items):
    """The long tests run only with LEASEPROOF_LONG set."""
    if not os.environ.get("LEASEPROOF_LONG"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]


def _fail_a_skip_in_ci(report):
    """CI installs all that the tests need, so a skip there would hide a test that nothing runs."""
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"No test may be skipped in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_a_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_a_skip_in_ci((yield))
