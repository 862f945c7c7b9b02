"""Does a campaign's memory stay flat? Compares its peak at the default budget with that at ten times as much."""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory

import typer

from leaseproof.commands.fuzz import DEFAULT_BUDGET


def peak_mib(target: str, budget: float) -> float:
    command = [sys.executable, "-m", "leaseproof", "fuzz", target, "--seed", "1", "--budget", str(budget)]
    with TemporaryDirectory() as folder, subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as campaign:
        _, status, usage = os.wait4(campaign.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def main(target: str = "memory", budget: float = DEFAULT_BUDGET) -> None:
    short, long = peak_mib(target, budget), peak_mib(target, 10 * budget)
    print(f"{short:.0f} MiB over {budget:g} s, {long:.0f} MiB over {10 * budget:g} s: {long / short:.2f} times")


if __name__ == "__main__":
    typer.run(main)
