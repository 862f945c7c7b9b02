"""From Python 3.14 an annotation is evaluated only on request, so it may name what only a type checker imports."""

import os
import subprocess
import sysconfig

import pytest

from leaseproof.targets.bootstrap import roots

HEAD = """
    from typing import TYPE_CHECKING
    if TYPE_CHECKING:
        from absent import Missing
"""
STORE = """
    unsupported = ["append", "claimLease", "ack", "releaseLease", "drop", "reap"]

    class Store:
        def peek_count(self, scope: Missing, handle: Missing.Handle | None) -> Missing:
            return 0

    def create_mailbox_store(dir: Missing) -> Missing:
        return Store()
"""
TRACE = '{"format": 1, "contract": "mailbox", "calls": [{"op": "peekCount", "args": ["s", "h"]}]}'


@pytest.fixture
def python(program):
    return program("python3.14")


@pytest.fixture
def run(python, write):
    """That interpreter borrows the packages of this one. Those that the scripts need are pure Python."""
    path = os.pathsep.join([roots(), sysconfig.get_path("purelib")])

    def run_script(*parts):
        command, environment = [python, "-B", write("script.py", *parts)], os.environ | {"PYTHONPATH": path}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run_script


def test_a_store(leaseproof, write, python):
    store, trace = write("store.py", HEAD, STORE), write("trace.json", TRACE)
    result = leaseproof("replay", trace, "--target", store, "--python", python)
    assert result.status == 0, result.text


def test_a_factory_that_is_given_to_the_suite(run):
    script = """
        from leaseproof.targets.given import TargetArguments

        def factory(dir: Missing, extra: tuple[*Missing]) -> Missing:
            return Store()

        target = TargetArguments("mailbox", factory, {}, 10).open(lambda fixture: print(fixture))
        print(*target.contracts())
        target.close()
    """
    assert run(HEAD, STORE, script).split() == ["extra", "mailbox"]


def test_a_contract_and_a_variant_of_ones_own(run, write):
    counter = """
        from leaseproof_spec.authoring import Contract, Step, integers

        counter = Contract("counter", start=0)
        ADDS = counter.clause("adds", "add gives the new total.")

        @counter.operation(amount=integers(1, 2))
        def add(state: Missing, amount: Missing) -> Missing:
            return Step(min(state + amount, 3), state + amount, ADDS)

        @counter.always("It never falls.")
        def never_falls(state: Missing, state_after: Missing) -> Missing:
            return state_after >= state
    """
    variant = """
        from leaseproof_spec.mailbox import spec
        from leaseproof_spec.review import replaces

        @replaces(spec.release)
        def release(original: Missing, box: Missing, owner: Missing) -> Missing:
            return original(box, owner)
    """
    script = f"""
        from leaseproof_spec import registry
        from leaseproof_spec.review.variants import loaded

        print(*registry.load({write("counter.py", HEAD, counter)!r}))
        print(loaded(({write("what_if.py", HEAD, variant)!r},)) is not None)
    """
    assert run(script).split() == ["counter", "True"]
