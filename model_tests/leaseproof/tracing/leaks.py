"""Looks for what a store leaks: descriptors that pile up, and threads or handles that outlive its `close`."""

import time
from collections import Counter
from contextlib import suppress

from leaseproof.targets.channel import NoAnswerError
from leaseproof.tracing import procfs
from leaseproof.tracing.processes import TargetProcess
from leaseproof_fuzz.faults.scheduler import FaultRun, Timeouts
from leaseproof_spec.core.model import AnyModel

_LEAKED_DESCRIPTORS = 24
"""A pool or a cache may keep a few descriptors open. This many more than after the first step are a leak."""


class LeakDetector:
    """For one trace."""

    def __init__(self, model: AnyModel, timeouts: Timeouts) -> None:
        self._clauses = model.contract.terms.cautions
        self._timeouts = timeouts
        self._descriptors: dict[TargetProcess, int] = {}
        """How many descriptors each process had open after its last call."""
        self._growth: Counter[str] = Counter()
        """For each operation, how many descriptors its calls have added in all."""
        self._lingering_before: Counter[str] = Counter()

    def before_opening(self, process: TargetProcess) -> None:
        """Whatever keeps the process alive already is no leak of this instance."""
        self._lingering_before = self._lingering(process)

    def after_call(self, process: TargetProcess, op: str) -> None:
        count = len(procfs.descriptors(process.pid))
        self._growth[op] += count - self._descriptors.get(process, count)
        self._descriptors[process] = count

    def after_closing(self, process: TargetProcess, run: FaultRun) -> None:
        """Add a caution to the run for each kind of leak."""
        run.descriptors = self._growth.total()
        if run.descriptors >= _LEAKED_DESCRIPTORS:
            worst = max(self._growth, key=lambda op: self._growth[op])
            last_call = next(op for op in reversed(run.history) if op.call.op == worst and op.step is not None)
            note = f"{run.descriptors} more descriptors were open in the end, most of them from {worst}"
            run.cautions[self._clauses.descriptors] = last_call._replace(note=note)

        # A thread or a socket may take a moment to end after `close` has returned.
        deadline = time.monotonic() + min(1, self._timeouts.recovery / 2)
        while True:
            left = self._lingering(process) - self._lingering_before
            if not left or time.monotonic() >= deadline:
                break
            time.sleep(0.02)
        if left and run.history:
            run.cautions[self._clauses.lingering] = run.history[-1]._replace(note=f"left active: {', '.join(left)}")

    def _lingering(self, process: TargetProcess) -> Counter[str]:
        """The threads and handles that would keep the process from exiting. Only our own hosts can say."""
        with suppress(NoAnswerError):
            if process.peer.hello.get("describes") is True:
                return Counter(process.peer.ask({"lingering": True}, self._timeouts.timeout)["ok"])
        return Counter()
