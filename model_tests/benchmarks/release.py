"""Whole commands, beside the same ones of the first release. It needs a checkout with that commit."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import typer

RELEASE = "dd769f5"
_REPOSITORY = Path(__file__).parents[2]
_ROOTS = ("spec", "reference", "fuzz", "model_tests")


def _run(tree: Path, *arguments: str) -> tuple[float, int]:
    """Seconds, and the calls or the states that it got through."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(tree / root) for root in _ROOTS)}
    with tempfile.TemporaryDirectory() as folder:
        command, began = [sys.executable, "-m", "leaseproof", *arguments, "--json", "out.json"], time.monotonic()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        seconds, report = time.monotonic() - began, json.loads(Path(folder, "out.json").read_text())
    return seconds, report.get("states") or sum(each["calls"] for each in report["contracts"].values())


def main(rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as old:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=_REPOSITORY, check=True, capture_output=True).stdout
        subprocess.run(["tar", "-x"], cwd=old, input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", old], check=True)
        for command in (("check", "memory", "--seed", "1"), ("explore", "holds")):
            turns = [(*_run(Path(old), *command), *_run(_REPOSITORY, *command)) for _ in range(rounds)]
            old_seconds, old_work, new_seconds, new_work = map(median, zip(*turns, strict=True))
            print(" ".join(command))
            print(f"  {new_seconds / old_seconds:.2f} of the time ({new_seconds:.1f} s against {old_seconds:.1f})")
            print(f"  {new_work / old_work:.2f} of the work ({new_work:,.0f} against {old_work:,.0f})", flush=True)


if __name__ == "__main__":
    typer.run(main)
