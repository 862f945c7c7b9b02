"""`judge` on long logs: how its time grows, and a million calls."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from benchmarks.logs import Load, calls, losing_one, write

_GROWTH = {
    "calls": (Load(20_000), Load(200_000)),
    "boxes": (Load(10_000, 10_000, 1, 0), Load(100_000, 100_000, 1, 0)),
    "backlog": (Load(10_000, 1, 4, 0, consumes=False), Load(100_000, 1, 4, 0, consumes=False)),
}


def judged(lines: Iterator[dict[str, Any]]) -> tuple[float, str]:
    with tempfile.TemporaryDirectory() as folder:
        log = write(Path(folder, "log.jsonl"), lines)
        command = [sys.executable, "-m", "leaseproof", "judge", str(log), "--json", "out.json"]
        usage = os.wait4(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL).pid, 0)[2]
        report = json.loads(Path(folder, "out.json").read_text())
        shown = "".join(f" in {each['steps']} calls" for each in report["violations"])
        sizes = f"{usage.ru_maxrss / 1024:.0f} MiB for a log of {log.stat().st_size / 2**20:.0f}"
        return report["seconds"], f"{report['verdict']}{shown}, {report['seconds']:.1f} s, {sizes}"


def main(million: bool = True) -> None:
    for name, loads in _GROWTH.items():
        (small, first), (large, second) = (judged(calls(load)) for load in loads)
        print(f"ten times the {name}: {large / small:.1f} times as long ({first}; {second})", flush=True)
    if million:
        print("a million calls:", judged(calls(Load(1_000_000)))[1], flush=True)
        print("with one lost message:", judged(losing_one(calls(Load(1_000_000)), 990_000))[1])


if __name__ == "__main__":
    typer.run(main)
