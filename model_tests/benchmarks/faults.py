"""Stores with the bugs of production: is each caught, how soon, and does its saved trace fail again?"""

import ast
import re
import runpy
import shutil
import statistics
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from backends.shared_broken import SHARED, SOUND
from benchmarks import blind, release
from tools import postgres

BACKENDS = Path(__file__).parents[1] / "backends"


class Store(NamedTuple):
    target: str
    fault: str | None = None
    options: tuple[str, ...] = ()
    needs_server: bool = False

    def __str__(self) -> str:
        return f"{self.target.removeprefix(f'{BACKENDS}/')} {self.fault or 'sound'}"


def own() -> Iterator[Store]:
    for entry in tomllib.loads((BACKENDS / "faulty/catalog.toml").read_text())["store"]:
        options = ["--contract", entry["contract"]]
        if entry["expect"] == "caution":
            options.append("--fail-on-caution")
        if "from" in entry:
            options += ["--from", str(BACKENDS / "faulty" / entry["from"])]
        yield Store(str(BACKENDS / "faulty" / entry["module"]), entry["fault"], tuple(options), "needs" in entry)
    yield from (Store(str(BACKENDS / "shared.py"), name) for name in SHARED)


def _production(folder: str) -> Iterator[Store]:
    for module in sorted((BACKENDS / folder).glob("**/*.*")):
        is_source = module.suffix in (".mjs", ".py") and "node_modules" not in module.parts
        if is_source and re.search(r"^(export const )?faults\b", module.read_text(), re.MULTILINE):
            yield from (Store(str(module), name, (), "postgres" in module.parts) for name in _faults(module))


def _faults(module: Path) -> Iterable[str]:
    if module.suffix == ".mjs":
        return blind.faults(module)
    # The module may want a server as it loads, so it is only parsed.
    for statement in ast.parse(module.read_text()).body:
        value = getattr(statement, "value", None)
        if isinstance(value, ast.Dict) and ast.unparse(statement).startswith("faults"):
            return [ast.literal_eval(key) for key in value.keys if key]
    return list(runpy.run_path(str(module))["faults"])


def _sound_forms(stores: Iterable[Store]) -> Iterator[Store]:
    bases = {store.target: store.needs_server for store in stores if store.fault not in SHARED}
    yield from (Store(target, None, (), needs_server) for target, needs_server in bases.items())


def sound() -> Iterator[Store]:
    yield from (Store("sqlite"), Store("file"), Store("$DATABASE_URL", needs_server=True))
    yield from (Store(str(BACKENDS / "shared.py"), name) for name in SOUND)
    yield from _sound_forms([*own(), *_production("production"), *_production("second_production")])


def unusual() -> Iterator[Store]:
    yield from (Store(str(module)) for module in sorted((BACKENDS / "unusual").glob("[a-z]*.*")))


_GROUPS: dict[str, tuple[Callable[[], Iterator[Store]], str]] = {
    "own": (own, "violated"),
    "first": (partial(_production, "production"), "violated"),
    "second": (partial(_production, "second_production"), "violated"),
    "sound": (sound, "holds"),
    "unusual": (unusual, "holds"),
}
"""Each group's stores, and the verdict that they should get."""


def _run(folder: str, variables: Mapping[str, str], *arguments: str) -> Any:
    arguments = tuple(variables["DATABASE_URL"] if each == "$DATABASE_URL" else each for each in arguments)
    return release.run(folder, variables, *arguments)


def _findings(report: Any) -> list[Any]:
    return [*report["violations"], *report["tracedCautions"]]


def measure(store: Store, seed: int, replays: int, options: list[str], version: Mapping[str, str]) -> dict[str, Any]:
    """In an empty folder, so that no saved failure helps, and with a server of its own, which it may restart."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        mended = {**version, **(stack.enter_context(postgres.server()) if store.needs_server else {})}
        broken = mended | ({"FAULT": store.fault} if store.fault else {})
        report = _run(
            folder, broken, "check", store.target, "--fail-fast", "--seed", str(seed), *store.options, *options
        )
        found: dict[str, Any] = next(iter(_findings(report)), {})
        row = {"verdict": report["verdict"], "seconds": report["seconds"], "error": report["error"]}
        row |= {"clauses": ",".join(each["clause"] for each in _findings(report)) or None, "steps": found.get("steps")}
        if replays and found.get("repeats"):
            old = store.options[store.options.index("--from") :] if "--from" in store.options else ()
            replay = ("replay", "--target", store.target, "--recovery", "3", "--timeout", "3", *old)
            copies = [shutil.copy(Path(folder, found["trace"]), f"{folder}/copy{n}.json") for n in range(replays)]
            row["replays"] = len({each["trace"] for each in _findings(_run(folder, broken, *replay, *copies))})
            if store.fault not in SHARED:  # those have no one mended form
                row["passes mended"] = not _run(folder, mended, *replay, copies[0])["violations"]
        return row


def main(
    group: Annotated[str, typer.Argument(help=", ".join(_GROUPS))],
    only: Annotated[list[str] | None, typer.Option(help="Parts of the stores' names.")] = None,
    seeds: int = 2,
    first_seed: int = 1,
    replays: int = 0,
    jobs: int = 1,
    budget: float | None = None,
    faults_only: Annotated[bool, typer.Option(help="Skip the tour and the sequential searches.")] = False,
    last_release: Annotated[bool, typer.Option(help="Run the last release in place of this version.")] = False,
) -> None:
    listed, wanted = _GROUPS[group]
    stores = [store for store in listed() if not only or any(part in str(store) for part in only)]
    runs = [(store, seed) for seed in range(first_seed, first_seed + seeds) for store in stores]
    options = [] if budget is None else ["--budget", str(budget)]
    if faults_only:
        options += [f"--skip={phase}" for phase in ("tour", "long", "walker", "hypothesis")]
    missed, seconds = set(), []
    with ExitStack() as stack:
        version = stack.enter_context(release.unpacked()) if last_release else {}
        pool = stack.enter_context(ThreadPoolExecutor(jobs))
        # Only the first seed's trace is replayed.
        futures = [
            pool.submit(measure, store, seed, replays if seed == first_seed else 0, options, version)
            for store, seed in runs
        ]
        for (store, seed), future in zip(runs, futures, strict=True):
            row = future.result()
            print(
                store, f"seed {seed}:", *(f"{key}={each}" for key, each in row.items() if each is not None), flush=True
            )
            seconds.append(row["seconds"])
            if row["verdict"] != wanted:
                missed.add(str(store))
    print(f"{len(stores) - len(missed)} of {len(stores)} were '{wanted}' on all {seeds} seeds", sorted(missed))
    print(f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s")


if __name__ == "__main__":
    typer.run(main)
