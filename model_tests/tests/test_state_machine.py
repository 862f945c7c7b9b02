"""`leaseproof.state_machine`, as a user's own tests use it."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.database import InMemoryExampleDatabase
from hypothesis.stateful import invariant, rule, run_state_machine_as_test

import leaseproof
from leaseproof_reference.mailbox import InMemoryMailboxStore
from leaseproof_spec.core.values import Record

PHASES = (Phase.reuse, Phase.generate, Phase.shrink)
QUIET = settings(deadline=None, suppress_health_check=list(HealthCheck), database=None, phases=PHASES)


def run(machine, **chosen):
    run_state_machine_as_test(seed(1)(machine), settings=settings(QUIET, **chosen))


def failure(machine, **chosen):
    with pytest.raises(AssertionError) as caught:
        run(machine, **chosen)
    return "\n".join([str(caught.value), *caught.value.__notes__])


class CountsNothing(InMemoryMailboxStore):
    def peek_count(self, scope, handle):
        return 0


@pytest.mark.long
def test_hypothesis_shrinks_a_violation_prints_its_clause_and_remembers_it():
    machine, database = leaseproof.state_machine("mailbox", lambda: CountsNothing()), InMemoryExampleDatabase()
    text = failure(machine, database=database)
    assert "mailbox.peek.counts is violated (2 steps" in text
    assert text.count("state.append(") <= 1
    assert "mailbox.peek.counts" in failure(machine, database=database, phases=[Phase.reuse])


def test_a_run_calls_every_operation():
    called = set()

    class Recording(InMemoryMailboxStore):
        def __getattribute__(self, name):
            called.add(name)
            return super().__getattribute__(name)

    run(leaseproof.state_machine("mailbox", lambda: Recording()), max_examples=15)
    assert called >= {"append", "claim_lease", "ack", "release_lease", "peek_count", "drop", "reap"}


def test_a_subclass_adds_rules_and_invariants():
    looks = []

    class Store(InMemoryMailboxStore):
        def compact(self):
            self.__init__()  # this loses all the mail

    class Machine(leaseproof.state_machine("mailbox", lambda dir: Store())):
        @rule()
        def compact(self):
            self.backend.compact()

        @invariant()
        def look(self):
            looks.append(type(self.backend))

    assert "state.compact()" in failure(Machine)
    assert set(looks) == {Store}


def test_the_users_settings_apply():
    made = []
    machine = leaseproof.state_machine("mailbox", lambda: made.append(1) or InMemoryMailboxStore())
    run(machine, max_examples=3, stateful_step_count=2)
    assert 3 <= len(made) < 15


def test_an_asynchronous_backend():
    class Store(InMemoryMailboxStore):
        async def peek_count(self, scope, handle):
            return 0

    async def create():
        return Store()

    assert "peekCount" in failure(leaseproof.state_machine("mailbox", create), phases=[Phase.generate])


def test_a_node_module(node_store, repository):
    run(leaseproof.state_machine("mailbox", repository / "docs/examples/mailbox.mjs"), max_examples=10)
    broken = Path(node_store("async peekCount() { return 0; }")).resolve()
    assert "mailbox.peek.counts is violated (2 steps" in failure(
        leaseproof.state_machine("mailbox", broken), phases=[Phase.generate]
    )


def test_a_violation_in_the_last_rule_is_caught_behind_a_permitted_difference():
    """Once an outcome has differed from the prediction, not every rule is checked at once."""

    class Store(CountsNothing):
        def claim_lease(self, *args):
            return super().claim_lease(*args) | {"extra": "a key that the contract leaves free"}

    machine = leaseproof.state_machine("mailbox", lambda: Store())()
    for _ in range(30):
        machine.walk.do("append", "s", "h", Record(content="", sentAt=0))
    machine.walk.do("claimLease", "s", "h", "A", 9, 0)
    machine.claim_lease(calls=None)
    machine.walk.do("peekCount", "s", "h")
    machine.peek_count(calls=None)
    with pytest.raises(AssertionError, match=r"peekCount"):
        machine.teardown()


def test_a_seed_gives_the_same_calls_whichever_modules_are_loaded(write):
    """Hypothesis takes constants from the modules of its process, and a worker has loaded other ones."""
    write("constants.py", f"NUMBERS = {list(range(1000, 9000, 70))}\n")
    write(
        "draw.py",
        """
        import importlib, sys
        from hypothesis import HealthCheck, given, seed, settings
        from leaseproof.machine import _below

        importlib.import_module(sys.argv[1])

        @seed(1)
        @settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
        @given(_below(2**32))
        def draw(number):
            print(number)

        draw()
        """,
    )
    drawn = [subprocess.check_output([sys.executable, "draw.py", module]) for module in ("sys", "constants")]
    assert drawn[0] == drawn[1] != b""
