"""`leaseproof.state_machine`: a contract as a Hypothesis state machine, with a rule for each operation.

A rule's argument is a call or a few, drawn by looking at the spec's state and never at the backend. So the same choices
always give the same calls, which is what lets Hypothesis shrink a failure and play it again from its database.
"""

import atexit
import math
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

import hypothesis
from hypothesis import HealthCheck, Verbosity, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.control import current_build_context, currently_in_test_context
from hypothesis.errors import Flaky
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from leaseproof.drivers.interface import python_name
from leaseproof.reports.documents.failures import failure_section
from leaseproof.reports.render.terminal import plain_text
from leaseproof.reports.report import Report
from leaseproof.targets.contracts import choose_contracts
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof.targets.given import Backend, TargetArguments
from leaseproof.targets.resolve import DEFAULT_TIMEOUT
from leaseproof_fuzz.checks import advice_after, check_trace
from leaseproof_fuzz.failure import Failure
from leaseproof_fuzz.generation import Generator, Walk
from leaseproof_fuzz.minimiser import minimise_sequential
from leaseproof_fuzz.phases import Phase
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.search import Observation
from leaseproof_fuzz.target import Session, TargetError
from leaseproof_spec.core.calls import Call, Outcome, Stopped, resolve, show_call
from leaseproof_spec.core.contract import AnyContract
from leaseproof_spec.core.draw import Draw

T = TypeVar("T")
_BURSTS = (11, 301, 301, 1_001, 301, 101, 301, 11)
_EXAMPLES_A_BATCH = 12


class ViolationError(AssertionError):
    pass


class DrawnCalls(NamedTuple):
    """As Hypothesis prints it, a reference has the result that the spec predicts."""

    resolved: Sequence[Call]

    def __repr__(self) -> str:
        shown = [show_call(call) for call in self.resolved[:4]]
        return "; ".join(shown) + (f"; ... {len(self.resolved) - 4:,} more" if self.resolved[4:] else "")

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(f"[{self!r}]")


@cache
def _below(n: int) -> st.SearchStrategy[int]:
    """A large number is drawn two digits at a time.

    Hypothesis likes to try the constants of 100 and more that it finds in the loaded modules. Those differ from one
    process to the next, and a seed must give the same calls in every worker.
    """
    if n <= 100:
        return st.integers(0, n - 1)
    return st.builds(lambda high, low: (100 * high + low) % n, _below(math.ceil(n / 100)), _below(100))


@st.composite
def _calls(draw: st.DrawFn, extend: Callable[["ContractMachine", Draw], None]) -> DrawnCalls:
    machine: ContractMachine = draw(st.runner())
    walk, start = machine.walk, len(machine.walk.calls)
    extend(machine, Draw(lambda n: draw(_below(n)) if n > 1 else 0))
    return DrawnCalls([resolve(call, walk.predicted) for call in walk.calls[start:]])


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
        self._checked = 0
        """How long the trace was when it was last checked."""
        self._stack = ExitStack()
        self._session: Session | None = self._stack.enter_context(runner.target.open(runner.contract.name))

    @property
    def backend(self) -> Any:
        """The live instance of a Python factory."""
        return self._embedded().backend.instance

    def wait_for(self, awaitable: Awaitable[T]) -> T:
        """Await something on the backend's own event loop."""
        result: T = self._embedded().backend.exports.wait_for(awaitable)
        return result

    def _embedded(self) -> EmbeddedTarget:
        if not isinstance(target := self.runner().target, EmbeddedTarget):
            raise AttributeError("this backend runs in a process of its own; pass a Python factory to reach it")
        return target

    @initialize(calls=_calls(_begin))
    def begin(self, calls: DrawnCalls) -> None:
        for name, move in self.generator.moves.items():
            if self.generator.offers(name):
                self._moves.setdefault(move.op, []).extend([name] * max(move.weight, 1))
        self._catch_up()

    @precondition(lambda self: len(self.walk.calls) < 8)
    @rule(calls=_calls(_burst))
    def burst(self, calls: DrawnCalls) -> None:
        self._catch_up()

    def teardown(self) -> None:
        """Look at all that was touched, so that harm done by the last rule shows too."""
        with self._stack:
            if not sys.exc_info()[1]:
                self.runner().generators.observe(self.walk)
                self._catch_up(is_last=True)

    def _catch_up(self, *, is_last: bool = False) -> None:
        """Make the calls that have been drawn since the last time."""
        # The session is put back only once the calls are through: after a Ctrl-C or an error, it is out of step.
        session, self._session = self._session, None
        if not session:
            return
        self._seen += session.run(self.walk.calls[len(self._seen) :])
        if self._seen and isinstance(self._seen[-1], Stopped):
            is_last = True
        else:
            self._session = session
        # A backend with readings of its own differs from the prediction all the time, and each check goes through
        # the whole trace. So after the first, a check waits until the trace has doubled, or has ended.
        if self._seen != self.walk.predicted and (is_last or len(self._seen) >= 2 * self._checked):
            self._checked = len(self._seen)
            if failure := check_trace(self.runner().oracle, self.walk.calls, self._seen):
                violation = self._minimised(failure)
                raise ViolationError(plain_text([failure_section(violation, Report())]).rstrip())

    def _minimised(self, failure: Failure) -> Failure:
        """A rule may make several calls, so the example that Hypothesis reports is shrunk further, call by call."""
        if not (currently_in_test_context() and current_build_context().is_final and self._session):
            return failure
        runner, calls = self.runner(), self.walk.calls
        self._stack.close()
        # It may not fail without a rule of the user's own, which the trace does not have.
        if breach := runner.oracle.breach(calls, runner.run(calls)):
            failure, _ = minimise_sequential(
                runner.generators, runner.target, runner.oracle, calls, breach, hang_timeout=1
            )
        self._stack.enter_context(runner.target.open(runner.contract.name))  # for the user's teardown
        return failure


def _rule_for(op: str) -> Callable[..., None]:
    def extend(machine: ContractMachine, draw: Draw) -> None:
        machine.generator.draw = draw
        machine.generator.play(draw.pick(machine._moves[op]))

    def perform(self: ContractMachine, calls: DrawnCalls) -> None:
        self._catch_up()

    perform.__name__ = python_name(op)
    return precondition(lambda self: op in self._moves)(rule(calls=_calls(extend))(perform))


def _machine(contract: AnyContract, runner: Callable[[], Runner]) -> type[ContractMachine]:
    rules = {python_name(op): _rule_for(op) for op in contract.operations}
    return type(f"{contract.name.title()}Machine", (ContractMachine,), {"runner": staticmethod(runner), **rules})


def state_machine(
    contract: str | AnyContract,
    backend: Backend,
    /,
    *,
    strict: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    **exports: Any,
) -> type[ContractMachine]:
    """A `RuleBasedStateMachine` to run or to subclass. It takes the same backends and exports as `suite`."""
    given = TargetArguments(contract, backend, exports, timeout)

    @cache
    def runner() -> Runner:
        target = given.open()
        atexit.register(target.close)
        return Runner(choose_contracts(target, [given.contract.name])[0], target, strict=strict)

    return _machine(given.contract, runner)


# The same machine as a phase.


class _StopExamples(BaseException):
    """Hypothesis has no other way to end a run early."""


_ENDINGS = (_StopExamples, ViolationError, KeyboardInterrupt, TargetError)


def _observe_examples(runner: Runner, seed: int | None, count: int, deadline: float) -> list[Observation]:
    """Run the state machine until it fails. The runner minimises that example, far more quickly than Hypothesis."""
    observations: list[Observation] = []
    endings: list[BaseException] = []

    @contextmanager
    def noting_the_end() -> Iterator[None]:
        try:
            yield
        except _ENDINGS as error:
            endings.append(error)
            raise

    class Recorded(_machine(runner.contract, lambda: runner)):  # type: ignore[misc]
        def __init__(self) -> None:
            with noting_the_end():
                self.may_go_on()
                super().__init__()

        @invariant()
        def may_go_on(self) -> None:
            if endings or time.monotonic() >= deadline:
                raise _StopExamples

        def teardown(self) -> None:
            if isinstance(error := sys.exc_info()[1], _ENDINGS):
                endings.append(error)
            try:
                with noting_the_end():
                    super().teardown()
            finally:
                if self._seen:
                    observations.append((self.walk, self._seen))

    chosen = settings(
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        verbosity=Verbosity.quiet,
        suppress_health_check=list(HealthCheck),
    )
    try:
        run_state_machine_as_test(Recorded if seed is None else hypothesis.seed(seed)(Recorded), settings=chosen)
    except (*_ENDINGS, Flaky, BaseExceptionGroup) as error:
        # To Hypothesis, an example that was cut short went otherwise than before, and it reports that instead.
        causes = [*endings, error, error.__context__]
        if cause := next((each for each in causes if isinstance(each, KeyboardInterrupt | TargetError)), None):
            for walk, seen in observations:
                if failure := check_trace(runner.oracle, walk.calls, seen):
                    runner.keep(failure.unconfirmed(advice_after(cause)))
            raise cause from None
        if not endings:
            raise
    return observations


def examples(seed: int | None) -> Phase:
    """For the pytest suite: as many as Hypothesis's own settings ask for."""

    def play(runner: Runner, seconds: float | None) -> None:
        for walk, seen in _observe_examples(runner, seed, settings().max_examples, math.inf):
            runner.judge(walk, seen)

    return Phase("hypothesis", "the state machine", play)


def run_examples(runner: Runner, number: int, deadline: float) -> list[Observation]:
    """For `check`: one numbered batch."""
    with _temporary_home():
        return _observe_examples(runner, runner.options.seed * 1_000_003 + number, _EXAMPLES_A_BATCH, deadline)


@cache
def warm_up() -> None:
    """In each process, Hypothesis once reads the loaded modules for constants. In a checkout that takes a second."""

    @hypothesis.seed(0)
    @settings(max_examples=50, database=None, deadline=None, suppress_health_check=list(HealthCheck))
    @hypothesis.given(st.integers())
    def draw(number: int) -> None:
        pass

    with _temporary_home():
        draw()


@contextmanager
def _temporary_home() -> Iterator[None]:
    """Or Hypothesis leaves a folder in the user's project."""
    with tempfile.TemporaryDirectory(prefix="leaseproof-") as caches:
        set_hypothesis_home_dir(caches)
        try:
            yield
        finally:
            set_hypothesis_home_dir(None)
