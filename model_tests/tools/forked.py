"""The command line, run in a fork of a process that has already imported it. That saves the tests a second a run."""

import multiprocessing
import os
import sys
import tempfile
from collections.abc import Mapping, Sequence

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["leaseproof.commands.app", "leaseproof.commands.cli", __name__])


def _main(args: Sequence[str], environment: Mapping[str, str], output: str) -> None:
    from leaseproof.commands.app import main

    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    with open(output, "ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["leaseproof", *args]
    main()


def run(args: Sequence[str], timeout: float = 300) -> tuple[int | None, str]:
    """The exit status, and all that it printed. It has this process's folder and environment."""
    with tempfile.NamedTemporaryFile("r", encoding="utf-8") as output:
        process = _CONTEXT.Process(target=_main, args=(args, dict(os.environ), output.name))
        process.start()
        process.join(timeout)
        process.kill()
        return process.exitcode, output.read()
