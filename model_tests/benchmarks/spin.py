"""The explorer beside SPIN, on the same bounded mailbox. `mailbox.pml` is that model, written again in Promela."""

import re
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import typer

from leaseproof_engines.explore.design import Design
from leaseproof_engines.explore.explorer import Explorer, peak_bytes
from leaseproof_spec.registry import contract

_COMPILE = ["gcc", "-O2", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", "-DNOBOUNDCHECK", "-DNOCOMP", "-o", "pan", "pan.c"]


class Run(NamedTuple):
    counts: tuple[int, int]
    """States and transitions."""
    seconds: float


def run_spin(bounds: Mapping[str, int]) -> Run:
    macros = [f"-D{name.upper().replace('-', '_')}={value}" for name, value in bounds.items()]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(Path(__file__).with_name("mailbox.pml"), folder)
        began = time.monotonic()
        for command in (["spin", *macros, "-a", "mailbox.pml"], _COMPILE, ["./pan", "-n", "-w20"]):
            output = subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout
        seconds = time.monotonic() - began
    assert "errors: 0" in output, output
    states, visits = map(int, re.findall(r"(\d+) (?:states, stored|transitions)", output))
    return Run((states, visits - 1), seconds)  # SPIN counts its visit to the start as a transition


def run_explorer(bounds: Mapping[str, int]) -> Run:
    began, design = time.monotonic(), Design(contract("mailbox"))
    # SPIN is compiled for safety alone, so neither looks for fair loops.
    properties = [rule for rule in design.chosen([]) if rule.kind not in ("eventually", "leads-to")]
    explorer = Explorer(design, design.setup(f"{name}={value}" for name, value in bounds.items()), properties)
    explorer.run()
    assert not explorer.broken
    return Run((explorer.states, explorer.transitions), time.monotonic() - began)


def main(messages: int = 3, clients: int = 3, ttl: int = 3, max_age: int = 1) -> None:
    bounds, before = {"messages": messages, "clients": clients, "ttl": ttl, "max-age": max_age}, peak_bytes()
    theirs, ours = run_spin(bounds), run_explorer(bounds)
    print(f"SPIN: {theirs}\nexplorer: {ours}")
    print(f"{ours.seconds / theirs.seconds:.1f} times SPIN, {(peak_bytes() - before) // ours.counts[0]} bytes a state")
    raise typer.Exit(ours.counts != theirs.counts)


if __name__ == "__main__":
    typer.run(main)
