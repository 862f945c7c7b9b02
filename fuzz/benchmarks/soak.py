"""Kills and races on durable targets, until enough of each have been judged."""

import time
from contextlib import closing

import typer

from leaseproof.faults.phases import DEFAULT_RECOVERY, Histories
from leaseproof.reports.report import Report
from leaseproof.reports.text import report_lines
from leaseproof.targets.postgres import without_password
from leaseproof.targets.resolve import open_target, spawner
from leaseproof_fuzz.runner import Runner
from leaseproof_spec.registry import checkable


def soak(name: str, contract: str, kills: int, calls: int) -> Runner:
    """Only the histories that were judged and explained count. The readings are the reference's."""
    with closing(open_target(name)) as target:
        runner = Runner(checkable()[contract], target, strict=True)
    histories, clauses = Histories(runner, spawner(name), DEFAULT_RECOVERY), runner.contract.terms.sharing
    assert clauses
    histories.kills(lambda: runner.exercised[clauses.survives] < kills)
    histories.races(lambda: runner.exercised[clauses.linearizable] < calls)
    return runner


def main(targets: list[str], contract: str = "mailbox", kills: int = 1_000, calls: int = 100_000) -> None:
    for name in targets:
        began, report = time.monotonic(), Report(without_password(name))
        runner = soak(name, contract, kills, calls)
        print(f"{report.target}, {contract}: {len(runner.anomalies)} unexplained, {runner.undecided} undecided", end="")
        print(f", {time.monotonic() - began:.0f} s, {runner.processes}", flush=True)
        if runner.anomalies:
            report.add_anomaly(runner.anomalies[0])
            print(*(text.plain for text in report_lines(report)), sep="\n")
            raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
