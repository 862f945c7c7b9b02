"""The judge, given right and wrong answers written by hand."""

import pytest

from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_spec.core.calls import Call, Raised
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.values import Record, freeze
from leaseproof_spec.registry import contract

MODEL = Model(contract("mailbox"), Record())
T, TTL = 5_000_000_000_000, 10**8


def append(seq, **fields):
    return "append", ("s", "h", {"content": "m", "sentAt": 0, **fields}), seq


def claim(owner, now, *seqs):
    lease = {"messages": [{"seq": seq, "content": "m", "sentAt": 0} for seq in seqs], "maxSeq": max(seqs, default=0)}
    return "claimLease", ("s", "h", owner, TTL, T + now), lease if seqs else None


def ack(owner, up_to, acked):
    return "ack", ("s", "h", owner, up_to), {"acked": acked}


def reap(now, count):
    return "reap", ("s", now, {"maxAgeMs": 10}), count


def is_explained(*steps, strict=False):
    calls = [Call(op, freeze(args)) for op, args, _ in steps]
    seen = [result if isinstance(result, Raised) else freeze(result) for _, _, result in steps]
    return not Oracle(MODEL, strict=strict).breach(calls, seen)


LEASED = [append(1), claim("A", 0, 1)]


@pytest.mark.parametrize(
    ("before", "right", "wrong"),
    [
        ([], append(1), append(2)),
        ([append(1)], append(9), append(1)),
        (LEASED, claim("B", TTL - 1), claim("B", TTL - 1, 1)),
        (LEASED, claim("B", TTL + 1, 1), claim("B", TTL + 1)),
        ([*LEASED, append(2)], claim("A", 1, 1, 2), claim("A", 1, 2)),
        ([*LEASED, claim("B", TTL + 1, 1)], ack("A", 1, False), ack("A", 1, True)),
        (LEASED, ack("A", 1, True), ack("A", 1, False)),
        ([append(1)], reap(10, 0), reap(10, 1)),
        ([append(1)], reap(11, 1), reap(11, 0)),
        ([append(1), append(2, sentAt=float("nan"))], reap(11, 0), reap(11, 1)),
        ([append(1), reap(11, 1)], append(2), append(1)),
        ([], append(Raised("mailbox.invalid_peer_meta"), peerMeta={"x": "y"}), append(1, peerMeta={"x": "y"})),
        ([], append(Raised(None), content="\0"), append(Raised(None))),
    ],
)
def test_only_the_right_answer_is_explained(before, right, wrong):
    assert is_explained(*before, right)
    assert not is_explained(*before, wrong)


def test_a_reading_holds_for_the_whole_trace():
    says_true, says_false = ack("A", 0, True), ack("A", 0, False)
    assert is_explained(*LEASED, says_true, says_true)
    assert is_explained(*LEASED, says_false, says_false)
    assert not is_explained(*LEASED, says_false, says_true)


def test_strict_allows_only_the_references_reading():
    assert is_explained(*LEASED, claim("B", TTL))
    assert not is_explained(*LEASED, claim("B", TTL), strict=True)
    assert is_explained(*LEASED, claim("B", TTL, 1), strict=True)
