import os
import shutil

import pytest

from tools import postgres


@pytest.fixture(scope="session")
def program():
    """Finds a program. Without it a user's run skips the test, and a CI run fails it."""

    def find(name, path=None):
        if not (found := shutil.which(name, path=path)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return found

    return find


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
    """The long sweeps run only with LEASEPROOF_LONG set."""
    if not os.environ.get("LEASEPROOF_LONG"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("long")])
        items[:] = [item for item in items if not item.get_closest_marker("long")]
