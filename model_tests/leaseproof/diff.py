"""`leaseproof diff`: can one backend stand in for another?"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import count
from pathlib import Path

from leaseproof.check import BUDGET_PER_CONTRACT, choose_contracts
from leaseproof.comparison import SIDES, Comparison, Entry
from leaseproof.console import UsageError
from leaseproof.omissions import NO_TIME, PHASES, left_to_check, why_stopped
from leaseproof.report import Coverage
from leaseproof.targets.child import ChildTarget
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import spawner
from leaseproof.verdict import ENDED_EARLY
from leaseproof_fuzz import differences
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.kits import KITS
from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.terms import Clause, Point
from leaseproof_spec.trace import Trace, dump_trace
from leaseproof_spec.values import FALSE, show

DIFFERENCES = Path(".leaseproof", "differences")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except TargetError as error:
        raise UsageError(f"cannot check {without_password(name)}: {error}") from error


def diff(
    report: Comparison,
    names: Sequence[str],
    wanted: Sequence[str],
    budget: float | None,
    timeout: float,
    progress: Callable[[str], None],
) -> None:
    with ExitStack() as stack:
        targets: list[Target] = []
        offered = []
        for side, name in zip(SIDES, names, strict=True):
            with _blaming(name):
                targets.append(stack.enter_context(closing(ChildTarget(spawner(name), timeout))))
                stack.callback(report.hear, targets[-1], side)
                offered.append(choose_contracts(targets[-1], wanted))
        if not (contracts := [contract for contract in offered[0] if contract in offered[1]]):
            raise UsageError(f"they share no contract: A has {', '.join(offered[0])}; B has {', '.join(offered[1])}")
        for side, own in zip(SIDES, offered, strict=True):
            if alone := [contract for contract in own if contract not in contracts]:
                report.cautions.append(f"Only {side} implements {', '.join(alone)}.")
                report.skipped |= dict.fromkeys(alone, f"only {side} implements this")
        report.skipped |= dict.fromkeys(contracts, ENDED_EARLY)
        for contract in contracts:
            pair, coverages = [], []
            for name, target in zip(names, targets, strict=True):
                progress(f"{contract}: {without_password(name)}")
                target.timeout = timeout
                with _blaming(name):
                    pair.append(Examiner(KITS[contract], target))
                    coverages.append(_examine(pair[-1], report.seed, budget and budget / len(contracts) / 2))
            report.contracts.append((coverages[0], coverages[1]))
            with _blaming(" or ".join(report.targets)):
                _compare(report, (pair[0], pair[1]))
            del report.skipped[contract]


def _examine(examiner: Examiner, seed: int, budget: float | None) -> Coverage:
    examiner.fixed_pass()
    began, parts = time.monotonic(), [PHASES["fixed"], PHASES["tour"]] if examiner.done else []
    missed = examiner.tour(budget=budget)
    toured = examiner.traces
    examiner.search(seed, count(), time.monotonic() + BUDGET_PER_CONTRACT / 2 if budget is None else began + budget)
    if missed:
        parts.append(f"{missed:,} cases of the tour")
    if examiner.done or examiner.traces == toured:
        parts.append(PHASES["walker"])
    left_out = dict.fromkeys(parts, why_stopped(examiner) if examiner.done else NO_TIME) | left_to_check(examiner)
    return Coverage.of(examiner, {"in all": examiner.traces}).without(left_out)


def _compare(report: Comparison, pair: differences.Pair) -> None:
    for broken, examiner in zip(report.broken, pair, strict=True):
        broken.update(finding.clause.name for finding in examiner.distinct_findings())
    shared: set[Clause | Point] = set()
    unshown: list[Point] = []
    for difference in (*differences.violations(pair, shared), *differences.readings(pair, unshown)):
        text = dump_trace(Trace(difference.contract, difference.calls, difference.term.name))
        report.entries.append(Entry(difference, report.save(DIFFERENCES, difference.term.name, text, "json")))
    if shared:
        report.cautions.append(
            f"Both break {', '.join(sorted(clause.name for clause in shared))}, alike in every trace that was tried."
        )
    if unshown:
        report.cautions.append(f"They may differ at {', '.join(p.name for p in unshown)}, but no trace showed it.")
    declared = [{k: v for k, v in each.model.capabilities.items() if v is not FALSE} for each in pair]
    for side, own, other in zip(SIDES, declared, reversed(declared), strict=True):
        if alone := [k if k not in other else f"{k} = {show(v)}" for k, v in own.items() if other.get(k) != v]:
            report.cautions.append(f"In {pair[0].kit.name}, only {side} declares {', '.join(alone)}.")
