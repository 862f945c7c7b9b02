"""Sweeps that one worker of the crew makes, while this process makes the others."""

from collections.abc import Mapping, Sequence
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from typing import NamedTuple

from leaseproof_fuzz import crew
from leaseproof_fuzz.faults.kinds import Kind
from leaseproof_fuzz.faults.sweeper import Sweeper
from leaseproof_fuzz.gaps import Gap, Selection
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
    selection: Selection


class _Swept(NamedTuple):
    notes: Notes
    tally: Tally
    left_out: Mapping[Clause | str, Gap]
    remarks: Sequence[str]
    finished: Sequence[Kind]


def _sweep(errand: _Errand) -> _Swept:
    with errand.factory() as target:
        runner = Runner(errand.contract, target, seed=errand.seed, notes=errand.notes, selection=errand.selection)
        runner.fail_fast, runner.fail_on_caution = errand.fail_fast, errand.fail_on_caution
        sweeper = Sweeper(runner, crew.is_dismissed, has_overtime=errand.has_overtime)
        finished = []
        # After an error, what was found still counts. The main process makes the other sweeps, and reports its own.
        with suppress(TargetError):
            for kind, seconds in errand.seconds.items():
                if runner.done or crew.is_dismissed():
                    break
                runner.phase = kind.name
                runner.traces[kind.name] += 0
                sweeper.sweep(kind, seconds)
                finished.append(kind)
        return _Swept(runner.notes(), runner.tally(), runner.left_out, target.remarks, finished)


class Helper:
    def __init__(self, runner: Runner, seconds: Mapping[Kind, float], *, has_overtime: bool) -> None:
        """It starts at once."""
        assert runner.crew
        self._runner, self.kinds = runner, list(seconds)
        self.unfinished, self.failed_before = dict(seconds), runner.broken_clauses
        known = runner.contract, runner.notes(), runner.seed, runner.fail_fast, runner.fail_on_caution
        crew.recall()
        errand = _Errand(runner.crew.factory, *known, seconds, has_overtime, runner.selection)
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
        except (BrokenExecutor, TargetError):
            return
        runner.absorb(swept.notes._replace(oracle=runner.oracle))
        runner.add(swept.tally)
        for kind in swept.finished:
            del self.unfinished[kind]
            runner.left_out.pop(kind.sweep_title, None)
        runner.left_out |= swept.left_out
        for remark in swept.remarks:
            add_remark(runner.target.remarks, remark)
