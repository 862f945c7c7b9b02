"""A machine with its commands, which come from the contract's table of operations."""

from __future__ import annotations

import inspect
import random
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, Protocol

from leaseproof_engines.explore.table_actions import event_of, first_part
from leaseproof_engines.prove import drawing
from leaseproof_engines.prove.drawing import UnprovableError
from leaseproof_spec.core.calls import WAIT
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.faults import REOPEN
from leaseproof_spec.core.induction import Machine, Sort, Transition, Unknowns
from leaseproof_spec.core.language import Event
from leaseproof_spec.core.replacing import with_added_fields, with_arguments
from leaseproof_spec.core.table import NO_STATE, Command, Operation
from leaseproof_spec.core.terms import UndefinedUseError, reference_reading
from leaseproof_spec.core.values import strings_in

_GUESSES = 20


class Goal(Protocol):
    """An obligation of ours, or a user's property."""

    def is_met(self, transition: Transition) -> bool: ...


class Skeleton(NamedTuple):
    """The finite part of a state and a command. CrossHair is slow at choosing, so it gets one of these at a time."""

    unknowns: int
    choices: tuple[int, ...]


class Trial(NamedTuple):
    """One arbitrary step to take."""

    state: Any
    command: Any
    which: int
    """Which of the steps to take, if the command permits several."""
    added: tuple[tuple[str, bool, Any], ...]
    """Each argument that a variant has added: its name, whether the caller gives it, and its value."""


class _AddedArguments(dict[str, Any]):
    """Whether an argument is given is asked only when a step looks, which keeps the paths few."""

    def get(self, key: str, default: Any = None) -> Any:
        is_given, value = super().get(key, (False, None))
        return value if is_given else default


@cache
def machines_of(contract: AnyContract) -> Sequence[Machine]:
    """A contract that has none, and no design of its own either, gets one that draws states from their annotations."""
    if contract.machines or contract.design:
        return contract.machines
    operations, start = list(contract.operations.values()), first_part(contract)
    values = tuple(shape.values for each in operations for shape in each.arguments.values())
    functions = [inspect.unwrap(each.step) for each in operations if each.is_checked]
    constants = tuple(text for each in functions for text in each.__code__.co_consts if text != each.__doc__)
    words = list(dict.fromkeys(strings_in((start, values, tuple(filter(_is_text, constants)))))) or ["A"]
    scope = f"any numbers, the strings {', '.join(map(repr, words))}, and tuples of up to {drawing.MOST_ITEMS}"
    reading = reference_reading(contract.terms.points)
    kind = _declared_type(start)
    return [Machine("state", reading, scope, start, lambda draw: drawing.of_type(draw, kind, words))]


def _is_text(constant: object) -> bool:
    return isinstance(constant, str)


def _declared_type(state: object) -> type:
    """A record that a variant has extended has its annotations on the original."""
    return type(state).__bases__[-1] if hasattr(state, "added_fields") else type(state)


class System:
    """Its methods must run with the contract's changes in force."""

    def __init__(self, contract: AnyContract, machine: Machine) -> None:
        self.contract = contract
        self.machine = machine
        self.start = with_added_fields(machine.start, contract.changes.records)
        self._added = {name: shape for each in contract.operations.values() for name, shape in each.added.items()}
        self._operations = self._entries()

    def _entries(self) -> dict[str, Operation]:
        contract, machine = self.contract, self.machine
        table = contract.operations | contract.inner_steps | contract.silent_steps
        table = {name: each for name, each in table.items() if each.key is not NO_STATE}
        if not contract.machines:
            for name, each in table.items():
                if each.key is not contract.key and name not in (REOPEN, WAIT):
                    raise UnprovableError(f"{name} is about several keys, and a proof follows one")
        if machine.small_steps:
            table = {name: each for name, each in table.items() if each.is_added}
        if table and not machine.states:
            raise UnprovableError(f"it cannot take the added operation {min(table)}")
        left_out = (*machine.leaves_out, REOPEN)
        return {name: each for name, each in table.items() if each.key is contract.key and name not in left_out}

    def arbitrary(self, draw: Unknowns) -> Trial:
        small_steps, states = self.machine.small_steps, self.machine.states
        operation = draw.one_of(*self._operations.values(), *([None] if small_steps else []))
        if operation and states:
            command: Any = self._command(draw, operation)
            state = states(draw)
        else:
            assert small_steps
            state, command = small_steps.arbitrary(draw)
        added = [(name, draw.flag(), drawing.of_declaration(draw, name, shape)) for name, shape in self._added.items()]
        return Trial(drawing.with_arbitrary_added_fields(draw, state), command, draw.number(), tuple(added))

    def _command(self, draw: Unknowns, operation: Operation) -> Command:
        def drawn(name: str, declared: Any) -> Any:
            own = None if operation.is_added else self.machine.values.get(name)
            return own(draw) if own else drawing.of_declaration(draw, name, declared)

        args = tuple([drawn(name, shape) for name, shape in operation.arguments.items()])
        return Command(operation.name, args, {name: drawn(name, each) for name, each in operation.free.items()})

    def meets_invariants(self, state: Any) -> bool:
        return all(each.function(state) for each in self.machine.obligations if each.is_invariant)

    def is_legal(self, trial: Trial) -> bool:
        if isinstance(trial.command, Command):
            operation = self._operations[trial.command.op]
            for (name, shape), value in zip(operation.arguments.items(), trial.command.args, strict=True):
                if (operation.is_added or name not in self.machine.values) and not drawing.fits(shape, value):
                    return False
        return self.machine.allows(trial.state, trial.command) and self.meets_invariants(trial.state)

    def take(self, trial: Trial) -> Transition | None:
        """None if the contract does not define the command in that state."""
        added = _AddedArguments({name: (is_given, value) for name, is_given, value in trial.added})
        try:
            steps = with_arguments(added, self._steps, trial.state, trial.command)
        except UndefinedUseError:
            return None
        for number, (after, outcome, *_) in enumerate(steps):
            if number == len(steps) - 1 or trial.which <= number:
                return Transition(trial.state, trial.command, outcome, after)
        return None

    def _steps(self, state: Any, command: Any) -> Sequence[Sequence[Any]]:
        if isinstance(command, Command):
            return self._operations[command.op].steps(self.machine.reading, state, command.args, command.free)
        assert self.machine.small_steps
        return [self.machine.small_steps.step(self.machine.reading, state, command)]

    def is_users(self, command: Any) -> bool:
        return isinstance(command, Command) and self._operations[command.op].is_checked

    def event(self, transition: Transition) -> Event:
        """A step as the design's properties see it."""
        command = transition.command
        if self.machine.event and not self.is_users(command):
            return self.machine.event(transition)
        actor = "backend" if command.op in self.contract.silent_steps else "client"
        return event_of(actor, self._operations[command.op], command.args, transition.outcome)

    def skeletons(self) -> list[Skeleton]:
        """All of them, smallest first."""
        found: list[Skeleton] = []
        waiting: list[tuple[int, ...]] = [()]
        for choices in waiting:
            draw = Unknowns(choices, lambda sort: sort[0] if isinstance(sort, tuple) else sort())
            self.arbitrary(draw)
            if len(draw.widths) == len(choices):
                found.append(Skeleton(draw.count, choices))
            else:
                waiting += [(*choices, option) for option in range(draw.widths[len(choices)])]
        return sorted(found)

    def suspects_first(self, goals: Sequence[Goal]) -> list[Skeleton]:
        """All skeletons, beginning with those on which a few plain guesses fail. That only saves time."""
        chance = random.Random(0)

        def guess(sort: Sort) -> Any:
            return chance.choice(sort) if isinstance(sort, tuple) else sort(chance.randrange(2 if sort is bool else 5))

        def seems_sound(skeleton: Skeleton) -> bool:
            trials = (self.arbitrary(Unknowns(skeleton.choices, guess)) for _ in range(_GUESSES))
            transitions = filter(None, (self.take(trial) for trial in trials if self.is_legal(trial)))
            return all(goal.is_met(transition) for transition in transitions for goal in goals)

        return sorted(self.skeletons(), key=seems_sound)
