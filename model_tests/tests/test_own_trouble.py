"""Trouble that leaseproof or its machine causes is never a violation, and never excuses a real one."""

import errno
import json
import os
import shlex
import signal
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from leaseproof.targets import disk_space
from leaseproof.targets.scratch import Scratch
from leaseproof.tracing import seccomp
from leaseproof.tracing.case_folder import CaseFolder
from leaseproof.tracing.tracer import CallWatch, Tracer
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Fault, Raised
from tools import forked

APPEND = {"op": "append", "args": ["s", "h", {"content": "a", "sentAt": 0}]}
COUNT = {"op": "peekCount", "args": ["s", "h"]}
REOPEN, CLOSE = {"op": "reopen", "args": []}, {"op": "close", "args": []}
POWER_CUT = [APPEND | {"fault": {"kind": "power-cut"}}, REOPEN, COUNT]
STORE = """
import ctypes, errno, fcntl, os, signal, socket, subprocess, sys, time
from pathlib import Path
from leaseproof_reference.mailbox import FileMailboxStore

durable = power_safe = True
is_traced = "NoNewPrivs:\\t1" in Path("/proc/self/status").read_text()

class create_mailbox_store(FileMailboxStore):
    def __init__(self, folder):
        self.here = Path(folder)
        self.opening()
        super().__init__(folder)

    def opening(self):
        pass

    def appending(self):
        pass

    def append(self, *args):
        self.appending()
        return super().append(*args)
"""


pytestmark = pytest.mark.usefixtures("traced")


@pytest.fixture
def replay(write, scratch_root):
    """Replays steps on the file reference, with the methods given. `prefix` is a command to run leaseproof under."""

    def run(methods, calls, *options, prefix=()):
        write("store.py", STORE + textwrap.indent(textwrap.dedent(methods), "    "))
        write("trace.json", json.dumps({"format": 2, "contract": "mailbox", "calls": calls}))
        args = ["replay", "trace.json", "--target", "store.py", *options]
        if prefix:
            command = [*prefix, sys.executable, "-m", "leaseproof", *args]
            result = subprocess.run(command, capture_output=True, text=True, timeout=120)
            status, text = result.returncode, result.stdout + result.stderr
        else:
            status, text = forked.run(args)
        assert not list(scratch_root.iterdir())
        return status, " ".join(text.split())

    return run


@pytest.fixture
def sabotage(write, monkeypatch):
    """Code that runs as each Python process starts."""

    def install(source):
        Path("site").mkdir()
        write("site/sitecustomize.py", source)
        monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))

    return install


@pytest.mark.parametrize(
    ("place", "error"),
    [
        ("model.DiskModel.flush", "OSError(24, 'broken')"),
        ("model.DiskModel.flush", "MemoryError('broken')"),
        ("model.DiskModel.cut", "OSError(5, 'broken')"),
        ("procfs.subject_of", "PermissionError(13, 'broken')"),
        ("seccomp.Listener.answer", "KeyError('broken')"),
    ],
)
def test_an_exception_in_the_tracer_is_status_2(replay, sabotage, place, error):
    sabotage(f"""
        import sys
        if "replay" in sys.orig_argv:
            from leaseproof.tracing import procfs, seccomp
            from leaseproof.tracing.disk import model
            seccomp.why_unavailable()
            def broken(*args, **options):
                raise {error}
            {place} = broken
    """)
    status, text = replay("", POWER_CUT, prefix=["env"])  # a fork would not run that code
    assert (status, "broken" in text) == (2, True), text


def test_a_stores_own_bad_arguments_are_left_to_the_kernel(replay):
    methods = """
        def appending(self):
            libc = ctypes.CDLL(None)
            assert libc.fsync(987) == libc.unlink(None) == libc.unlink(ctypes.c_long(-1)) == -1
    """
    status, text = replay(methods, POWER_CUT)
    assert status == 0, text


@pytest.mark.long
@pytest.mark.parametrize(
    ("method", "failure", "cause"),
    [
        ("appending", "raise PermissionError('sudo: refused')", "likely cause is that a traced process runs with no_"),
        ("opening", "raise PermissionError('sudo: refused')", "likely cause is that a traced process runs with no_"),
        ("appending", "os._exit(3)", "Possible causes"),
        ("appending", "time.sleep(60)", "a longer --timeout"),
    ],
)
def test_a_failure_under_the_tracer_alone_is_status_2(replay, method, failure, cause):
    methods = f"""
        def {method}(self):
            if is_traced:
                {failure}
    """
    status, text = replay(methods, [APPEND, CLOSE], "--timeout", "1")
    assert (status, cause in text, "--skip PHASE" in text) == (2, True, True), text


@pytest.mark.parametrize(
    "condition",
    ["True", "is_traced and not os.path.exists('once') and not Path('once').touch()"],
    ids=["always", "once"],
)
def test_a_failure_that_is_not_tied_to_the_tracer_is_a_violation(replay, condition):
    methods = f"""
        def appending(self):
            if {condition}:
                raise OSError("a bug")
    """
    status, text = replay(methods, [APPEND, CLOSE])
    assert status == 1, text


def test_a_race_that_shows_only_under_a_pause_is_a_violation(replay):
    methods = """
        def appending(self):
            (self.here / "temporary").touch()
            (self.here / "temporary").unlink()
    """
    calls = [APPEND | {"fault": {"kind": "pause", "at": "unlink"}}, APPEND | {"by": "Q", "overlap": 0}]
    status, text = replay(methods, calls)
    assert (status, "race.linearizable" in text) == (1, True), text


@pytest.fixture
def small_disk(program, scratch_root):
    """Gives a command prefix under which the temporary folder is a private file system."""
    program("unshare")
    if subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "none", scratch_root], capture_output=True).returncode:
        pytest.skip("this user cannot mount a private file system")
    place = shlex.quote(str(scratch_root))
    return lambda size: ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs -o {size} none {place} && exec "$@"', "sh"]


FILL = """
    def appending(self):
        with open(%s, "wb") as file:
            while True:
                file.write(bytes(2**20))
"""
USE_INODES = """
    def appending(self):
        for number in range(999):
            Path(os.environ["TMPDIR"], f"other-{number}").touch()
"""


@pytest.mark.long
@pytest.mark.parametrize("calls", [[APPEND], [APPEND, CLOSE]], ids=["plain", "faults"])
@pytest.mark.parametrize(
    ("disk", "methods", "expected"),
    [
        ("size=80m", FILL % "os.environ['TMPDIR'] + '/other'", 2),
        ("nr_inodes=200", USE_INODES, 2),
        ("size=80m", FILL % "self.here / 'own'", 1),
        ("size=80m", "def appending(self): raise OSError(errno.ENOSPC, 'No space left on device')", 1),
    ],
    ids=["filled from outside", "no inodes", "filled by the store", "made up"],
)
def test_a_full_temporary_folder(replay, small_disk, scratch_root, disk, methods, expected, calls):
    status, text = replay(methods, calls, prefix=small_disk(disk))
    assert status == expected, text
    assert (f"temporary folder {scratch_root}" in text and "TMPDIR" in text) == (expected == 2)


def test_an_injected_enospc_is_no_full_folder(replay, small_disk):
    calls = [APPEND | {"fault": {"kind": "ENOSPC", "at": "write"}}, COUNT]
    status, text = replay("", calls, prefix=small_disk("size=8m"))
    assert status == 0, text


def test_a_reference_in_our_own_process_is_not_blamed_for_a_full_folder(small_disk):
    command = [sys.executable, "-m", "leaseproof", "check", "file", "--phase", "fixed", "--fail-fast"]
    result = subprocess.run([*small_disk("size=4k"), *command], capture_output=True, text=True)
    assert (result.returncode, "TMPDIR" in result.stdout + result.stderr) == (2, True)


def test_a_quota_is_found_by_writing(monkeypatch):
    def refuse(**_):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    with closing(Scratch()) as scratch:
        scratch.disk_space.require([Raised(None, "a bug")])
        monkeypatch.setattr(disk_space.tempfile, "TemporaryFile", refuse)
        with pytest.raises(TargetError, match=r"quota exceeded.*TMPDIR"):
            scratch.disk_space.require([Raised(None, "disk I/O error")])


TICKING = """
    def appending(self):
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0002, 0.0002)
        try:
            %s
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
"""


def test_a_call_that_throws_the_tracers_eintr_is_made_again(replay):
    methods = TICKING % "while not Path('ticked').exists(): os.stat(self.here)"
    methods += "            Path('ticked').touch()\n"
    status, text = replay(methods, [APPEND, COUNT, CLOSE], "--verbose")
    assert (status, "InterruptedError" in text) == (0, True), text


@pytest.mark.long
def test_an_eintr_that_the_store_hides_is_no_violation(replay):
    body = "assert all(os.path.exists(self.here) for _ in range(20_000))"
    status, text = replay(TICKING % body, [APPEND, CLOSE])
    assert (status, "SA_RESTART" in text) == (2, True), text


def test_a_restarted_system_call_is_one_point(tmp_path, monkeypatch):
    monkeypatch.setattr(seccomp, "_WAIT_KILLABLE", 0)  # as before Linux 5.19
    arrived, watch = threading.Event(), CallWatch(CaseFolder(str(tmp_path)), Fault("pause", "mkdir", 1))
    tracer = Tracer(arrived.set)
    tracer.begin(watch)
    script = f"""
        import os, signal
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.siginterrupt(signal.SIGUSR1, False)
        os.mkdir({str(tmp_path / "made")!r})
    """
    with subprocess.Popen([sys.executable, "-c", textwrap.dedent(script)], preexec_fn=tracer.install) as child:
        tracer.started()
        assert arrived.wait(60)
        first = watch.held[0]
        child.send_signal(signal.SIGUSR1)
        is_restarted = wait_until(lambda: watch.held[-1] != first)
        tracer.resume()
    assert (is_restarted, child.returncode, watch.counts["mkdir"]) == (True, 0, 1)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


def living_daemons():
    def is_alive(pid):
        return subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True).stdout.strip()[:1] not in b"Z"

    return [path.stem for path in Path().glob("*.pid") if is_alive(path.stem)]


def start_daemon(name):
    """A statement that leaves an orphan in a session of its own, with an empty environment."""
    return f"subprocess.run('sleep 100 & : > $!.{name}', shell=True, env={{}}, start_new_session=True)"


@pytest.mark.parametrize("fault", [{"kind": "kill", "at": "write"}, {"kind": "kill"}, {"kind": "power-cut"}])
def test_a_crash_ends_a_daemon_that_holds_a_lock(replay, fault):
    methods = """
        def opening(self):
            self.guard = open(self.here / "guard", "a")
            fcntl.flock(self.guard, fcntl.LOCK_EX | fcntl.LOCK_NB)

        def appending(self):
            held = [self.guard.fileno()]
            subprocess.run("sleep 100 & : > $!.pid", shell=True, env={}, start_new_session=True, pass_fds=held)
    """
    status, text = replay(methods, [APPEND | {"fault": fault}, REOPEN, COUNT], "--recovery", "1")
    assert (status, len(list(Path().glob("*.pid"))), living_daemons()) == (0, 1, []), text


SHARED_DAEMON = """
    def opening(self):
        address = "\\0" + self.here.name
        self.daemon = socket.socket(socket.AF_UNIX)
        if self.daemon.connect_ex(address):
            server = socket.create_server(address, family=socket.AF_UNIX)
            subprocess.run("sleep 100 & : > $!.pid", shell=True, start_new_session=True, pass_fds=[server.fileno()])
            server.close()
            self.daemon.connect(address)

    def peek_count(self, *args):
        self.daemon.send(b".")
        return super().peek_count(*args)
"""


@pytest.mark.parametrize("ending", [CLOSE, COUNT | {"fault": {"kind": "kill"}}], ids=["close", "kill"])
def test_a_process_is_not_blamed_for_the_end_of_a_shared_daemon(replay, ending):
    other = COUNT | {"by": "Q"}
    status, text = replay(SHARED_DAEMON, [APPEND, other, ending, other], "--recovery", "1")
    assert (status, living_daemons()) == (0, []), text


def test_a_power_cut_is_refused_while_an_unwatched_daemon_has_the_files(replay):
    methods = """
        def opening(self):
            if not is_traced:
                script = 'while [ ! -s wanted ]; do sleep 0.01; done; exec 3> "$(cat wanted)"; : > held; sleep 100'
                subprocess.Popen(script, shell=True, start_new_session=True)

        def appending(self):
            Path("wanted").write_text(str(self.here / "data"))
            while not Path("held").exists():
                time.sleep(0.01)
    """
    status, text = replay(methods, POWER_CUT)
    assert (status, "started before this trace" in text) == (2, True), text


@pytest.mark.long
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.parametrize("calls", [[APPEND], [APPEND, CLOSE]], ids=["plain", "traced"])
def test_no_daemon_outlives_an_interrupted_run(write, scratch_root, calls, ending):
    write("store.py", STORE + f"    def appending(self): {start_daemon('pid')}; time.sleep(100)\n")
    write("trace.json", json.dumps({"format": 2, "contract": "mailbox", "calls": calls}))
    command = [sys.executable, "-m", "leaseproof", "replay", "trace.json", "--target", "store.py"]
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell makes its background jobs deaf
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, preexec_fn=hearing) as process:
        assert wait_until(living_daemons)
        process.send_signal(ending)
    assert wait_until(lambda: not living_daemons() and not list(scratch_root.iterdir()))


def test_only_the_restarted_server_stays(leaseproof, write):
    source = f"{STORE}\n{start_daemon('pid')}\ndef restart_server(): {start_daemon('server.pid')}\n"
    calls = [APPEND, {"op": "restartServer", "args": []}, COUNT]
    write("trace.json", json.dumps({"format": 2, "contract": "mailbox", "calls": calls}))
    result = leaseproof("replay", "trace.json", "--target", write("store.py", source))
    servers = [int(path.name.split(".")[0]) for path in Path().glob("*.server.pid")]
    for path in Path().glob("*.server.pid"):
        path.unlink()
    others = living_daemons()
    states = [Path(f"/proc/{pid}/stat").read_text().split()[2] for pid in servers]
    for pid in servers:
        os.kill(pid, signal.SIGKILL)
    assert (result.status, others, set(states)) == (0, [], {"S"}), result.text


def test_a_kernel_that_cannot_continue_a_system_call_is_named(monkeypatch):
    def refuse(*_):
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(seccomp.Listener, "answer", refuse)
    assert "needs Linux 5.5" in seccomp.why_unavailable.__wrapped__()


def test_another_listener_is_named():
    tracer = Tracer(lambda: None)
    command = [sys.executable, "-c", "from leaseproof.tracing import seccomp; print(seccomp.why_unavailable())"]
    result = subprocess.run(command, preexec_fn=tracer.install, capture_output=True, text=True)
    tracer.started()
    assert "WSL2" in result.stdout


def test_an_ordinary_user_survives_read_only_and_unreadable_files(replay, program):
    methods = """
        def opening(self):
            sealed = self.here / "sealed"
            if sealed.exists():
                assert sealed.stat().st_mode & 0o777 == 0o500
                assert (sealed / "hidden").stat().st_mode & 0o777 == 0
                (sealed / "hidden").chmod(0o700)
                assert (sealed / "hidden/secret").stat()[0::6] == (0o100000, 4)
                (sealed / "hidden").chmod(0)
                return
            (sealed / "hidden").mkdir(parents=True)
            (sealed / "hidden/secret").write_text("data")
            for name, mode in (("hidden/secret", 0), ("hidden", 0), (".", 0o500)):
                (sealed / name).chmod(mode)
            os.sync()
    """
    prefix = []
    if os.geteuid() == 0:
        program("setpriv")
        prefix = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
    status, text = replay(methods, POWER_CUT, "--recovery", "1", prefix=prefix)
    assert status == 0, text
