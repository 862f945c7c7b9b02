"""What `leaseproof prove` found."""

from dataclasses import dataclass, field
from typing import Any

from leaseproof.reports.exploration import Counterexample
from leaseproof.reports.verdict import Ruling
from leaseproof_spec.review.induction import Machine, Obligation


@dataclass
class Proof:
    model: str
    machine: Machine
    paths: int = 0
    decided: dict[Obligation, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return f"{self.model}.{self.machine.name}"

    def statuses(self) -> dict[Obligation, str]:
        return {each: self.decided.get(each, "undecided") for each in self.machine.obligations}

    def to_json(self) -> dict[str, Any]:
        obligations = {each.name: {"status": status, "foil": each.foil} for each, status in self.statuses().items()}
        return {"name": self.name, "scope": self.machine.scope, "paths": self.paths, "obligations": obligations}


@dataclass
class Proofs(Ruling):
    variants: list[str]
    proofs: list[Proof] = field(default_factory=list)
    violations: list[Counterexample] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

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
        }
