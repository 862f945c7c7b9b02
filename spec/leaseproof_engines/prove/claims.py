"""A user's own `@always` properties, as obligations of a proof."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.packing import Packing
from leaseproof_engines.prove.system import System
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.induction import Machine, Transition
from leaseproof_spec.core.language import Rule
from leaseproof_spec.core.terms import DesignError


@dataclass(frozen=True, eq=False)
class UserClaim:
    """One `@always` of a user's, as something for the prover to show of every step.

    Our own obligations each name a wrong design that must break them, to show that the proof is not vacuous. This needs
    none: the initial state satisfies its premises, so they are not contradictory.
    """

    rule: Rule
    scope: Callable[[Transition], Mapping[str, Any]]
    invariants: Sequence[Rule]
    """The user's properties of states, which may be assumed of the state before the step."""

    def is_met(self, transition: Transition) -> bool:
        """True if the state before breaks an invariant, or else if the property holds.

        The invariants could be CrossHair's preconditions instead. But it gives the same answer for a precondition that
        can never be met as for one that it gave up on.
        """
        scope = self.scope(transition)
        if not all(each.is_true(scope) for each in self.invariants):
            return True
        if not self.rule.is_about_steps:
            # A property of states reads the variable for the state before, so put the new state there.
            scope = self.scope(transition._replace(before=transition.after))
        return self.rule.is_true(scope)


def own_properties(contract: AnyContract) -> list[Rule]:
    """The `@always` properties to prove: those that variants add, and for a contract with no obligations, its own."""
    design = Design(contract)
    packing = Packing(design.start(design.setup()))
    from_variants = {rule.name for _, rule in design.variants.rules()}
    has_no_obligations = not any(machine.obligations for machine in contract.machines)
    found = []
    for rule in design.properties.values():
        if rule.kind == "always" and (has_no_obligations or rule.name in from_variants):
            try:
                packing.variables(rule)
            except DesignError:  # it names a variable that this contract's design lacks, so it is meant for another
                continue
            found.append(rule)
    return found


def why_unprovable(contract: AnyContract, machine: Machine, rule: Rule) -> str | None:
    visible = [machine.name, f"{machine.name}_after", "setup"]
    is_derived = not contract.machines  # the machine was made from the table, which gives each step its event
    if machine.event or is_derived:
        visible.append("event")
    hidden = [name for name in rule.parameters if name not in visible]
    return f"a proof sees only {machine.name}, and not {hidden[0]}" if hidden else None


def claims(system: System, names: Collection[str]) -> Sequence[UserClaim]:
    """A claim for each of these properties. Every claim may assume those of them that are about states."""
    if not names:
        return []
    rules = [rule for rule in own_properties(system.contract) if rule.name in names]
    setup, name = Design(system.contract).setup(), system.machine.name
    needs_event = any("event" in rule.parameters for rule in rules)

    def scope(transition: Transition) -> Mapping[str, Any]:
        event = system.event(transition) if needs_event else None
        return {name: transition.before, f"{name}_after": transition.after, "setup": setup, "event": event}

    return [UserClaim(rule, scope, [each for each in rules if not each.is_about_steps]) for rule in rules]
