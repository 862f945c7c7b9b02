"""Recording the crash states of a call, and opening them elsewhere."""

import math
import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from leaseproof.targets.resolve import open_target
from leaseproof_fuzz.faults.scheduler import Timeouts
from leaseproof_spec.core.calls import Call, Fault, Ref
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.values import Record
from leaseproof_spec.registry import checkable

pytestmark = pytest.mark.usefixtures("traced", "scratch_root")

TIMEOUTS = Timeouts(timeout=20, recovery=20)
PEEK = Call("peekCount", ("s", "h"))
COUNTER = """
import os, socket, subprocess
durable = power_safe = True
unsupported = ["claim_lease", "ack", "release_lease", "drop", "reap"]
class Store:
    def __init__(self, dir):
        self.dir = dir
    def append(self, scope, handle, message):
        with open(f"{self.dir}/log", "a") as file:
            file.write("x")
        also(self.dir)
        return self.peek_count(scope, handle)
    def peek_count(self, scope, handle):
        return os.path.getsize(f"{self.dir}/log") if os.path.exists(f"{self.dir}/log") else 0
def create_mailbox_store(dir):
    return Store(dir)
def also(dir): CODE
"""


def send(content):
    return Call("append", ("s", "h", Record(content=content, sentAt=0)))


class Player:
    def __init__(self, target):
        self.scheduler = target.scheduler
        self.model = Model(checkable()["mailbox"], target.capabilities("mailbox"))

    def run(self, calls):
        return self.scheduler.run(self.model, calls, TIMEOUTS, lambda run: True)

    def record(self, calls, power=True):
        return self.scheduler.record(self.model, calls, TIMEOUTS, lambda run: True, power=power)

    def run_from(self, recording, state, ending, **options):
        return self.scheduler.run_from(self.model, recording, state, ending, TIMEOUTS, lambda run: True, **options)


@pytest.fixture
def player():
    with ExitStack() as stack:
        yield lambda name: Player(stack.enter_context(closing(open_target(str(name)))))


@pytest.fixture
def counter(write):
    """A store that only counts, and runs this line of code in each append."""
    return lambda code: write("store.py", COUNTER.replace("CODE", code))


def without_times(run):
    history = [(op.process, op.call, op.outcome, op.end == math.inf, op.step, op.note) for op in run.history]
    return history, run.struck, run.points, run.stuck, run.leaves_files


@pytest.mark.parametrize("calls", [[send("a"), send("b")], [Call("reopen")]], ids=["append", "first open"])
def test_a_recorded_state_plays_as_the_real_fault_does(player, counter, calls):
    store = player(counter("os.fsync(os.open(dir, os.O_RDONLY))"))
    recording = store.record(calls)
    ending = [PEEK, send("c")]
    assert recording.why_unusable is None
    assert recording.states[-1].faults[0].at is None
    screened = [store.run_from(recording, state, ending, with_points=True) for state in recording.states]
    for state, run in list(zip(recording.states, screened, strict=True))[::2]:
        real = store.run([*calls[:-1], calls[-1]._replace(fault=state.faults[0]), *ending])
        assert without_times(run) == without_times(real)


def test_kill_states_are_distinct_and_in_the_order_of_their_points(player, counter):
    store = player(counter("os.fsync(os.open(dir, os.O_RDONLY))"))
    recording = store.record([send("a")], power=False)
    assert [state.faults for state in recording.states] == [
        (Fault("kill", "create"),),
        (Fault("kill", "write"),),
        (Fault("kill", "sync"),),
        (Fault("kill"),),
    ]
    counts = [store.run_from(recording, state, [PEEK]).history[-2].outcome for state in recording.states]
    assert counts == [0, 0, 1, 1]


def test_an_ending_may_refer_to_a_recorded_result(player):
    store = player("file")
    recording = store.record([send("a"), send("b"), Call("claimLease", ("s", "h", "A", 1000, 0))], power=False)
    run = store.run_from(recording, recording.states[-1], [Call("ack", ("s", "h", "A", Ref(1))), PEEK])
    assert run.history[-3].call.args[3] == 2
    assert run.history[-2].outcome == 0


def test_a_store_that_keeps_its_path_in_its_folder_is_opened_there_again(player, counter):
    link = "os.path.islink(f'{dir}/home') or os.symlink(dir, f'{dir}/home')"
    store = player(counter(f"{link}; assert os.readlink(f'{{dir}}/home') == str(dir)"))
    recording = store.record([send("a")], power=False)
    assert store.run_from(recording, recording.states[-1], [send("b")]).history[-2].outcome == 2


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("open('elsewhere', 'w').write('x')", "elsewhere, which is outside its folder"),
        ("socket.socket(socket.AF_UNIX).connect_ex(f'{dir}/nobody')", "uses a socket"),
    ],
)
def test_a_store_that_a_copy_of_its_folder_would_break_is_not_screened(player, counter, code, reason):
    assert reason in player(counter(code)).record([send("a")]).why_unusable


def test_a_recording_that_would_be_too_large_is_given_up(player, counter, monkeypatch):
    monkeypatch.setattr("leaseproof.tracing.recording._MOST_ENTRIES", 100)
    recording = player(counter("[os.mkdir(f'{dir}/{n}') for n in range(20)]")).record([send("a")])
    assert (recording.states, len(recording.run.points[0]) > 20) == ([], True)
    assert "too many" in recording.why_unusable


def test_a_restart_ends_the_recorded_process_and_its_daemon(player, counter):
    code = (
        "    print(os.getpid(), subprocess.Popen(['sleep', '60'], start_new_session=True).pid, file=open('pids', 'w'))"
    )
    store = player(counter(code))
    store.record([send("a")])
    pids = Path("pids").read_text().split()
    assert [os.path.exists(f"/proc/{pid}/cwd") for pid in pids] == [True, True]
    store.scheduler.restart()
    assert [os.path.exists(f"/proc/{pid}/cwd") for pid in pids] == [False, False]
