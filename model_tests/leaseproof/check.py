"""The work of `check` and `replay`. Each fills in a report as it goes, so an interrupted run still has its findings."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from leaseproof.omissions import LONG_CASE, NO_TIME, PHASES, unsuited, why_stopped
from leaseproof.processes.trial import DEFAULT_RECOVERY, Trial
from leaseproof.report import FAILURES, Coverage, Report, Violation
from leaseproof.targets.peer import Peer
from leaseproof.verdict import ENDED_EARLY
from leaseproof_fuzz import corpus
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.findings import Anomaly
from leaseproof_fuzz.kits import KITS
from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.files import BadFileError
from leaseproof_spec.model import UnfitTraceError
from leaseproof_spec.trace import Trace, read_trace
from leaseproof_spec.values import show

BUDGET_PER_CONTRACT = 7.0
"""Seconds of search, and as many again for kills and for races, where they apply."""
_SHARES = {"walker": 0.75, "hypothesis": 0.25, "kills": 1, "races": 1}
_LONG_CASE_SECONDS = 2 * BUDGET_PER_CONTRACT
_DECLARATIONS = {"kills": "durable", "races": "crossProcessSafe"}

Progress = Callable[[Examiner, str], None]


def choose_contracts(target: Target, wanted: Sequence[str]) -> list[str]:
    offered = [contract for contract in KITS if contract in target.contracts()]
    if missing := [contract for contract in wanted if contract not in offered]:
        raise TargetError(f"it does not implement {missing[0]}; it implements {', '.join(offered) or 'no contract'}")
    return [contract for contract in offered if contract in wanted or not wanted]


@dataclass(frozen=True)
class Search:
    budget: float | None = None
    fail_fast: bool = False
    spawn: Callable[[], Peer] | None = None
    recovery: float = DEFAULT_RECOVERY
    progress: Progress = lambda examiner, phase: None


def check(report: Report, target: Target, contracts: Sequence[str], search: Search) -> None:
    contracts = choose_contracts(target, contracts)
    report.expect(contracts)
    saved = corpus.distinct([*report.evidence, *corpus.load([FAILURES]).values()])
    if search.fail_fast:
        contracts.sort(key=lambda contract: all(trace.contract != contract for trace in saved))
    patient, share = target.timeout, replace(search, budget=search.budget and search.budget / len(contracts))
    for contract in contracts:
        target.timeout = patient
        _check_contract(report, target, contract, share, [trace for trace in saved if trace.contract == contract])
        if search.fail_fast and report.violations:
            return


def _check_contract(report: Report, target: Target, contract: str, search: Search, saved: Sequence[Trace]) -> None:
    seed = report.seed or 0
    traces: dict[str, int] = {}

    def on_progress() -> None:
        traces[phase] += 1
        search.progress(examiner, phase)

    examiner = Examiner(
        KITS[contract],
        target,
        strict=report.strict,
        fail_fast=search.fail_fast,
        known=report.tolerates,
        on_progress=on_progress,
    )
    model, sharing = examiner.model, examiner.model.sharing
    trial = Trial(examiner, search.spawn, seed, search.recovery) if search.spawn else None
    left_out = unsuited(examiner, saved)
    unit = BUDGET_PER_CONTRACT

    def tour(began: float) -> None:
        nonlocal unit
        if (missed := examiner.tour(budget=search.budget)) and not examiner.done:
            left_out[f"{missed:,} cases of the tour"] = f"{NO_TIME}; without --budget, all are run"
        allowed = _LONG_CASE_SECONDS if search.budget is None else (not missed) * search.budget / 4
        if length := examiner.run_long_case(allowed):
            left_out[f"a case of {length:,} calls"] = "it needs a larger --budget"
        if search.budget is not None:
            unit = max(search.budget - (time.monotonic() - began), search.budget / 4) / shares

    phases: dict[str, Callable[[float], None]] = {"saved": lambda _: examiner.retry(saved)} if saved else {}
    phases |= {"fixed": lambda _: examiner.fixed_pass(), "tour": tour}
    clauses = {"kills": (sharing.survives, sharing.recovers), "races": (sharing.linearizable,)} if sharing else {}
    for phase, flag in _DECLARATIONS.items() if sharing else ():
        if trial and model.has(flag):
            phases[phase] = partial(_until, trial.kills if phase == "kills" else trial.races)
        else:
            left_out[phase] = f"the target does not declare {flag}"
    phases["walker"] = lambda deadline: examiner.search(seed, count(), deadline)
    phases["hypothesis"] = partial(_run_hypothesis, examiner, seed)
    shares = sum(_SHARES.get(phase, 0) for phase in phases)
    is_complete, unfinished = False, list(phases)
    try:
        for phase, run in phases.items():
            has_anomaly = trial and any(each.clause.name not in examiner.known for each in trial.anomalies)
            if phase in clauses and (examiner.has_news or (search.fail_fast and has_anomaly)):
                left_out[phase] = "another violation would show here too; fix that first"
            elif not (search.fail_fast and has_anomaly):
                traces[phase] = 0
                run(time.monotonic() + unit * _SHARES.get(phase, 0))
                if trial and phase in clauses and examiner.findings and _drop_sequential(examiner, trial.anomalies):
                    left_out[phase] = "a known failure shows here too"
                if not examiner.done:
                    unfinished.remove(phase)
                    if phase in _SHARES and not traces[phase]:
                        left_out[PHASES.get(phase, phase)] = NO_TIME
        is_complete = "hypothesis" in traces
    finally:
        fixed = {"probes": examiner.probes, "fixed": traces.pop("fixed", 0) - examiner.probes}
        skipped = {clause: left_out[phase] for phase in clauses if phase in left_out for clause in clauses[phase]}
        parts = [PHASES.get(phase, phase) for phase in unfinished]
        if "tour" in unfinished and examiner.kit.long_case:
            parts.append(LONG_CASE)
        left_out = dict.fromkeys(parts, why_stopped(examiner)) | left_out | (trial.left_out if trial else {})
        coverage = Coverage.of(examiner, fixed | traces, skipped).without(left_out)
        report.conclude(examiner, replace(coverage, processes=trial.counts if trial else {}), is_complete=is_complete)
        for anomaly in trial.anomalies if trial else ():
            report.add_anomaly(anomaly)
        if trial and trial.undecided:
            report.undecided = f"{trial.undecided} of the {contract} histories took too long to judge"


def _drop_sequential(examiner: Examiner, anomalies: list[Anomaly]) -> bool:
    """Calls that fail when one process makes them in turn say nothing about kills or races."""
    before = len(anomalies)
    anomalies[:] = [each for each in anomalies if not examiner.fails_in_sequence([op.call for op in each.operations])]
    return len(anomalies) < before


def _run_hypothesis(examiner: Examiner, seed: int, deadline: float) -> None:
    if time.monotonic() < deadline and not examiner.done:
        from leaseproof.machine import run_machine_until  # importing Hypothesis takes longer than the fixed pass

        run_machine_until(examiner, seed, deadline)


def _until(run: Callable[[Callable[[], bool]], None], deadline: float) -> None:
    run(lambda: time.monotonic() < deadline)


def replay(report: Report, target: Target, paths: Sequence[Path]) -> None:
    traces = [(path, read_trace(path)) for given in paths for path in _trace_files(given)]
    examiners: dict[str, Examiner] = {}
    report.skipped |= {str(path): ENDED_EARLY for path, _ in traces}
    for path, trace in traces:
        if trace.contract not in KITS:
            raise BadFileError(f"{path}: there is no contract {show(trace.contract)}; there is {', '.join(KITS)}")
        if trace.contract not in examiners:
            choose_contracts(target, [trace.contract])
            examiners[trace.contract] = Examiner(KITS[trace.contract], target, strict=report.strict)
        try:
            finding = examiners[trace.contract].replay(trace.calls, trace.clause)
        except UnfitTraceError as error:
            raise BadFileError(f"{path}: {error}") from error
        report.skipped.pop(str(path), None)
        if finding:
            report.violations.append(Violation(finding, path))
        else:
            report.passed.append(path)


def _trace_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (found := corpus.trace_files(path, path.glob("*"))):
        raise BadFileError(f"{path} holds no .json trace")
    return found
