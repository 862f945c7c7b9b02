"""Stores with the bugs of production: is each caught, how soon, and does its saved trace fail again?"""

import json
import os
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from backends.shared_broken import SHARED, SOUND
from benchmarks import blind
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


def unseen() -> Iterator[Store]:
    """Their sound forms draw no caution, so one with a trace counts as a catch."""
    for module in sorted((BACKENDS / "production").glob("**/*.*")):
        if module.suffix in (".mjs", ".py") and "node_modules" not in module.parts:
            names = blind.faults(module) if module.suffix == ".mjs" else runpy.run_path(str(module))["faults"]
            yield from (Store(str(module), name, ("--fail-on-caution",), "postgres" in module.parts) for name in names)


def sound() -> Iterator[Store]:
    yield from (Store("sqlite"), Store("file"), Store("$DATABASE_URL", needs_server=True))
    yield from (Store(str(BACKENDS / "shared.py"), name) for name in SOUND)
    bases = {store.target: store.needs_server for store in (*own(), *unseen()) if store.fault not in SHARED}
    yield from (Store(target, None, (), needs_server) for target, needs_server in bases.items())


def _run(folder: str, variables: Mapping[str, str], *arguments: str) -> Any:
    arguments = tuple(variables["DATABASE_URL"] if each == "$DATABASE_URL" else each for each in arguments)
    command = [sys.executable, "-m", "leaseproof", *arguments, "--json", "out.json"]
    subprocess.run(command, cwd=folder, env={**os.environ, **variables}, capture_output=True)
    return json.loads(Path(folder, "out.json").read_text())


def _findings(report: Any) -> list[Any]:
    return [*report["violations"], *report["tracedCautions"]]


def measure(store: Store, seed: int, replays: int, options: list[str]) -> dict[str, Any]:
    """In an empty folder, so that no saved failure helps, and with a server of its own, which it may restart."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        mended = stack.enter_context(postgres.server()) if store.needs_server else {}
        broken = mended | ({"FAULT": store.fault} if store.fault else {})
        report = _run(
            folder, broken, "check", store.target, "--fail-fast", "--seed", str(seed), *store.options, *options
        )
        found: dict[str, Any] = next(iter(_findings(report)), {})
        row = {"verdict": report["verdict"], "seconds": report["seconds"], "error": report["error"]}
        row |= {"clause": found.get("clause"), "steps": found.get("steps")}
        if replays and found.get("repeats"):
            old = store.options[store.options.index("--from") :] if "--from" in store.options else ()
            replay = ("replay", "--target", store.target, "--recovery", "3", "--timeout", "3", *old)
            copies = [shutil.copy(Path(folder, found["trace"]), f"{folder}/copy{n}.json") for n in range(replays)]
            row["replays"] = len({each["trace"] for each in _findings(_run(folder, broken, *replay, *copies))})
            if store.fault not in SHARED:  # those have no one mended form
                row["passes mended"] = not _findings(_run(folder, mended, *replay, copies[0]))
        return row


def main(
    group: Annotated[str, typer.Argument(help="own, unseen or sound")],
    only: Annotated[list[str] | None, typer.Option(help="Parts of the stores' names.")] = None,
    seeds: int = 5,
    first_seed: int = 1,
    replays: int = 0,
    jobs: int = 1,
    budget: float | None = None,
) -> None:
    listed = {"own": own, "unseen": unseen, "sound": sound}[group]()
    stores = [store for store in listed if not only or any(part in str(store) for part in only)]
    runs = [(store, seed) for seed in range(first_seed, first_seed + seeds) for store in stores]
    options = [] if budget is None else ["--budget", str(budget)]
    wanted = "holds" if group == "sound" else "violated"
    missed, seconds = set(), []
    with ThreadPoolExecutor(jobs) as pool:
        # Only the first seed's trace is replayed.
        futures = [
            pool.submit(measure, store, seed, replays if seed == first_seed else 0, options) for store, seed in runs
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
