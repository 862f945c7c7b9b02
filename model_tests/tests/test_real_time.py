"""The promises that only real time can show: a held queue with no clock, and an `admit` that is slow to answer."""

import json
from contextlib import closing

import pytest

from backends.everything import BROKEN, CONFORMING
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof_fuzz.phases import run_phases, tour
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.values import TRUE, Record
from leaseproof_spec.registry import checkable

GROUPS = {"holds": "default_clock", "landing": "slow_admit"}


def trace_of_a_wait(write, contract, ms, options):
    calls = [{"op": "wait", "args": [ms, options]}]
    return write("trace.json", json.dumps({"format": 1, "contract": contract, "calls": calls}))


def broken_clauses(contract, exports):
    with closing(EmbeddedTarget(exports, timeout=10)) as target:
        runner = Runner(checkable()[contract], target)
        cases = runner.suitable(runner.generators.tour[GROUPS[contract]](runner.model))
        finding = next(filter(None, (runner.replay(calls, None) for calls in cases)), None)
    return [finding.clause.name] if finding else []


@pytest.mark.parametrize(
    "name",
    [
        *("DefaultClockNeverRings", "DefaultClockRingsAtOnce", "RegistryClockNeverRings"),
        *("TakesSilenceForYes", "LoopTakesSilenceForYes"),
    ],
)
def test_the_tour_catches_it(name):
    contract, clause, exports = BROKEN[name]
    assert broken_clauses(contract, exports) == [f"{contract}.{clause}"]


@pytest.mark.parametrize("contract", GROUPS)
def test_a_wait_does_not_count_against_the_timeout(contract):
    with closing(EmbeddedTarget(CONFORMING[contract]({}), timeout=1)) as target:
        runner = Runner(checkable()[contract], target)
        run_phases(runner, [tour([GROUPS[contract]])])
    assert runner.results.traces["tour"] >= 2
    assert not runner.results.sequential


@pytest.mark.parametrize(("contract", "clause"), [("holds", "clock.default"), ("landing", "store.awaits-admit")])
def test_a_program_is_sent_no_wait_and_its_report_says_so(contract, clause):
    model = Model(checkable()[contract], Record(createNoteStore=TRUE, admittingLandings=TRUE, peerHeldQueueFor=TRUE))
    with closing(EmbeddedTarget(CONFORMING[contract]({}))) as target:
        runner = Runner(checkable()[contract], target)
    assert not any(map(model.admits, runner.generators.tour[GROUPS[contract]](runner.model)))
    unchecked = [getattr(each, "name", each) for each in model.unchecked(runner.oracle.reading)]
    assert f"{contract}.{clause}" in unchecked


def test_a_process_that_stands_still_is_not_blamed_for_a_late_deadline(leaseproof, write):
    """The loop is blocked for longer than the whole wait, and the timer needs a few more turns after that."""
    backend = write(
        "held.py",
        """
        import asyncio, time
        from leaseproof_reference import holds
        from leaseproof_reference.clock import RealClock

        class Stalling(RealClock):
            def set_timeout(self, fn, ms):
                loop = asyncio.get_running_loop()
                loop.call_soon(lambda: (time.sleep(2.2), loop.call_later(ms / 1000, fn)))

        def create_peer_held_queue(key, *, cap=None, clock=Stalling()):
            return holds.create_peer_held_queue(key, cap=cap, clock=clock)
        """,
    )
    trace = trace_of_a_wait(write, "holds", 50, {"expiryIn": "createPeerHeldQueue"})
    assert leaseproof("replay", trace, "--target", backend).status == 0


@pytest.mark.parametrize(
    "ask",
    [
        "with suppress(TimeoutError): await asyncio.wait_for(admit(landings), 0.01)",
        "await asyncio.wait_for(admit(landings), 0.01)",
        "self.task = asyncio.ensure_future(admit(landings))",
    ],
    ids=["lands", "gives up", "does not await"],
)
def test_an_asynchronous_store_must_await_the_answer(leaseproof, write, ask):
    store = write(
        "notes.py",
        f"""
        import asyncio
        from contextlib import suppress

        class Store:
            notes = ()

            async def apply_patches(self, patches, admit=None):
                if landings := [{{key: patch[key] for key in ("id", "scope", "slug")}} for patch in patches]:
                    {ask}
                    self.notes = [patch | {{"rev": "1"}} for patch in patches]
                return {{"applied": patches, "conflicts": []}}

            async def list_notes(self):
                return self.notes

        def create_note_store(dir):
            return Store()
        """,
    )
    trace = trace_of_a_wait(write, "landing", 300, {"inAdmitOf": "applyPatches"})
    assert leaseproof("replay", trace, "--target", store).clauses == ["landing.store.awaits-admit"]
