"""The pool of worker processes that every command uses. No worker outlives the command, however that ends."""

import gc
import multiprocessing
import multiprocessing.util
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Literal, ParamSpec, TypeVar

from leaseproof_engines.formats.files import CautionWarning

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R")

# Each worker has its own copy of these.
worker_resources = ExitStack()
"""What a worker keeps open from one job to the next. It is closed when the worker ends."""
_job_running = threading.Lock()
_stop_requested = threading.Event()


class Pool(ProcessPoolExecutor):
    """Leaving its `with` block cancels the jobs that have not begun, and waits for the others."""

    def __init__(self, size: int | None = None, start_method: Literal["spawn", "fork"] = "spawn") -> None:
        """By default there is a worker for each core. Forked workers have all that this process has loaded."""
        self.size = size or os.cpu_count() or 1
        context = multiprocessing.get_context(start_method)
        # Nothing is ever sent on this pipe. The workers see it close, whether we close it or are killed.
        self._their_end, self._our_end = context.Pipe(duplex=False)
        super().__init__(self.size, context, _start_worker, (self._their_end, self._our_end))

    def submit(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        return super().submit(_run_job, function, *args, **kwargs)

    def run_on_each_worker(self, function: Callable[[], object]) -> None:
        """This waits for earlier jobs to end. A job cannot choose its worker, so some may run it more than once."""
        done: set[int] = set()
        while len(done) < self.size:
            done.update(self.map(_run_and_name_worker, [function] * (self.size + 1)))

    def request_stop(self) -> None:
        """From now on, `is_stop_requested` is true in every worker."""
        self._our_end.close()

    @property
    def is_stopping(self) -> bool:
        return self._our_end.closed

    def __exit__(self, *_: object) -> None:
        self.request_stop()
        self.shutdown(cancel_futures=True)
        self._their_end.close()


def is_stop_requested() -> bool:
    """A long job should ask this often, and return what it has so far. It is never true outside a worker."""
    return _stop_requested.is_set()


def map_lazily(executor: Executor, function: Callable[[T], R], jobs: Iterable[T], ahead: int) -> Iterator[R]:
    """Like `executor.map`, but with only `ahead` jobs submitted at a time.

    So `jobs` may be endless, or may decide from the results so far when to end.
    """
    pending: deque[Future[R]] = deque()
    for job in jobs:
        pending.append(executor.submit(function, job))
        if len(pending) >= ahead:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


def collect_garbage_rarely() -> None:
    """A search makes millions of small objects and almost no cycles."""
    gc.set_threshold(50_000)


def _run_job(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    with _job_running:
        return function(*args, **kwargs)


def _run_and_name_worker(function: Callable[[], object]) -> int:
    function()
    time.sleep(0.002)  # so that one worker does not take every copy of the job
    return os.getpid()


def _start_worker(from_parent: Connection, parents_end: Connection) -> None:
    parents_end.close()  # or this copy would keep the pipe open
    os.setsid()  # Ctrl-C goes to the parent alone, which decides what becomes of the jobs
    warnings.simplefilter("ignore", CautionWarning)  # the parent has given the same ones
    collect_garbage_rarely()
    multiprocessing.util.Finalize(None, worker_resources.close, exitpriority=0)  # a worker may skip `atexit`
    threading.Thread(target=_watch_parent, args=(from_parent,), daemon=True).start()


def _watch_parent(from_parent: Connection) -> None:
    from_parent.poll(None)
    _stop_requested.set()
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    # The parent was killed, so nobody will tell this worker to end. Its job still gets to clean up.
    with _job_running:
        try:
            worker_resources.close()
        finally:
            os._exit(0)
