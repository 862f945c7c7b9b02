"""An exploration or a set of proofs, as text."""

from collections.abc import Iterable, Iterator, Sequence

from rich.text import Text

from leaseproof.reports.exploration import Counterexample, Exploration
from leaseproof.reports.lines import line, plural, wrapped
from leaseproof.reports.proofs import Proofs
from leaseproof.reports.text import closing_lines
from leaseproof_engines.explore.explorer import Explorer
from leaseproof_engines.explore.simulator import Simulator
from leaseproof_spec.review.induction import Obligation

_STYLES = {"holds": "green", "reached": "green", "proved": "green", "violated": "red"}


def exploration_lines(report: Exploration) -> Iterator[Text]:
    explorer = report.explorer
    if not explorer or (report.error and not report.violations):
        yield from closing_lines(report, report.doubt or "")
        return
    yield from _setting(explorer)
    yield line("  Properties", "bold")
    yield from _judged((status, rule.name, rule.statement) for rule, status in report.statuses().items())
    for violation in report.violations:
        yield from counterexample_lines(violation)
    yield from closing_lines(report, exploration_conclusion(report, explorer))


def exploration_conclusion(report: Exploration, explorer: Explorer) -> str:
    broken = ", ".join(violation.clause for violation in report.violations)
    summary = f"the design breaks {broken}" if broken else report.doubt or "no property fails within these bounds"
    if isinstance(explorer, Simulator):
        summary = summary if broken else f"no violation found, but {report.doubt}"
        extent = f"{plural(explorer.runs, 'run')}, {plural(explorer.transitions, 'step')}, --seed {explorer.seed}"
        return f"{summary} ({extent}, {report.seconds:.1f} s)"
    extent = f"{plural(explorer.states, 'state')}, {plural(explorer.transitions, 'transition')}, depth {explorer.depth}"
    return f"{summary} ({'' if explorer.is_complete else 'stopped at '}{extent}, {report.seconds:.1f} s)"


def proof_lines(report: Proofs) -> Iterator[Text]:
    for proof in report.proofs if report.violations or not report.error else ():
        yield line(" with ".join([proof.name, *report.variants]), "bold")
        yield wrapped(f"For {proof.machine.scope}: {plural(proof.paths, 'path')}")
        yield from _judged(
            (
                status,
                each.name,
                each.statement
                + (f" Refutes {each.foil}." if status == "proved" and isinstance(each, Obligation) else ""),
            )
            for each, status in proof.statuses().items()
        )
    for violation in report.violations:
        yield from counterexample_lines(violation)
    for each in report.not_inductive:
        yield from counterexample_lines(each, f"{each.clause} is not inductive", "yellow")
    if report.violations or report.interrupted:
        yield from (wrapped(f"Not proved: {doubt}", "", "yellow") for doubt in report.doubts)
    count = sum(len(proof.statuses()) for proof in report.proofs)
    if report.violations:
        summary = f"the design breaks {', '.join(violation.clause for violation in report.violations)}"
    elif report.interrupted:
        summary = "interrupted, with no violation found so far"
    else:
        summary = "; ".join(report.doubts) or f"all {count} obligations are confirmed over all paths"
        summary = summary.replace("all 1 obligations are", "the obligation is")
    yield from closing_lines(report, f"{summary} ({report.seconds:.1f} s)")


def _setting(explorer: Explorer) -> Iterator[Text]:
    design, setup = explorer.design, explorer.setup
    yield line(" with ".join([design.name, *design.variants.names]), "bold")
    yield line("  Bounds", "bold")
    yield from _table([(f"{name}={setup[bound]}", bound.meaning) for name, bound in design.bounds.items()])
    for title, is_kept in (("Assumptions", True), ("Dropped", False)):
        rows = [each for each in design.assumptions.values() if setup.assumes(each) == is_kept]
        if rows or is_kept:
            yield line(f"  {title}{'' if rows else ': none'}", "bold")
            yield from _table(rows)
    if fairness := [*explorer.fairness, *(rule for name, rule in design.fairness.items() if name in setup.dropped)]:
        yield line("  Fairness", "bold")
        kinds = [(rule, rule.kind if rule in explorer.fairness else "dropped") for rule in fairness]
        yield from _table([(f"{rule.name} ({kind})", rule.statement) for rule, kind in kinds])
    choices = ", ".join(f"{point.name}={option}" for point, option in setup.choices.items())
    yield wrapped(f"Readings: {choices}, and otherwise the reference's" if choices else "Readings: the reference's")


def _table(rows: Sequence[tuple[str, str]]) -> Iterator[Text]:
    width = max((len(name) for name, _ in rows), default=0)
    return (line(f"    {name:{width}}  {meaning}") for name, meaning in rows)


def _judged(rows: Iterable[tuple[str, str, str]]) -> Iterator[Text]:
    listed = list(rows)
    status_width, width = (max((len(row[column]) for row in listed), default=0) for column in (0, 1))
    for status, name, statement in listed:
        label = line(f"    {status:{status_width}}", _STYLES.get(status, "yellow"))
        yield Text.assemble(label, line(f"  {name:{width}}  {statement}"))
    yield line()


def counterexample_lines(found: Counterexample, title: str = "", colour: str = "red") -> Iterator[Text]:
    yield line(title or f"{found.clause} is violated ({plural(len(found.steps), 'step')})", f"bold {colour}")
    yield wrapped(found.promise)
    yield line()
    for number, (event, changed) in enumerate(found.steps, 1):
        if found.loop == number - 1:
            yield line("      The loop:", "bold")
        yield line(f"  {number:2}  {event}", colour if number == len(found.steps) else "")
        yield from (wrapped(change, " " * 8, "dim") for change in changed)
    if found.note:
        yield wrapped(found.note, " " * 6, "bold")
    yield line()
    if found.path:
        yield line(f"  Saved as {found.path}")
        yield line()
