"""What a run found, as data: the verdict, and the JSON that `--json` writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from leaseproof.reports.verdict import Ruling
from leaseproof_fuzz.faults.scheduler import DEFAULT_RECOVERY
from leaseproof_fuzz.findings import Anomaly, Finding
from leaseproof_fuzz.known import WHOLE_CLAUSE, Cause, Known
from leaseproof_fuzz.phases import ENDED_EARLY
from leaseproof_fuzz.runner import MOST_STOPS, Runner
from leaseproof_fuzz.target import Target
from leaseproof_spec.core.calls import call_to_json, outcome_to_json
from leaseproof_spec.core.history import History, dump_history
from leaseproof_spec.core.model import AnyContract
from leaseproof_spec.core.terms import Clause, Point
from leaseproof_spec.core.trace import Trace, dump_trace
from leaseproof_spec.review import consequences

FAILURES = Path(".leaseproof", "failures")
CORPUS = Path(".leaseproof", "corpus")


class Listing(NamedTuple):
    """An entry of the file of known failures."""

    reason: str
    trace: Trace | None = None
    """What shows it, so that whether it still fails does not depend on a search."""
    causes: Sequence[Cause] = ()
    """With none, the whole clause is tolerated."""


@dataclass(frozen=True)
class Violation:
    finding: Finding
    path: Path | None
    """Where its trace is. None if it could not be saved."""
    echo_of: Clause | None = None
    """The violation that probably has the same cause."""

    def to_json(self) -> dict[str, Any]:
        finding, mismatch = self.finding, self.finding.mismatch
        return {
            "clause": finding.clause.name,
            "steps": len(finding.calls),
            "trace": self.path and str(self.path),
            "promise": finding.clause.promise,
            "inferred": finding.clause.inferred,
            "repeats": finding.repeats,
            "sameCauseAs": self.echo_of and self.echo_of.name,
            "call": call_to_json(mismatch.calls[-1]),
            "expected": finding.expected,
            "observed": outcome_to_json(mismatch.seen[-1]),
        }


@dataclass(frozen=True)
class HistoryViolation:
    finding: Anomaly
    path: Path | None

    def to_json(self) -> dict[str, Any]:
        clause, culprit = self.finding.clause, self.finding.culprit
        expected = self.finding.note.removeprefix("expected ")
        return {
            "clause": clause.name,
            "steps": len(self.finding.calls or self.finding.operations),
            "trace": self.path and str(self.path),
            **({"repeats": True, "expected": expected} if self.finding.calls else {"history": True}),
            "promise": clause.promise,
            "inferred": clause.inferred,
            "call": call_to_json(culprit.call),
            "observed": outcome_to_json(culprit.outcome),
        }


@dataclass(frozen=True)
class Coverage:
    """What was learnt about one contract."""

    contract: str
    calls: int
    traces: dict[str, int]
    """By the phase that made them."""
    readings: dict[Point, str]
    limits: list[Point]
    exercised: dict[Clause, int]
    """Each clause that applies to the target."""
    not_checked: dict[str, str]
    cautions: list[str]
    processes: dict[str, int] = field(default_factory=dict)
    """What was done with several processes, and how often."""
    campaign: dict[str, int] = field(default_factory=dict)
    """What `fuzz` reached, and what became of the corpus."""
    left_out: Sequence[str] = ()
    """The keys of `not_checked` that are parts of the search, and not clauses."""
    is_partial: bool = False
    unsupported: Sequence[str] = ()
    """The operations that the target leaves out."""
    gone: Sequence[Clause] = ()
    """The clauses that went with those."""

    @staticmethod
    def of(runner: Runner, *, is_partial: bool = False) -> "Coverage":
        """`is_partial`: the user chose some phases, so no clause is owed."""
        oracle, terms = runner.oracle, runner.contract.terms
        shown = oracle.shown_readings()
        unchecked = {
            part: why for part, why in runner.left_out.items() if isinstance(part, str) or not runner.exercised[part]
        }
        unchecked |= runner.model.unchecked(oracle.reading)
        left_out = [part for part in runner.left_out if isinstance(part, str)]
        if runner.anomalies or runner.findings:
            waiting = [c for c in terms.scheduled if not runner.exercised[c]]
            unchecked = dict.fromkeys(waiting, "another failure stands in the way") | unchecked
        # The fixed pass plays any case that reaches a clause, so one that is still unreached has no such case.
        if is_partial or (runner.contract.variants and not runner.findings and runner.traces["fixed"]):
            why = "the chosen phases did not reach this" if is_partial else "the changed design never reaches this"
            unreached = [c for c in terms.clauses if not runner.exercised[c] and c not in runner.findings]
            unchecked = dict.fromkeys([c for c in unreached if is_partial or c not in terms.added], why) | unchecked
        unsupported, gone = sorted(runner.model.unsupported), []
        if unsupported and runner.traces["fixed"] and not runner.has_news and not is_partial:
            gone = [c for c in terms.clauses if not (runner.exercised[c] or c in runner.findings or c in unchecked)]
        subjects: list[Clause | str] = [*unsupported, *gone]
        unchecked |= dict.fromkeys(subjects, f"the target lists {', '.join(unsupported)} as unsupported")
        cautions = [point.caution for point, option in shown.items() if option in point.strained]
        cautions += consequences.of(shown)
        if oracle.mixed:
            mixed = ", ".join(sorted(point.name for point in oracle.mixed))
            cautions.append(
                f"The target mixes readings: each trace is permitted, but no one choice fits all ({mixed})."
            )
        if runner.stops >= MOST_STOPS:
            cautions.append(f"Checking ended early, after {MOST_STOPS} calls had hung or killed the process.")
        refused = [point for point, option in shown.items() if point.is_limit and option == "refused"]
        if refused and terms.returns in runner.findings:
            refused, unchecked["limits"] = [], "valid calls throw too, so a refusal says nothing about the value"
        return Coverage(
            contract=runner.contract.name,
            calls=runner.calls,
            traces=dict(runner.traces),
            readings={point: option for point, option in shown.items() if not point.is_limit},
            limits=refused,
            exercised={clause: runner.exercised[clause] for clause in terms.clauses if clause not in unchecked},
            not_checked={each if isinstance(each, str) else each.name: why for each, why in unchecked.items()},
            cautions=cautions,
            processes=dict(sorted(runner.processes.items())),
            left_out=left_out,
            is_partial=is_partial,
            unsupported=unsupported,
            gone=gone,
        )

    @property
    def unreached(self) -> list[Clause]:
        return [clause for clause, times in self.exercised.items() if not times]

    def to_json(self) -> dict[str, Any]:
        return {
            "calls": self.calls,
            "traces": self.traces,
            "processes": self.processes,
            "campaign": self.campaign,
            "readings": {point.name: option for point, option in self.readings.items()},
            "limits": [point.name for point in self.limits],
            "exercised": {clause.name: times for clause, times in self.exercised.items()},
            "notChecked": self.not_checked,
            "unsupported": self.unsupported,
            "cautions": self.cautions,
        }


@dataclass
class Report(Ruling):
    target: str | None = None
    seed: int | None = None
    strict: bool = False
    contracts: list[Coverage] = field(default_factory=list)
    violations: list[Violation | HistoryViolation] = field(default_factory=list)
    passed: list[Path] = field(default_factory=list)
    """Replayed traces that broke nothing."""
    undecided: str | None = None
    """Why there is no verdict, if a search ran out of time."""
    known: dict[str, Listing] = field(default_factory=dict)
    is_listing: bool = False
    """Whatever fails is about to be listed as known."""
    causes: dict[str, list[Cause]] = field(default_factory=dict)
    """By clause: those that were listed, and those that such a run has found."""
    tolerated: list[Violation | HistoryViolation] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    """Clauses that are listed as known, and did not fail."""
    traced_cautions: list[HistoryViolation] = field(default_factory=list)
    fail_on_caution: bool = False
    old: str | None = None
    python: str | None = None
    recovery: float = DEFAULT_RECOVERY

    @property
    def is_violated(self) -> bool:
        return bool(self.violations or self.stale or self.fails_by_caution)

    @property
    def fails_by_caution(self) -> bool:
        has_any = self.cautions or self.traced_cautions or any(each.cautions for each in self.contracts)
        return bool(self.fail_on_caution and has_any and not self.error)

    @property
    def subject(self) -> str:
        return self.target or ("the history" if self.seed is None else "the reference")

    @property
    def evidence(self) -> list[Trace]:
        return [known.trace for known in self.known.values() if known.trace]

    def hidden(self, coverage: Coverage) -> list[Clause]:
        """The clauses that no trace got to, in a contract where known failures stand in the way."""
        failing = [each.finding.clause for each in (*self.tolerated, *self.violations)]
        is_blocked = any(each.finding.clause.name.startswith(f"{coverage.contract}.") for each in self.tolerated)
        return [clause for clause in coverage.unreached if is_blocked and clause not in failing]

    @property
    def unreached(self) -> list[Clause]:
        """A few may hide behind known failures. If most do, the run has shown too little."""
        failing, found = {each.finding.clause for each in self.tolerated}, []
        for coverage in self.contracts:
            if not 0 < len(self.hidden(coverage)) <= len(coverage.exercised) / 2:
                found += [clause for clause in coverage.unreached if clause not in failing]
        return found

    @property
    def not_checked(self) -> dict[str, str]:
        failing = {each.finding.clause for each in (*self.tolerated, *self.violations)}
        found = dict(self.skipped)
        for coverage in self.contracts:
            why = "known failures stand in the way" if self.hidden(coverage) else "no trace reached this"
            found |= {clause.name: why for clause in coverage.unreached if clause not in failing}
        return found

    @property
    def is_conclusive(self) -> bool:
        checked_nothing = not any(each.calls for each in self.contracts) and not self.passed
        return not (self.undecided or checked_nothing or self.unreached)

    def runner(
        self,
        contract: AnyContract,
        target: Target,
        *,
        fail_fast: bool = False,
        on_progress: Callable[[Runner], None] = lambda runner: None,
    ) -> Runner:
        """One that searches as this report asks."""
        whole = [] if self.is_listing else [WHOLE_CLAUSE]  # a run that lists is to narrow those
        own = {name: each.causes or whole for name, each in self.known.items() if name.startswith(f"{contract.name}.")}
        return Runner(
            contract,
            target,
            strict=self.strict,
            fail_fast=fail_fast,
            fail_on_caution=self.fail_on_caution,
            seed=self.seed or 0,
            on_progress=on_progress,
            known=Known(own, is_listing=self.is_listing),
        )

    def expect(self, contracts: Sequence[str]) -> None:
        """Each is not checked until it is concluded."""
        self.skipped |= dict.fromkeys(contracts, ENDED_EARLY)
        if idle := [name for name in self.known if name.partition(".")[0] not in contracts]:
            self.cautions.append(f"Listed as known, but of a contract that this run leaves out: {', '.join(idle)}.")

    def conclude(self, runner: Runner, coverage: Coverage, *, is_complete: bool) -> None:
        """Take in one contract's result. Only a run that was not cut short can call a known failure gone."""
        self.contracts.append(coverage)
        self.skipped.pop(coverage.contract, None)
        self.causes |= runner.known.causes
        distinct = runner.distinct_findings()
        for finding in sorted(runner.findings.values(), key=lambda each: each.obscurity):
            if finding in distinct or (finding.is_known and finding.clause.name in self.known):
                self.add(finding)
        for anomaly in (*runner.anomalies, *runner.cautions):
            self.add_anomaly(anomaly)
        # A kill or a race may well miss a fault that is still there.
        exempt = {clause.name for clause in (*runner.findings, *runner.contract.terms.scheduled)}
        exempt |= {each.clause.name for each in runner.anomalies}
        exempt |= {point.name for point in runner.contract.terms.points if not self.strict}
        exempt |= {clause.name for clause in runner.contract.terms.clauses if not runner.exercised[clause]}
        exempt |= set(filter(None, runner.masked))
        if runner.stops >= MOST_STOPS:
            self.undecided = f"checking {coverage.contract} ended early, as too many calls hung"
        if len(coverage.gone) > len(coverage.exercised):
            self.undecided = f"most clauses of {coverage.contract} went with the operations that are unsupported"
        listed = [name for name in self.known if name.startswith(f"{coverage.contract}.") and name not in exempt]
        self.stale += listed if is_complete and not runner.done else []

    def file(self, violation: Violation | HistoryViolation) -> None:
        if isinstance(violation, HistoryViolation) and violation.finding.is_caution:
            self.traced_cautions.append(violation)
            return
        is_known = violation.finding.is_known and violation.finding.clause.name in self.known
        (self.tolerated if is_known else self.violations).append(violation)

    def add(self, finding: Finding) -> None:
        text = dump_trace(Trace(finding.contract, finding.calls, finding.clause.name))
        causes = [each.finding for each in self.violations if isinstance(each, Violation) and not each.echo_of]
        echo_of = next((cause.clause for cause in causes if finding.echoes(cause)), None)
        self.file(Violation(finding, self.save(FAILURES, finding.clause.name, text, "json"), echo_of))

    def add_anomaly(self, anomaly: Anomaly) -> None:
        model, name = anomaly.model, anomaly.clause.name
        if anomaly.calls:
            text = dump_trace(Trace(model.contract.name, anomaly.calls, name))
            self.file(HistoryViolation(anomaly, self.save(FAILURES, name, text, "json")))
            return
        capabilities = model.capabilities.only("crossProcessSafe", "ownClock")
        text = dump_history(History(model.contract.name, anomaly.operations, capabilities, name, anomaly.is_midlife))
        self.file(HistoryViolation(anomaly, self.save(FAILURES, anomaly.clause.name, text, "jsonl")))

    def to_json(self) -> dict[str, Any]:
        """A program that looks only at `cautions` must not miss those that have a trace."""
        traced = [
            f"{each.finding.clause.name}: {each.finding.clause.promise} That is not kept; see {each.path}."
            for each in self.traced_cautions
        ]
        return super().to_json() | {"cautions": [*self.cautions, *traced]}

    def details(self) -> dict[str, Any]:
        return {
            "violations": [violation.to_json() for violation in self.violations],
            "known": [
                each.to_json() | {"reason": self.known[each.finding.clause.name].reason} for each in self.tolerated
            ],
            "stale": self.stale,
            "tracedCautions": [each.to_json() for each in self.traced_cautions],
            "target": self.target,
            "seed": self.seed,
            "contracts": {coverage.contract: coverage.to_json() for coverage in self.contracts},
        }
