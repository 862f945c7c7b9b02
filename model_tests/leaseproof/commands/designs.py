"""The commands that review a design."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from leaseproof.commands.console import as_json, giving_verdict, status
from leaseproof.commands.options import Html, Json, Variant, require_seconds
from leaseproof.reports import exploration as exploring
from leaseproof.reports.html.reports import exploration_page
from leaseproof.reports.outputs import UsageError
from leaseproof.reports.proofs import Proofs
from leaseproof.reports.review_text import exploration_lines, proof_lines
from leaseproof_spec.registry import contract, installed
from leaseproof_spec.review.design import Design
from leaseproof_spec.review.diagram import mermaid
from leaseproof_spec.review.explorer import Explorer
from leaseproof_spec.review.variants import Variants, require_known

_DESIGNS = [name for name, each in installed().items() if each.design]
_MACHINES = [name for name, each in installed().items() if each.machines]


def explore(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=f"One of: {', '.join(_DESIGNS)}.")],
    variant: Variant = None,
    bound: Annotated[list[str] | None, typer.Option(metavar="NAME=N", help="Set a bound. Repeatable.")] = None,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="ASSUMPTION", help="Do without an assumption. Repeatable.")
    ] = None,
    reading: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=OPTION", help="Take another reading than the reference's. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option("--property", metavar="NAME", help="Check only this property. Repeatable.")
    ] = None,
    keep_going: Annotated[
        bool,
        typer.Option("--keep-going", help=f"After a violation, visit more than {exploring.GRACE:,} further states."),
    ] = False,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="How long to search.")] = exploring.DEFAULT_BUDGET,
    memory: Annotated[int, typer.Option(metavar="MIB", help="How much memory to use.")] = exploring.DEFAULT_MEMORY,
    diagram: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the abstract state diagram, as Mermaid.")
    ] = None,
    json_file: Json = None,
    html_file: Html = None,
) -> None:
    """Visit every state of a design within its bounds, and check its properties."""
    report = exploring.Exploration()
    files = (json_file, as_json), (html_file, exploration_page), (diagram, _diagram)
    with (
        giving_verdict(report, exploration_lines, *files),
        status("loading the design") as show,
    ):
        require_seconds("--budget", budget, 0)
        design = Design(contract(require_known(model, _DESIGNS, "model"), Variants(variant or ())))
        setup = design.setup(bound or (), drop or (), reading or ())
        explorer = Explorer(design, setup, design.chosen(only or ()), draws=bool(diagram))
        report.run(explorer, budget, memory, keep_going, show)


def _diagram(report: exploring.Exploration) -> str | None:
    explorer = report.explorer
    return (
        mermaid(explorer.sketch(), explorer.arrows) if explorer and not (report.error or report.interrupted) else None
    )


def prove(
    model: Annotated[
        str | None, typer.Argument(metavar="MODEL", help=f"One of: {', '.join(_MACHINES)}. By default, all.")
    ] = None,
    variant: Variant = None,
    budget: Annotated[float, typer.Option(metavar="SECONDS", help="How long to search.")] = exploring.DEFAULT_BUDGET,
    json_file: Json = None,
) -> None:
    """Prove the contracts' core invariants by induction, with CrossHair."""
    report = Proofs(variant or [])
    with giving_verdict(report, proof_lines, (json_file, as_json)), status("loading CrossHair") as show:
        require_seconds("--budget", budget, 0)
        models = [require_known(model, _MACHINES, "model")] if model else list(_MACHINES)
        if not find_spec("crosshair"):
            raise UsageError("prove needs CrossHair. Install leaseproof with its extra: pip install 'PATH[prove]'")
        from leaseproof.commands.prover import Prover

        Prover(report, budget, show).run(models, Variants(report.variants))
