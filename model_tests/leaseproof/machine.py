"""`leaseproof.state_machine`: a contract as a Hypothesis state machine, with a rule for each operation.

A rule's argument is a call or a few, drawn by looking at the spec's state and never at the backend. So the same choices
always give the same calls, which is what lets Hypothesis shrink a failure and play it again from its database.
"""

import atexit
import math
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

import hypothesis
from hypothesis import HealthCheck, Verbosity, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.control import current_build_context, currently_in_test_context
from hypothesis.errors import Flaky
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from leaseproof.commands.check import choose_contracts
from leaseproof.drivers.base import python_name
from leaseproof.reports.report import Report
from leaseproof.reports.text import violation_lines
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof.targets.given import Backend, Given
from leaseproof.targets.resolve import DEFAULT_TIMEOUT
from leaseproof_engines.oracle.readings import Explanations, permitted
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.findings import Minimiser, describe
from leaseproof_fuzz.generation import Generator, Walk
from leaseproof_fuzz.phases import Phase
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import Session
from leaseproof_spec.authoring import Contract
from leaseproof_spec.core.calls import Call, Outcome, Stopped, resolve, show_call
from leaseproof_spec.core.draw import Draw
from leaseproof_spec.core.model import AnyContract

T = TypeVar("T")
_BURSTS = (11, 301, 301, 1_001, 301, 101, 301, 11)
_EXAMPLES_A_BATCH = 12


class ViolationError(AssertionError):
    pass


class Calls(NamedTuple):
    """As Hypothesis prints it, a reference has the result that the spec predicts."""

    resolved: Sequence[Call]

    def __repr__(self) -> str:
        shown = [show_call(call) for call in self.resolved[:4]]
        return "; ".join(shown) + (f"; ... {len(self.resolved) - 4:,} more" if self.resolved[4:] else "")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"[{self!r}]")


@cache
def _below(n: int) -> st.SearchStrategy[int]:
    return st.integers(0, n - 1)


@st.composite
def _calls(draw: st.DrawFn, extend: Callable[["ContractMachine", Draw], None]) -> Calls:
    machine: ContractMachine = draw(st.runner())
    walk, start = machine.walk, len(machine.walk.calls)
    extend(machine, Draw(lambda n: draw(_below(n)) if n > 1 else 0))
    return Calls([resolve(call, walk.predicted) for call in walk.calls[start:]])


def _begin(machine: "ContractMachine", draw: Draw) -> None:
    machine.generator = machine.runner().generators.random(machine.walk, draw)


def _burst(machine: "ContractMachine", draw: Draw) -> None:
    machine.generator.draw = draw
    machine.generator.burst(draw.pick(_BURSTS))


class ContractMachine(RuleBasedStateMachine):
    generator: Generator[Any]

    @staticmethod
    def runner() -> Runner:
        raise NotImplementedError

    def __init__(self) -> None:
        super().__init__()
        runner = self.runner()
        self.walk = Walk(runner.model, runner.oracle.reading)
        self._moves: dict[str, list[str]] = {}
        self._seen: list[Outcome] = []
        self._explanations = Explanations(runner.model, [permitted(runner.model, strict=runner.oracle.strict)])
        self._explained = 0
        self._stack = ExitStack()
        self._session: Session | None = self._stack.enter_context(runner.target.open(runner.contract.name))

    @property
    def backend(self) -> Any:
        """The live instance of a Python factory."""
        return self._embedded().backend.instance

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        """Await something on the backend's own event loop."""
        result: T = self._embedded().backend.exports.settle(awaitable)
        return result

    def _embedded(self) -> EmbeddedTarget:
        if not isinstance(target := self.runner().target, EmbeddedTarget):
            raise AttributeError("this backend runs in a process of its own; pass a Python factory to reach it")
        return target

    @initialize(calls=_calls(_begin))
    def begin(self, calls: Calls) -> None:
        for name, move in self.generator.moves.items():
            if self.generator.offers(name):
                self._moves.setdefault(move.op, []).extend([name] * max(move.weight, 1))
        self._catch_up()

    @precondition(lambda self: len(self.walk.calls) < 8)
    @rule(calls=_calls(_burst))
    def burst(self, calls: Calls) -> None:
        self._catch_up()

    def teardown(self) -> None:
        """Look at all that was touched, so that harm done by the last rule shows too."""
        with self._stack:
            if not sys.exc_info()[1]:
                self.runner().generators.observe(self.walk)
                self._catch_up()

    def _catch_up(self) -> None:
        # Put back only once the calls are through: after a Ctrl-C or an error, the session is out of step.
        session, self._session = self._session, None
        if session:
            self._seen += session.run(self.walk.calls[len(self._seen) :])
            self._session = None if self._seen and isinstance(self._seen[-1], Stopped) else session
            self._judge()

    def _judge(self) -> None:
        calls, seen = self.walk.calls, self._seen
        if not self._explained and seen == self.walk.predicted:
            return
        for call, outcome in zip(calls[self._explained :], seen[self._explained :], strict=False):
            if not self._explanations.extend(resolve(call, seen), outcome):
                violation = self._finding()
                raise ViolationError("\n".join(text.plain for text in violation_lines(violation, Report())).rstrip())
        self._explained = len(seen)

    def _finding(self) -> Failure:
        """A rule may make several calls, so the example that Hypothesis reports is shrunk further, call by call."""
        runner, calls = self.runner(), self.walk.calls
        breach = runner.oracle.breach(calls, self._seen)
        assert breach
        if currently_in_test_context() and current_build_context().is_final and self._session:
            self._stack.close()
            again = runner.oracle.breach(calls, runner.run(calls))  # it may need a rule of the user's own
            shrunk = again and Minimiser(runner.generators, runner.target, runner.oracle, calls, again).run(1)
            self._stack.enter_context(runner.target.open(runner.contract.name))  # for their teardown
            if shrunk:
                return shrunk
        return describe(runner.oracle, calls, breach, minimal=False)


def _rule_for(op: str) -> Callable[..., None]:
    def extend(machine: ContractMachine, draw: Draw) -> None:
        machine.generator.draw = draw
        machine.generator.play(draw.pick(machine._moves[op]))

    def perform(self: ContractMachine, calls: Calls) -> None:
        self._catch_up()

    perform.__name__ = python_name(op)
    return precondition(lambda self: op in self._moves)(rule(calls=_calls(extend))(perform))


def _machine(contract: AnyContract, runner: Callable[[], Runner]) -> type[ContractMachine]:
    rules = {python_name(op): _rule_for(op) for op in contract.operations}
    return type(f"{contract.name.title()}Machine", (ContractMachine,), {"runner": staticmethod(runner), **rules})


def state_machine(
    contract: str | Contract,
    backend: Backend,
    /,
    *,
    strict: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    **exports: Any,
) -> type[ContractMachine]:
    """A `RuleBasedStateMachine` to run or to subclass. It takes the same backends and exports as `suite`."""
    given = Given(contract, backend, exports, timeout)

    @cache
    def runner() -> Runner:
        target = given.open()
        atexit.register(target.close)
        return Runner(choose_contracts(target, [given.contract.name])[0], target, strict=strict)

    return _machine(given.contract, runner)


# The same machine as a phase.


class _Over(BaseException):
    """Hypothesis would go on making examples that there is no time to play."""


def _run_examples(runner: Runner, seed: int | None, count: int, deadline: float) -> None:
    """Here a failure goes to the runner, which goes on to other clauses, and which minimises far more quickly."""

    def is_over() -> bool:
        return runner.done or time.monotonic() >= deadline

    class Machine(_machine(runner.contract, lambda: runner)):  # type: ignore[misc]
        def __init__(self) -> None:
            if is_over():
                raise _Over
            super().__init__()

        def _judge(self) -> None:
            pass

        def _catch_up(self) -> None:
            if not is_over():
                super()._catch_up()

        def teardown(self) -> None:
            super().teardown()
            if self._seen and not sys.exc_info()[1]:
                runner.assess(self.walk, self._seen)

    chosen = settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    with suppress(_Over):
        _run_to_its_end(Machine if seed is None else hypothesis.seed(seed)(Machine), chosen)


def _run_to_its_end(machine: type[RuleBasedStateMachine], chosen: settings) -> None:
    try:
        run_state_machine_as_test(machine, settings=chosen)
    except Flaky as error:
        # To Hypothesis, an example that Ctrl-C or a lost target cut short is one that went otherwise than before.
        raise (error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__context__ or error) from None


def examples(seed: int | None) -> Phase:
    """As many as Hypothesis's own settings ask for."""
    return Phase(
        "hypothesis",
        "the state machine",
        lambda runner, _: _run_examples(runner, seed, settings().max_examples, math.inf),
    )


def play_batch(runner: Runner, number: int, deadline: float) -> None:
    # In a checkout, Hypothesis would spend a second reading our source for constants, and a move has no use for any.
    if providers := sys.modules.get("hypothesis.internal.conjecture.providers"):
        vars(providers)["is_local_module_file"] = lambda path: False
    with tempfile.TemporaryDirectory(prefix="leaseproof-") as caches:
        set_hypothesis_home_dir(caches)  # or it leaves a folder in the user's project
        try:
            _run_examples(runner, runner.seed * 1_000_003 + number, _EXAMPLES_A_BATCH, deadline)
        finally:
            set_hypothesis_home_dir(None)
