"""Records the folders that a crash in the last step of a trace could leave, without crashing anything."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from leaseproof.tracing.case_folder import CaseFolder
from leaseproof.tracing.disk.image import Image
from leaseproof.tracing.disk.power_cuts import Snapshot
from leaseproof.tracing.wording import describe
from leaseproof_fuzz.faults.scheduler import CrashState, FaultPoint, FaultRun, Recording
from leaseproof_spec.core.calls import Call, Fault, Outcome, Raised, Stopped
from leaseproof_spec.core.faults import KILL, POWER_CUTS, REORDERING, SOCKET_POINTS

_KILLED = Stopped(hung=False, detail="the process ended with signal 9 (Killed)")
_KINDS = (KILL, *POWER_CUTS)
"""From the simplest."""
# How many new states the power cuts at one point may add. Unflushed changes pile up until a flush or the end of the
# call, so those are the points at which most can be reordered.
_MOST_NEW_AT_A_FLUSH = 12
_MOST_NEW_ELSEWHERE = 3
_USUAL_STATES = 40
"""If a call has more states than this, its least telling reorderings are left out."""
_LEAST_REORDERINGS_AT_A_FLUSH = 6
_MOST_ENTRIES = 500_000
"""In all the images together. A call that creates thousands of files has as many states, each with as many entries."""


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
    details: Mapping[Fault, str] = field(default_factory=dict)
    """What each power cut loses, if its kind does not say."""
    folder_name: str | None = None
    """If the store keeps its folder's name in its files, its states must be built under that name again."""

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
            op = op._replace(outcome=_KILLED, end=math.inf)
        elif isinstance(op.outcome, Raised):
            op = op._replace(end=math.inf)
        note = describe(fault, points[-1] if fault.at else None, has_struck=True, detail=self.details[fault])
        history = [*clean.history[:last], op._replace(note=note)]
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
        self._ranks: dict[Fault, int] = {}
        """For each reordering, how soon it is left out. Those with a rank below 0 never are."""
        self._details: dict[Fault, str] = {}
        self._why_unusable: str | None = None
        self._began = 0.0
        self._entries = 0
        self._folder_name: str | None = None

    def restart(self) -> None:
        """The last step is about to be made, perhaps for a second time."""
        self._faults.clear()
        self._ranks.clear()

    def capture(self, folder: CaseFolder, point: FaultPoint | None) -> None:
        """The store waits before this point. With None, its call has just returned."""
        assert folder.disk
        if self._entries > _MOST_ENTRIES:
            return
        at, nth = (point.name, point.nth) if point else (None, 1)
        with folder.disk.snapshot(is_idle=point is None) as snapshot:
            self._add(snapshot, Fault(KILL, at, nth))
            if not self._power:
                return
            is_flush = at in ("sync", None)
            most = len(self._faults) + (_MOST_NEW_AT_A_FLUSH if is_flush else _MOST_NEW_ELSEWHERE)
            for kind in POWER_CUTS:
                if kind != REORDERING:
                    self._add(snapshot, Fault(kind, at, nth))
            first = len(self._faults) + (_LEAST_REORDERINGS_AT_A_FLUSH if is_flush else 0)
            for variant in snapshot.variants():
                if len(self._faults) >= most:
                    break
                fault = Fault(REORDERING, at, nth, variant=variant)
                self._ranks[fault] = len(self._faults) - first
                self._add(snapshot, fault)

    def _add(self, snapshot: Snapshot, fault: Fault) -> None:
        image = snapshot.image(fault)
        self._entries += len(image)
        self._faults.setdefault((image, fault.at is None), []).append(fault)
        self._details[fault] = snapshot.describe(fault)

    def finish(self, folder: CaseFolder, points: Sequence[FaultPoint], began: float) -> None:
        """The trace has ended, and its folder is still there. `points` has those of every call, open and close."""
        self._began = began
        self._why_unusable = self._why_bound_to(folder, points)
        name = os.path.basename(folder.path)
        if any(entry.mentions(name) for entry in {entry for image, _ in self._faults for entry in image}):
            self._folder_name = name

    def _why_bound_to(self, folder: CaseFolder, points: Sequence[FaultPoint]) -> str | None:
        """Why a copy of the folder would not be the same store."""
        if any(point.name in SOCKET_POINTS for point in points):
            return "the store uses a socket"
        if link := folder.link_to_data_outside():
            return link
        if path := folder.file_left_outside():
            return f"the store writes to {path}, which is outside its folder"
        return None

    def recording(self, calls: Sequence[Call], run: FaultRun) -> TraceRecording:
        if self._entries > _MOST_ENTRIES:
            return TraceRecording(run, [], "the call has too many points and files to keep a copy of each state")
        if run.stuck or not self._faults:
            return TraceRecording(run, [], "the trace did not get to its end")
        states = [
            CrashState(tuple(sorted(faults, key=lambda fault: _KINDS.index(fault.kind))), image)
            for (image, _), faults in self._faults.items()
        ]
        return TraceRecording(
            run, self._most_telling(states), self._why_unusable, calls, self._began, self._details, self._folder_name
        )

    def _most_telling(self, states: list[CrashState]) -> list[CrashState]:
        ranks = [min(self._ranks.get(fault, -1) for fault in state.faults) for state in states]
        best = set(sorted(range(len(states)), key=ranks.__getitem__)[:_USUAL_STATES])
        return [state for index, state in enumerate(states) if index in best or ranks[index] < 0]
