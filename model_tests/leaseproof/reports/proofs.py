"""What `leaseproof prove` found."""

from dataclasses import dataclass, field
from typing import Any

from leaseproof.reports.exploration import Counterexample
from leaseproof.reports.verdict import BaseReport
from leaseproof_spec.core.induction import Machine, Obligation
from leaseproof_spec.core.language import Rule


@dataclass
class Proof:
    model: str
    machine: Machine
    paths: int = 0
    decided: dict[Obligation | Rule, str] = field(default_factory=dict)
    own: list[Rule] = field(default_factory=list)
    """The user's properties."""

    @property
    def name(self) -> str:
        return f"{self.model}.{self.machine.name}"

    def statuses(self) -> dict[Obligation | Rule, str]:
        owed: list[Obligation | Rule] = [*self.machine.obligations, *self.own]
        return {each: self.decided.get(each, "undecided") for each in owed}

    def to_json(self) -> dict[str, Any]:
        obligations = {
            each.name: {"status": status, "foil": getattr(each, "foil", None)}
            for each, status in self.statuses().items()
        }
        return {"name": self.name, "scope": self.machine.scope, "paths": self.paths, "obligations": obligations}


@dataclass
class Proofs(BaseReport):
    variants: list[str]
    proofs: list[Proof] = field(default_factory=list)
    violations: list[Counterexample] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    not_inductive: list[Counterexample] = field(default_factory=list)

    @property
    def is_violated(self) -> bool:
        return bool(self.violations)

    @property
    def is_conclusive(self) -> bool:
        statuses = {status for proof in self.proofs for status in proof.statuses().values()}
        return statuses == {"proved"} and not self.doubts

    def details(self) -> dict[str, Any]:
        return {
            "violations": [violation.to_json() for violation in self.violations],
            "variants": self.variants,
            "machines": [proof.to_json() for proof in self.proofs],
            "doubts": self.doubts,
            "notInductive": [each.to_json() | {"note": each.note} for each in self.not_inductive],
        }
