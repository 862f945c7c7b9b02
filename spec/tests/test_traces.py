import json

import pytest

from leaseproof_engines.formats import files
from leaseproof_engines.formats.files import BadFileError
from leaseproof_engines.formats.trace import Trace, dump_trace, read_trace
from leaseproof_spec.core.calls import Call, Ref
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import UnfitTraceError
from leaseproof_spec.core.values import INFINITY, NAN, TRUE, UNDEFINED, Record, freeze
from leaseproof_spec.registry import contract

AWKWARD = Record({"a": None, "b": UNDEFINED, "c": "", "d": (NAN, INFINITY), "e": "\0\ud83d", "$": TRUE, "$$x": 1.5})
PEEK = '{"op": "peekCount", "args": ["s", "h"]}'


def read(tmp_path, content):
    path = tmp_path / "trace.json"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(path)


def holding(calls):
    return f'{{"format": 1, "contract": "mailbox", "calls": [{calls}]}}'


def test_a_trace_keeps_what_json_lacks(tmp_path):
    saved = Trace("mailbox", [Call("append", ("s", "h", AWKWARD), True), Call("ack", (Ref(0, "maxSeq", -1),))], "x")
    text = dump_trace(saved)
    json.loads(text, parse_constant=pytest.fail)
    assert read(tmp_path, text) == saved


def test_values_tell_apart_what_python_does_not():
    assert freeze(True) != freeze(1)
    assert freeze(1.0) == freeze(1)
    assert freeze(float("nan")) == freeze(float("nan"))
    assert freeze({"a": None}) != freeze({})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_trace_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = holding(PEEK) + "\r\n"
    assert read(tmp_path, text.encode(encoding)) == read(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is not JSON"),
        ("[]", 'a number "format"'),
        ('{"format": 4}', "upgrade leaseproof"),
        (holding(""), "a list of 1 to"),
        (holding('{"op": "drop", "arguments": []}'), "step 1: .* no .arguments"),
        (holding('{"op": "drop", "op": "reap"}'), "appears twice"),
        (holding('{"op": "drop", "args": [{"$": "nan"}]}'), 'step 1: "\\$" must be'),
        pytest.param("[" * 200_000, "nested too deeply", id="deep"),
        (b'{"contract": "\xe9"}', "is not UTF-8"),
    ],
)
def test_a_bad_trace_is_refused_with_the_cause(tmp_path, content, complaint):
    with pytest.raises(BadFileError, match=complaint):
        read(tmp_path, content)


def test_an_oversized_trace_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 20)
    with pytest.raises(BadFileError, match="at most"):
        read(tmp_path, holding(PEEK))


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        (Call("peek", ("s", "h")), "has no operation"),
        (Call("reopen"), "exports durable"),
        (Call("claimLease", ("s", "h", "A", 0, 0)), "argument 4"),
        (Call("claimLease", ("s", "h", "A", 2**53 - 1, 5)), "must not exceed"),
        (Call("ack", ("s", "h", "A", Ref(0))), "an earlier step"),
    ],
)
def test_a_call_that_the_contract_does_not_define_gets_no_verdict(call, complaint):
    with pytest.raises(UnfitTraceError, match=complaint):
        Model(contract("mailbox"), Record()).admit([call])
