"""How a command talks to its caller: progress, the printed report, the JSON file and the exit status."""

import json
import math
import os
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn, TypeVar

import typer
from rich.console import Console
from rich.text import Text

from leaseproof.reports.document import Document
from leaseproof.reports.lines import block, line
from leaseproof.reports.outputs import UsageError as UsageError
from leaseproof.reports.outputs import is_stream, require_free, write_file
from leaseproof.reports.render import html, terminal
from leaseproof.reports.verdict import BaseReport, Verdict
from leaseproof_engines.formats.files import BadFileError, CautionWarning
from leaseproof_spec.core.terms import DesignError

R = TypeVar("R", bound=BaseReport)
_OUR_FAULT = "a fault in leaseproof itself, not in the target:\n"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise  # rich would exit with 1, which here means "violated"


def print_lines(lines: Iterable[Text], *, stderr: bool = False) -> None:
    console = _Console(stderr=stderr, soft_wrap=True)
    try:
        console.print(Text("\n").join(lines))
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), console.file.fileno())  # or Python's last flush fails too
        if not (stderr or isinstance(error, BrokenPipeError)):
            raise UsageError(f"cannot print: {error.strerror}") from error


def print_error(message: str) -> None:
    print_lines([block(f"error: {message}", "bold red")], stderr=True)


@contextmanager
def status(first: str, every: float = math.inf) -> Iterator[Callable[[str], None]]:
    """A line of progress on a terminal. Anywhere else it is printed `every` so many seconds."""
    console, printed = _Console(stderr=True, soft_wrap=True), time.monotonic()

    def show(text: str) -> None:
        nonlocal printed
        shown.update(line(text))
        if not console.is_terminal and time.monotonic() > printed + every:
            printed = time.monotonic()
            print_lines([line(text)], stderr=True)

    with console.status(first) as shown:
        yield show


def as_json(report: BaseReport, **more: object) -> str:
    # The same value, but no command to a CI runner that is shown the file.
    return json.dumps(report.to_json() | more, indent=2).replace("##", r"#\u0023") + "\n"


def as_html(document: Callable[[R], Document]) -> Callable[[R], str]:
    return lambda report: html.render(document(report))


@contextmanager
def _catching(report: BaseReport) -> Iterator[None]:
    try:
        yield
    except (UsageError, BadFileError, DesignError) as error:
        report.error = str(error)
    except Exception:
        report.error = _OUR_FAULT + traceback.format_exc()


@contextmanager
def giving_verdict(
    report: R,
    document: Callable[[R], Document],
    *files: tuple[Path | None, Callable[[R], str | None]],
    inputs: Sequence[Path] = (),
) -> Iterator[None]:
    """However the work ends, write the report and exit with its verdict. Each file comes with what renders it."""
    began = time.monotonic()
    outputs: list[tuple[Path, Callable[[R], str | None]]] = []
    for path, render in files:
        with _catching(report):
            if path:
                require_free(path, [*inputs, *dict(outputs)])
                outputs.append((path, render))

    def write(*, streams: bool = False) -> None:
        for path, render in outputs:
            with _catching(report):
                if is_stream(path) == streams and (text := render(report)):
                    write_file(path, text)

    def finish() -> NoReturn:
        report.seconds, before = time.monotonic() - began, report.error
        write()
        write(streams=True)
        shown = report.error
        with _catching(report):
            if report.emitted_test:
                print_lines(map(Text, report.emitted_test.splitlines()))
            else:
                print_lines(terminal.render(document(report)), stderr=report.verdict is Verdict.error)
        if report.error and report.error != shown:
            print_error(report.error)
        if report.error != before:
            write()  # so that the files tell of it
        if report.emitted_test:
            raise typer.Exit(Verdict.error if report.error else 0)
        raise typer.Exit(report.verdict)

    write()  # a bad path is found out now and not after the run; and no earlier verdict is left lying there
    if report.error:
        finish()
    with warnings.catch_warnings(record=True) as warned, _catching(report):
        warnings.simplefilter("always", CautionWarning)
        try:
            yield
        except KeyboardInterrupt:
            report.interrupted = True
    report.cautions += dict.fromkeys(str(each.message) for each in warned if each.category is CautionWarning)
    finish()
