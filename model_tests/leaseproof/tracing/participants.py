"""The processes of one trace: borrowing them from their pools, ending them in a crash, and giving them back."""

from leaseproof.targets.process_tree import living_processes
from leaseproof.tracing import procfs
from leaseproof.tracing.processes import ProcessPool, TargetProcess
from leaseproof.tracing.wording import TRACER_ADVICE
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.faults import OLD


class Participants:
    def __init__(self, new: ProcessPool, old: ProcessPool | None) -> None:
        self._new = new
        self._old = old
        self.live: dict[str, TargetProcess] = {}
        """By their names in the trace."""
        self.all: set[TargetProcess] = set()
        """Even those that have ended: a daemon that one of them started may still use the folder."""

    def _pool(self, name: str) -> ProcessPool:
        return self._old if name == OLD and self._old else self._new

    def take(self, name: str, timeout: float) -> TargetProcess:
        process = self.live[name] = self._pool(name).take(timeout)
        self.all.add(process)
        return process

    def give_back(self, name: str) -> None:
        self._pool(name).give_back(self.live.pop(name))

    def release(self) -> None:
        for process in self.all:
            process.watch(None)
        for name in list(self.live):
            self.give_back(name)

    def raise_if_a_tracer_failed(self) -> None:
        for process in self.all:
            process.raise_if_tracer_failed()

    def kill(self, name: str) -> bool:
        """End one process, and all that it has started. Return whether a daemon was among them."""
        return self._end([self.live.pop(name)], [])

    def kill_all(self) -> bool:
        """End every process, with the daemons that earlier ones left. Return whether a daemon was among them."""
        victims = list(self.live.values())
        self.live.clear()
        return self._end(victims, [each for each in self.all if each not in victims and each.peer.tree.daemons()])

    def _end(self, victims: list[TargetProcess], already_closed: list[TargetProcess]) -> bool:
        try:
            for process in (*victims, *already_closed):
                process.kill()
        finally:
            for process in victims:
                process.peer.close()
        return any(process.peer.tree.has_killed_a_daemon for process in (*victims, *already_closed))

    def require_no_other_user_of(self, folder: str) -> None:
        """A daemon from before this trace is not watched, so the model of the disk has missed its flushes."""
        watched = {process.peer.pid for process in self.all}
        for pid, group in living_processes().items():
            paths = () if group in watched else procfs.descriptors(pid).values()
            if any(path.startswith(f"{folder}/") and not path.endswith(" (deleted)") for path in paths):
                raise TargetError(
                    f"a power cut cannot be simulated, because the store's files are open in process {pid}, "
                    f"which the target started before this trace. {TRACER_ADVICE}"
                )
