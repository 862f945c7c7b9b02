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
    """It has no foil: the start shows that its premises can be met."""

    rule: Rule
    scope: Callable[[Transition], Mapping[str, Any]]
    invariants: Sequence[Rule]
    """The user's own, which may be assumed of the state before."""

    def is_met(self, transition: Transition) -> bool:
        """As an implication, since CrossHair cannot tell a premise that is never met from one that it gave up on."""
        scope = self.scope(transition)
        if not all(each.is_true(scope) for each in self.invariants):
            return True
        if not self.rule.is_about_steps:
            scope = self.scope(transition._replace(before=transition.after))
        return self.rule.is_true(scope)


def own_properties(contract: AnyContract) -> list[Rule]:
    """Those of its variants that fit it, and all of a contract that has no obligations written for it."""
    design = Design(contract)
    packing = Packing(design.start(design.setup()))
    written = {rule.name for _, rule in design.variants.rules()}
    is_own = not any(machine.obligations for machine in contract.machines)
    found = []
    for rule in design.properties.values():
        if rule.kind == "always" and (is_own or rule.name in written):
            try:
                packing.variables(rule)
            except DesignError:  # it is about another model
                continue
            found.append(rule)
    return found


def why_unprovable(contract: AnyContract, machine: Machine, rule: Rule) -> str | None:
    seen = [machine.name, f"{machine.name}_after", "setup"]
    if machine.event or not contract.machines:
        seen.append("event")
    unseen = [name for name in rule.parameters if name not in seen]
    return f"a proof sees only {machine.name}, and not {unseen[0]}" if unseen else None


def claims(system: System, names: Collection[str]) -> Sequence[UserClaim]:
    """Each may assume all of these that are about states."""
    if not names:
        return []
    rules = [rule for rule in own_properties(system.contract) if rule.name in names]
    setup, name = Design(system.contract).setup(), system.machine.name
    needs_event = any("event" in rule.parameters for rule in rules)

    def scope(transition: Transition) -> Mapping[str, Any]:
        event = system.event(transition) if needs_event else None
        return {name: transition.before, f"{name}_after": transition.after, "setup": setup, "event": event}

    return [UserClaim(rule, scope, [each for each in rules if not each.is_about_steps]) for rule in rules]
