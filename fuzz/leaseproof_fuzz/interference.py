"""An experiment that shows whether two copies of a target upset each other, as when they share one table."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from leaseproof_fuzz.faults.running import replay_scheduled
from leaseproof_fuzz.faults.scheduler import FaultRun
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import Factory, Target, TargetError, run_trace
from leaseproof_fuzz.walker import walk_number
from leaseproof_spec.core.calls import Call, Outcome, Stopped, waits
from leaseproof_spec.core.terms import Clause

SHARED_STORAGE = (
    "Two copies of the target upset each other when they run at the same time, so they probably share a table, a file"
    " or a port. Keep each case's data under the folder (`dir`) that it is given, or in a database or schema named"
    " after that folder. Or pass --workers 1."
)
_TRACES, _LONGEST_TRACE, _REPEATS = 8, 60, 3


def excuse_interference(runner: Runner, open_copy: Factory, failed_alone: Container[Clause]) -> None:
    """After copies have run side by side: what failed then, and passes now, may only show that they share storage."""
    failures = [each for each in runner.results.violations if each.clause not in failed_alone]
    if not failures or not copies_interfere(runner, open_copy):
        return
    for failure in failures:
        if failure.diagnosis:
            if _passes(runner, failure.trace, runner.run(failure.trace)):
                runner.results.downgrade(failure, failure.unconfirmed(SHARED_STORAGE))
        elif not failure.trace:  # it did not repeat when it was found
            runner.results.downgrade(failure, failure.unconfirmed(SHARED_STORAGE))
        elif not replay_scheduled(runner, failure.trace):
            history = FaultRun(list(failure.history)).judged(runner.model)
            runner.results.downgrade(failure, replace(failure, history=history).unconfirmed(SHARED_STORAGE))


def copies_interfere(runner: Runner, open_copy: Factory, suspect: Sequence[Call] = ()) -> bool:
    """True if some trace fails each time that a second copy runs beside it, and never alone.

    The copies take turns, so timing plays no part. A bug that shows only now and then does not pass for interference.
    """
    traces = [calls for calls in _traces(runner, suspect) if _passes(runner, calls, runner.run(calls))]
    try:
        with open_copy() as copy:
            failing = next((calls for calls in traces if _always_fails_beside(runner, copy, calls)), None)
    except TargetError:
        return True  # a second copy cannot even run beside the first
    return failing is not None and _passes(runner, failing, runner.run(failing))


def _traces(runner: Runner, suspect: Sequence[Call]) -> Iterator[Sequence[Call]]:
    walks = (
        walk_number(runner.generators, runner.model, runner.oracle.reading, runner.options.seed, number).calls
        for number in range(_TRACES)
    )
    short = (calls[:_LONGEST_TRACE] for calls in chain([suspect], walks))
    return islice((calls for calls in short if calls and not waits(calls)), _TRACES)


def _passes(runner: Runner, calls: Sequence[Call], seen: Sequence[Outcome]) -> bool:
    return runner.oracle.breach(calls, seen) is None


def _always_fails_beside(runner: Runner, copy: Target, calls: Sequence[Call]) -> bool:
    return all(_fails_beside(runner, copy, calls) for _ in range(_REPEATS))


def _fails_beside(runner: Runner, copy: Target, calls: Sequence[Call]) -> bool:
    """The copy runs the whole trace, from opening to closing, while the target is halfway through it."""
    name, middle = runner.contract.name, (len(calls) + 1) // 2
    with runner.target.open(name) as session:
        ours = session.run(calls[:middle])
        theirs = run_trace(copy, name, calls)
        if not isinstance(ours[-1], Stopped):
            ours += session.run(calls[middle:])
    return not (_passes(runner, calls, ours) and _passes(runner, calls, theirs))
