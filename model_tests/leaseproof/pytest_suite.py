"""`leaseproof.suite`: a contract's checks as ordinary pytest items."""

import inspect
import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import wraps
from types import ModuleType
from typing import Any

import pytest

from leaseproof.check import choose_contracts
from leaseproof.drivers.base import python_name
from leaseproof.drivers.contracts import DRIVERS
from leaseproof.lines import block, line
from leaseproof.machine import run_machine
from leaseproof.processes.trial import DEFAULT_RECOVERY, Trial
from leaseproof.report import FAILURES, Report
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import DEFAULT_TIMEOUT, open_target, spawner
from leaseproof.text import origin_sentences, violation_lines
from leaseproof_fuzz import corpus
from leaseproof_fuzz.examiner import Examiner
from leaseproof_fuzz.findings import Anomaly
from leaseproof_fuzz.kits import KITS
from leaseproof_fuzz.target import Target, TargetError
from leaseproof_spec.files import CautionWarning, caution

Backend = str | os.PathLike[str] | ModuleType | Callable[..., Any]


def suite(
    contract: str,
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
    if contract not in KITS:
        raise ValueError(f"there is no contract {contract!r}; choose from {', '.join(KITS)}")
    name = os.fspath(backend) if isinstance(backend, str | os.PathLike) else None
    if name and exports:
        raise TypeError(f"{name} runs in a process of its own, so it must export {', '.join(exports)} itself")
    if unknown := exports.keys() - set(map(python_name, DRIVERS[contract].known_exports)):
        raise TypeError(f"the {contract} contract has no export {min(unknown)}")
    factories = {python_name(export): takes for export, takes in DRIVERS[contract].factories.items()}
    if not (name or factories or isinstance(backend, ModuleType)):
        raise TypeError(f"the {contract} contract is a set of functions, so pass their module")

    def target_for(request: pytest.FixtureRequest) -> Target:
        if name:
            return open_target(name, timeout)
        if isinstance(backend, ModuleType):
            return EmbeddedTarget(vars(backend) | exports, timeout)
        assert callable(backend)
        offered = {next(iter(factories)): backend} | exports
        bound = {
            key: _with_fixtures(offered[key], takes, request) for key, takes in factories.items() if key in offered
        }
        return EmbeddedTarget(offered | bound, timeout)

    def conclude(examiner: Examiner, note: str = "", anomalies: Iterable[Anomaly] = ()) -> None:
        report = Report(name and without_password(name), strict=strict)
        for finding in examiner.distinct_findings():
            report.add(finding)
        for anomaly in anomalies:
            report.add_anomaly(anomaly)
        if report.violations:
            report.hear(examiner.target)
            lines = [text.plain for violation in report.violations for text in violation_lines(violation, report)]
            lines += [line(sentence).plain for sentence in origin_sentences(report)]
            pytest.fail("\n".join([*lines, note]).rstrip(), pytrace=False)
        if not examiner.calls:
            pytest.skip("these cases need an export that the backend does not have")

    class Suite:
        @pytest.fixture
        def leaseproof_examiner(self, request: pytest.FixtureRequest) -> Iterator[Examiner]:
            try:
                with closing(target_for(request)) as target:
                    choose_contracts(target, [contract])
                    with _relaying_cautions():
                        examiner = Examiner(KITS[contract], target, strict=strict)
                    request.node.user_properties += [
                        (each.name, each.file) for each in target.origins.get(contract, ())
                    ]
                    yield examiner
                    with _relaying_cautions():
                        for remark in target.remarks:
                            caution(remark)
            except TargetError as error:
                raise pytest.fail.Exception(block(f"cannot check it: {error}").plain, pytrace=False) from None

        def test_saved_failures(self, leaseproof_examiner: Examiner) -> None:
            with _relaying_cautions():
                saved = corpus.load([FAILURES])
            leaseproof_examiner.retry(saved.values())
            if not leaseproof_examiner.calls:
                pytest.skip(f"{FAILURES} has no failure of this contract")
            conclude(leaseproof_examiner)

        def test_shipped_suite(self, leaseproof_examiner: Examiner) -> None:
            leaseproof_examiner.fixed_pass()
            conclude(leaseproof_examiner)

        def test_probes(self, leaseproof_examiner: Examiner) -> None:
            leaseproof_examiner.probe()
            conclude(leaseproof_examiner)

        @pytest.mark.parametrize("group", KITS[contract].tour)
        def test_fixed_pass(self, leaseproof_examiner: Examiner, group: str) -> None:
            leaseproof_examiner.tour([group])
            conclude(leaseproof_examiner)

        def test_state_machine(self, leaseproof_examiner: Examiner) -> None:
            leaseproof_examiner.probe(judge=False)
            run_machine(leaseproof_examiner, seed)
            conclude(leaseproof_examiner)

        def test_walker(self, leaseproof_examiner: Examiner) -> None:
            chosen = secrets.randbelow(10**6) if seed is None else seed
            leaseproof_examiner.probe(judge=False)
            leaseproof_examiner.search(chosen, range(max(walks, 1)))
            conclude(leaseproof_examiner, f"To search the same way again, pass seed={chosen} to suite().")

        if KITS[contract].workload:

            @pytest.mark.parametrize("flag", ["durable", "crossProcessSafe"])
            def test_processes(self, leaseproof_examiner: Examiner, flag: str) -> None:
                if not (name and leaseproof_examiner.model.has(flag)):
                    pytest.skip(f"this needs a target, given by its name or path, that declares {flag}")
                leaseproof_examiner.probe(judge=False)
                trial = Trial(leaseproof_examiner, spawner(name), seed or 0, DEFAULT_RECOVERY)
                (trial.kills if flag == "durable" else trial.races)(lambda: False)
                conclude(leaseproof_examiner, anomalies=trial.anomalies)
                assert not trial.undecided, "a history took too long to judge"

    return Suite


@contextmanager
def _relaying_cautions() -> Iterator[None]:
    """As warnings that cannot forge a line of pytest's report."""
    with warnings.catch_warnings(record=True, action="always", category=CautionWarning) as warned:
        yield
    for each in warned:
        warnings.warn(block(str(each.message)).plain, each.category, stacklevel=1)


def _with_fixtures(function: Callable[..., Any], takes: tuple[str, ...], request: pytest.FixtureRequest) -> Any:
    """The kit supplies the parameters that the contract declares, by name, and pytest the others."""
    parameters = inspect.signature(function).parameters
    required = [n for n, p in parameters.items() if p.default is p.empty and "*" not in str(p)]
    fixtures = {name: request.getfixturevalue(name) for name in required if name not in takes}

    @wraps(function, updated=())  # so that the report names the user's file
    def supplied(*args: Any, **keywords: Any) -> Any:
        given = dict(zip(takes, args, strict=False)) | keywords
        return function(**fixtures, **{name: value for name, value in given.items() if name in parameters})

    return supplied
