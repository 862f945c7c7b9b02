"""The entry point of the `leaseproof` command.

Python exits with status 1 after an uncaught exception, and here that status means "violated". So this module imports
nothing that could be broken or missing until `main` is ready to catch the failure.
"""

import os
import sys
import traceback
from typing import NoReturn

from leaseproof import require_posix

_COULD_NOT_RUN = 2


def main() -> None:
    try:
        require_posix()
    except ImportError as error:
        _give_up(str(error))
    try:
        from leaseproof.commands import cli
    except (Exception, SystemExit):
        _give_up(f"leaseproof could not load its own code or a dependency. Install it again.\n{traceback.format_exc()}")
    try:
        cli.run()
    except Exception:
        _give_up(f"a fault in leaseproof itself, not in the target:\n{traceback.format_exc()}")


def _give_up(message: str) -> NoReturn:
    try:
        print(f"error: {message.rstrip()}", file=sys.stderr, flush=True)
    finally:
        os._exit(_COULD_NOT_RUN)  # even if the message cannot be printed
