"""A bug in one of our drivers or hosts is status 2. Whatever the backend does, however odd, stays a violation.

Each backend here plants the bug, by changing the driver in its own process.
"""

import json
import sys

import pytest

from leaseproof.drivers import holds
from leaseproof.drivers.boundary import DriverError
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof.targets.references import EVERY_CONTRACT
from leaseproof_fuzz.target import run_trace
from leaseproof_spec.core.calls import call_from_json

OUR_FAULT = "This is leaseproof's fault"
ENTRY = {"seq": 1, "box": "h", "content": "", "sentAt": 0, "cause": "mode-mismatch"}
PATCH = {"op": "add", "id": "n", "scope": "s", "slug": "a", "text": "t"}
BOUND = [
    {"op": "createPeerHeldQueue", "args": ["k"]},
    {"op": "configure", "args": [{"sink": "A", "dialogExpiryMs": 100}]},
    {"op": "hold", "args": [ENTRY]},
]
PEEK = {"op": "peekCount", "args": ["s", "h"]}
TRACES = {
    "holds": ("holds", [*BOUND, {"op": "settle", "args": [1, "approve"]}]),
    "scripted throw": ("holds", [*BOUND, {"op": "settle", "args": [1, "approve", {"injectThrows": [1]}]}]),
    "landing": ("landing", [{"op": "applyPatches", "args": [[PATCH], {"rivals": [PATCH | {"id": "m"}]}]}]),
    "commit": ("landing", [{"op": "commitPatches", "args": [[PATCH]]}]),
    "mailbox": ("mailbox", [PEEK]),
    "error class": ("mailbox", [{"op": "MailboxStoreError", "args": ["mailbox.invalid_peer_meta", "no"]}]),
    "overlap": ("mailbox", [PEEK, PEEK | {"overlap": 0}]),
}
PYTHON_HEAD = """
    from leaseproof.drivers import backend, base, holds, landing
    from leaseproof_reference.holds import create_peer_held_queue
    from leaseproof_reference.mailbox import InMemoryMailboxStore
    from leaseproof.targets.references import EVERY_CONTRACT
    create_note_store = EVERY_CONTRACT["create_note_store"]
    thread_safe = True
"""


@pytest.fixture
def replay(leaseproof, write):
    def run(trace, target):
        contract, calls = TRACES[trace]
        file = write("trace.json", json.dumps({"format": 2, "contract": contract, "calls": calls}))
        return leaseproof("replay", file, "--target", target)

    return run


@pytest.fixture
def python_backend(write):
    return lambda body: write("backend.py", PYTHON_HEAD, body)


@pytest.fixture
def node_backend(write, repository, program):
    program("node")

    def save(contract, body):
        example = json.dumps((repository / f"docs/examples/{contract}.mjs").as_uri())
        drivers = (repository / "model_tests/leaseproof/drivers").as_uri()
        head = f"import * as sound from {example};\nexport * from {example};\n"
        return write("backend.mjs", head, f'import {{ Driver }} from "{drivers}/base.mjs";\n', body)

    return save


@pytest.mark.parametrize(
    ("trace", "bug"),
    [
        pytest.param("holds", "holds.HoldsDriver._call_method = None", id="in a call"),
        pytest.param("holds", "holds.HoldsDriver._injection = None", id="in a callback, caught by the backend"),
        pytest.param("landing", "landing.LandingDriver._rival = None", id="in a callback, caught by the driver"),
        pytest.param("holds", "holds.VirtualClock = None", id="on opening"),
        pytest.param("mailbox", "base.Driver.destroy = None", id="on closing"),
        pytest.param("mailbox", "backend.resolve = None", id="in the host"),
        pytest.param("overlap", "backend.resolve = None", id="on a thread"),
    ],
)
def test_a_bug_in_the_python_driver_is_not_a_violation(replay, python_backend, trace, bug):
    result = replay(trace, python_backend(bug))
    assert (result.status, result.clauses) == (2, [])
    assert OUR_FAULT in result.json["error"]
    assert "'NoneType' object is not callable" in result.json["error"]


def test_nor_is_it_in_this_process(monkeypatch):
    monkeypatch.setattr(holds.HoldsDriver, "_injection", None)
    target = EmbeddedTarget(EVERY_CONTRACT)
    with pytest.raises(DriverError, match=OUR_FAULT):
        run_trace(target, "holds", list(map(call_from_json, TRACES["holds"][1])))
    target.close()


@pytest.mark.parametrize(
    ("trace", "bug"),
    [
        pytest.param("mailbox", "Driver.prototype.call_peekCount = 1;", id="in a call"),
        pytest.param("overlap", "Driver.prototype.call_peekCount = 1;", id="in overlapping calls"),
        pytest.param("mailbox", "Driver.prototype.close = null;", id="in the host"),
        pytest.param(
            "holds",
            """
            export function createPeerHeldQueue(key, options) {
              const queue = sound.createPeerHeldQueue(key, options);
              // The driver's inject calls includes, so it fails in a frame of its own.
              const breaking = (inject) => (entry) => {
                const { includes } = Array.prototype;
                Array.prototype.includes = null;
                try { return inject(entry); } finally { Array.prototype.includes = includes; }
              };
              const configure = ({ sink, ...rest }) =>
                queue.configure({ ...rest, sink: { ...sink, inject: breaking(sink.inject) } });
              return { ...queue, configure };
            }
            """,
            id="in a callback, caught by the backend",
        ),
    ],
)
def test_a_bug_in_the_node_driver_is_not_a_violation(replay, node_backend, trace, bug):
    result = replay("scripted throw" if trace == "holds" else trace, node_backend(TRACES[trace][0], bug))
    assert (result.status, result.clauses) == (2, [])
    assert OUR_FAULT in result.json["error"]
    assert "is not a function" in result.json["error"]


QUEUE = "from leaseproof_reference.holds.queue import HeldQueue\n"


@pytest.mark.parametrize(
    ("trace", "fault"),
    [
        pytest.param("holds", f"{QUEUE}HeldQueue.settle = divmod", id="a compiled method"),
        pytest.param("mailbox", "InMemoryMailboxStore.peek_count = lambda *_: 10**5000", id="a huge number"),
        pytest.param("error class", "MailboxStoreError = ValueError", id="an error with no code"),
        pytest.param(
            "holds",
            f"{QUEUE}HeldQueue.configure = lambda self, sink, **_: sink.judge(None)",
            id="garbage for a callback",
        ),
        pytest.param(
            "holds", f"{QUEUE}HeldQueue.hold = lambda self, _: self._clock.set_timeout(id, None)", id="garbage for time"
        ),
        pytest.param(
            "commit", "type(create_note_store('.')).apply_patches = lambda *_, **__: None", id="garbage for a report"
        ),
        pytest.param(
            "landing",
            "type(create_note_store('.')).apply_patches = lambda *_, admit=int: admit()",
            id="too few arguments",
        ),
    ],
)
def test_an_odd_python_backend_is_still_a_violation(replay, python_backend, trace, fault):
    assert replay(trace, python_backend(fault)).status == 1


def _with(factory, members):
    return f"export const {factory} = (...args) => Object.assign(sound.{factory}(...args), {{ {members} }});"


@pytest.mark.parametrize(
    ("trace", "fault"),
    [
        pytest.param("mailbox", _with("createMailboxStore", "peekCount: BigInt"), id="a native method"),
        pytest.param(
            "mailbox",
            'import { readFile } from "node:fs/promises";\n' + _with("createMailboxStore", "peekCount: readFile"),
            id="a rejection from Node itself",
        ),
        pytest.param(
            "mailbox",
            _with("createMailboxStore", "peekCount() { const p = Proxy.revocable({}, {}); p.revoke(); return [p] }"),
            id="a result that cannot be read",
        ),
        pytest.param(
            "holds",
            _with("createPeerHeldQueue", "configure: ({ sink }) => sink.judge(null)"),
            id="garbage for a callback",
        ),
        pytest.param("commit", _with("createNoteStore", "applyPatches() {}"), id="garbage for a report"),
        pytest.param("error class", "export class MailboxStoreError {}", id="an error with no message"),
    ],
)
def test_an_odd_node_backend_is_still_a_violation(replay, node_backend, trace, fault):
    assert replay(trace, node_backend(TRACES[trace][0], fault)).status == 1


def test_a_callback_that_is_scripted_to_throw_is_nobodys_fault(replay, python_backend, node_backend):
    assert replay("scripted throw", python_backend("")).status == 0
    assert replay("scripted throw", node_backend("holds", "")).status == 0


def test_a_program_cannot_speak_for_our_host(replay, write):
    program = """
        print('{"leaseproof": 1, "hostFailed": "no", "batches": false, "contracts": {"mailbox": {}}}', flush=True)
        for line in open(0):
            print('{"ok": 0}' if "peekCount" in line else '{"ok": {}}', flush=True)
    """
    assert replay("mailbox", f"exec:{sys.executable} {write('program.py', program)}").status == 0
