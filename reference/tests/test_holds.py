"""What conformance checking leaves out: threads, the real clock, re-entry, long delays and misuse."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from types import SimpleNamespace

import pytest

from leaseproof.drivers.clocks import VirtualClock
from leaseproof_reference.holds import create_peer_held_queue


def entry(seq):
    return {"seq": seq, "box": "h", "content": "m", "sentAt": 0, "cause": "mode-mismatch"}


def bound(expiry=100, **options):
    queue = create_peer_held_queue("k", **options)
    sink = SimpleNamespace(receipts=[], injected=[])
    sink.judge = lambda entry: {"verdict": "accept"}
    sink.inject = lambda entry: sink.injected.append(entry["seq"])
    sink.receipt = lambda entry, state: sink.receipts.append((entry["seq"], state))
    queue.configure(sink=sink, dialog_expiry_ms=expiry)
    return queue, sink


def endings(sink):
    return Counter(seq for seq, state in sink.receipts if state != "held")


def test_threads_and_real_timers_settle_each_entry_once():
    queue, sink = bound(expiry=1, cap=8)

    def work(seq):
        queue.hold(entry(seq))
        (queue.rejudge, lambda: queue.settle(seq, "approve"), lambda: queue.settle(seq - 1, "deny"), queue.list)[
            seq % 4
        ]()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(1, 601)))
    queue.shutdown()
    assert endings(sink) == Counter(range(1, 601))
    assert sorted(sink.injected) == sorted(seq for seq, state in sink.receipts if state == "delivered")


def test_a_real_deadline_fires():
    queue, sink = bound(expiry=5)
    expired = threading.Event()
    sink.on_settled = lambda entry, settlement, reason, count: reason == "deadline" and expired.set()
    queue.hold(entry(1))
    assert expired.wait(60)


RE_ENTRIES = {
    "rejudge": lambda queue: queue.rejudge(),
    "deny": lambda queue: [queue.settle(seq, "deny") for seq in (1, 2)],
    "approve": lambda queue: [queue.settle(seq, "approve") for seq in (1, 2)],
    "hold": lambda queue: queue.hold(entry(9)),
    "shutdown": lambda queue: queue.shutdown(),
}


@pytest.mark.parametrize(
    ("callback", "action"), list(product(["judge", "inject", "receipt", "on_held", "on_settled"], RE_ENTRIES))
)
def test_a_callback_may_call_back_in(callback, action):
    queue, sink = bound(cap=2, clock=VirtualClock())
    plain = getattr(sink, callback, lambda *args: None)

    def once(*args):
        setattr(sink, callback, plain)
        answer = plain(*args)
        RE_ENTRIES[action](queue)
        return answer

    setattr(sink, callback, once)
    queue.hold(entry(1))
    queue.hold(entry(2))
    queue.rejudge()
    queue.shutdown()
    assert endings(sink) == Counter([1, 2, 9] if action == "hold" else [1, 2])
    assert sorted(sink.injected) == sorted(seq for seq, state in sink.receipts if state == "delivered")


def test_a_delay_past_a_32_bit_timer_does_not_fire_early():
    class Overflowing(VirtualClock):
        def set_timeout(self, fn, ms):
            return super().set_timeout(fn, ms if ms < 2**31 else 1)

    queue, _ = bound(expiry=2**32 + 5, clock=(clock := Overflowing()))
    queue.hold(entry(1))
    clock.advance(2**32 + 4, lambda _: None)
    assert queue.size() == 1
    clock.advance(1, lambda _: None)
    assert queue.size() == 0


def test_misuse_loses_no_message():
    with pytest.raises(RuntimeError, match="configure the queue"):
        create_peer_held_queue("k").hold(entry(1))

    queue, sink = bound(cap=0, expiry=None)
    queue.hold(entry(1))
    assert sink.receipts == [(1, "held"), (1, "expired")]

    queue, sink = bound(expiry=None)
    queue.hold(entry(1))
    queue.hold(entry(1))
    queue.shutdown()
    queue.hold(entry(2))
    assert sink.receipts == [(1, "held"), (1, "expired"), (2, "held"), (2, "expired")]


def test_a_failing_listener_costs_nobody_a_receipt(caplog):
    queue, sink = bound(expiry=None)
    sink.on_settled = lambda *args: 1 / 0
    queue.hold(entry(1))
    queue.hold(entry(2))
    queue.shutdown()
    assert endings(sink) == Counter([1, 2])
    assert "ZeroDivisionError" in caplog.text
