"""Does `check` notice when mutmut changes the reference? What it lets through is explained in survivors.toml."""

import gc
import logging
import multiprocessing
import resource
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, closing
from importlib import import_module
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Annotated, Any, NamedTuple
from unittest.mock import patch

import typer
from mutmut.mutation.file_mutation import create_mutations, deep_replace

import leaseproof_reference
from leaseproof.commands import check as checking
from leaseproof.reports.report import Report
from leaseproof.reports.verdict import Verdict
from leaseproof.targets.embedded import EmbeddedTarget
from leaseproof_fuzz import minimiser, phases
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Stopped
from leaseproof_spec.registry import contract

FILES = (
    *("mailbox/memory.py", "mailbox/helpers.py", "holds/queue.py", "holds/registry.py"),
    *("landing/admission.py", "landing/store.py", "clearance/ledger.py"),
)
REFERENCE = Path(leaseproof_reference.__file__).parent
SURVIVORS = Path(__file__).with_name("survivors.toml")
SEED = 1
CALL_SECONDS = 2
MOST_BYTES = 2**31
CAUGHT = ("killed", "killed by a call that hung", "could not load", "killed only by --strict")
_EXPORTS = "leaseproof.targets.references"
_FORK = multiprocessing.get_context("fork")


class Mutant(NamedTuple):
    file: str
    name: str
    """The function and the changed line, so that it outlasts edits elsewhere."""
    source: str


def mutants(file: str) -> Iterator[Mutant]:
    # mutmut skips decorated functions for the sake of its own way of running them.
    source = (REFERENCE / file).read_text().replace("@contextmanager", "# @contextmanager")
    with tempfile.TemporaryDirectory() as project, chdir(project):
        Path("src").mkdir()  # it looks for a project, even as a library
        module: Any
        module, mutations, *_ = create_mutations(file, source)
    names: Counter[str] = Counter()
    sources = {source}
    for each in mutations:
        changed: Any = deep_replace(module, each.original_node, each.mutated_node)
        if (text := changed.code) not in sources:
            sources.add(text)
            line = next(new for old, new in zip(source.splitlines(), text.splitlines(), strict=False) if old != new)
            function = getattr(each.contained_by_top_level_function, "name", None)
            name = f"{Path(file).stem}{f'.{function.value}' if function else ''}: {line.strip()}"
            names[name] += 1
            name += f" ({names[name]})" if names[name] > 1 else ""
            yield Mutant(file, name, text.replace("# @contextmanager", "@contextmanager"))


def _load(mutant: Mutant) -> Any:
    real = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
        is_mutated = Path(loader.path) == REFERENCE / mutant.file
        return compile(mutant.source, mutant.file, "exec") if is_mutated else real(loader, name)

    package = f"leaseproof_reference.{Path(mutant.file).parent}"
    for name in [name for name in sys.modules if name.startswith((package, _EXPORTS))]:
        del sys.modules[name]
    with patch.object(SourceFileLoader, "get_code", get_code):
        import_module(package)
        return import_module(_EXPORTS).EVERY_CONTRACT


def _check(mutant: Mutant, *, strict: bool) -> Report:
    report = Report(seed=SEED, strict=strict)
    try:
        exports = _load(mutant)
    except Exception as error:
        return Report(error=repr(error))
    try:
        with closing(EmbeddedTarget(exports, CALL_SECONDS)) as target:
            checking.check(
                report, target, [contract(Path(mutant.file).parent.name)], checking.CheckOptions(fail_fast=True)
            )
    except TargetError as error:
        report.error = str(error)
    return report


def _result(mutant: Mutant) -> str:
    report = _check(mutant, strict=False)
    last_seen = [each.culprit.outcome for each in report.violations if each.diagnosis]
    if any(isinstance(seen, Stopped) and seen.hung for seen in last_seen):
        return "killed by a call that hung"
    if report.verdict != Verdict.holds:
        return {Verdict.violated: "killed", Verdict.error: "could not load"}.get(report.verdict, "inconclusive")
    (learnt,) = report.contracts
    # With the reference's own readings throughout, --strict would only repeat the run.
    departs = learnt.limits or learnt.cautions or any(p.options[0] != option for p, option in learnt.readings.items())
    return "killed only by --strict" if departs and _check(mutant, strict=True).is_violated else "survived"


def isolated_result(mutant: Mutant) -> str:
    """In a process and a folder of its own, since a mutant may do anything."""
    answers, answer = _FORK.Pipe(duplex=False)

    def run() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
        tempfile.tempdir = scratch
        answer.send(_result(mutant))

    with answers, answer, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        process = _FORK.Process(target=run)
        process.start()
        process.join(120 + 2 * phases.SEARCH_SECONDS)
        if process.is_alive():
            process.kill()
            process.join()
            return "timed out"
        return str(answers.recv()) if answers.poll() else "crashed the checker"


def results(file: str, chosen: list[Mutant], search: float, workers: int) -> Iterator[tuple[str, str]]:
    # A budget that is given can cut the tour short, and the result would depend on the machine's speed.
    phases.SEARCH_SECONDS = search
    minimiser.SHRINK_CALLS = 0
    logging.disable()
    # In this process, so that each fork inherits the caches that it fills.
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        if (unmutated := _result(Mutant(file, "", (REFERENCE / file).read_text()))) != "survived":
            sys.exit(f"{file} does not hold as it stands: {unmutated}")
    gc.freeze()  # or a collection in a fork copies the whole heap
    with ProcessPoolExecutor(workers, _FORK) as pool:
        yield from zip([mutant.name for mutant in chosen], pool.map(isolated_result, chosen), strict=True)


def main(
    files: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(FILES)}.")] = None,
    survivors: Annotated[bool, typer.Option("--survivors", help="Run only those that are listed.")] = False,
    search: Annotated[float, typer.Option(help="Seconds for each mutant, after the whole tour.")] = 0.5,
    workers: int = 1,
) -> None:
    if unknown := set(files or ()) - set(FILES):
        raise typer.BadParameter(f"{min(unknown)} is not one of {', '.join(FILES)}")
    groups = tomllib.loads(SURVIVORS.read_text())
    reasons = {name: kind for kind, each in groups.items() for group in each for name in group["mutants"]}
    stems = tuple(Path(file).stem + mark for file in files or () for mark in ".:")
    stale = {name for name in reasons if not files or name.startswith(stems)}
    explained: Counter[str] = Counter()
    for file in files or FILES:
        chosen = [mutant for mutant in mutants(file) if mutant.name in reasons or not survivors]
        counts: Counter[str] = Counter()
        for name, result in results(file, chosen, search, workers):
            counts[result] += 1
            if name in reasons and result == "survived":
                stale.remove(name)
                explained[reasons[name]] += 1
            elif result not in CAUGHT:
                explained["unexplained"] += 1
                print(f"{result}, unexplained: {name}", flush=True)
        print(f"{file}: {len(chosen)} mutants", dict(counts.most_common()), flush=True)
    print("not caught, by reason:", dict(explained.most_common()))
    for name in sorted(stale):
        print(f"stale explanation: {name}")
    if stale or explained["unexplained"]:
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
