"""Checks real libraries at pinned versions, and compares each result with expected.toml."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
PACKAGES = HERE / ".packages"
LEASEPROOF = Path(sys.executable).with_name("leaseproof")
PHASES = ("fixed", "overlap", "turns", "races", "kills", "io", "power", "leaks")
TIMEOUT = 120

Table = Mapping[str, Any]


def install(tool: str, pins: Sequence[str]) -> None:
    if tool == "pip":
        folder = PACKAGES
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(folder)]
    else:
        folder = HERE / "node_modules"  # where Node looks from an adapter
        command = ["npm", "install", "--prefix", str(HERE), "--no-save", "--no-package-lock", "--ignore-scripts"]
        command += ["--no-audit", "--no-fund"]
    stamp = folder / ".pins"
    if not stamp.exists() or stamp.read_text().split() != list(pins):
        shutil.rmtree(folder, ignore_errors=True)
        subprocess.run([*command, *pins], check=True)
        stamp.write_text("\n".join(pins))


def execute(command: Sequence[str | Path], folder: str) -> tuple[str, str]:
    """Gives stdout and stderr. A timeout is one more unexpected result, so the other libraries still run."""
    environment = {**os.environ, "PYTHONPATH": str(PACKAGES)}
    try:
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=TIMEOUT)
    except subprocess.TimeoutExpired:
        return "", f"no result within {TIMEOUT} s"
    return done.stdout, done.stderr


def check(contract: str, run: Table, budget: float) -> tuple[str, str]:
    """Gives the broken clauses, or else the verdict, and the output."""
    adapter = HERE / "adapters" / run["adapter"]
    command: list[str | Path]
    if "trace" in run:
        command = [LEASEPROOF, "replay", HERE / "traces" / f"{run['trace']}.json", "--target", adapter]
    else:
        command = [LEASEPROOF, "check", adapter, "--seed=1", f"--budget={budget}"]
        command += [f"--phase={phase}" for phase in PHASES]
    # The recovery bound has to outlast proper-lockfile's shortest `stale`, of 5 s.
    command += ["--spec", HERE / "contracts" / f"{contract}.py", "--timeout=3", "--recovery=6", "--json=report.json"]
    with tempfile.TemporaryDirectory() as folder:
        output = "".join(execute(command, folder))
        file = Path(folder, "report.json")
        report: Table = json.loads(file.read_text()) if file.exists() else {"verdict": "error"}
    broken = sorted({violation["clause"] for violation in report.get("violations", [])})
    return ", ".join(broken) or report["verdict"], output


def reproduce(name: str) -> tuple[str, str]:
    program = sys.executable if name.endswith(".py") else "node"
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = execute([program, HERE / "reproductions" / name], folder)
    return stdout.strip(), stdout + stderr


def results(library: Table, budget: float) -> Iterator[tuple[str, str, str, str]]:
    """Gives what ran, what was expected, what was found, and the output."""
    for run in library["runs"]:
        label = f"replay {run['trace']} on" if "trace" in run else "check"
        yield f"{label} {run['adapter']}", run.get("breaks", "holds"), *check(library["contract"], run, budget)
    for name, line in library.get("reproductions", {}).items():
        yield f"reproduce {name}", line, *reproduce(name)


def main() -> int:
    libraries = tomllib.loads((HERE / "expected.toml").read_text())
    parser = argparse.ArgumentParser(prog="python -m libraries.run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"all by default: {', '.join(libraries)}")
    parser.add_argument("--budget", type=float, default=12, metavar="SECONDS", help="for each search (default: 12)")
    parser.add_argument("--verbose", action="store_true", help="show the output of expected results too")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in libraries]:
        parser.error(f"no library is named {', '.join(unknown)}; there are {', '.join(libraries)}")
    chosen = [libraries[name] for name in options.names or libraries]

    for tool in ("pip", "npm"):
        if any(tool in library for library in chosen):
            try:
                # All pins at once, since npm removes the packages that a command leaves out.
                install(tool, [pin for library in libraries.values() for pin in library.get(tool, [])])
            except (OSError, subprocess.CalledProcessError) as error:
                parser.exit(2, f"{tool} could not install the libraries: {error}\n")

    total = unexpected = 0
    for library in chosen:
        for label, expected, found, output in results(library, options.budget):
            differs = found != expected
            total += 1
            if differs:
                unexpected += 1
            print(f"{label}: {found}" + (f"  UNEXPECTED, in place of: {expected}" if differs else ""), flush=True)
            if differs or options.verbose:
                print(output, flush=True)
    print(f"{total - unexpected} of {total} as expected")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())
