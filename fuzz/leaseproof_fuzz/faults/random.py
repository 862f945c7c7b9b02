"""Random traces with faults, for the time that the planned cases leave and for campaigns.

None restarts a server, which would disturb whatever else runs beside it.
"""

from collections.abc import Callable, Sequence
from functools import partial

from leaseproof_fuzz.domain import with_rising_clock
from leaseproof_fuzz.faults.cases import fault_at
from leaseproof_fuzz.faults.endings import LOOK
from leaseproof_fuzz.faults.plans.races import stampede
from leaseproof_fuzz.faults.running import schedule
from leaseproof_fuzz.faults.scheduler import FaultPoint
from leaseproof_fuzz.faults.sites import REOPENING, TIMED_POINTS, Survey
from leaseproof_fuzz.generation import Walk
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.faults import (
    CUTS,
    ERRORS,
    KILL,
    PAUSE,
    POWER_CUTS,
    REORDERING,
    STRIKES,
    TEARING,
)


def random_trace(survey: Survey, draw: Draw) -> Sequence[Call] | None:
    """A transition and a few calls after it, with faults. None if no fault applies to what was drawn."""
    model, alphabet = survey.model, survey.alphabet
    whole = [each for each in survey.transitions if not each.is_in_parts]
    if not whole:
        return None
    transition = draw.pick(whole)
    walk = Walk(model, alphabet.reading, alphabet.labelled([*transition.way, transition.call]))
    for _ in range(draw.pick((1, 2, 5))):
        [call] = alphabet.labelled([draw.pick(alphabet.calls_after(walk.calls))], len(walk.calls))
        if not alphabet.is_in_parts(walk.state, call) and alphabet.admits([*walk.calls, call]):
            walk.do_if_defined(call)
    setup, calls = walk.calls[: len(transition.way)], walk.calls[len(transition.way) :]
    makers: list[Callable[[], Sequence[Call]]] = [partial(_injected, survey, setup, calls, draw)] * 2
    if len(calls) > 1 and (model.has("asynchronous") or model.has("threadSafe")):
        makers.append(partial(_overlapped, setup, calls, draw))
    if len(calls) > 1 and model.has("crossProcessSafe"):
        makers += [partial(_raced, survey, setup, calls, draw), lambda: stampede(survey, setup, *calls[:2]).plan]
    trace = survey.endings.fill(draw.pick(makers)())
    return with_rising_clock(model.contract, trace) if trace and not survey.runner.why_unfit(trace) else None


def _points_of(survey: Survey, calls: Sequence[Call]) -> dict[int, list[FaultPoint]]:
    """Where a fault can strike in each step, as a clean run shows."""
    if survey.why_blind:
        return {step: list(TIMED_POINTS) for step in range(len(calls))}
    run = schedule(survey.runner, calls)
    return run.points if run else {}


def _overlapped(setup: Sequence[Call], calls: Sequence[Call], draw: Draw) -> list[Call]:
    delays: list[int | str] = [0, "return", draw.below(8), draw.below(60)]
    return [*setup, calls[0], *(call._replace(overlap=draw.pick(delays)) for call in calls[1:]), LOOK]


def _raced(survey: Survey, setup: Sequence[Call], calls: Sequence[Call], draw: Draw) -> list[Call]:
    """Up to three processes, of which two may be paused."""
    points, plan = _points_of(survey, [*setup, *calls]), list(setup)
    for name, call in zip("PQR", calls, strict=False):
        own = points.get(len(plan))
        fault = fault_at(PAUSE, draw.pick(own)) if own and name != "R" else None
        plan.append(call._replace(by=name, overlap=None if name == "P" else 0, fault=fault))
    return [*plan, LOOK]


def _injected(survey: Survey, setup: Sequence[Call], calls: Sequence[Call], draw: Draw) -> list[Call]:
    """One fault or two, such as an error and then a kill."""
    model, plan = survey.model, [*setup, *calls]
    kinds = list(CUTS)
    if model.has("durable"):
        kinds += [KILL, *ERRORS]
    if model.has("powerSafe"):
        kinds += [kind for kind in POWER_CUTS if kind != TEARING]  # a reordering tears writes too
    chances = [
        (step, point, kind)
        for step, points in _points_of(survey, plan).items()
        for point in points
        for kind in (*kinds, *point.server_errors)
        if point.name in STRIKES[kind] and (point.where or kind not in (*ERRORS, *POWER_CUTS))
    ]
    if not chances:
        return []
    for step, point, kind in (draw.pick(chances) for _ in range(draw.pick((1, 2)))):
        fault = fault_at(kind, point, lasting=kind in ERRORS and draw.one_in(2))
        plan[step] = plan[step]._replace(fault=fault._replace(variant=draw.below(36) if kind == REORDERING else 0))
    return [*plan, LOOK, *([REOPENING, LOOK] if model.has("durable") else [])]
