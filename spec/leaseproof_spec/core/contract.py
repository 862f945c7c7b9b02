"""A contract is one value: its terms, its start, and a table of operations that says what each call may do."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from leaseproof_spec.core.calls import Call, Invocation, Outcome
from leaseproof_spec.core.faults import RESTART
from leaseproof_spec.core.shapes import Shape
from leaseproof_spec.core.signatures import signature_of
from leaseproof_spec.core.terms import Clause, Point, Reading, State, Step, Terms
from leaseproof_spec.core.values import TRUE, Record, Value

if TYPE_CHECKING:
    from leaseproof_spec.review.induction import Machine
    from leaseproof_spec.review.variants import Variants

Successor: TypeAlias = Step[State, Outcome]
StepFunction = TypeVar("StepFunction", bound=Callable[..., object])
Reach: TypeAlias = Literal["method", "function", "constant", "script"]
"""How a driver gets at an operation: on the instance, as an export to call or to read, or by code of its own."""


class UnfitTraceError(ValueError):
    """The trace asks for something that the contract does not define, or that this target does not offer."""


class UndefinedUseError(Exception):
    """Raised by a step: in this state, under this reading, the contract says nothing about the call or what follows."""


class Capabilities(Record):
    """What a target declares, such as `durable`, and which optional exports it has."""

    __slots__ = ()

    def has(self, name: str) -> bool:
        return self.get(name) is TRUE


class Context(NamedTuple):
    """A step gets this if it has a parameter called `context`."""

    reading: Reading
    capabilities: Capabilities
    call: Call
    seen: Outcome
    """Where a target chooses freely among endless options, such as a rising seq, this says which one to try."""


def nothing(result: Value) -> None:
    """The view of a call whose result means nothing."""


@dataclass(frozen=True)
class Operation:
    name: str
    step: Callable[..., object]
    """From the state and the arguments to a `Successor`, or to all that are permitted, the plainest first."""
    parameters: Mapping[str, Shape]
    reach: Reach = "method"
    needs: str | None = None
    """The capability that a target must have."""
    view: Callable[[Value], Value] | None = None
    """A result without the parts that the contract leaves free."""
    added: Mapping[str, Shape] = field(default_factory=dict)
    """The last parameters, if a variant has added them. Each may be left out."""

    @cached_property
    def takes_context(self) -> bool:
        return "context" in signature_of(self.step, follow_wrapped=False).parameters


def camel_case(name: str) -> str:
    return re.sub("[_-](.)", lambda letter: letter[1].upper(), name)


class Operations(dict[str, Operation]):
    def add(
        self,
        name: str = "",
        /,
        *,
        reach: Reach = "method",
        needs: str | None = None,
        view: Callable[[Value], Value] | None = None,
        **parameters: Shape,
    ) -> Callable[[StepFunction], StepFunction]:
        """Decorates a step. By default the operation has the step's name, in camelCase."""

        def add(step: StepFunction) -> StepFunction:
            declared = name or camel_case(step.__name__)
            self[declared] = Operation(declared, step, parameters, reach, needs, view)
            return step

        return add

    def constant(self, name: str, value: Value, clause: Clause) -> None:
        self.add(name, reach="constant", needs=name)(lambda state: Step(state, value, clause))


class Mismatch(NamedTuple, Generic[State]):
    """A trace up to the first call whose outcome the spec does not allow."""

    calls: Sequence[Call]
    """With references resolved."""
    seen: Sequence[Outcome]
    reading: Reading
    path: Sequence[Successor[State]]
    """The spec's steps for every call but the last."""
    expected: Sequence[Successor[State]]
    """What the spec allows for the last."""
    viewed: Outcome
    """The last outcome, without the parts that are free."""


class Blame(NamedTuple, Generic[State]):
    """Explains a verdict, and has no part in it. Where a function gives None, the plain explanation stands."""

    symptom: Callable[[Mismatch[State]], Clause | None] = lambda mismatch: None
    """The clause that the last call breaks, on the face of it."""
    culprit: Callable[[Mismatch[State], Clause, Callable[[int], bool]], Clause] = lambda mismatch, symptom, _: symptom
    """The clause at fault in a minimal trace. The last argument says whether all would be well without some call."""
    expectation: Callable[[Mismatch[State], Clause], str | None] = lambda mismatch, symptom: None
    tell: Callable[[Call, Outcome], str | None] = lambda call, outcome: None
    bookkeeping: tuple[str, ...] = ()
    """Fields of the state that serve the judging, and would mean nothing to a reader."""


After: TypeAlias = Callable[[Reading, State, Invocation], Iterable[State]]
"""The states that a call of a history can leave."""


class Part(NamedTuple, Generic[State]):
    """Calls of a history that can be judged without the others."""

    invocations: Sequence[Invocation]
    after: After[State]
    start: State
    any_starts: tuple[State, ...] = ()
    """Each stands for every state that earlier calls could have left. The first is the quickest, and notices least."""


class Premises(NamedTuple):
    is_midlife: bool
    """The store was not empty when the history began."""
    is_changed: bool
    """A variant is in force, so nothing can be assumed of what a step does."""


class Splitting(NamedTuple, Generic[State]):
    """How a history, sorted by start, falls into parts."""

    parts: Callable[[Sequence[Invocation], After[State], Premises], Iterable[Part[Any]]]
    unchecked: Callable[[Sequence[Invocation], bool], Mapping[str, tuple[int, str]]]
    """The outcomes that this leaves unjudged: of each kind, how many and why. The flag is `is_midlife`."""


class Exports(NamedTuple):
    """What a module exports, beside the operations that are functions or constants."""

    factory: str | None = None
    flags: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    factory_takes: tuple[str, ...] = ("dir",)
    fallback: str | None = None
    """A class that is checked if there is no factory."""
    destroy: str | None = None
    """Removes what an instance stored outside its folder."""
    store_flags: tuple[str, ...] = ()
    """Those that are read from the instance, and not from the module."""
    folders: tuple[str, ...] = ()
    """Those that the driver makes in the case's folder. They are not the backend's to flush."""
    has_callbacks: bool = False
    """A trace's arguments then script the driver, and are not what the backend gets."""


class Commits(NamedTuple):
    """For a contract whose calls may be committed in several parts, but never two at once."""

    clause: Clause
    parts: Callable[[Call, Sequence[Invocation]], int]
    """How many parts of an interrupted call the later calls show."""


class Focus(NamedTuple):
    """The part of the state that an operation in plain Python sees, such as one box."""

    variable: str | None = None
    """Its name in the design and in the proofs."""
    parameters: Mapping[str, Shape] = {}
    """The first arguments of a call, which choose the part."""
    get: Callable[..., object] = lambda state: state
    put: Callable[..., object] = lambda state, part: part

    def subject(self, call: Call) -> tuple[Any, ...]:
        return call.args[: len(self.parameters)]

    """Both take the state, then `put` takes the part, and then both take those arguments."""


@dataclass(frozen=True, eq=False)
class Contract(Generic[State]):
    terms: Terms
    start: State
    operations: Operations = field(default_factory=Operations)
    exports: Exports = field(default_factory=Exports)
    silent: Sequence[Callable[[State, Context], Iterable[State]]] = ()
    """Each gives the states that a backend may move to unasked, just before a call."""
    limits: Callable[[State, Call], Iterable[Point]] = lambda state, call: ()
    """The classes of exotic value in a call. A backend that has such a limit may refuse it, and change nothing."""
    admit: Callable[[Capabilities, Sequence[Call]], None] = lambda capabilities, calls: None
    """Raises `UnfitTraceError` for a trace that is undefined as a whole, though each of its calls fits."""
    unchecked: Callable[[Capabilities, Reading], Mapping[Clause | str, str]] = lambda capabilities, reading: {}
    """The clauses and topics that a pass says nothing about, with the reason. A clause's `needs` go without saying."""
    real_times: Callable[[Sequence[Call]], set[int]] = lambda calls: set()
    """The durations that run on a real clock. Were they shrunk, a failure would depend on the machine's speed."""
    splitting: Splitting[State] | None = None
    unscheduled: tuple[str, ...] = ()
    """The operations that make sense only in one healthy process."""
    lock_free: Mapping[str, Clause] = field(default_factory=dict)
    """The operations that must be answered while another process stands still."""
    best_effort: tuple[str, ...] = ()
    """The operations that may return normally and do nothing, where a fault would excuse an error."""
    commits: Commits | None = None
    focus: Focus = field(default_factory=Focus)
    blame: Blame[State] = field(default_factory=lambda: Blame[State]())
    design: ModuleType | None = None
    """The actions and properties for `explore`."""
    machines: Sequence[Machine] = ()
    """The obligations for `prove`."""
    variants: Variants | None = None
    file: str | None = None
    """Where it came from, if it is not installed."""

    @property
    def name(self) -> str:
        return self.terms.contract

    @property
    def exported(self) -> list[str]:
        """Every name that is looked for in a module."""
        exports, operations = self.exports, self.operations.values()
        functions = [each.name for each in operations if each.reach == "function"]
        names = [exports.factory, exports.destroy, *functions, *(each.needs for each in operations)]
        names += [RESTART if self.terms.sharing else None, "unsupported"]
        return list(dict.fromkeys([*filter(None, names), *exports.flags, *exports.others]))

    def __reduce__(self) -> tuple[object, ...]:
        """Functions that a variant has rewired cannot be pickled, so another process makes its own."""
        from leaseproof_spec.registry import restored

        return restored, (self.name, self.file, self.variants and self.variants.anywhere)
