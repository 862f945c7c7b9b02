"""`leaseproof explore`: one search of a design, and what it says about each property."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.reports.verdict import Ruling
from leaseproof_engines.explore.explorer import Explorer
from leaseproof_engines.explore.simulator import Simulator
from leaseproof_spec.review.changes import changes, tell
from leaseproof_spec.review.language import DesignError, Rule

COUNTEREXAMPLES = Path(".leaseproof", "counterexamples")
DEFAULT_BUDGET = 600.0
DEFAULT_MEMORY = 4096
GRACE = 50_000


class Counterexample(NamedTuple):
    clause: str
    promise: str
    steps: Sequence[tuple[str, Sequence[str]]]
    """What happened, and what it changed."""
    note: str = ""
    path: Path | None = None
    loop: int | None = None
    """The index of the step from which the run repeats for ever. Past the last one, it stands still."""

    def saved(self, report: Ruling, context: dict[str, Any]) -> "Counterexample":
        steps = [{"event": event, "changes": changed} for event, changed in self.steps]
        text = (
            json.dumps({"format": 1, "property": self.clause, **context, "steps": steps, **self._looping}, indent=2)
            + "\n"
        )
        return self._replace(path=report.save(COUNTEREXAMPLES, self.clause, text, "json"))

    def to_json(self) -> dict[str, Any]:
        trace = self.path and str(self.path)
        return {
            "clause": self.clause,
            "steps": len(self.steps),
            "trace": trace,
            "promise": self.promise,
            **self._looping,
        }

    @property
    def _looping(self) -> dict[str, int]:
        return {} if self.loop is None else {"loopsFrom": self.loop + 1}


def counterexample_of(explorer: Explorer, rule: Rule, report: Ruling, note: str = "") -> Counterexample:
    steps = [(tell(event), list(changes(before, after))) for event, before, after in explorer.found[rule]]
    if (loop := explorer.loops.get(rule)) == len(steps):
        note = "Nothing more need ever happen: no fair step is possible here."
    elif loop is not None:
        note = f"The run then goes back to step {loop + 1}, for ever. It is fair, and never makes this true."
    elif rule.kind == "recoverable":
        note = "No run from here makes it true again."
    found = Counterexample(f"{explorer.design.name}.{rule.name}", rule.statement, steps, note, loop=loop)
    return found.saved(report, _context(explorer))


@dataclass
class Exploration(Ruling):
    explorer: Explorer | None = None
    violations: list[Counterexample] = field(default_factory=list)

    def run(
        self, explorer: Explorer, seconds: float, mebibytes: int, keep_going: bool, show: Callable[[str], None]
    ) -> None:
        def progress() -> None:
            broken = ", ".join(rule.name for rule in explorer.broken)
            extent = f"{explorer.states:,} states, {explorer.transitions:,} transitions"
            show(f"depth {explorer.depth}: {extent}" + f"; violated: {broken}" * bool(broken))

        self.explorer = explorer
        try:
            explorer.run(seconds, mebibytes, progress, grace=math.inf if keep_going else GRACE)
        finally:
            for rule in explorer.broken:
                self.violations.append(counterexample_of(explorer, rule, self))
        self.skipped |= {name: f"a variant waives it: {why}" for name, why in explorer.design.waived.items()}
        if self.violations and explorer.cut_short:
            self.cautions.append(f"Some properties are undecided: {explorer.cut_short}.")
        if explorer.is_complete and (idle := ", ".join(point.name for point in explorer.idle_choices)):
            complaint = f"--reading changes no step of {explorer.design.name} within these bounds, for {idle}"
            if not self.violations:
                raise DesignError(f"{complaint}. A pass would say nothing about it")
            self.cautions.append(f"{complaint}.")

    def statuses(self) -> dict[Rule, str]:
        def status(explorer: Explorer, rule: Rule) -> str:
            seen, unseen = ("reached", "unreached") if rule.kind == "sometimes" else ("violated", "holds")
            is_decided = explorer.is_complete and rule not in explorer.doubts
            return seen if rule in explorer.found else unseen if is_decided else "undecided"

        return {rule: status(self.explorer, rule) for rule in self.explorer.properties} if self.explorer else {}

    @property
    def doubt(self) -> str | None:
        """Why a search that found nothing wrong is still no pass."""
        if self.interrupted or not self.explorer:
            return "interrupted, with no violation found so far"
        unreached = [rule.name for rule, status in self.statuses().items() if status == "unreached"]
        vacuous = unreached and f"a pass may be vacuous, because no run reaches {', '.join(unreached)}"
        doubts = [*self.explorer.design.variants.unused(of_actions=True), *self.explorer.doubts.values()]
        if not self.explorer.properties:
            doubts.append("it has no property to check")
        return self.explorer.cut_short or "; ".join(doubts) or vacuous or None

    @property
    def is_violated(self) -> bool:
        return bool(self.violations)

    @property
    def is_conclusive(self) -> bool:
        return not self.doubt and "undecided" not in self.statuses().values()

    def details(self) -> dict[str, Any]:
        details: dict[str, Any] = {"violations": [violation.to_json() for violation in self.violations]}
        if explorer := self.explorer:
            details |= _context(explorer)
            details |= {"states": explorer.states, "transitions": explorer.transitions, "depth": explorer.depth}
            details |= {"seed": explorer.seed, "runs": explorer.runs} if isinstance(explorer, Simulator) else {}
            details["fairness"] = [rule.name for rule in explorer.fairness]
            details["complete"] = explorer.is_complete
            details["properties"] = {rule.name: status for rule, status in self.statuses().items()}
        return details


def _context(explorer: Explorer) -> dict[str, Any]:
    design, setup = explorer.design, explorer.setup
    return {
        "model": design.name,
        "variants": list(design.variants.names),
        "bounds": dict(setup.bounds),
        "assumptions": [name for name in design.assumptions if name not in setup.dropped],
        "dropped": sorted(setup.dropped),
        "readings": {point.name: option for point, option in setup.choices.items()},
    }
