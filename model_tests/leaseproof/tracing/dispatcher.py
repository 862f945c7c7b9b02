"""Runs the batches of several processes at once, and holds a paused one while the others go ahead."""

import os
import select
import time
from collections.abc import Container, Sequence
from contextlib import suppress

from leaseproof.tracing import procfs
from leaseproof.tracing.batches import CallBatch
from leaseproof_spec.core.faults import PAUSE

_LONGEST_PAUSE_SECONDS = 0.5
"""This is far shorter than the time after which any store takes a lock for stale."""


class Dispatcher:
    def __init__(self) -> None:
        self._wake_reader, self._wake_writer = os.pipe()
        self._usual_seconds: dict[str, float] = {}
        """For each operation, a moving average of how long it takes when it runs alone."""

    def wake(self) -> None:
        """A tracer's thread calls this when a pause begins."""
        with suppress(OSError):
            os.write(self._wake_writer, b".")

    def run(self, batches: Sequence[CallBatch], pause_factor: float, lock_free: Container[str]) -> None:
        """Start the batches in order, and return when every call has its answer.

        Paused calls resume in the order of their steps, each once the others have returned or seem blocked.
        `lock_free` has the operations that must not be blocked by a paused call, so we wait for those to the end.
        """
        for index, batch in enumerate(batches):
            if batch.first.overlap == "return":
                self._wait(batches[:index], pause_factor, lock_free)
            batch.send(self._usual_seconds.get(batch.first.op, 0.001))
            if batch.watch.fault and batch.watch.fault.kind == PAUSE:
                self._wait(batches[: index + 1], pause_factor, lock_free)
        self._wait(batches, pause_factor, lock_free)
        while paused := [batch for batch in batches if batch.is_paused]:
            paused[0].resume()
            self._wait(batches, pause_factor, lock_free)
        is_lone_call = len(batches) == 1 and len(batches[0].calls) == 1
        if is_lone_call and not batches[0].watch.fault:
            self._record_duration(batches[0].first.op, time.monotonic() - batches[0].start)

    def _record_duration(self, op: str, seconds: float) -> None:
        usual = self._usual_seconds.get(op, seconds)
        capped = min(seconds, 2 * usual)  # so that one slow call does not move the average far
        self._usual_seconds[op] = usual + (capped - usual) / 4

    def _wait(self, batches: Sequence[CallBatch], pause_factor: float, lock_free: Container[str]) -> None:
        """Collect answers until no batch is running, or until the running ones seem blocked by a paused one."""
        pause_began = last_progress_at = time.monotonic()
        last_progress = 0
        while running := [batch for batch in batches if batch.is_running]:
            is_paused = any(batch.is_paused for batch in batches)
            descriptors = [self._wake_reader, *(batch.process.peer.fileno() for batch in running)]
            readable, _, _ = select.select(descriptors, [], [], 0.001 if is_paused else 0.02)
            if self._wake_reader in readable:
                os.read(self._wake_reader, 64)
            for batch in running:
                batch.poll(during_pause=is_paused)

            now = time.monotonic()
            if not is_paused or any(batch.first.op in lock_free for batch in running):
                pause_began = last_progress_at = now
                continue
            progress = sum(batch.progress for batch in running)
            if progress != last_progress:
                last_progress = progress
                last_progress_at = now

            # A call seems blocked once it has made no progress for as long as it usually takes, and is asleep. One
            # that spins on a lock never sleeps, so after ten times that long it counts as blocked anyway.
            slowest = max(self._usual_seconds.get(batch.first.op, 0.005) for batch in running)
            allowed = pause_factor * (0.003 + slowest)
            stalled = now - last_progress_at
            if stalled > allowed and not any(procfs.is_running(batch.process.pid) for batch in running):
                return
            if stalled > 10 * allowed or now - pause_began > _LONGEST_PAUSE_SECONDS:
                return

    def close(self) -> None:
        os.close(self._wake_reader)
        os.close(self._wake_writer)
