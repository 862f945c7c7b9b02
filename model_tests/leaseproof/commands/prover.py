"""`leaseproof prove`: confirm each machine's obligations, and then refute the foil of each."""

import time
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import closing
from functools import partial
from itertools import takewhile
from typing import TypeVar

from leaseproof.reports.exploration import Counterexample, counterexample_of
from leaseproof.reports.proofs import Proof, Proofs
from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.explorer import Explorer
from leaseproof_engines.pool import Pool
from leaseproof_engines.prove.claims import UserClaim, claims, own_properties, why_unprovable
from leaseproof_engines.prove.drawing import UnprovableError
from leaseproof_engines.prove.solver import Solved, solve
from leaseproof_engines.prove.system import Goal, Skeleton, System, machines_of
from leaseproof_spec.core.induction import Obligation, Transition
from leaseproof_spec.core.language import Rule
from leaseproof_spec.core.showing import changes, show_event, show_state
from leaseproof_spec.core.table import Command
from leaseproof_spec.core.terms import DesignError
from leaseproof_spec.registry import contract
from leaseproof_spec.review.variants import Variants, blaming, loaded

T = TypeVar("T")
_SECONDS_A_SKELETON = 60
_EXPLORING_SECONDS = 10
_ASK_THE_EXPLORER = "To learn whether a run gets there, write this obligation as an @always of your variant."
_ADVICE = (
    "No run that `explore` tried gets there. If that state is impossible, add an @always that rules it out: each is"
    " proved with the others as its premises. If it is possible, raise the bounds of `explore`, or use --simulate."
)


class Prover:
    def __init__(self, report: Proofs, seconds: float, tell: Callable[[str], None]) -> None:
        self.report, self.deadline, self.tell = report, time.monotonic() + seconds, tell

    def run(self, models: Sequence[str], variants: Variants) -> None:
        self._variants, report = variants, self.report
        report.proofs = [
            Proof(model, machine) for model in models for machine in machines_of(contract(model, variants))
        ]
        with blaming(variants.names), Pool(start_method="fork") as pool:
            owned = {model: own_properties(contract(model, variants)) for model in models}
            self._note_left_out({rule.name for rules in owned.values() for rule in rules})
            for model, rules in owned.items():
                proofs = [proof for proof in report.proofs if proof.model == model]
                self._assign(rules, proofs)
                if not self._is_false_in_a_run(model, rules, proofs):
                    for proof in proofs:
                        variants.changes.run(self._prove, proof, pool)
        if not report.violations:
            report.doubts += variants.unused()

    def _note_left_out(self, taken: Collection[str]) -> None:
        for name, rule in self._variants.rules():
            if rule.kind == "action":
                self.report.doubts.append(f"the action {rule.name} of {name} is left out, as only `explore` takes it")
            elif rule.kind == "always" and rule.name not in taken:
                self.report.doubts.append(f"the property {rule.name} of {name} names a variable that no model here has")
            elif rule.kind != "always":
                self.report.skipped[f"{rule.name} of {name}"] = "only `explore` takes it"

    def _assign(self, rules: Sequence[Rule], proofs: Sequence[Proof]) -> None:
        if not (rules or any(proof.machine.obligations for proof in proofs)):
            raise DesignError(f"{proofs[0].model} has nothing to prove. Give it an @always")
        for rule in rules:
            fitting = next((proof for proof in proofs if not self._why_unprovable(proof, rule)), proofs[0])
            fitting.own.append(rule)

    def _is_false_in_a_run(self, model: str, rules: Sequence[Rule], proofs: Sequence[Proof]) -> bool:
        """A short search first, since a real run says more than a step from nowhere."""
        if not rules:
            return False
        self.tell(f"{model}: looking for a run that breaks a property")
        design = Design(contract(model, self._variants))
        explorer = Explorer(design, design.setup(), rules)
        explorer.run(_EXPLORING_SECONDS, grace=0)
        for rule in explorer.broken:
            found = counterexample_of(explorer, rule, self.report, "It is false in a reachable state.")
            self.report.violations.append(found)
            for proof in proofs:
                proof.decided |= {each: "violated" for each in proof.own if each.name == rule.name}
        return bool(explorer.broken)

    def _prove(self, proof: Proof, pool: Executor) -> None:
        for rule in proof.own:
            if why := self._why_unprovable(proof, rule):
                self.report.doubts.append(f"{rule.name} is not proved: {why}. `explore` checks it within bounds")
        try:
            if self._confirms(proof, pool):
                proof.decided |= dict.fromkeys(self._open_claims(proof), "proved")
                self._try_foils(proof, pool)
        except UnprovableError as error:
            self.report.doubts.append(f"in {proof.name}, {error}")

    def _why_unprovable(self, proof: Proof, rule: Rule) -> str | None:
        return why_unprovable(contract(proof.model, self._variants), proof.machine, rule)

    def _system(self, proof: Proof) -> System:
        return System(contract(proof.model, self._variants), proof.machine)

    def _open_claims(self, proof: Proof) -> list[Rule]:
        return [rule for rule in proof.own if rule not in proof.decided and not self._why_unprovable(proof, rule)]

    def _each(
        self, pool: Executor, job: Callable[..., T], proof: Proof, items: Iterable[object]
    ) -> Generator[T, None, None]:
        """Closing it cancels the jobs that are left. A machine cannot be pickled, so it is sent by its place."""
        index = machines_of(contract(proof.model, self._variants)).index(proof.machine)
        yield from pool.map(partial(job, self._variants.names, proof.model, index), items)

    def _confirms(self, proof: Proof, pool: Executor) -> bool:
        """Each obligation assumes all the invariants, so a counterexample to one of those leaves the rest undecided."""
        system = self._system(proof)
        names = tuple(rule.name for rule in self._open_claims(proof))
        if not system.meets_invariants(system.start):
            self.report.doubts.append(f"the start of {proof.name} breaks an invariant")
            return False
        own = claims(system, names)
        ours = [each for each in proof.machine.obligations if each not in proof.decided]
        if not (own or ours):
            return False
        skeletons = system.suspects_first([*ours, *own])
        case = None
        proof.paths = 0
        job = partial(_solve, own=names, ours=[each.name for each in ours])
        with closing(self._each(pool, job, proof, skeletons)) as results:
            for number, solved in enumerate(results):
                proof.paths += solved.paths
                self.tell(f"{proof.name}: {number} of {len(skeletons)} cases, {proof.paths:,} paths")
                if case := solved.counterexample:
                    break
                if doubt := solved.doubt or (time.monotonic() > self.deadline and "the budget ran out"):
                    self.report.doubts.append(f"in {proof.name}, {doubt}")
                    return False
        if not case:
            return True
        if broken := [each for each in ours if not each.is_met(case)]:
            self._refute(proof, case, broken)
            # A change may well mean to break one of ours, and its author still wants an answer about theirs.
            return bool(own) and not any(each.is_invariant for each in broken) and self._confirms(proof, pool)
        # The others may have leant on it, so they are proved anew without it.
        self._note_not_inductive(proof, case, [each for each in own if not each.is_met(case)])
        return self._confirms(proof, pool)

    def _step(self, proof: Proof, case: Transition) -> list[tuple[str, list[str]]]:
        command, system = case.command, self._system(proof)
        if system.is_users(command):
            shown = show_event(system.event(case))
        elif isinstance(command, Command):
            chosen = [f"{name}={show_state(value)}" for name, value in command.free.items()]
            shown = (
                f"{command.op}({', '.join([*map(show_state, command.args), *chosen])}) -> {show_state(case.outcome)}"
            )
        else:
            shown = f"{type(command).__name__} {show_state(command)} -> {show_state(case.outcome)}"
        return [(shown, list(changes(case.before, case.after, proof.machine.name)))]

    def _refute(self, proof: Proof, case: Transition, broken: Sequence[Obligation]) -> None:
        note = f"From {show_state(case.before)}, which meets the invariants. {_ASK_THE_EXPLORER}"
        context = {"model": proof.model, "variants": self.report.variants, "from": show_state(case.before)}
        for each in broken:
            proof.decided[each] = "violated"
            found = Counterexample(f"{proof.model}.{each.name}", each.statement, self._step(proof, case), note)
            self.report.violations.append(found.saved(self.report, context))

    def _note_not_inductive(self, proof: Proof, case: Transition, unmet: Sequence[UserClaim]) -> None:
        note = f"This step breaks it, from {show_state(case.before, whole=True)}. {_ADVICE}"
        for each in (claim.rule for claim in unmet):
            proof.decided |= {rule: "not inductive" for rule in proof.own if rule.name == each.name}
            found = Counterexample(f"{proof.model}.{each.name}", each.statement, self._step(proof, case), note)
            self.report.not_inductive.append(found)
            self.report.doubts.append(f"{each.name} is not inductive")

    def _try_foils(self, proof: Proof, pool: Executor) -> None:
        self.tell(f"{proof.name}: refuting the foils")
        obligations = {n: each for n, each in enumerate(proof.machine.obligations) if each not in proof.decided}
        results = self._each(pool, partial(_refutes_foil, deadline=self.deadline), proof, obligations)
        for each, is_refuted in zip(obligations.values(), results, strict=True):
            if is_refuted:
                proof.decided[each] = "proved"
            else:
                self.report.doubts.append(f"{each.name} may be vacuous, because {each.foil} was not refuted")


def _system(variants: Sequence[str], model: str, index: int) -> System:
    changed = contract(model, loaded(tuple(variants)))
    return System(changed, machines_of(changed)[index])


def _solve(
    variants: Sequence[str], model: str, index: int, skeleton: Skeleton, own: Sequence[str], ours: Sequence[str]
) -> Solved:
    system = _system(variants, model, index)
    goals: list[Goal] = [each for each in system.machine.obligations if each.name in ours]
    goals += claims(system, own)
    return system.contract.changes.run(solve, system, goals, skeleton, _SECONDS_A_SKELETON)


def _refutes_foil(variants: Sequence[str], model: str, index: int, number: int, deadline: float) -> bool:
    obligation = _system(variants, model, index).machine.obligations[number]
    system = _system((*variants, obligation.foil), model, index)
    run = system.contract.changes.run
    skeletons = takewhile(lambda _: time.monotonic() < deadline, run(system.suspects_first, [obligation]))
    return any(run(solve, system, [obligation], each, _SECONDS_A_SKELETON).counterexample for each in skeletons)
