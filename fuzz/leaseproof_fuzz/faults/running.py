"""Traces with faults on a runner: play one, and if it fails, minimise it and keep what it shows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from leaseproof_engines.oracle.histories import UndecidedError
from leaseproof_fuzz.checks import advice_after
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.faults.judging import FaultChecker
from leaseproof_fuzz.faults.passes import minimise_with_faults
from leaseproof_fuzz.faults.scheduler import FaultPoint, FaultRun
from leaseproof_fuzz.gaps import Gap, Reason, inapplicable
from leaseproof_fuzz.known import WHOLE_CLAUSE
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.shrink import joined, supported, without
from leaseproof_fuzz.target import CloseHungError, TargetError
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.faults import (
    CLOSE,
    CUTS,
    ERRORS,
    KILL,
    MOMENT,
    MOMENTS,
    PAUSE,
    POWER_CUTS,
    SERVER_ERRORS,
    groups,
    unscheduled,
)
from leaseproof_spec.core.terms import UndefinedUseError, UnfitTraceError

_PHASE_OF_FAULT = {
    PAUSE: "races",
    KILL: "kills",
    **dict.fromkeys(ERRORS, "io"),
    **dict.fromkeys(POWER_CUTS, "power"),
    **dict.fromkeys(CUTS, "connections"),
    **dict.fromkeys(SERVER_ERRORS, "server-errors"),
}
_OLD_VERSION_FAILS = (
    "The older version fails these steps by itself, so they say nothing about the upgrade. Give --from a version"
    " without that bug, or pass --skip upgrade."
)
_REUSED_PROCESS = (
    "It happened in a process that had met injected errors in earlier traces, and did not happen again in a fresh one."
    " Look for something that the instances in one process share and that an error can break, such as a pool or a lock."
)


def checker_of(runner: Runner) -> FaultChecker:
    assert runner.target.scheduler
    return FaultChecker(runner.oracle, runner.target.scheduler)


def replay_scheduled(runner: Runner, calls: Sequence[Call], name: str = "a saved trace") -> list[Failure]:
    runner.model.admit(calls)
    try:
        run, found = checker_of(runner).repeat(calls)
    except (UndecidedError, UndefinedUseError) as error:
        raise UnfitTraceError(str(error) or "its history takes too long to judge") from error
    runner.count_trace(len(run.history))
    if idle := [str(step + 1) for step, call in enumerate(calls) if call.fault and step not in run.struck]:
        gap = Gap(Reason.REDUCED, "the call never reached its point")
        runner.results.leave_out(f"the fault of step {', '.join(idle)} of {name}", gap)
    return found


def schedule(runner: Runner, calls: Sequence[Call], scenes: Sequence[Sequence[Call]] = ()) -> FaultRun | None:
    """Play and judge a trace with faults. None if it failed. `scenes` are the parts that it was joined from."""
    checker = checker_of(runner)
    if not calls or _phases_of(calls).intersection(runner.options.selection.skipped):
        return FaultRun()
    try:
        run, found = checker.play(calls)
    except (UndecidedError, UndefinedUseError):
        runner.results.leave_out(
            "some traces with faults", Gap(Reason.REDUCED, "their histories were undefined, or took too long to judge")
        )
        return FaultRun()
    runner.count_trace(len(run.history))
    runner.results.add_exercised(checker.exercised(calls, run))
    runner.results.add_faults(run.tally(calls))
    failures = [failure for failure in found if _confirm_and_keep(runner, failure, run, scenes)]
    failures = [each for each in failures if each.clause not in runner.contract.terms.cautions]
    if not failures:
        return run
    if all(_is_worth_searching_past(runner, each) for each in failures):
        return FaultRun()
    return None


def _is_worth_searching_past(runner: Runner, failure: Failure) -> bool:
    """Another cause may lie behind a known one. But a store that is stuck would cost its recovery bound each time."""
    is_whole_clause_known = WHOLE_CLAUSE in runner.known.causes.get(failure.clause.name, ())
    return runner.known.tolerates(failure) and not (is_whole_clause_known or failure.is_stuck)


def _phases_of(calls: Sequence[Call]) -> set[str]:
    """The kinds of fault in a trace, by their phases. One that the user skips must not come back in another phase."""
    found = {_PHASE_OF_FAULT[call.fault.kind] for call in calls if call.fault}
    for group in groups(calls):
        processes = [calls[step].by for step in group]
        if len(set(processes)) > 1:
            found.add("races")
        if len(set(processes)) < len(processes):
            found.add("overlap")
    return found


def points_of(runner: Runner, calls: Sequence[Call]) -> dict[int, list[FaultPoint]]:
    """Where a fault can strike in each step, as a clean run shows."""
    steps = [step for step, call in enumerate(calls) if call.op not in runner.model.unsupported]
    if checker_of(runner).scheduler.why_blind:
        return {step: [FaultPoint(MOMENT, nth) for nth in range(1, MOMENTS)] for step in steps}
    run = schedule(runner, supported(runner.model, calls))
    return {step: run.points[at] for at, step in enumerate(steps) if run and at in run.points}


def blame_hung_close(runner: Runner, error: CloseHungError) -> None:
    """With `close` as a step of its own, the hang has a trace. Any later trace could hang too, so none runs."""
    lone = {at for at, call in enumerate(error.calls) if call.op in runner.contract.concurrency.unscheduled}
    calls = (*without(error.calls, lone), Call(CLOSE))
    if not (runner.target.scheduler and runner.model.admits(calls)) or schedule(runner, calls):
        raise error
    runner.results.end_early("closing an instance hangs")


def _confirm_and_keep(runner: Runner, found: Failure, run: FaultRun, scenes: Sequence[Sequence[Call]]) -> bool:
    """Minimise a failure and add it to the results. False if it turns out to say nothing about this target."""
    checker = checker_of(runner)
    kept = runner.results.under_faults.get(found.clause) or runner.results.cautions.get(found.clause)
    if kept and (kept.is_caution or not kept.is_known or runner.known.tolerates(found)):
        return True
    if not found.is_caution and _fails_unscheduled(runner, found.trace):
        return True
    if checker.is_old_alone_at_fault(found):
        runner.keep(replace(checker.as_history(found, run), note="").unconfirmed(_OLD_VERSION_FAILS))
        return False
    try:
        plain_words = runner.generators.plain_words
        minimal, other_violation = minimise_with_faults(checker, found, plain_words, _own_scenes(found, scenes))
    except (KeyboardInterrupt, TargetError) as error:
        if not found.is_caution:
            runner.keep(replace(checker.as_history(found, run), note="").unconfirmed(advice_after(error)))
        raise
    if other_violation:
        _confirm_and_keep(runner, *other_violation, ())
    if minimal:
        runner.keep(minimal)
    elif found.clause in runner.contract.terms.cautions:  # a leak, say: the oracle has rejected nothing
        runner.results.leave_out(
            f"a caution of {found.clause.name}", inapplicable("it did not repeat in fresh processes")
        )
        return False
    elif found.is_stuck and run.is_tainted and not found.is_caution:
        runner.keep(checker.as_history(found, run).unconfirmed(_REUSED_PROCESS))
    else:
        runner.keep(checker.as_history(found, run))
    return True


def _own_scenes(found: Failure, scenes: Sequence[Sequence[Call]]) -> list[Sequence[Call]]:
    """The one with the culprit. An earlier one may have been needed too, say to fill a pool with connections."""
    if len(scenes) < 2:
        return []
    ends = accumulate(map(len, scenes))
    own = next((scene for scene, end in zip(scenes, ends, strict=True) if (found.culprit.step or 0) < end), None)
    if own is None:
        return []
    return [own, *(joined([first, own]) for first in (own, *scenes[:2]))]


def _fails_unscheduled(runner: Runner, calls: Sequence[Call]) -> bool:
    """Then it is an ordinary failure, and says nothing about faults."""
    plain = without(unscheduled(calls), {at for at, call in enumerate(calls) if not runner.model.offers(call.op)})
    if not (plain and runner.model.admits(plain)):
        return False
    try:
        if runner.oracle.breach(plain, seen := runner.run(plain)):
            runner.judge(runner.walk(plain, observe=False), seen)
            return True
    except CloseHungError:
        pass
    return False
