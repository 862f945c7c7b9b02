"""Backends written from the declarations alone: is each fault caught, and each sound form free of false alarms?"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

BLIND = Path(__file__).parents[1] / "backends" / "blind"


def faults(module: Path) -> list[str]:
    script = "import(process.argv[1]).then(({ faults }) => console.log(Object.keys(faults).join(' ')))"
    return subprocess.check_output(["node", "-e", script, module.as_uri()], text=True).split()


def check(module: Path, fault: str | None, *options: str) -> Any:
    """The JSON report of a run in an empty folder, so that no saved failure helps."""
    environment = os.environ | ({"FAULT": fault} if fault else {})
    command = [sys.executable, "-m", "leaseproof", "check", str(module), "--fail-fast", "--json", "out.json", *options]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        return json.loads(Path(folder, "out.json").read_text())


def main(
    modules: Annotated[list[str] | None, typer.Argument()] = None, seeds: int = 5, only: list[str] | None = None
) -> None:
    for module in [BLIND / f"{name}.mjs" for name in modules] if modules else sorted(BLIND.glob("*.mjs")):
        names = [name for name in faults(module) if not only or name in only]
        runs = [(fault, seed) for fault in (None, *names) for seed in range(seeds)]
        missed, alarms = set(), 0
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            reports = [pool.submit(check, module, fault, "--seed", str(seed)) for fault, seed in runs]
            for (fault, seed), future in zip(runs, reports, strict=True):
                report = future.result()
                clauses = [violation["clause"] for violation in report["violations"]]
                print(module.stem, fault or "sound", seed, report["verdict"], *clauses, report["seconds"], flush=True)
                if fault is None:
                    if report["verdict"] != "holds":
                        alarms += 1
                elif report["verdict"] != "violated":
                    missed.add(fault)
        print(f"{module.stem}: {len(names) - len(missed)} of {len(names)} caught on all {seeds} seeds", sorted(missed))
        print(f"{module.stem}: the sound form failed {alarms} of {seeds} runs")


if __name__ == "__main__":
    typer.run(main)
