"""Records the folders that a crash in the last step of a trace could leave, without crashing anything."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from leaseproof.tracing.case_folder import CaseFolder
from leaseproof.tracing.disk.image import Image
from leaseproof.tracing.wording import describe
from leaseproof_fuzz.faults.scheduler import CrashState, FaultPoint, FaultRun, Recording
from leaseproof_spec.core.calls import Call, Fault, Outcome, Raised, Stopped
from leaseproof_spec.core.faults import KILL, POWER_CUTS, SOCKET_POINTS

_KILLED = Stopped(hung=False, detail="the process ended with signal 9 (Killed)")
_KINDS = (KILL, *POWER_CUTS)
"""From the simplest."""


class Crashed(NamedTuple):
    """A trace that has been played up to a crash. A player can go on from here."""

    run: FaultRun
    seen: Sequence[Outcome]
    """The outcome of each step so far."""
    began: float
    """When the trace began, by `time.monotonic`."""


@dataclass
class TraceRecording(Recording):
    calls: Sequence[Call] = ()
    began: float = 0

    def crashed_by(self, fault: Fault) -> Crashed:
        """The run as it would stand if this fault had struck the last step."""
        step = len(self.calls) - 1
        clean = self.run
        last = max(index for index, op in enumerate(clean.history) if op.step == step)
        op = clean.history[last]
        points = clean.points[step]
        turns = dict(clean.turns)
        if fault.at:
            reached = [(point.name, point.nth) for point in points].index((fault.at, fault.nth))
            points = points[: reached + 1]
            turns.pop(step, None)
            op = op._replace(outcome=_KILLED, end=math.inf, note=describe(fault, points[-1], has_struck=True))
        else:
            end = math.inf if isinstance(op.outcome, Raised) else op.end
            op = op._replace(end=end, note=describe(fault, None, has_struck=True))
        history = [*clean.history[:last], op]
        outcomes = {each.step: each.outcome for each in history}
        run = replace(
            clean,
            history=history,
            points=clean.points | {step: points},
            turns=turns,
            struck={step: fault.kind},
            cautions={},
        )
        return Crashed(run, [outcomes.get(each) for each in range(step + 1)], self.began)


class Recorder:
    """For one run of one trace."""

    def __init__(self, *, power: bool) -> None:
        self._power = power
        self._faults: dict[tuple[Image, bool], list[Fault]] = {}
        """The faults that leave each state. A state is a folder, and whether the call had returned."""
        self._why_unusable: str | None = None
        self._began = 0.0

    def restart(self) -> None:
        """The last step is about to be made, perhaps for a second time."""
        self._faults.clear()

    def capture(self, folder: CaseFolder, point: FaultPoint | None) -> None:
        """The store waits before this point. With None, its call has just returned."""
        assert folder.disk
        at, nth = (point.name, point.nth) if point else (None, 1)
        for kind in _KINDS if self._power else (KILL,):
            self._faults.setdefault((folder.disk.image(kind), point is None), []).append(Fault(kind, at, nth))

    def finish(self, folder: CaseFolder, points: Sequence[FaultPoint], began: float) -> None:
        """The trace has ended, and its folder is still there. `points` has those of every call, open and close."""
        self._began = began
        self._why_unusable = self._why_bound_to(folder, points)

    def _why_bound_to(self, folder: CaseFolder, points: Sequence[FaultPoint]) -> str | None:
        """Why a copy of the folder would not be the same store."""
        if any(point.name in SOCKET_POINTS for point in points):
            return "the store uses a socket"
        if link := folder.link_to_data_outside():
            return link
        if path := folder.file_left_outside():
            return f"the store writes to {path}, which is outside its folder"
        name = os.path.basename(folder.path)
        for entry in dict.fromkeys(entry for image, _ in self._faults for entry in image):
            if entry.mentions(name):
                return f"the store keeps the name of its folder in {entry.path}"
        return None

    def recording(self, calls: Sequence[Call], run: FaultRun) -> TraceRecording:
        if run.stuck or not self._faults:
            return TraceRecording(run, [], "the trace did not get to its end")
        states = [
            CrashState(tuple(sorted(faults, key=lambda fault: _KINDS.index(fault.kind))), image)
            for (image, _), faults in self._faults.items()
        ]
        return TraceRecording(run, states, self._why_unusable, calls, self._began)
