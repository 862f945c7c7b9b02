"""The work of `explore --refines`."""

import time
from collections.abc import Callable, Sequence

from leaseproof.reports.exploration import COUNTEREXAMPLES, Counterexample
from leaseproof.reports.refinement import Compatibility
from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.explorer import CutShortError, peak_bytes
from leaseproof_engines.explore.refinement import Refinement, Run
from leaseproof_engines.formats.trace import Trace, dump_trace
from leaseproof_engines.oracle.oracle import Oracle
from leaseproof_fuzz.derived import calls_of
from leaseproof_fuzz.generation import generators_for
from leaseproof_spec.core.calls import show_call
from leaseproof_spec.core.model import AnyModel, Model, tell
from leaseproof_spec.core.terms import Reading, reference_reading
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.language import Bound, DesignError
from leaseproof_spec.review.variants import Variants, all_of, blaming

CALLS = 7


def refines(
    report: Compatibility,
    model: str,
    variants: Variants,
    options: tuple[Sequence[str], Sequence[str]],
    limits: tuple[float, int],
    show: Callable[[str], None],
) -> None:
    """`options` are the bounds and the readings, and `limits` the seconds and the mebibytes."""
    if not variants.replace_anything:
        raise DesignError("--refines needs a --variant that changes a step of a spec. Actions and properties do not")
    report.changed_by, design = variants.names, Design(contract(model, variants))
    own = all_of(Bound, variants.namespaces())
    design.bounds = {bound.name: bound for bound in (Bound("calls", CALLS, "calls in a trace"), *own)}
    setup, deadline = design.setup(options[0], (), options[1]), time.monotonic() + limits[0]

    report.bounds = {name: value for name, value in setup.bounds.items() if name != "calls"}

    def pause() -> None:
        show(f"{report.searches[-1].states:,} states")
        if time.monotonic() > deadline or peak_bytes() > limits[1] * 2**20:
            raise CutShortError(
                "the search ran out of time or memory; raise --budget or --memory, or lower --bound calls"
            )

    # A design such as the drain is built on contracts, and only those have clients.
    names = [name for name, each in checkable().items() if name == model or set(each.terms.points) & set(design.points)]
    try:
        with blaming(variants.names):
            for name in names:
                report.searches.append(search := _search(name, variants, setup.choices, setup.bounds["calls"], report))
                if run := search.counterexample(pause):
                    report.violations.append(_counterexample(search, run, report))
                    return
    except CutShortError as error:
        report.doubt = str(error)
        return
    for search in report.searches:
        has_arguments = any(each.added for each in search.changed.contract.operations.values())
        for clause in search.unreached:
            if has_arguments:
                report.skipped[clause.name] = "no trace reached it; it may need an argument that old clients leave out"
            else:
                report.doubt = f"no trace reached {clause.name}; raise --bound calls, or lower a bound of the variant"
    if unused := variants.unused():
        report.doubt = f"{'; '.join(unused)}. What no call of a contract reaches, such as a procedure, is not compared"


def _search(name: str, variants: Variants, choices: Reading, calls: int, report: Compatibility) -> Refinement:
    old, new = Model.fullest(contract(name)), Model.fullest(contract(name, variants))
    alphabet, subject = generators_for(old.contract).alphabet(old), len(old.contract.focus.parameters)
    added = [each for each in new.contract.operations.values() if not old.offers(each.name)]
    theirs = [
        call for each in added for call in calls_of(each, 0) if call.args[:subject] == alphabet.calls[0].args[:subject]
    ]
    alphabet = alphabet._replace(calls=[*alphabet.calls, *theirs])
    tried = {call.op for call in (*alphabet.opening, *alphabet.calls)}
    if untried := [op for op, each in old.contract.operations.items() if op not in tried and each.reach == "method"]:
        report.skipped[f"{', '.join(untried)} of {name}"] = "the search does not make those calls"
    reading = reference_reading(old.contract.terms.points)
    return Refinement(
        old, new, reading | {point: choices[point] for point in reading if point in choices}, alphabet, calls
    )


def _counterexample(search: Refinement, run: Run, report: Compatibility) -> Counterexample:
    model: AnyModel = search.contract
    calls, seen = zip(*(step for step in run if model.offers(step[0].op)), strict=True)
    breach = Oracle(model).breach(calls, seen)
    assert breach
    steps = [(f"{show_call(call)} -> {tell(model.contract, call, outcome)}", ()) for call, outcome in run]
    note = f"An old client can notice that. The contract demands {model.expectation(breach.mismatch)}."
    trace = dump_trace(Trace(model.contract.name, [call for call, _ in run], breach.symptom.name))
    path = report.save(COUNTEREXAMPLES, breach.symptom.name, trace, "json")
    return Counterexample(breach.symptom.name, breach.symptom.promise, steps, note, path)
