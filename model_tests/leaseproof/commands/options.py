"""What several commands take."""

import math
import secrets
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from leaseproof.reports.outputs import UsageError
from leaseproof.targets.resolve import KINDS
from leaseproof_fuzz.gaps import Selection
from leaseproof_spec import registry
from leaseproof_spec.review.variants import Variants

TARGETS = f"One of: {KINDS}."
Json = Annotated[Path | None, typer.Option("--json", metavar="FILE", help="Also write the verdict as JSON.")]
Junit = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write a JUnit case for each clause.")]
Html = Annotated[Path | None, typer.Option("--html", metavar="FILE", help="Also write the report as one web page.")]
KnownFile = Annotated[Path | None, typer.Option("--known", metavar="FILE", help="Tolerate the failures listed here.")]
UpdateKnown = Annotated[bool, typer.Option("--update-known", help="Write what fails now to the --known file.")]
Strict = Annotated[bool, typer.Option("--strict", help="Demand the reference's own readings.")]
Variant = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME_OR_FILE", help="Change the design: a shipped variant, or your own .py file. Repeatable."
    ),
]
Spec = Annotated[
    list[str] | None, typer.Option(metavar="FILE", help="Load the contracts that this .py file defines. Repeatable.")
]
FailOnCaution = Annotated[bool, typer.Option("--fail-on-caution", help="Give status 1 for any caution.")]
Old = Annotated[
    str | None, typer.Option("--from", metavar="OLD", help="An older version. What it stored, TARGET must open whole.")
]
Python = Annotated[
    str | None, typer.Option(metavar="PATH", help="Run a Python target with this interpreter, or in this environment.")
]
Recovery = Annotated[float, typer.Option(metavar="SECONDS", help="How long a store may stay locked after a fault.")]
Timeout = Annotated[float, typer.Option(metavar="SECONDS", help="How long one call may take.")]


Contracts = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this contract. Repeatable.")]
Phases = Annotated[list[str] | None, typer.Option("--phase", metavar="NAME", help="Only this phase. Repeatable.")]
Skip = Annotated[list[str] | None, typer.Option("--skip", metavar="PHASE", help="Leave this phase out. Repeatable.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Repeat a search. By default, random.")]
FailFast = Annotated[bool, typer.Option("--fail-fast", help="Stop at the first violation.")]


def load_design(specs: list[str] | None, variants: list[str] | None) -> Variants:
    """The files come first, since a variant may import one."""
    for file in specs or ():
        registry.load(file)
    loaded = Variants(variants or ())
    loaded.require_contracts(registry.installed())
    return loaded


def require_seconds(option: str, seconds: float | None, least: float) -> None:
    if seconds is not None and not least <= seconds < math.inf:
        raise UsageError(f"{option} takes a number of seconds, {least:g} or more")


def require_among(what: str, names: list[str] | None, known: Collection[str]) -> list[str]:
    if unknown := [name for name in names or () if name not in known]:
        raise UsageError(f"there is no {what} {unknown[0]}; choose from {', '.join(known)}")
    return names or []


def select_phases(only: list[str] | None, skipped: list[str] | None, known: Collection[str]) -> Selection:
    return Selection(require_among("phase", only, known), require_among("phase", skipped, known))


def seed_or_random(seed: int | None) -> int:
    return secrets.randbelow(10**6) if seed is None else seed
