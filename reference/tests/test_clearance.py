from random import Random

import pytest

from backends.clearing import RealCaller, RealSite, summary
from leaseproof_fuzz.clearance.generator import row
from leaseproof_reference.clearance import ClearanceLedger, ClearanceRefusedError
from leaseproof_spec.clearance import procedure, records
from leaseproof_spec.clearance.spec import terms
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import thaw

READING = reference_reading(terms.points)


def test_the_procedure_follows_its_model_through_races_and_crashes(tmp_path):
    results = set()
    for seed in range(60):
        random, real, site, callers = Random(seed), RealSite(tmp_path / str(seed)), procedure.Site(), {}
        for now in range(50):
            real.now, dice, name = now, random.random(), random.choice("PPQ")
            if dice < 0.08 or not now:
                marked = not now or random.random() < 0.7
                real.write(f"text {now}", marked=marked)
                site = site.written(f"text {now}", marked=marked)
            elif dice < 0.11:
                real.delete()
                site = site._replace(entry=None)
            elif name not in callers:
                callers[name] = RealCaller(real, f"{name}{now}"), procedure.Caller(f"{name}{now}")
            elif dice < 0.2:
                callers.pop(name)[0].crash()
            else:
                thread, caller = callers.pop(name)
                admitted = caller.next != "re-record" or random.random() < 0.8
                thread.advance(admitted=admitted)
                site, caller = procedure.advance(READING, site, caller, now, admitted=admitted)
                assert thread.result == (caller.result if caller.next == "finished" else None)
                if caller.next != "finished":
                    callers[name] = thread, caller
                elif caller.result == records.NOT_MARKED_CODE:
                    assert thread.shadow == caller.shadow
                results.add((thread.result, thread.shadow is not None))
            assert real.summary() == summary(site)
        for thread, _ in callers.values():
            thread.crash()
    codes = [value for name, value in vars(records).items() if name.endswith("_CODE")]
    assert results == {(each, False) for each in (None, "cleared", "rejected", *codes)} | {
        (records.NOT_MARKED_CODE, True)
    }


@pytest.mark.parametrize(
    "damage",
    [b"", b"\0" * 9, b'{"format": 1, "ro', b"[]", b'{"format": 1, "rows": [{}]}', b'{"format": 2, "rows": []}'],
)
def test_a_damaged_or_later_ledger_is_never_written_over(tmp_path, damage):
    (path := tmp_path / records.ORIGIN_CLEARANCES_FILE).write_bytes(damage)
    ledger = ClearanceLedger(tmp_path)
    for call in (ledger.read, lambda: ledger.open(thaw(row("c", "e")))):
        with pytest.raises(ValueError, match=r"is damaged|upgrade leaseproof"):
            call()
    assert path.read_bytes() == damage


@pytest.mark.parametrize("fields", [{"clearanceId": "c"}, {"requestId": " "}, {"reason": ""}, {"origin": {"x": {1}}}])
def test_a_repeated_id_or_a_bad_field_is_refused(tmp_path, fields):
    ledger = ClearanceLedger(tmp_path)
    ledger.open(thaw(row("c", "e")))
    with pytest.raises(ClearanceRefusedError):
        ledger.open(thaw(row("d", "f")) | fields)
    assert [each["clearanceId"] for each in ledger.read()] == ["c"]
