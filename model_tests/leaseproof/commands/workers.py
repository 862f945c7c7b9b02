"""Where a campaign's jobs run: in this process, in a pool of local ones, or on a Dask cluster."""

import multiprocessing
import os
import threading
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from leaseproof.reports.outputs import UsageError
from leaseproof.targets.resolve import open_target
from leaseproof_fuzz.campaign import Workers
from leaseproof_fuzz.target import Target
from leaseproof_spec.core.files import caution
from leaseproof_spec.review.variants import Variants, loaded

_JOB_HERE, _JOB_ELSEWHERE = 0.25, 2.0
"""Seconds. A job elsewhere starts a process of the target, and ends it, so that nothing is left behind there."""
_CLUSTER_SECONDS = 10
_busy = threading.Lock()


@contextmanager
def workers_for(
    name: str, target: Target, workers: int | None, scheduler: str | None, variants: Variants
) -> Iterator[Workers]:
    if scheduler:
        with _cluster(name, target.timeout, workers, scheduler, variants.anywhere) as pool:
            yield pool
    elif workers and workers > 1:
        try:
            with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _settle_in) as pool:
                yield Workers(pool, workers, partial(_in_pool, name, target.timeout, variants.anywhere), _JOB_ELSEWHERE)
        except BrokenExecutor as error:
            raise UsageError("a worker process was killed. The corpus is whole; run again to resume") from error
    else:
        yield Workers(None, 1, lambda: nullcontext(target), _JOB_HERE)


def _settle_in() -> None:
    """Ctrl-C is for the campaign, which waits for the jobs under way. If it is killed, a worker ends after its job."""

    def outlive_briefly() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        with _busy:
            os._exit(0)

    os.setsid()
    threading.Thread(target=outlive_briefly, daemon=True).start()


@contextmanager
def _in_pool(name: str, timeout: float, variants: tuple[str, ...]) -> Iterator[Target]:
    with _busy, closing(open_target(name, timeout, variants=loaded(variants))) as target:
        yield target


def _on_cluster(name: str, timeout: float, variants: tuple[str, ...]) -> "closing[Target]":
    """Even a reference gets a process, as the threads of one Dask worker would share its module-level state."""
    return closing(open_target(name, timeout, is_apart=True, variants=loaded(variants)))


@contextmanager
def _cluster(
    name: str, timeout: float, workers: int | None, address: str, variants: tuple[str, ...]
) -> Iterator[Workers]:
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
        is_file = Path(name).suffix and os.path.isfile(name)
        factory = partial(_on_cluster, str(Path(name).resolve()) if is_file else name, timeout, variants)
        yield Workers(
            client.get_executor(pure=False), workers or sum(client.nthreads().values()), factory, _JOB_ELSEWHERE
        )
