"""The commands that judge a backend."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from leaseproof.commands import check as checking
from leaseproof.commands import diff as diffing
from leaseproof.commands import fuzz as fuzzing
from leaseproof.commands import judge as judging
from leaseproof.commands.console import as_html, as_json, giving_verdict, print_lines, status
from leaseproof.commands.emit import TestRunner, emitted
from leaseproof.commands.known import read_known, update_known
from leaseproof.commands.options import (
    TARGETS,
    Contracts,
    FailFast,
    FailOnCaution,
    Html,
    Json,
    Junit,
    KnownFile,
    Old,
    Phases,
    Python,
    Recovery,
    Seed,
    Skip,
    Spec,
    Strict,
    Timeout,
    UpdateKnown,
    Variant,
    load_design,
    require_among,
    require_seconds,
    seed_or_random,
    select_phases,
)
from leaseproof.commands.workers import Recipe, check_workers, usable_cores, workers_for
from leaseproof.reports.cases import cases
from leaseproof.reports.comparison import Comparison
from leaseproof.reports.documents.check import check_document
from leaseproof.reports.documents.comparison import comparison_document
from leaseproof.reports.junit import junit
from leaseproof.reports.lines import line, plural
from leaseproof.reports.outputs import UsageError
from leaseproof.reports.report import CORPUS, Report
from leaseproof.reports.verdict import BaseReport
from leaseproof.targets.contracts import choose_contracts
from leaseproof.targets.hosting import Hosting
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import DEFAULT_TIMEOUT, files_of, open_target
from leaseproof_engines.formats.files import BadFileError, caution
from leaseproof_fuzz.faults.scheduler import DEFAULT_RECOVERY
from leaseproof_fuzz.phases import SEARCH_SECONDS
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.registry import checkable
from leaseproof_spec.review.variants import Variants, blaming

Budget = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS",
        help=f"Seconds to search, after the fixed cases. Default: the tour, and {SEARCH_SECONDS:g} for each contract.",
    ),
]


class Start(StrEnum):
    empty = "empty"
    unknown = "unknown"


def _as_json_with_cases(report: Report) -> str:
    return as_json(report, cases=[{"name": name, **case._asdict()} for name, case in cases(report).items()])


@contextmanager
def _giving_verdict(
    report: Report, json_file: Path | None, junit_file: Path | None, html_file: Path | None, *inputs: Path | None
) -> Iterator[None]:
    files = (json_file, _as_json_with_cases), (junit_file, junit), (html_file, as_html(check_document))
    with giving_verdict(
        report, check_document, *files, inputs=[*filter(None, inputs), *files_of(report.target, report.old)]
    ):
        try:
            yield
        except TargetError as error:
            report.error = f"cannot check {report.target or 'the reference'}: {error}"


@contextmanager
def _knowing(report: Report, path: Path | None, update: bool, variants: Variants) -> Iterator[None]:
    if not path:
        if update:
            raise UsageError("--update-known needs --known FILE")
        yield
        return
    report.known, report.is_listing = {} if update and not path.exists() else read_known(path, variants), update
    yield
    if update:
        update_known(path, report)


@contextmanager
def _changing(report: BaseReport, specs: list[str] | None, names: list[str] | None) -> Iterator[Variants]:
    variants, report.specs = load_design(specs, names), specs or []
    if variants:
        report.changed_by = variants.names
        caution(f"The oracle is the design as changed by {', '.join(variants.names)}, and not the contract.")
    for name, rule in variants.rules():
        report.skipped[f"{rule.name} of {name}"] = "only `explore` takes it"
    with blaming(variants.names, TargetError, UsageError, BadFileError):
        yield variants
    report.cautions += [f"{each}." for each in variants.unused()]
    report.is_vacuous = bool(variants.unused() or (variants and not variants.replace_anything))


@contextmanager
def _progress() -> Iterator[Callable[[Runner], None]]:
    with status("loading the target") as show:
        shown = 0.0

        def update(runner: Runner) -> None:
            nonlocal shown
            if (now := time.monotonic()) > shown + 0.1:
                shown, found = now, plural(len(runner.results.sequential), "violation")
                show(f"{runner.contract.name}, {runner.phase}: {plural(runner.results.calls, 'call')}, {found}")

        yield update


def _require_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise UsageError("--workers takes a number, 1 or more")


def check(
    target: Annotated[
        str | None, typer.Argument(metavar="TARGET", help=f"{TARGETS} By default, the reference.")
    ] = None,
    contract: Contracts = None,
    phase: Phases = None,
    skip: Skip = None,
    budget: Budget = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", envvar="LEASEPROOF_WORKERS", help="Processes that search. By default, one a core."),
    ] = None,
    seed: Seed = None,
    fail_fast: FailFast = False,
    known: KnownFile = None,
    update: UpdateKnown = False,
    strict: Strict = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    python: Python = None,
    recovery: Recovery = DEFAULT_RECOVERY,
    old: Old = None,
    fail_on_caution: FailOnCaution = False,
    variant: Variant = None,
    spec: Spec = None,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Check a backend against each contract that it implements."""
    report = Report(target and without_password(target), seed_or_random(seed), strict)
    report.old, report.recovery, report.fail_on_caution = old and without_password(old), recovery, fail_on_caution
    report.python = python
    with (
        _giving_verdict(report, json_file, junit_file, html_file, known),
        _changing(report, spec, variant) as variants,
        _knowing(report, known, update, variants),
    ):
        require_seconds("--budget", budget, 0)
        require_seconds("--timeout", timeout, 0.01)
        require_seconds("--recovery", recovery, 0.01)
        wanted = require_among("contract", contract, checkable())
        report.selection, report.has_budget = select_phases(phase, skip, checking.PHASES), budget is not None
        _require_workers(workers)
        recipe = Recipe(target, timeout, variants.anywhere, python, recovery)
        with (
            check_workers(recipe, workers or usable_cores(), budget) as pool,
            closing(
                open_target(target, timeout, recovery=recovery, old=old, variants=variants, hosting=Hosting(python))
            ) as backend,
            _progress() as progress,
        ):
            try:
                contracts = choose_contracts(backend, wanted, variants)
                if old:
                    checking.require_upgradable(backend, contracts, old, timeout, Hosting(python))
                checking.check(report, backend, contracts, checking.CheckOptions(budget, fail_fast, progress, pool))
            finally:
                report.record_target(backend)


def replay(
    traces: Annotated[list[Path], typer.Argument(metavar="TRACE", help="Trace files, or folders of them.")],
    target: Annotated[str, typer.Option("--target", metavar="TARGET", help=TARGETS)],
    emit: Annotated[TestRunner | None, typer.Option(help="Print a test for this runner, and no report.")] = None,
    verbose: Annotated[bool, typer.Option("--verbose", help="Show each step, with the backend's output.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Let a debugger stop the backend, with no timeout.")] = False,
    strict: Strict = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    python: Python = None,
    recovery: Recovery = DEFAULT_RECOVERY,
    old: Old = None,
    fail_on_caution: FailOnCaution = False,
    variant: Variant = None,
    spec: Spec = None,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Run saved traces on a backend, and judge them afresh."""
    report = Report(without_password(target), strict=strict)
    report.old, report.recovery, report.fail_on_caution = old and without_password(old), recovery, fail_on_caution
    report.python = python
    hosting = Hosting(python, (lambda text: print_lines([line(text)], stderr=bool(emit))) if verbose else None, debug)
    with (
        _giving_verdict(report, json_file, junit_file, html_file, *traces),
        _changing(report, spec, variant) as variants,
    ):
        require_seconds("--timeout", timeout, 0.01)
        require_seconds("--recovery", recovery, 0.01)
        timeout = math.inf if debug else timeout
        with closing(
            open_target(target, timeout, recovery=recovery, old=old, variants=variants, hosting=hosting)
        ) as backend:
            try:
                read = checking.read_traces(traces)
                if emit and read[1:]:
                    raise UsageError(f"--emit takes one trace, not {len(read):,}. Name one, such as {read[0][0]}")
                runners = checking.replay(report, backend, read, variants, hosting)
                if emit:
                    [(_, trace)] = read
                    report.emitted_test = emitted(emit, report, runners[trace.contract], trace)
            finally:
                report.record_target(backend)


def judge(
    history: Annotated[Path, typer.Argument(metavar="HISTORY", help="A JSON-lines file of calls and their outcomes.")],
    budget: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="How long to take. By default 60, and 1 for each MiB.")
    ] = None,
    start: Annotated[Start, typer.Option(help="Whether the store was empty when the log began.")] = Start.empty,
    strict: Strict = False,
    variant: Variant = None,
    spec: Spec = None,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Judge a recorded history, sequential or concurrent, against the spec."""
    report = Report(strict=strict)
    with (
        _giving_verdict(report, json_file, junit_file, html_file, history),
        _changing(report, spec, variant) as variants,
        status("reading") as show,
    ):
        require_seconds("--budget", budget, 0)
        judging.judge(report, history, budget, variants, show, is_midlife=start is Start.unknown)


def diff(
    first: Annotated[str, typer.Argument(metavar="TARGET", help=TARGETS)],
    second: Annotated[str, typer.Argument(metavar="TARGET")],
    contract: Contracts = None,
    phase: Phases = None,
    skip: Skip = None,
    budget: Budget = None,
    seed: Seed = None,
    timeout: Timeout = DEFAULT_TIMEOUT,
    python: Python = None,
    variant: Variant = None,
    spec: Spec = None,
    json_file: Json = None,
    html_file: Html = None,
) -> None:
    """Show each way in which two backends differ, and whether the contract permits it. 1 means that they differ."""
    report = Comparison([without_password(first), without_password(second)], seed_or_random(seed))
    files = (json_file, as_json), (html_file, as_html(comparison_document))
    with (
        giving_verdict(report, comparison_document, *files, inputs=files_of(first, second)),
        _changing(report, spec, variant) as variants,
        status("loading the targets") as show,
    ):
        require_seconds("--budget", budget, 0)
        require_seconds("--timeout", timeout, 0.01)
        wanted, phases = require_among("contract", contract, checkable()), select_phases(phase, skip, diffing.PHASES)
        diffing.diff(
            report,
            (first, second),
            diffing.DiffOptions(wanted, phases, variants, budget, timeout, show, Hosting(python)),
        )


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
    phase: Phases = None,
    skip: Skip = None,
    seed: Seed = None,
    fail_fast: FailFast = False,
    fail_on_caution: FailOnCaution = False,
    known: KnownFile = None,
    update: UpdateKnown = False,
    strict: Strict = False,
    timeout: Timeout = DEFAULT_TIMEOUT,
    python: Python = None,
    variant: Variant = None,
    spec: Spec = None,
    json_file: Json = None,
    junit_file: Junit = None,
    html_file: Html = None,
) -> None:
    """Search for violations, guided by the spec's coverage, and keep a corpus."""
    report = Report(without_password(target), seed_or_random(seed), strict, fail_on_caution=fail_on_caution)
    report.python = python
    with (
        _giving_verdict(report, json_file, junit_file, html_file, known),
        _changing(report, spec, variant) as variants,
        _knowing(report, known, update, variants),
        status("loading the target", every=10) as show,
    ):
        require_seconds("--budget", budget, 0)
        require_seconds("--timeout", timeout, 0.01)
        _require_workers(workers)
        wanted = require_among("contract", contract, checkable())
        report.selection = select_phases(phase, skip, fuzzing.PHASES)
        plan = fuzzing.FuzzOptions(None if minimise else budget, corpus, fail_fast, show)
        with (
            closing(open_target(target, timeout, variants=variants, hosting=Hosting(python))) as backend,
            workers_for(Recipe(target, timeout, variants.anywhere, python), backend, workers, scheduler) as pool,
        ):
            fuzzing.fuzz(report, backend, choose_contracts(backend, wanted, variants), pool, plan)
