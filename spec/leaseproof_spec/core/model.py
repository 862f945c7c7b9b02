"""A contract as it applies to one target. Every tool that judges or generates calls asks this what is permitted."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, TypeAlias

from leaseproof_spec.core import faults
from leaseproof_spec.core.calls import Call, Invocation, Outcome, Raised, Ref, Stopped, show_outcome
from leaseproof_spec.core.contract import (
    Capabilities,
    Context,
    Contract,
    Mismatch,
    Part,
    Premises,
    Successor,
    UnfitTraceError,
)
from leaseproof_spec.core.terms import Clause, Point, Reading, State, Step
from leaseproof_spec.core.values import PROMISE, TRUE, UNDEFINED, Record, defined, first_difference, show, strings_in

LONG_TRACE = 2_000
"""A path keeps no earlier state than its last beyond this many steps: those of a burst would fill gigabytes."""

_WITHOUT = {
    "promises": "it binds JavaScript alone",
    "scribbles": "the program does not declare that it scribbles",
    "asynchronous or threadSafe": "no method is asynchronous, and the target does not declare threadSafe",
}


class Model(Generic[State]):
    def __init__(self, contract: Contract[State], capabilities: Record) -> None:
        self.contract = contract
        self.capabilities = Capabilities({"scribbles": TRUE} | capabilities)
        self.unsupported = frozenset(strings_in(capabilities.get("unsupported")))
        """The operations that the target leaves out."""

    @staticmethod
    def fullest(contract: Contract[State], capabilities: Record | None = None) -> "Model[State]":
        """For calls that come with no target: every operation is offered."""
        needed = {each.needs: TRUE for each in contract.operations.values() if each.needs}
        return Model(contract, Record(needed | {"opaqueValues": TRUE} | (capabilities or {})))

    def has(self, capability: str) -> bool:
        return self.capabilities.has(capability)

    def offers(self, op: str) -> bool:
        operation = self.contract.operations.get(op)
        if operation is None or op in self.unsupported:
            return False
        return operation.needs is None or self.has(operation.needs)

    # The relation.

    def successors(self, reading: Reading, state: State, call: Call, seen: Outcome) -> list[Successor[State]]:
        """Every step that the spec allows, the plainest first."""
        contract, context = self.contract, Context(reading, self.capabilities, call, seen)
        operation = contract.operations[call.op]
        args = [defined(arg) if type(arg) is Record else None if arg is UNDEFINED else arg for arg in call.args]
        args += [None] * (len(operation.parameters) - len(args))
        states = [state]
        for silent in contract.silent:
            states += silent(state, context)
        found: list[Successor[State]] = []
        for each in states:
            steps: Any = (
                operation.step(each, *args, context=context) if operation.takes_context else operation.step(each, *args)
            )
            found += [steps] if type(steps) is Step else steps
        is_surprise = type(seen) is Raised and seen != found[0].outcome
        if is_surprise and any(reading[limit] == "refused" for limit in contract.limits(state, call)):
            found += [Step(each, seen, contract.terms.returns) for each in states]
        return found

    def view(self, call: Call, seen: Outcome) -> Outcome:
        """An outcome without the parts that the contract leaves free."""
        view = self.contract.operations[call.op].view
        return seen if view is None or isinstance(seen, Raised | Stopped) or seen == PROMISE else view(seen)

    def matching(self, reading: Reading, state: State, call: Call, seen: Outcome) -> list[Successor[State]]:
        steps = self.successors(reading, state, call, seen)
        if len(steps) == 1 and steps[0].outcome == seen:
            return steps
        viewed = self.view(call, seen)
        return [step for step in steps if step.outcome == viewed]

    def after(self, reading: Reading, state: State, invocation: Invocation) -> Iterable[State]:
        find = self.successors if invocation.is_unknown else self.matching
        return [step.state for step in find(reading, state, invocation.call, invocation.outcome)]

    def parts(self, history: Sequence[Invocation], *, is_midlife: bool = False) -> Iterable[Part[Any]]:
        contract = self.contract
        if is_midlife and (contract.variants or not contract.splitting):
            raise UnfitTraceError(
                f"an unknown start cannot be judged for {'a variant' if contract.variants else contract.name}"
            )
        if not contract.splitting:
            return [Part(history, self.after, contract.start)]
        return contract.splitting.parts(history, self.after, Premises(is_midlife, bool(contract.variants)))

    # What applies to this target.

    def _lacking(self) -> dict[Clause | Point, str]:
        needs = self.contract.terms.needs
        return {term: needed for term, needed in needs if not any(map(self.has, needed.split(" or ")))}

    def points(self) -> list[Point]:
        """The open points that it can show."""
        terms, lacking = self.contract.terms, self._lacking()
        return [
            point for point in terms.points if point not in lacking and not self.has(terms.closed_by.get(point, ""))
        ]

    def unchecked(self, reading: Reading) -> dict[Clause | str, str]:
        """The clauses and topics that a pass says nothing about, each with the reason."""
        reasons: dict[Clause | str, str] = {}
        for term, needed in self._lacking().items():
            if isinstance(term, Clause):
                named = needed if needed.count(" or ") < 2 else "any of them"
                reasons[term] = _WITHOUT.get(needed, f"the target does not declare {named}")
        return reasons | dict(self.contract.unchecked(self.capabilities, reading))

    def admit(self, calls: Sequence[Call]) -> None:
        """Refuse a trace on which a verdict would mean nothing."""
        self.admit_each(calls)
        if faults.is_scheduled(calls):
            if not self.contract.terms.sharing:
                raise UnfitTraceError(f"{self.contract.name} calls are made one at a time, with no faults")
            if lone := [call.op for call in calls if call.op in self.contract.unscheduled]:
                raise UnfitTraceError(f"{lone[0]} has no place in a trace with faults")
            if problem := faults.misfit(calls, self.has):
                raise UnfitTraceError(problem)
        self.contract.admit(self.capabilities, calls)

    def admit_each(self, calls: Sequence[Call]) -> None:
        own = faults.OWN_STEPS if faults.is_scheduled(calls) else ()
        for index, call in enumerate(calls):
            if call.op in own:
                continue
            if problem := self._misfit(index, call):
                raise UnfitTraceError(f"step {index + 1}: {problem}")

    def admits(self, calls: Sequence[Call]) -> bool:
        try:
            self.admit(calls)
        except UnfitTraceError:
            return False
        return True

    def _misfit(self, index: int, call: Call) -> str | None:
        operations = self.contract.operations
        if call.op not in operations:
            return f"{self.contract.name} has no operation {show(call.op)}; it has {', '.join(operations)}"
        operation = operations[call.op]
        if call.op in self.unsupported:
            return f"the target lists {call.op} as unsupported"
        if not self.offers(call.op):
            return f"{call.op} needs a target that exports {operation.needs}"
        if len(call.args) > len(operation.parameters):
            return f"{call.op} takes at most {len(operation.parameters)} arguments"
        for position, shape in enumerate(operation.parameters.values()):
            arg = call.args[position] if position < len(call.args) else UNDEFINED
            if isinstance(arg, Ref) and not 0 <= arg.index < index:
                return "a reference must name an earlier step"
            if not shape.fits(arg):
                return f"argument {position + 1} of {call.op} must be {shape.description}"
        return None

    # Explaining a mismatch.

    def symptom(self, mismatch: Mismatch[State]) -> Clause:
        terms, seen, expected = self.contract.terms, mismatch.seen[-1], mismatch.expected[0]
        if terms.synchronous and seen == PROMISE:
            return terms.synchronous
        failed = isinstance(seen, Stopped) or (isinstance(seen, Raised) and not isinstance(expected.outcome, Raised))
        return self.contract.blame.symptom(mismatch) or (terms.returns if failed else expected.clause)

    def culprit(self, mismatch: Mismatch[State], explained_without: Callable[[int], bool]) -> Clause:
        """In a minimal trace, an earlier call may have done the harm that the last one shows."""
        symptom = self.symptom(mismatch)
        if symptom in (self.contract.terms.returns, self.contract.terms.synchronous):
            return symptom
        return self.contract.blame.culprit(mismatch, symptom, explained_without)

    def expectation(self, mismatch: Mismatch[State]) -> str:
        """What the last call should have given, in a few words."""
        if told := self.contract.blame.expectation(mismatch, self.symptom(mismatch)):
            return told
        allowed = list(dict.fromkeys(step.outcome for step in mismatch.expected))
        wanted, seen = allowed[0], mismatch.viewed
        if len(allowed) == 1 and isinstance(wanted, Record | tuple) and isinstance(seen, Record | tuple):
            path, ours, theirs = first_difference(wanted, seen)
            if path:
                ours_text, theirs_text = ("absent" if v is UNDEFINED else show(v) for v in (ours, theirs))
                return f"{path} to be {ours_text}, not {theirs_text}"
        return " or ".join(show_outcome(outcome).replace("throws", "an error", 1) for outcome in allowed)


AnyContract: TypeAlias = Contract[Any]
AnyModel: TypeAlias = Model[Any]
"""For the engines, which pass a state along and never look inside it."""


def tell(contract: AnyContract, call: Call, outcome: Outcome) -> str:
    """An outcome, for a person."""
    return contract.blame.tell(call, outcome) or show_outcome(outcome)
