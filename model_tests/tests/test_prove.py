import pytest

from leaseproof.commands import prover
from leaseproof.commands.prover import Prover
from leaseproof.reports.proofs import Proofs
from leaseproof_engines.prove.solver import solve
from leaseproof_engines.prove.system import System
from leaseproof_spec.core.contract import Contract
from leaseproof_spec.core.induction import Machine, SmallSteps
from leaseproof_spec.registry import installed
from leaseproof_spec.review.variants import Variants

HEAD = "from leaseproof_spec.mailbox import spec\nfrom leaseproof_spec.review import replaces\n"


@pytest.mark.long
def test_a_whole_proof(leaseproof):
    result = leaseproof("prove", "landing")
    assert result.status == 0, result.text
    assert result.json["machines"][0]["paths"] > 100


@pytest.mark.parametrize("model", ["mailbox", "holds", "clearance"])
def test_a_sample_of_shapes_is_confirmed_and_every_foil_refuted(model, monkeypatch):
    """Suspects come first, so a break that plain guesses can show is in the sample. `leaseproof prove` takes all."""
    whole = System.suspects_first

    def fewer(system, goals):
        is_a_foil = bool(system.contract.variants)
        return whole(system, goals) if is_a_foil else sample(whole(system, goals))

    monkeypatch.setattr(System, "suspects_first", fewer)
    Prover(report := Proofs([]), 600, print).run([model], Variants())
    assert report.verdict.name == "holds", report


def sample(shapes):
    return [shape for number, shape in enumerate(shapes) if number < 5 or number % 11 == 0]


def test_a_fault_at_one_large_number_is_found(leaseproof, write):
    body = """
        @replaces(spec.ack)
        def ack(original, reading, box, owner, up_to, lapsed):
            return original(reading, box, owner, up_to + (up_to == 2**40), lapsed)
    """
    result = leaseproof("prove", "mailbox", "--variant", write("v.py", HEAD, body))
    assert result.clauses == ["mailbox.only-the-holder-deletes"]
    assert str(2**40 + 1) in result.text


def test_a_proof_whose_foil_stands_is_inconclusive(monkeypatch):
    monkeypatch.setitem(installed(), "toy", toy(lambda reading, state, command: (state, None)))
    Prover(report := Proofs([]), 60, print).run(["toy"], Variants())
    assert report.verdict.name == "inconclusive"
    assert "open-twice was not refuted" in report.doubts[0]


def test_a_spent_budget_is_inconclusive(leaseproof):
    result = leaseproof("prove", "landing", "--budget", 0)
    assert result.status == 3
    assert "the budget ran out" in result.text


def toy(step, allows=lambda state, command: True):
    machine = Machine(
        "m", {}, "", 0, None, small_steps=SmallSteps(lambda draw: (draw.number(), None), step), allows=allows
    )
    machine.every_step("It never falls.", foil="open-twice")(lambda before, command, outcome, after: after >= before)
    contract = Contract("toy", start=0)
    contract.machines = [machine]
    return contract


def solved(step, **more):
    contract = toy(step, **more)
    system = System(contract, contract.machines[0])
    return solve(system, system.machine.obligations, system.skeletons()[0], 1)


def countdown(reading, state, command):
    left = state
    while left > 0:
        left -= 1
    return state, None


def test_only_a_confirmation_counts():
    assert solved(lambda reading, state, command: (state + 1, None)) == (1, None, None)
    assert "Not confirmed" in solved(countdown).doubt
    assert "precondition" in solved(countdown, allows=lambda state, command: state < state).doubt


def test_a_step_that_python_takes_otherwise_is_not_proved():
    turns = iter(range(100))
    assert "disagree" in solved(lambda reading, state, command: (state + next(turns), None)).doubt


def test_a_variants_properties_are_obligations(write, monkeypatch):
    whole = System.suspects_first
    monkeypatch.setattr(System, "suspects_first", lambda *args: whole(*args)[:5])
    body = """
        from leaseproof_spec.review import action, always
        ack = replaces(spec.ack)(lambda original, *args: original(*args))
        @always("It follows from the invariants.")
        def never_negative(box): return box.high >= 0
        @always("Only because the explorer sends so few.")
        def few(box): return box.high < 4
        @always("About a variable of the explorer's.")
        def sane(sent): return sent >= 0
        @action
        def idle(): yield from ()
    """
    monkeypatch.setattr(prover, "_EXPLORING_SECONDS", 0)
    Prover(report := Proofs([]), 600, print).run(["mailbox"], Variants([write("v.py", HEAD, body)]))
    statuses = {each.name: status for each, status in report.proofs[0].statuses().items()}
    assert [statuses[name] for name in ("only-the-holder-deletes", "never-negative", "few", "sane")] == [
        *("proved", "proved", "not inductive", "undecided")
    ]
    assert "the action idle" in report.doubts[0]
    assert report.verdict.name == "inconclusive"


def test_a_property_that_a_run_breaks_is_violated(leaseproof, write):
    body = "from leaseproof_spec.review import always\n@always('No.')\ndef empty(box): return not box.messages"
    result = leaseproof("prove", "mailbox", "--variant", write("v.py", body))
    assert result.clauses == ["mailbox.empty"]
    assert "false in a reachable state" in result.text
