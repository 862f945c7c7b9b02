"""The commands that judge a backend."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from leaseproof import check as checking
from leaseproof import diff as diffing
from leaseproof import fuzz as fuzzing
from leaseproof import judge as judging
from leaseproof.cli.options import (
    TARGETS,
    Contracts,
    FailFast,
    Html,
    Json,
    Junit,
    KnownFile,
    Seed,
    Strict,
    Timeout,
    UpdateKnown,
    require_contracts,
    require_seconds,
    seed_or_random,
)
from leaseproof.comparison import Comparison, comparison_lines
from leaseproof.console import UsageError, as_json, giving_verdict, status
from leaseproof.html.reports import comparison_page, report_page
from leaseproof.junit import junit
from leaseproof.known import read_known, update_known
from leaseproof.processes.trial import DEFAULT_RECOVERY
from leaseproof.report import CORPUS, Report
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import DEFAULT_TIMEOUT, files_of, open_target, spawner
from leaseproof.text import plural, report_lines
from leaseproof.workers import crowd_for
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.target import TargetError

Budget = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        help=f"Time after the fixed pass. By default, the tour and {checking.BUDGET_PER_CONTRACT:g} a contract.",
    ),
]


@contextmanager
def _giving_verdict(
    report: Report, json_file: Path | None, junit_file: Path | None, html_file: Path | None, *inputs: Path | None
) -> Iterator[None]:
    files = (json_file, as_json), (junit_file, junit), (html_file, report_page)
    with giving_verdict(report, report_lines, *files, inputs=[*filter(None, inputs), *files_of(report.target)]):
        try:
            yield
        except TargetError as error:
            report.error = f"cannot check {report.target or 'the reference'}: {error}"


@contextmanager
def _knowing(report: Report, path: Path | None, update: bool) -> Iterator[None]:
    if not path:
        if update:
            raise UsageError("--update-known needs --known FILE")
        yield
        return
    report.known, report.is_listing = {} if update and not path.exists() else read_known(path), update
    yield
    if update:
        update_known(path, report)


@contextmanager
def _progress() -> Iterator[checking.Progress]:
    with status("loading the target") as show:
        shown = 0.0

        def update(examiner: Examiner, phase: str) -> None:
            nonlocal shown
            if (now := time.monotonic()) > shown + 0.1:
                shown, found = now, plural(len(examiner.findings), "violation")
                show(f"{examiner.kit.name}, {phase}: {plural(examiner.calls, 'call')}, {found}")

        yield update


def check(
    target: Annotated[
        str | None, typer.Argument(metavar="TARGET", help=f"{TARGETS} By default, the reference.")
    ] = None,
    contract: Contracts = None,
    budget: Budget = None,
    seed: Seed = None,
    fail_fast: FailFast = False,
    known: KnownFile = None,
    update: UpdateKnown = False,
    strict: Strict = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    recovery: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long a store may stay locked after a kill.")
    ] = DEFAULT_RECOVERY,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Check a backend against each contract that it implements."""
    report = Report(target and without_password(target), seed_or_random(seed), strict)
    with _giving_verdict(report, json_file, junit_file, html_file, known), _knowing(report, known, update):
        require_seconds("--budget", budget, 0)
        require_seconds("--timeout", timeout, 0.01)
        require_seconds("--recovery", recovery, 0.01)
        contracts = require_contracts(contract)
        with closing(open_target(target, timeout)) as backend, _progress() as progress:
            try:
                search = checking.Search(budget, fail_fast, spawner(target) if target else None, recovery, progress)
                checking.check(report, backend, contracts, search)
            finally:
                report.hear(backend)


def replay(
    traces: Annotated[list[Path], typer.Argument(metavar="TRACE", help="Trace files, or folders of them.")],
    target: Annotated[str, typer.Option("--target", metavar="TARGET", help=TARGETS)],
    strict: Strict = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Run saved traces on a backend, and judge them afresh."""
    report = Report(without_password(target), strict=strict)
    with _giving_verdict(report, json_file, junit_file, html_file, *traces):
        require_seconds("--timeout", timeout, 0.01)
        with closing(open_target(target, timeout)) as backend:
            try:
                checking.replay(report, backend, traces)
            finally:
                report.hear(backend)


def judge(
    history: Annotated[Path, typer.Argument(metavar="HISTORY", help="A JSON-lines file of calls and their outcomes.")],
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="How long to search.")] = judging.DEFAULT_BUDGET,
    strict: Strict = False,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Judge a recorded history, sequential or concurrent, against the spec."""
    report = Report(strict=strict)
    with _giving_verdict(report, json_file, junit_file, html_file, history):
        require_seconds("--budget", budget, 0)
        judging.judge(report, history, budget)


def diff(
    first: Annotated[str, typer.Argument(metavar="TARGET", help=TARGETS)],
    second: Annotated[str, typer.Argument(metavar="TARGET")],
    contract: Contracts = None,
    budget: Budget = None,
    seed: Seed = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    json_file: Json = None,
    html_file: Html = None,
) -> None:
    """Show each way in which two backends differ, and whether the contract permits it. 1 means that they differ."""
    report = Comparison([without_password(first), without_password(second)], seed_or_random(seed))
    files = (json_file, as_json), (html_file, comparison_page)
    with (
        giving_verdict(report, comparison_lines, *files, inputs=files_of(first, second)),
        status("loading the targets") as show,
    ):
        require_seconds("--budget", budget, 0)
        require_seconds("--timeout", timeout, 0.01)
        diffing.diff(report, (first, second), require_contracts(contract), budget, timeout, show)


def fuzz(
    target: Annotated[str, typer.Argument(metavar="TARGET", help=TARGETS)],
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="How long to go on.")] = fuzzing.DEFAULT_BUDGET,
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="How many jobs run at once. By default 1, or a cluster's threads.")
    ] = None,
    corpus: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder of traces to start from and add to.")
    ] = CORPUS,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run the jobs on this Dask cluster.")] = None,
    minimise: Annotated[
        bool, typer.Option("--minimise", "--minimize", help="Do not search. Delete the traces that add no coverage.")
    ] = False,
    contract: Contracts = None,
    seed: Seed = None,
    fail_fast: FailFast = False,
    known: KnownFile = None,
    update: UpdateKnown = False,
    strict: Strict = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Search for violations, guided by the spec's coverage, and keep a corpus."""
    report = Report(without_password(target), seed_or_random(seed), strict)
    with (
        _giving_verdict(report, json_file, junit_file, html_file, known),
        _knowing(report, known, update),
        status("loading the target", every=10) as show,
    ):
        require_seconds("--budget", budget, 0)
        require_seconds("--timeout", timeout, 0.01)
        if workers is not None and workers < 1:
            raise UsageError("--workers takes a number, 1 or more")
        plan = fuzzing.Plan(None if minimise else budget, corpus, fail_fast, show)
        with closing(open_target(target, timeout)) as backend, crowd_for(target, backend, workers, scheduler) as crowd:
            fuzzing.fuzz(report, backend, require_contracts(contract), crowd, plan)
