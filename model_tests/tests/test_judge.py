import json
from pathlib import Path
from random import Random

import pytest

from leaseproof_engines.formats.history import History, dump_history
from leaseproof_fuzz.generation import Walk, generators_for
from leaseproof_spec.core.calls import Call, Invocation
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.patterns import example_of
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.registry import contract

HEAD = {"format": 1, "contract": "mailbox"}
FUTURE = 4 * 10**12


def call(process, start, end, op, *args, box="h", **outcome):
    times = {"start": start} | ({} if end is None else {"end": end})
    return {"process": process, **times, "op": op, "args": ["s", box, *args], **outcome}


def send(process, start, end, content, box="h", **outcome):
    return call(process, start, end, "append", {"content": content, "sentAt": 0}, box=box, **outcome)


def claim(process, start, end, *contents):
    messages = [{"seq": seq, "content": content, "sentAt": 0} for seq, content in enumerate(contents, 1)]
    lease = {"messages": messages, "maxSeq": len(messages)} if messages else None
    return call(process, start, end, "claimLease", process, 60_000, FUTURE, ok=lease)


@pytest.fixture
def judge(leaseproof):
    def run(*lines, options=()):
        Path("log.jsonl").write_text("".join(json.dumps(line) + "\n" for line in (HEAD, *lines)))
        return leaseproof("judge", "log.jsonl", *options)

    return run


def test_overlapping_calls_may_take_effect_in_either_order_and_others_may_not(judge):
    assert judge(send("A", 0, 5, "a", ok=2), send("B", 1, 4, "b", ok=1), claim("A", 6, 7, "b", "a")).status == 0
    assert judge(send("A", 0, 1, "a", ok=2), send("B", 2, 4, "b", ok=1)).clauses == ["mailbox.seq.starts-at-one"]


def test_two_winners_of_one_lease_are_cut_out_of_a_long_history(judge):
    noise = [send("C", n, n + 0.5, "x", box="other", ok=n + 1) for n in range(200)]
    peeks = [call("D", n, n + 0.5, "peekCount", ok=1) for n in range(2, 40)]
    result = judge(*noise, *peeks, send("A", 0, 1, "a", ok=1), claim("A", 50, 53, "a"), claim("B", 51, 52, "a"))
    [violation] = result.json["violations"]
    assert (violation["clause"], violation["steps"]) == ("mailbox.race.linearizable", 3)


def test_a_call_with_no_outcome_happened_wholly_or_not_at_all(judge):
    cut = send("A", 0, None, "a", unknown=True)
    assert [judge(cut, claim("B", 1, 2, *seen)).status for seen in ([], ["a"], ["a", "a"])] == [0, 0, 1]
    assert judge(cut).status == 3


def test_a_permitted_reading_passes_except_under_strict(judge):
    skips = send("A", 0, 5, "a", ok=1), send("B", 1, 4, "b", ok=7)
    assert (judge(*skips).status, judge(*skips, options=["--strict"]).status) == (0, 1)


def test_a_hard_box_gives_no_verdict_in_no_time_and_hides_no_violation_in_another(judge):
    hard = [*(send(n, 0, None, str(n), unknown=True) for n in range(14)), call("A", 1, 2, "peekCount", ok=15)]
    assert judge(*hard, options=["--budget", "0"]).status == 3
    twice = [send(process, 3, 4, process, box="other", ok=1) for process in "BC"]
    assert judge(*hard, *twice).clauses == ["mailbox.race.linearizable"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        (send("A", 0, 1, "a"), 'line 2: a call has one of "ok"'),
        (send("A", 2, 1, "a", ok=1), "in that order"),
        (send("A", 0, 1, "a", result=1), 'no key "result"'),
        (call("A", 0, 1, "claim", ok=None), 'no operation "claim"'),
        (call("A", 0, 1, "ack", "A", "1", ok=None), "argument 4 of ack"),
        (call("A", 0, 1, "ack", "A", 1.5, ok=None), "argument 4 of ack"),
        (call("A", 0, 1, "ack", "A", {"$": "Infinity"}, ok=None), "argument 4 of ack"),
        (call("A", 0, 1, "claimLease", "A", 1.5, ok=None), "argument 4 of claimLease"),
        (call("A", 0, 1, "claimLease", "A", {"$": "Infinity"}, ok=None), "argument 4 of claimLease"),
        (call("A", 0, 1, "append", {"content": "", "sentAt": 1.5}, ok=1), "argument 3 of append"),
        ({"op": "reap", "args": ["s", 0, {"maxAgeMs": 1.5}], "ok": 0}, "argument 3 of reap"),
    ],
)
def test_a_bad_line_exits_2_with_the_cause(judge, line, complaint):
    result = judge(line)
    assert result.status == 2
    assert complaint in result.text


def long_claim(owner, start, now, *contents, box="h"):
    return claim(owner, start, start + 1, *contents) | {"args": ["s", box, owner, 36_000_000, FUTURE + now]}


LEASED = send("A", 0, 1, "a", ok=1), long_claim("A", 2, 0, "a")
HARMLESS_OVERLAP = call("C", 0, 50, "peekCount", box="other", ok=0)
OLD_MAIL = send("A", 0, 1, "a", ok=1), send("A", 2, 3, "a", box="g", ok=1), send("A", 4, 5, "a", box="f", ok=1)
WRONG_LOGS = {
    "a lost release": [*LEASED, call("A", 4, 5, "releaseLease", "A", ok=None), long_claim("B", 6, 1)],
    "an ack that is refused under a live lease": [*LEASED, call("A", 4, 5, "ack", "A", 1, ok={"acked": False})],
    "a reading for each box": [
        *LEASED,
        call("A", 4, 5, "ack", "A", 0, ok={"acked": True}),
        send("B", 6, 7, "a", box="g", ok=1),
        long_claim("B", 8, 0, "a", box="g"),
        call("B", 10, 11, "ack", "B", 0, box="g", ok={"acked": False}),
    ],
    "a clock that another box moves, and that one count ignores": [
        *LEASED,
        call("A", 4, 5, "peekCount", ok=0),
        send("B", 6, 7, "a", box="g", ok=1),
        long_claim("B", 8, 10**9, "a", box="g"),
        call("A", 10, 11, "peekCount", ok=1),
        call("A", 12, 13, "peekCount", ok=0),
    ],
    "old mail that outlives a reap": [
        *OLD_MAIL,
        {"start": 6, "end": 7, "op": "reap", "args": ["s", FUTURE, {"maxAgeMs": 1}], "ok": 2},
        call("A", 8, 9, "peekCount", ok=1),
    ],
}


@pytest.mark.parametrize("name", WRONG_LOGS)
def test_an_overlap_on_another_box_hides_no_violation(judge, leaseproof, name):
    assert judge(*WRONG_LOGS[name]).status == 1
    [violation] = judge(*WRONG_LOGS[name], HARMLESS_OVERLAP).json["violations"]
    assert violation["clause"] != "mailbox.race.linearizable"
    assert leaseproof("judge", violation["trace"]).status == 1


def test_a_release_with_an_unknown_outcome_may_leave_the_lease(judge):
    release = call("A", 4, None, "releaseLease", "A", unknown=True)
    assert judge(*LEASED, release, long_claim("B", 6, 1), HARMLESS_OVERLAP).status == 0


@pytest.mark.parametrize("end", [5, 9])
@pytest.mark.parametrize(("count", "status"), [(0, 0), (1, 0), (3, 1)])
def test_the_order_of_lines_does_not_matter_when_calls_start_together(judge, end, count, status):
    lines = [send("A", 5, 5, "a", ok=1), send("A", 5, 5, "b", ok=2), call("A", 5, end, "peekCount", ok=count)]
    lines += [claim("A", 9, 9, "a", "b"), send("A", 9, 9, "a", box="g", ok=1)]
    for seed in range(4):
        assert judge(*Random(seed).sample(lines, len(lines))).status == status, seed


def test_calls_of_one_process_that_start_apart_keep_their_order(judge):
    assert judge(call("A", 4, 9, "peekCount", ok=1), send("A", 5, 5, "a", ok=1)).status == 1


@pytest.mark.parametrize(("size", "status"), [(0, 0), (1, 0), (7, 1)])
def test_a_held_queue_takes_tied_calls_in_any_order(leaseproof, size, status):
    model = Model.fullest(contract("holds"))
    probe = next(iter(generators_for(model.contract).probes(model)))
    first_hold = [each.op for each in probe].index("hold")
    walk = Walk(model, reference_reading(model.contract.terms.points), probe[: first_hold + 1])
    answers = list(map(example_of, walk.predicted))
    log = [Invocation("A", *each, at, at) for at, each in enumerate(zip(walk.calls, answers, strict=True))]
    log.append(Invocation("A", Call("size"), example_of(walk.do("size")).put("result", size), first_hold, first_hold))
    for lines in (log, log[::-1]):
        Path("log.jsonl").write_text(dump_history(History("holds", lines)))
        assert leaseproof("judge", "log.jsonl").status == status


@pytest.mark.parametrize(("distinguishes", "status"), [(True, 1), (False, 0)])
def test_null_may_read_as_absent_only_where_it_is_undefined_too(leaseproof, distinguishes, status):
    head = HEAD | {"capabilities": {"distinguishesNull": distinguishes}}
    line = {"op": "readMailboxPeerMeta", "args": [None], "ok": None}
    Path("log.jsonl").write_text(f"{json.dumps(head)}\n{json.dumps(line)}\n")
    result = leaseproof("judge", "log.jsonl")
    assert (result.status, "distinguishesNull" in result.text) == (status, False)


def undated_claim(owner, start, end, ttl, *contents):
    return claim(owner, start, end, *contents) | {"args": ["s", "h", owner, ttl]}


@pytest.mark.parametrize("overlapping", [False, True])
@pytest.mark.parametrize(
    ("ttl", "rival_at", "gets", "clause"),
    [
        (30_000, 10, ["a"], "mailbox.lease.exclusive"),
        (30_000, 10, [], None),
        (30_000, 600_000, [], "mailbox.lease.expires"),
        (30_000, 600_000, ["a"], None),
        (3_600_000, 10_800_000, ["a"], None),
    ],
)
def test_a_claim_without_now_goes_by_its_start_and_end(judge, overlapping, ttl, rival_at, gets, clause):
    claims = undated_claim("A", 2, 3, ttl, "a"), undated_claim("B", rival_at, rival_at + 1, ttl, *gets)
    bystander = [call("C", 0, rival_at + 2, "releaseLease", "C", ok=None)] * overlapping
    result = judge(send("A", 0, 1, "a", ok=1), *claims, *bystander)
    assert result.clauses == (["mailbox.race.linearizable" if overlapping else clause] if clause else [])
    assert result.status == bool(clause)
    assert "Caution" not in result.text


@pytest.mark.parametrize("gets", [[], ["a"]])
def test_a_claim_that_spans_the_deadline_may_go_either_way(judge, gets):
    claims = undated_claim("A", 2, 3, 30_000, "a"), undated_claim("B", 10, 600_000, 30_000, *gets)
    assert judge(send("A", 0, 1, "a", ok=1), *claims).status == 0


@pytest.mark.parametrize("gets", [[], ["a"]])
def test_a_log_with_no_times_leaves_expiry_open_and_says_so(judge, gets):
    lines = send("A", 0, 1, "a", ok=1), undated_claim("A", 2, 3, 30_000, "a"), undated_claim("B", 4, 5, 30_000, *gets)
    result = judge(*({key: line[key] for key in line.keys() - {"start", "end"}} for line in lines))
    assert result.status == 0
    assert "Expiry by real time was not checked" in result.text


@pytest.mark.parametrize(
    ("contract", "strained"),
    [
        (
            "mailbox",
            {
                "peek-under-lease": ("everything", "peekCount counts leased messages too"),
                "notice-unknown-key": ("admitted", "An unknown key inside notice is admitted"),
            },
        ),
        (
            "holds",
            {
                "decision-on-delivery": ("not-recorded", "A delivery is not among the decisions"),
                "accept-then-hold": ("held-and-announced", "An entry that is held again is announced"),
                "count-parked": ("held", "does not count an entry that it parks as released"),
            },
        ),
        ("holds", {"count-parked": ("neither", "does not count an entry that it parks as released")}),
    ],
)
def test_a_reading_that_strains_the_contract_holds_with_a_caution(leaseproof, write, contract, strained):
    options = {point: option for point, (option, _) in strained.items()}
    source = f"""
        from backends.everything import CONFORMING
        globals().update(CONFORMING[{contract!r}]({options}), durable=False)  # its disk is a dict, which a kill loses
    """
    result = leaseproof("check", write("backend.py", source), "--budget", 0, "--seed", 1)
    assert result.status == 0, result.text
    cautions, expected = result.json["contracts"][contract]["cautions"], [text for _, text in strained.values()]
    assert [text for text in expected if any(text in caution for caution in cautions)] == expected
    assert len(cautions) == len(expected)
