"""Sweeps that one worker of the crew makes, while this process makes the others."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from typing import NamedTuple

from leaseproof_fuzz import crew
from leaseproof_fuzz.faults.kinds import Kind
from leaseproof_fuzz.faults.sweeper import Sweeper
from leaseproof_fuzz.runner import Notes, Runner, Tally
from leaseproof_fuzz.target import Factory, TargetError, add_remark
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.terms import Clause


class _Errand(NamedTuple):
    factory: Factory
    contract: AnyContract
    notes: Notes
    seed: int
    fail_fast: bool
    fail_on_caution: bool
    seconds: Mapping[Kind, float]
    has_overtime: bool


class _Swept(NamedTuple):
    notes: Notes
    tally: Tally
    left_out: Mapping[Clause | str, str]
    remarks: Sequence[str]


def _sweep(errand: _Errand) -> _Swept:
    with errand.factory() as target:
        runner = Runner(errand.contract, target, seed=errand.seed, notes=errand.notes)
        runner.fail_fast, runner.fail_on_caution = errand.fail_fast, errand.fail_on_caution
        sweeper = Sweeper(runner, crew.is_dismissed, has_overtime=errand.has_overtime)
        for kind, seconds in errand.seconds.items():
            if runner.done or crew.is_dismissed():
                break
            runner.phase = kind.name
            runner.traces[kind.name] += 0
            sweeper.sweep(kind, seconds)
        return _Swept(runner.notes(), runner.tally(), runner.left_out, target.remarks)


class Helper:
    def __init__(self, runner: Runner, seconds: Mapping[Kind, float], *, has_overtime: bool) -> None:
        """It starts at once."""
        assert runner.crew
        self._runner, self.kinds = runner, list(seconds)
        known = runner.contract, runner.notes(), runner.seed, runner.fail_fast, runner.fail_on_caution
        crew.recall()
        errand = _Errand(runner.crew.factory, *known, seconds, has_overtime)
        self._future: Future[_Swept] | None = runner.crew.pool.submit(_sweep, errand)

    def poll(self) -> None:
        if self._future and self._future.done():
            self.collect()

    def collect(self) -> None:
        runner, future, self._future = self._runner, self._future, None
        if not future:
            return
        if runner.done:
            crew.dismiss()
        try:
            swept = future.result()
        except (BrokenExecutor, TargetError) as error:
            runner.left_out |= {kind.sweep_title: f"its worker failed: {error}" for kind in self.kinds}
            return
        runner.absorb(swept.notes._replace(oracle=runner.oracle))
        runner.add(swept.tally)
        for kind in self.kinds:
            if kind.name in swept.tally.traces:
                runner.left_out.pop(kind.sweep_title, None)
        runner.left_out |= swept.left_out
        for remark in swept.remarks:
            add_remark(runner.target.remarks, remark)
