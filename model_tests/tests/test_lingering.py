"""After `close()`, only what keeps a process alive is a leak."""

import json
import re

import pytest

LEAK = ["mailbox.leak.process"]


@pytest.fixture
def cautions(leaseproof, write):
    def replay(store):
        calls = [{"op": "peekCount", "args": ["s", "h"]}, {"op": "close", "args": []}]
        trace = write("trace.json", json.dumps({"format": 2, "contract": "mailbox", "calls": calls}))
        result = leaseproof("replay", trace, "--target", store)
        assert result.status == 0, result.text
        return sorted(set(re.findall(r"mailbox\.leak\.\w+", result.text))), result.text

    return replay


@pytest.mark.parametrize(
    "closing",
    [
        'console.log("closed"); console.error("closed"); process.stdin.isTTY;',
        '(await import("node:dgram")).createSocket("udp4");',
        'process.on("beforeExit", () => process.exit(1)); setInterval(() => {}, 1000).unref();',
    ],
    ids=["the standard streams", "a socket that was never bound", "an exit hook and an unreferenced timer"],
)
def test_in_node_what_keeps_nothing_alive_is_no_leak(cautions, node_store, closing):
    assert cautions(node_store(f"async close() {{ {closing} }}"))[0] == []


def test_in_node_a_real_leak_is_named_alone(cautions, node_store):
    found, text = cautions(node_store('close() { console.error("closed"); setInterval(() => {}, 1000); }'))
    assert found == LEAK
    assert "left active: Timeout" in text
    assert "PipeWrap" not in text


@pytest.mark.parametrize(("work", "expected"), [("int", []), ("time.sleep, 30", LEAK)], ids=["idle", "busy"])
def test_in_python_a_pools_worker_is_a_leak_only_while_it_works(cautions, python_store, work, expected):
    methods = f"""
        def close(self):
            pools.append(ThreadPoolExecutor(thread_name_prefix="db"))
            pools[-1].submit({work})
    """
    store = python_store(methods, "from concurrent.futures import ThreadPoolExecutor\npools = []\n")
    assert cautions(store)[0] == expected
