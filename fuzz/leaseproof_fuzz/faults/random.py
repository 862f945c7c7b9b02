"""Random traces with faults, for the time that the sweeps leave and for campaigns.

None restarts a server, which would disturb whatever else runs beside it.
"""

from collections.abc import Callable, Sequence
from functools import partial

from leaseproof_fuzz.faults.running import points_of
from leaseproof_fuzz.faults.sweeps import fault_at, stampede
from leaseproof_fuzz.generation import Scenario
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.core.calls import Call
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.faults import CUTS, ERRORS, KILL, PAUSE, POWER_CUTS, REOPEN, STRIKES


def random_trace(runner: Runner, draw: Draw) -> Sequence[Call] | None:
    """None if no fault applies to what was drawn."""
    assert runner.generators.workload
    model, workload = runner.model, runner.generators.workload(runner.model, runner.oracle.reading)
    start = draw.pick(list(workload.pairs()))[0]
    raced = [move for _, move in workload.singles if move not in workload.unraced]
    moves = [draw.pick(raced) for _ in range(draw.pick((2, 3, 6)))]
    scene = workload.scene(start, *moves)
    makers: list[Callable[[], Sequence[Call] | None]] = [partial(_injected, runner, scene, draw)] * 2
    if model.has("asynchronous") or model.has("threadSafe"):
        makers.append(partial(_overlapped, scene, draw))
    if model.has("crossProcessSafe"):
        makers += [partial(_raced, runner, scene, draw), partial(stampede, workload.scene, start, moves[:2])]
    return next(runner.suitable([draw.pick(makers)() or ()]), None)


def _overlapped(scene: Scenario, draw: Draw) -> list[Call]:
    delays: list[int | str] = [0, "return", draw.below(8), draw.below(60)]
    rest = [call._replace(overlap=draw.pick(delays)) for call in scene.calls[1:]]
    return [*scene.setup, scene.calls[0], *rest, *scene.look]


def _raced(runner: Runner, scene: Scenario, draw: Draw) -> list[Call]:
    """Up to three processes, of which two may be paused."""
    points, calls = points_of(runner, [*scene.setup, *scene.calls]), list(scene.setup)
    for name, call in zip("PQR", scene.calls, strict=False):
        own = points.get(len(calls))
        fault = fault_at(PAUSE, draw.pick(own)) if own and name != "R" else None
        calls.append(call._replace(by=name, overlap=None if name == "P" else 0, fault=fault))
    return [*calls, *scene.look]


def _injected(runner: Runner, scene: Scenario, draw: Draw) -> list[Call] | None:
    """One fault or two, such as an error and then a kill."""
    model, calls = runner.model, [*scene.setup, *scene.calls]
    kinds = list(CUTS)
    if model.has("durable"):
        kinds += [KILL, *ERRORS]
    if model.has("powerSafe"):
        kinds += POWER_CUTS
    chances = [
        (step, point, kind)
        for step, points in points_of(runner, calls).items()
        for point in points
        for kind in kinds
        if point.name in STRIKES[kind] and (point.where or kind in (KILL, *CUTS))
    ]
    if not chances:
        return None
    for step, point, kind in (draw.pick(chances) for _ in range(draw.pick((1, 2)))):
        calls[step] = calls[step]._replace(fault=fault_at(kind, point, lasting=kind in ERRORS and draw.one_in(2)))
    return [*calls, *scene.look, *([Call(REOPEN), *scene.look] if model.has("durable") else [])]
