"""`leaseproof.suite`: a contract's phases as ordinary pytest items."""

import secrets
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import pytest

from leaseproof.commands.check import choose_contracts
from leaseproof.machine import examples
from leaseproof.reports.lines import block, line
from leaseproof.reports.report import FAILURES, Report
from leaseproof.reports.text import origin_sentences, violation_lines
from leaseproof.targets.given import Backend, Given
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import DEFAULT_TIMEOUT
from leaseproof_fuzz import corpus, phases
from leaseproof_fuzz.faults.phases import Faults
from leaseproof_fuzz.generation import generators_for
from leaseproof_fuzz.phases import Phase, run_phases
from leaseproof_fuzz.runner import Runner
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.authoring import Contract
from leaseproof_spec.core.files import CautionWarning, caution

_FAULTS = {
    "durable": ("io", "power", "kills"),
    "crossProcessSafe": ("turns", "races"),
    "overlap": ("overlap",),
    "connections": ("connections",),
    "leaks": ("leaks",),
}


def suite(
    contract: str | Contract,
    backend: Backend,
    /,
    *,
    seed: int | None = None,
    walks: int = 200,
    strict: bool = False,
    timeout: float = DEFAULT_TIMEOUT,
    **exports: Any,
) -> type:
    """A test class for one contract. Bind it to a name that starts with `Test`.

    `backend` is a TARGET as on the command line, a module, or a factory. A factory's parameter `dir` gets a fresh
    folder for each case; its other parameters without a default are your fixtures. `exports` adds to what a module or
    a factory offers, such as `durable=True`.
    """
    given = Given(contract, backend, exports, timeout)
    generators = generators_for(given.contract)

    def play(
        runner: Runner, *listed: Phase, skip: str = "these cases need an export that the backend does not have"
    ) -> None:
        run_phases(runner, listed)
        report = Report(given.name and without_password(given.name), strict=strict)
        for finding in runner.distinct_findings():
            report.add(finding)
        for anomaly in (*runner.anomalies, *runner.cautions):
            report.add_anomaly(anomaly)
        if report.violations:
            report.hear(runner.target)
            lines = [text.plain for violation in report.violations for text in violation_lines(violation, report)]
            lines += [line(sentence).plain for sentence in origin_sentences(report)]
            if runner.traces["walker"]:
                lines.append(f"To search the same way again, pass seed={runner.seed} to suite().")
            pytest.fail("\n".join(lines).rstrip(), pytrace=False)
        with _relaying_cautions():
            for each in report.traced_cautions:
                caution("\n".join(text.plain for text in violation_lines(each, report)).rstrip())
        if not runner.calls or listed[-1].title in runner.left_out:
            pytest.skip(runner.left_out.get(listed[-1].title, skip))

    class Suite:
        @pytest.fixture
        def leaseproof_runner(self, request: pytest.FixtureRequest) -> Iterator[Runner]:
            try:
                with closing(given.open(request.getfixturevalue)) as target:
                    [chosen] = choose_contracts(target, [given.contract.name])
                    with _relaying_cautions():
                        runner = Runner(
                            chosen, target, strict=strict, seed=secrets.randbelow(10**6) if seed is None else seed
                        )
                    request.node.user_properties += [
                        (each.name, each.file) for each in target.origins.get(chosen.name, ())
                    ]
                    yield runner
                    with _relaying_cautions():
                        for remark in target.remarks:
                            caution(remark)
            except TargetError as error:
                raise pytest.fail.Exception(block(f"cannot check it: {error}").plain, pytrace=False) from None

        def test_saved_failures(self, leaseproof_runner: Runner) -> None:
            with _relaying_cautions():
                failures = list(corpus.load([FAILURES]).values())
            play(leaseproof_runner, phases.saved(failures), skip=f"{FAILURES} has no failure of this contract")

        def test_shipped_suite(self, leaseproof_runner: Runner) -> None:
            play(leaseproof_runner, phases.FIXED)

        def test_probes(self, leaseproof_runner: Runner) -> None:
            play(leaseproof_runner, phases.PROBES)

        @pytest.mark.parametrize("group", generators.tour)
        def test_fixed_pass(self, leaseproof_runner: Runner, group: str) -> None:
            play(leaseproof_runner, phases.tour([group]))

        def test_state_machine(self, leaseproof_runner: Runner) -> None:
            play(leaseproof_runner, phases.READINGS, examples(seed))

        def test_walker(self, leaseproof_runner: Runner) -> None:
            play(leaseproof_runner, phases.READINGS, phases.walker(walks=max(walks, 1)))

        if generators.workload:
            # A server is not restarted here, since other tests may be using it.
            @pytest.mark.parametrize("flag", _FAULTS)
            def test_processes(self, leaseproof_runner: Runner, flag: str) -> None:
                turns = [each for each in Faults(leaseproof_runner).first_turns() if each.name in _FAULTS[flag]]
                play(leaseproof_runner, phases.READINGS, *turns)

    return Suite


@contextmanager
def _relaying_cautions() -> Iterator[None]:
    """As warnings that cannot forge a line of pytest's report."""
    with warnings.catch_warnings(record=True, action="always", category=CautionWarning) as warned:
        yield
    for each in warned:
        warnings.warn(block(str(each.message)).plain, each.category, stacklevel=1)
