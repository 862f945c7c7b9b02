"""`leaseproof explain`: the clauses, readings and properties, straight from the spec."""

import difflib
from collections.abc import Iterator

from rich.text import Text

from leaseproof.commands.options import load_design
from leaseproof.reports.lines import line, wrapped
from leaseproof.reports.outputs import UsageError
from leaseproof_engines.explore.design import Design
from leaseproof_spec.core.terms import Clause, Point
from leaseproof_spec.registry import checkable, installed
from leaseproof_spec.review.variants import Variants


def explain(query: str, specs: list[str] | None = None, variants: list[str] | None = None) -> Iterator[Text]:
    """A whole name, or any dotted part of one, such as `ack.fenced` or `reap`."""
    entries = list(_entries(load_design(specs, variants)))
    found = [(name, meaning) for name, meaning in entries if not query or f".{query}." in f".{name}."]
    found = found or [(name, meaning) for name, meaning in entries if f"-{query}-" in f"-{name}-".replace(".", "-")]
    if not found:
        names = [name for whole, _ in entries for name in (whole, whole.partition(".")[2])]
        advice = "".join(f" Did you mean {name}?" for name in difflib.get_close_matches(query, names, n=1))
        raise UsageError(f"no clause, reading or property is called {query}.{advice} `leaseproof explain` lists them.")
    for name, meaning in found:
        yield line(name, "bold")
        yield wrapped(meaning)


def _entries(variants: Variants) -> Iterator[tuple[str, str]]:
    for contract in checkable(variants).values():
        yield from ((term.name, _meaning(term)) for term in contract.terms.clauses)
        yield from ((term.name, _meaning(term)) for term in contract.terms.points)
    for name, contract in installed().items():
        for rule in Design(contract).properties.values():
            yield f"{name}.{rule.name}", f"A property for `explore` ({rule.kind}). {rule.statement}"
        for rule in Design(contract).fairness.values():
            yield f"{name}.{rule.name}", f"A property for `explore` assumes this {rule.kind} fairness. {rule.statement}"
        for each in (each for machine in contract.machines for each in machine.obligations):
            yield f"{name}.{each.name}", f"An obligation for `prove`. {each.statement}"


def _meaning(term: Clause | Point) -> str:
    if isinstance(term, Clause):
        return term.promise + " (Inferred: the declarations imply it, but do not state it.)" * term.inferred
    if term.is_limit:
        return f"A possible limit. {term.question}: a backend may refuse it cleanly, but must not alter it."
    condition = f" It arises only if {term.only_if[0].name} is {term.only_if[1]}." if term.only_if else ""
    others = ", or ".join(term.options[1:])
    return f"An open point. {term.question}: {term.options[0]} (the reference), or {others}.{condition}"
