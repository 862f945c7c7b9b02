"""How fast the fault search is on sound stores, beside the last release. Run it on an idle machine."""

import json
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from benchmarks import release
from tools import postgres

NODE_STORE = str(Path(__file__).parents[1] / "backends/faulty/files-sound.mjs")
_APPEND = {"op": "append", "args": ["s", "h", {"content": "m", "sentAt": 0}]}
_RACE = [
    _APPEND,
    _APPEND | {"fault": {"kind": "pause", "at": "write"}},
    _APPEND | {"by": "Q", "overlap": 0},
    {"op": "peekCount", "args": ["s", "h"]},
]


def _holding(variables: Mapping[str, str], *arguments: str) -> Any:
    report = release.run_afresh(variables, *arguments)
    assert report["verdict"] == "holds", report
    return report


def crash_states(variables: Mapping[str, str]) -> str:
    """The whole command is timed, with its start-up, its dry runs and its real kills."""
    report = _holding(variables, "check", NODE_STORE, "--seed=1", "--phase=kills", "--phase=power", "--budget=30")
    exercised = report["contracts"]["mailbox"]["exercised"]
    states = exercised["mailbox.crash.survives"] + exercised["mailbox.power.survives"]
    return f"{states / report['seconds']:.1f} states a second ({states:,} in {report['seconds']} s)"


def _default_check(variables: Mapping[str, str], target: str) -> str:
    report = _holding(variables, "check", target, "--seed=1")
    counts = [count for row in report["contracts"]["mailbox"].get("faults", {}).values() for count in row.values()]
    done, required = (sum(count[key] for count in counts) for key in ("done", "required"))
    return f"{report['seconds']} s" + (f", {done:,} of {required:,} required cases" if counts else "")


def check_files(variables: Mapping[str, str]) -> str:
    return _default_check(variables, NODE_STORE)


def check_postgres(variables: Mapping[str, str]) -> str:
    with postgres.server() as server:
        return _default_check(variables, server["DATABASE_URL"])


def replay_race(variables: Mapping[str, str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        (trace := Path(folder, "race.json")).write_text(
            json.dumps({"format": 2, "contract": "mailbox", "calls": _RACE})
        )
        return f"{_holding(variables, 'replay', str(trace), '--target', NODE_STORE)['seconds']} s"


_MEASURES: list[Callable[[Mapping[str, str]], str]] = [crash_states, check_files, check_postgres, replay_race]


def main(only: Annotated[list[str] | None, typer.Argument(help="Names of measures.")] = None) -> None:
    with release.unpacked() as old:
        for measure in _MEASURES:
            if not only or measure.__name__ in only:
                print(f"{measure.__name__}: {measure({})}; the release: {measure(old)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
