"""A user's own `@always` properties, as obligations of a proof."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.packing import Packing
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.review.induction import Case, Claimed, Machine
from leaseproof_spec.review.language import DesignError, Rule


def own_properties(contract: AnyContract) -> list[Rule]:
    """Those of its variants that fit it, and all of a contract that has no obligations written for it."""
    if not contract.design:
        return []
    design = Design(contract)
    packing, written = Packing(design.start(design.setup())), {rule.name for _, rule in design.variants.rules()}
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


def why_unprovable(machine: Machine, rule: Rule) -> str | None:
    seen = (machine.name, f"{machine.name}_after", "setup", *["event"] * bool(machine.event))
    unseen = [name for name in rule.parameters if name not in seen]
    return f"a proof sees only {machine.name}, and not {unseen[0]}" if unseen else None


def claims(contract: AnyContract, machine: Machine, names: Collection[str]) -> Sequence[Claimed]:
    """Each may assume all of these that are about states."""
    rules = [rule for rule in own_properties(contract) if rule.name in names] if names else []
    setup = Design(contract).setup() if rules else None
    event = machine.event if any("event" in rule.parameters for rule in rules) else None

    def scope(case: Case) -> Mapping[str, Any]:
        return {
            machine.name: case.before,
            f"{machine.name}_after": case.after,
            "setup": setup,
            "event": event and event(case),
        }

    return [Claimed(rule, scope, [each for each in rules if not each.is_about_steps]) for rule in rules]
