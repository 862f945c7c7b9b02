"""One trace with faults, played on one folder. This decides which outcomes are unknown, and when a store is stuck."""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from leaseproof.targets.channel import NoAnswerError
from leaseproof.targets.process_tree import living_processes
from leaseproof.tracing import procfs
from leaseproof.tracing.batches import Answer, Batch, Dispatcher
from leaseproof.tracing.power import Disk
from leaseproof.tracing.processes import Process, Processes, StartError
from leaseproof.tracing.tracer import Watch
from leaseproof.tracing.wording import WAYS_OUT, describe
from leaseproof_fuzz.faults.scheduler import FaultRun, Timeouts
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import (
    WAIT,
    Call,
    Fault,
    Invocation,
    Outcome,
    Raised,
    Stopped,
    resolve,
    show_call,
    show_outcome,
)
from leaseproof_spec.core.faults import CLOSE, CUTS, ERRORS, KILL, OLD, PAUSE, POWER_CUTS, REOPEN, RESTART, groups
from leaseproof_spec.core.model import AnyModel

_HEALING_SECONDS = 1.5
"""An instance that has met an error gets this long to reconnect, before it is reopened."""
_NOTICING_SECONDS = 0.05
_LEAKED = 24
"""So many more descriptors than at the first step are no pool or cache."""
_EINTR = re.compile(r"EINTR|interrupted", re.IGNORECASE)


class Means(NamedTuple):
    dispatcher: Dispatcher
    new: Processes
    old: Processes | None
    restart_server: Callable[[], None]
    log: Callable[[str], None] | None


class _EndedError(Exception):
    """Nothing more can be learnt from this trace."""


class Case:
    def __init__(
        self,
        means: Means,
        model: AnyModel,
        calls: Sequence[Call],
        folder: str,
        timeouts: Timeouts,
        explains: Callable[[FaultRun], bool],
    ) -> None:
        self._means, self._model, self._calls, self._folder = means, model, calls, folder
        self._timeouts, self._explains = timeouts, explains
        self._cautions = model.contract.terms.cautions
        self._run = FaultRun()
        self._processes: dict[str, Process] = {}
        self._participants: set[Process] = set()
        """Also those that have closed or ended, since a daemon that one of them started may still use the folder."""
        self._watches: list[Watch] = []
        self.before_faults: list[Invocation] = []
        """The part of the history that no fault but a pause can have touched."""
        self.has_spoilt_processes = False
        """A daemon was killed or a call threw EINTR, so a process that lives on may fail the next trace for that."""
        self._seen: list[Outcome] = [None] * (len(calls) + 1)
        self._began = time.monotonic()
        self._is_troubled = False
        """A fault has struck, so a store may wait or throw for a while."""
        self._errors: dict[int, str] = {}
        """By step, what its last attempt threw."""
        self._seeks_leaks = calls[-1].op == CLOSE
        self._descriptors: dict[Process, int] = {}
        self._growth: Counter[str] = Counter()
        self._keeping_alive: Counter[str] = Counter()
        for name in model.contract.exports.folders:
            Path(folder, name).mkdir()
        self._disk = Disk(folder) if any(call.fault and call.fault.kind in POWER_CUTS for call in calls) else None

    def play(self) -> FaultRun:
        with suppress(_EndedError):
            for group in groups(self._calls):
                calls = {step: self._resolved(step) for step in group}
                if OLD in self._processes and calls[group[0]].by != OLD:
                    self._close(group[0], OLD)
                if len(calls) == 1:
                    self._play_step(group[0], calls[group[0]])
                else:
                    self._play_together(calls)
            for name in list(self._processes):
                self._close(len(self._calls), name)
        self._require_sound_tracers()
        return self._run

    @property
    def was_interrupted(self) -> bool:
        return any(watch.was_interrupted for watch in self._watches)

    def vacate(self) -> None:
        for process in self._participants:
            process.watch(None)
        for name in list(self._processes):
            self._pool(name).give_back(self._processes.pop(name))
        if self._disk:
            self._disk.close()

    def _watch(self, fault: Fault | None = None) -> Watch:
        self._watches.append(Watch(self._folder, fault, self._disk))
        return self._watches[-1]

    def _require_sound_tracers(self) -> None:
        for process in self._participants:
            process.require_sound_tracer()

    def _resolved(self, step: int) -> Call:
        return self._calls[step]._replace(args=resolve(self._calls[step], self._seen).args)

    def _pool(self, name: str) -> Processes:
        return self._means.old if name == OLD and self._means.old else self._means.new

    def _process(self, name: str) -> Process:
        if name not in self._processes:
            process = self._processes[name] = self._pool(name).take(self._timeouts.timeout)
            self._participants.add(process)
            self._run.is_tainted |= process.is_scarred
            if self._seeks_leaks:
                self._keeping_alive = self._lingering(process)
        return self._processes[name]

    def _ms(self, moment: float) -> float:
        return round((moment - self._began) * 1000, 4)

    def _log(self, text: str) -> None:
        if self._means.log:
            self._means.log(text)

    # Steps.

    def _play_step(self, step: int, call: Call) -> None:
        if call.op in (WAIT, RESTART):
            self._log(f"{step + 1:3}  {show_call(call)}")
            start = self._ms(time.monotonic())
            time.sleep(call.args[0] / 1000) if call.op == WAIT else self._restart()
            self._run.history.append(Invocation(call.by, call.plain, None, start, self._ms(time.monotonic()), step))
        elif call.op == CLOSE:
            self._close(step, call.by, is_asked=True)
        else:
            self._persist(step, call)

    def _play_together(self, calls: dict[int, Call]) -> None:
        for step, call in calls.items():
            self._process(call.by)
            if call.op != REOPEN:
                self._open(step, call.by)
        self._attempt(calls)

    def _restart(self) -> None:
        self._means.restart_server()
        self._lose_server()

    def _lose_server(self) -> None:
        """The live instances may have lost their connections, so they get time to reconnect, and then a reopen."""
        self._is_troubled = True
        for process in self._processes.values():
            process.is_shaken = process.is_scarred = True

    def _open(self, step: int, name: str) -> None:
        if not self._process(name).is_open:
            self._persist(step, Call(REOPEN, by=name), is_implied=True)

    def _close(self, step: int, name: str, *, is_asked: bool = False) -> None:
        if name in self._processes and self._processes[name].is_open:
            self._attempt({step: Call(CLOSE, by=name)}, is_implied=not is_asked)
        if process := self._processes.get(name):
            if is_asked and self._seeks_leaks:
                self._look_for_leaks(process)
            self._pool(name).give_back(self._processes.pop(name))

    def _persist(self, step: int, call: Call, *, is_implied: bool = False) -> None:
        """After a fault, a call that throws is made again until it is served."""
        began, delay, refusal = time.monotonic(), 0.01, None
        while True:
            if call.op != REOPEN:
                self._open(step, call.by)
            if self._attempt({step: call}, is_implied=is_implied):
                if refusal:
                    self._run.cautions.setdefault(self._cautions.fail_stop, refusal)
                return
            call, refusal, waited = call._replace(fault=None), None, time.monotonic() - began
            if call.by not in self._processes:
                continue
            if self._processes[call.by].is_shaken and waited > min(_HEALING_SECONDS, self._timeouts.recovery / 2):
                refusal = self._run.history[-1]._replace(note="it threw again and again, until it was reopened")
                self._give_up_unless_durable(refusal)
                self._persist(step, Call(REOPEN, by=call.by), is_implied=True)
            elif waited > self._timeouts.recovery:
                self._stick(self._run.history[-1])
            else:
                time.sleep(delay)
                delay = min(2 * delay, 1)

    def _give_up_unless_durable(self, refusal: Invocation) -> None:
        if not self._model.has("durable"):
            self._run.cautions.setdefault(self._cautions.fail_stop, refusal)
            raise _EndedError

    def _stick(self, op: Invocation) -> None:
        self._run.stuck = op
        raise _EndedError

    def _attempt(self, calls: dict[int, Call], *, is_implied: bool = False) -> bool:
        """False if a call should be made again."""
        timeout, recovery, care = self._timeouts
        seconds = max(recovery, min(timeout, 2)) if self._is_troubled or _injects(calls) else timeout
        batches = []
        for step, call in calls.items():
            self._log(f"{'' if is_implied else step + 1:>3}  {call.by}: {show_call(call)}")
        for name in dict.fromkeys(call.by for call in calls.values()):
            own = {step: call for step, call in calls.items() if call.by == name}
            watch = self._watch(next(iter(own.values())).fault)
            batches.append(Batch(self._process(name), self._model.contract.name, own, watch, seconds))
        self._means.dispatcher.run(batches, care, self._model.contract.lock_free)
        self._require_sound_tracers()
        first, is_served = len(self._run.history), True
        has_struck = any(batch.watch.struck and _injects(batch.calls) for batch in batches)
        is_before_faults = not (self._is_troubled or has_struck)
        for batch in batches:
            self._finish(batch)
        for batch in batches:
            for step, answer in sorted(batch.answers.items()):
                is_served &= self._record(batch, step, answer, is_implied=is_implied, is_alone=len(calls) == 1)
        if is_before_faults:
            # As they were answered, although a kill that followed makes a call that threw count as unknown.
            ends = {step: self._ms(answer.time) for batch in batches for step, answer in batch.answers.items()}
            for op in self._run.history[first:]:
                is_followed = self._is_troubled and op.step is not None
                self.before_faults.append(op._replace(end=ends[op.step or 0]) if is_followed else op)
        for op in self._run.history[first:]:
            if op.end < math.inf and (isinstance(op.outcome, Stopped) or (op.call.op == REOPEN and op.outcome)):
                self._stick(op)
        return is_served

    # Faults.

    def _finish(self, batch: Batch) -> None:
        """A kill or a power cut whose point did not come strikes now."""
        process, watch, fault = batch.process, batch.watch, batch.watch.fault
        has_stopped = any(isinstance(answer.outcome, Stopped) for answer in batch.answers.values())
        if batch.first.op == REOPEN:
            process.is_shaken = False
        if fault and fault.kind in (KILL, *POWER_CUTS) and (watch.struck or not has_stopped):
            self._crash(batch.first.by, fault.kind)
        elif fault and fault.kind in (*ERRORS, *CUTS) and (watch.struck or self._cut_idle(batch)):
            process.is_shaken = process.is_scarred = self._is_troubled = True
            self._age(watch.left_behind)
            # A call that hides its error answers for what it left unflushed.
            if self._disk and any(isinstance(answer.outcome, Raised | Stopped) for answer in batch.answers.values()):
                self._disk.flush_all()
        elif not watch.struck:
            fault = None
        if fault:
            self._run.struck |= dict.fromkeys(batch.calls, fault.kind)
        process.watch(self._watch())
        if has_stopped and self._processes.get(batch.first.by) is process:
            self._processes.pop(batch.first.by).peer.close()

    def _cut_idle(self, batch: Batch) -> bool:
        tracer, fault = batch.process.tracer, batch.watch.fault
        if not (tracer and fault and fault.at is None and tracer.cut_all()):
            return False
        time.sleep(_NOTICING_SECONDS)
        return True

    def _crash(self, name: str, kind: str) -> None:
        self._is_troubled = True
        victims = [self._processes.pop(each) for each in ([name] if kind == KILL else list(self._processes))]
        others = [] if kind == KILL else [each for each in self._participants if each not in victims]
        earlier = [process for process in others if process.peer.tree.daemons()]
        try:
            for process in (*victims, *earlier):
                process.kill()
        finally:
            for process in victims:
                process.peer.close()
        if any(process.peer.tree.has_killed_a_daemon for process in (*victims, *earlier)):
            self.has_spoilt_processes = True
            self._lose_server()
            self._means.new.drop_all()
        if self._disk and kind == KILL:
            self._disk.flush_all()
        elif self._disk:
            self._require_no_outsider()
            self._disk.cut(kind)
        if not any(process.is_open or process.peer.pending_replies for process in self._processes.values()):
            self._age([str(path) for path in Path(self._folder).rglob("*")])
        self._means.new.prepare(2)

    def _require_no_outsider(self) -> None:
        """A daemon from before this trace is not watched, so the model of the disk has missed its flushes."""
        watched = {process.peer.pid for process in self._participants}
        for pid, group in living_processes().items():
            paths = () if group in watched else procfs.descriptors(pid).values()
            if any(path.startswith(f"{self._folder}/") and not path.endswith(" (deleted)") for path in paths):
                raise TargetError(
                    f"a power cut cannot be simulated, because the store's files are open in process {pid}, "
                    f"which the target started before this trace. {WAYS_OUT}"
                )

    def _age(self, paths: Sequence[str]) -> None:
        """As if the recovery bound had passed. That spares the wait for a lock that goes stale by its file's time."""
        for path in paths:
            with suppress(OSError):
                then = os.lstat(path).st_mtime - self._timeouts.recovery
                os.utime(path, (then, then), follow_symlinks=False)

    # Outcomes.

    def _record(self, batch: Batch, step: int, answer: Answer, *, is_implied: bool, is_alone: bool) -> bool:
        run, call, outcome, process = self._run, batch.calls[step], answer.outcome, batch.process
        is_struck = bool(call.fault and batch.watch.struck and _injects({step: call}))
        lane = call.by if len(batch.calls) == 1 else f"{call.by}{list(batch.calls).index(step) + 1}"
        note = describe(call.fault, batch.watch.struck, step in run.struck) if call.fault else ""
        op = Invocation(lane, call.plain, outcome, self._ms(batch.start), self._ms(answer.time), step, note)
        self._log(f"     {lane} -> {show_outcome(outcome)}" + (f" ({note})" if note else ""))
        if batch.watch.was_interrupted and isinstance(outcome, Raised) and _EINTR.search(outcome.message):
            # Tracing caused this error, so the call is made again, as it is after an injected one.
            run.history.append(op._replace(end=math.inf))
            self.has_spoilt_processes = True
            return False
        if is_implied and isinstance(outcome, Raised) and not self._is_troubled:
            self._refuse_to_open(outcome)
        if not is_implied:
            self._seen[step] = outcome
            run.points.setdefault(step, batch.watch.points)
            run.turns |= {step: answer.turns} if answer.turns else {}
            self._count_descriptors(process, call.op)
        run.history.append(op._replace(step=None) if is_implied and outcome is None else op)
        unknown = op._replace(end=math.inf)
        if isinstance(outcome, Stopped):
            if outcome.hung and answer.during_pause:
                run.stuck_under = self._model.contract.lock_free.get(call.op)
            is_killed = is_struck and call.fault is not None and call.fault.kind in (KILL, *POWER_CUTS)
            if is_killed or (process.is_scarred and not outcome.hung):
                run.history[-1] = unknown
            if process.is_scarred and not (is_killed or outcome.hung):
                run.cautions.setdefault(self._cautions.fail_stop, unknown)
                self._give_up_unless_durable(unknown)
                return is_struck
        elif isinstance(outcome, Raised):
            gave_up = answer.during_pause and call.op not in self._model.contract.lock_free
            if is_struck or gave_up or (self._is_troubled and not is_alone):
                run.history[-1] = unknown
            elif self._is_troubled:
                # An earlier attempt may have taken effect, so the spec can explain even a second error like the first.
                is_repeat = self._errors.get(step) == outcome.gist
                is_refusal = call.op != REOPEN and not is_repeat and self._explains(run)
                run.history[-1], self._errors[step] = unknown, outcome.gist
                return is_refusal
        return True

    def _refuse_to_open(self, outcome: Raised) -> None:
        """With no fault and no race, that is no verdict: a server may be down. A tainted process is blamed first."""
        if not self._run.is_tainted:
            raise StartError(f"a further process could not open its folder: {outcome.message}")

    # Leaks.

    def _count_descriptors(self, process: Process, op: str) -> None:
        if self._seeks_leaks and op != CLOSE:
            count = len(procfs.descriptors(process.pid))
            self._growth[op] += count - self._descriptors.get(process, count)
            self._descriptors[process] = count

    def _lingering(self, process: Process) -> Counter[str]:
        """What keeps one of our own hosts alive."""
        with suppress(NoAnswerError):
            if process.peer.hello.get("describes") is True:
                return Counter(process.peer.ask({"lingering": True}, self._timeouts.timeout)["ok"])
        return Counter()

    def _look_for_leaks(self, process: Process) -> None:
        history, self._run.descriptors = self._run.history, self._growth.total()
        if self._growth.total() >= _LEAKED:
            name = max(self._growth, key=lambda op: self._growth[op])
            last = next(op for op in reversed(history) if op.call.op == name and op.step is not None)
            note = f"{self._growth.total()} more descriptors were open in the end, most of them from {name}"
            self._run.cautions[self._cautions.descriptors] = last._replace(note=note)
        deadline = time.monotonic() + min(1, self._timeouts.recovery / 2)
        while (left := self._lingering(process) - self._keeping_alive) and time.monotonic() < deadline:
            time.sleep(0.02)
        if left and history:
            self._run.cautions[self._cautions.lingering] = history[-1]._replace(note=f"left active: {', '.join(left)}")


def _injects(calls: dict[int, Call]) -> bool:
    return any(call.fault and call.fault.kind != PAUSE for call in calls.values())
