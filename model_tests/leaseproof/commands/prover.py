"""`leaseproof prove`: confirm each machine's obligations, and then refute the foil of each."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from itertools import takewhile
from typing import TypeVar

from leaseproof.commands.solver import Solved, solve
from leaseproof.reports.exploration import Counterexample
from leaseproof.reports.proofs import Proof, Proofs
from leaseproof_spec.registry import contract
from leaseproof_spec.review.changes import changes, show
from leaseproof_spec.review.induction import Case, Machine, Shape
from leaseproof_spec.review.variants import Variants, blaming, loaded

T = TypeVar("T")
_SECONDS_A_SHAPE = 60


class Prover:
    def __init__(self, report: Proofs, seconds: float, tell: Callable[[str], None]) -> None:
        self.report, self.deadline, self.tell = report, time.monotonic() + seconds, tell

    def run(self, models: Sequence[str], variants: Variants) -> None:
        self._variants = variants
        self.report.proofs = [
            Proof(model, machine) for model in models for machine in contract(model, variants).machines
        ]
        for name, rule in variants.rules():
            if rule.kind != "outline":
                kind = "action" if rule.kind == "action" else "property"
                self.report.doubts.append(f"the {kind} {rule.name} of {name} is left out, as only `explore` takes it")
        with blaming(variants.names), _workers() as pool:
            for proof in self.report.proofs:
                if self._confirms(proof, pool):
                    self._try_foils(proof, pool)
        self.report.doubts += variants.unused()

    def _each(
        self, pool: Executor, job: Callable[..., T], proof: Proof, items: Iterable[object]
    ) -> Generator[T, None, None]:
        """Closing it cancels the jobs that are left. A machine cannot be pickled, so it is sent by its place."""
        index = contract(proof.model, self._variants).machines.index(proof.machine)
        yield from pool.map(partial(job, self._variants.names, proof.model, index), items)

    def _confirms(self, proof: Proof, pool: Executor) -> bool:
        """Each obligation assumes all the invariants, so the first counterexample leaves the rest undecided."""
        machine = proof.machine
        if not machine.meets_invariants(machine.start):
            self.report.doubts.append(f"the start of {proof.name} breaks an invariant")
            return False
        shapes = list(machine.suspects_first(machine.obligations))
        with closing(self._each(pool, _solve, proof, shapes)) as results:
            for number, solved in enumerate(results):
                proof.paths += solved.paths
                self.tell(f"{proof.name}: {number} of {len(shapes)} shapes, {proof.paths:,} paths")
                if solved.counterexample:
                    self._refute(proof, solved.counterexample)
                    return False
                if doubt := solved.doubt or (time.monotonic() > self.deadline and "the budget ran out"):
                    self.report.doubts.append(f"in {proof.name}, {doubt}")
                    return False
        return True

    def _refute(self, proof: Proof, case: Case) -> None:
        command = f"{type(case.command).__name__} {show(case.command)} -> {show(case.outcome)}"
        steps = [(command, list(changes(case.before, case.after, proof.machine.name)))]
        note = f"From {show(case.before)}, which meets the invariants. `explore` can tell if a run gets there."
        context = {"model": proof.model, "variants": self.report.variants, "from": show(case.before)}
        for each in proof.machine.obligations:
            if not each.is_met(case):
                proof.decided[each] = "violated"
                found = Counterexample(f"{proof.model}.{each.name}", each.statement, steps, note)
                self.report.violations.append(found.saved(self.report, context))

    def _try_foils(self, proof: Proof, pool: Executor) -> None:
        self.tell(f"{proof.name}: refuting the foils")
        obligations = proof.machine.obligations
        results = self._each(pool, partial(_refutes_foil, deadline=self.deadline), proof, range(len(obligations)))
        for each, is_refuted in zip(obligations, results, strict=True):
            if is_refuted:
                proof.decided[each] = "proved"
            else:
                self.report.doubts.append(f"{each.name} may be vacuous, because {each.foil} was not refuted")


@contextmanager
def _workers() -> Iterator[Executor]:
    """Ctrl-C is left to the parent, as z3 can swallow it."""
    pool = ProcessPoolExecutor(
        None, multiprocessing.get_context("fork"), signal.signal, (signal.SIGINT, signal.SIG_IGN)
    )
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _machine(variants: Sequence[str], model: str, index: int) -> Machine:
    return contract(model, loaded(tuple(variants))).machines[index]


def _solve(variants: Sequence[str], model: str, index: int, shape: Shape) -> Solved:
    machine = _machine(variants, model, index)
    return solve(machine, machine.obligations, shape, _SECONDS_A_SHAPE)


def _refutes_foil(variants: Sequence[str], model: str, index: int, number: int, deadline: float) -> bool:
    foil = _machine(variants, model, index).obligations[number].foil
    machine = _machine((*variants, foil), model, index)
    obligations = [machine.obligations[number]]
    shapes = takewhile(lambda _: time.monotonic() < deadline, machine.suspects_first(obligations))
    return any(solve(machine, obligations, shape, _SECONDS_A_SHAPE).counterexample for shape in shapes)
