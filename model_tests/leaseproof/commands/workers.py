"""Where the jobs of `fuzz` and `check` run: in this process, in a pool of local ones, or on a Dask cluster."""

import gc
import multiprocessing
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from leaseproof.reports.outputs import UsageError
from leaseproof.targets.hosting import Hosting
from leaseproof.targets.resolve import open_target
from leaseproof_engines.formats.files import CautionWarning, caution
from leaseproof_fuzz import crew
from leaseproof_fuzz.campaign import Workers
from leaseproof_fuzz.faults.scheduler import DEFAULT_RECOVERY
from leaseproof_fuzz.target import Target
from leaseproof_spec.review.variants import loaded

if TYPE_CHECKING:
    from multiprocessing.sharedctypes import Synchronized

_JOB_HERE, _JOB_ELSEWHERE = 0.25, 2.0
"""Seconds. A job elsewhere starts a process of the target, and ends it, so that nothing is left behind there."""
_CLUSTER_SECONDS = 10
_busy = threading.Lock()


class Recipe(NamedTuple):
    """How another process opens the target."""

    name: str | None
    timeout: float
    variants: tuple[str, ...]
    python: str | None
    recovery: float = DEFAULT_RECOVERY

    def open(self, *, is_apart: bool = False) -> "closing[Target]":
        variants, hosting = loaded(self.variants), Hosting(self.python)
        return closing(
            open_target(
                self.name, self.timeout, recovery=self.recovery, is_apart=is_apart, variants=variants, hosting=hosting
            )
        )


@contextmanager
def workers_for(recipe: Recipe, target: Target, workers: int | None, scheduler: str | None) -> Iterator[Workers]:
    if scheduler:
        with _cluster(recipe, workers, scheduler) as pool:
            yield pool
    elif workers and workers > 1:
        try:
            with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _settle_in) as pool:
                yield Workers(pool, workers, partial(_in_pool, recipe), _JOB_ELSEWHERE)
        except BrokenExecutor as error:
            raise UsageError("a worker process was killed. The corpus is whole; run again to resume") from error
    else:
        yield Workers(None, 1, lambda: nullcontext(target), _JOB_HERE)


def collect_seldom() -> None:
    """A search makes millions of small objects and almost no cycles."""
    gc.set_threshold(50_000)


def usable_cores() -> int:
    """More would mostly wait for the backend's disk or server."""
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, 8)


@contextmanager
def crew_for(recipe: Recipe, workers: int, budget: float | None) -> Iterator[crew.Crew | None]:
    """The default search is a certain amount of work, which two cores do in half the time. More do more."""
    if workers == 1 or budget == 0:
        yield None
        return
    context = multiprocessing.get_context("spawn")
    crew.count_with(counter := context.Value("q"))
    with ProcessPoolExecutor(workers - 1, context, _join_crew, (counter,)) as pool:
        for _ in range(workers - 1):
            pool.submit(int)  # it starts while this process makes the fixed pass
        try:
            yield crew.Crew(pool, workers - 1, partial(_in_pool, recipe), 2 if budget is None else 1)
        finally:
            crew.dismiss()


def _join_crew(counter: "Synchronized[int]") -> None:
    warnings.simplefilter("ignore", CautionWarning)  # the command has had the same ones
    crew.count_with(counter)
    _settle_in(crew.dismiss)


def _settle_in(cut_short: Callable[[], None] = lambda: None) -> None:
    """Ctrl-C is for the campaign, which waits for the jobs under way. If it is killed, a worker ends after its job."""

    def outlive_briefly() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        cut_short()
        with _busy:
            os._exit(0)

    os.setsid()
    collect_seldom()
    threading.Thread(target=outlive_briefly, daemon=True).start()


@contextmanager
def _in_pool(recipe: Recipe) -> Iterator[Target]:
    with _busy, recipe.open() as target:
        yield target


@contextmanager
def _cluster(recipe: Recipe, workers: int | None, address: str) -> Iterator[Workers]:
    if not find_spec("distributed"):
        raise UsageError("--scheduler needs Dask. Install leaseproof with its extra: pip install 'PATH[dask]'")
    import distributed

    try:
        client = distributed.Client(address, timeout=_CLUSTER_SECONDS)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CLUSTER_SECONDS)
        except TimeoutError as error:
            raise UsageError(f"the Dask cluster at {address} has no worker") from error
        caution("On the cluster, the target has each worker's environment and working folder, and not this command's.")
        if (path := Path(recipe.name or "")).suffix and os.path.isfile(path):
            recipe = recipe._replace(name=str(path.resolve()))
        # Even a reference gets a process, as the threads of one Dask worker would share its module-level state.
        factory = partial(recipe.open, is_apart=True)
        yield Workers(
            client.get_executor(pure=False), workers or sum(client.nthreads().values()), factory, _JOB_ELSEWHERE
        )
