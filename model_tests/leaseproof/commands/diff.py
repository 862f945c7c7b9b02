"""`leaseproof diff`: can one backend stand in for another?"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from leaseproof.reports.comparison import SIDES, DiffReport, SavedDifference
from leaseproof.reports.coverage import Coverage
from leaseproof.reports.outputs import UsageError
from leaseproof.targets.child import ChildTarget
from leaseproof.targets.contracts import choose_contracts
from leaseproof.targets.hosting import Hosting
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import spawner
from leaseproof_engines.formats.trace import Trace, dump_trace
from leaseproof_fuzz import differences
from leaseproof_fuzz.faults.phases import leave_to_check
from leaseproof_fuzz.gaps import Selection
from leaseproof_fuzz.phases import ENDED_EARLY, FIXED, run_phases, tour, walker
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.core.terms import Clause, Point
from leaseproof_spec.core.values import FALSE, show
from leaseproof_spec.registry import contract
from leaseproof_spec.review.variants import Variants

DIFFERENCES = Path(".leaseproof", "differences")
_PHASES = (FIXED, tour(), walker(share=0.5))
PHASES = [phase.name for phase in _PHASES]


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except TargetError as error:
        raise UsageError(f"cannot check {without_password(name)}: {error}") from error


class DiffOptions(NamedTuple):
    contracts: Sequence[str]
    selection: Selection
    variants: Variants
    budget: float | None
    timeout: float
    show: Callable[[str], None]
    hosting: Hosting


def diff(report: DiffReport, names: Sequence[str], options: DiffOptions) -> None:
    with ExitStack() as stack:
        targets: list[Target] = []
        offered = []
        for side, name in zip(SIDES, names, strict=True):
            with _blaming(name):
                targets.append(
                    stack.enter_context(
                        closing(ChildTarget(spawner(name, options.variants, options.hosting), options.timeout))
                    )
                )
                stack.callback(report.record_target, targets[-1], side)
                offered.append([each.name for each in choose_contracts(targets[-1], options.contracts)])
        if not (shared := [each for each in offered[0] if each in offered[1]]):
            raise UsageError(f"they share no contract: A has {', '.join(offered[0])}; B has {', '.join(offered[1])}")
        for side, own in zip(SIDES, offered, strict=True):
            if alone := [each for each in own if each not in shared]:
                report.cautions.append(f"Only {side} implements {', '.join(alone)}.")
                report.skipped |= dict.fromkeys(alone, f"only {side} implements this")
        report.skipped |= dict.fromkeys(shared, ENDED_EARLY)
        for each in shared:
            pair = []
            for name, target in zip(names, targets, strict=True):
                options.show(f"{each}: {without_password(name)}")
                target.timeout = options.timeout
                with _blaming(name):
                    pair.append(
                        Runner(contract(each, options.variants), target, seed=report.seed, selection=options.selection)
                    )
                    run_phases(pair[-1], _PHASES, options.budget and options.budget / len(shared) / 2)
                    leave_to_check(pair[-1])
            first, second = (Coverage.of(runner) for runner in pair)
            report.contracts.append((first, second))
            del report.skipped[each]
            with _blaming(" or ".join(report.targets)):
                _compare(report, (pair[0], pair[1]))


def _compare(report: DiffReport, pair: differences.Pair) -> None:
    for broken, runner in zip(report.broken, pair, strict=True):
        broken.update(failure.clause.name for failure in runner.results.sequential_failures())
    shared: set[Clause | Point] = set()
    unshown: list[Point] = []
    for difference in (*differences.violations(pair, shared), *differences.readings(pair, unshown)):
        text = dump_trace(Trace(difference.contract, difference.calls, difference.term.name))
        report.entries.append(SavedDifference(difference, report.save(DIFFERENCES, difference.term.name, text, "json")))
    if shared:
        report.cautions.append(
            f"Both break {', '.join(sorted(clause.name for clause in shared))}, alike in every trace that was tried."
        )
    if unshown:
        report.cautions.append(f"They may differ at {', '.join(p.name for p in unshown)}, but no trace showed it.")
    declared = [{k: v for k, v in each.model.capabilities.items() if v is not FALSE} for each in pair]
    for side, own, other in zip(SIDES, declared, reversed(declared), strict=True):
        if alone := [k if k not in other else f"{k} = {show(v)}" for k, v in own.items() if other.get(k) != v]:
            report.cautions.append(f"In {pair[0].contract.name}, only {side} declares {', '.join(alone)}.")
