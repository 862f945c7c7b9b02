"""Writes the files that the user asks for, such as with `--json`, and refuses a path that would overwrite an input."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from leaseproof_engines.formats.files import MAX_BYTES
from leaseproof_engines.formats.writing import replace_file

_INPUT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".toml")
_REPORT_STARTS = (b'{\n  "format": 1,\n  "verdict"', b"<")


class UsageError(ValueError):
    """The command line asks for something that cannot be done. The message is for the user."""


def _standard_stream(path: Path) -> int | None:
    """The descriptor of our stdout or stderr, if the path is that same file."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a device or an open descriptor. What is written there cannot be replaced later."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or path.parent == Path("/dev/fd") or bool(_standard_stream(path))


def write_file(path: Path, text: str) -> None:
    try:
        if is_stream(path):
            # Write through the descriptor that we have. If stdout is a file and we opened it again, the printed report
            # would overwrite this one.
            descriptor = _standard_stream(path)
            with open(descriptor or path, "w", encoding="utf-8", newline="", closefd=not descriptor) as stream:
                stream.write(text)
        else:
            replace_file(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def require_free(path: Path, taken: Iterable[Path]) -> None:
    """Refuse a path that is among those `taken` by the command's inputs and other reports, or looks like an input."""
    real = Path(os.path.realpath(path))
    if not is_stream(path) and (str(real) in map(os.path.realpath, taken) or _looks_like_an_input(real)):
        raise UsageError(f"a report would overwrite {path}; give it a file of its own")


def _looks_like_an_input(path: Path) -> bool:
    """This catches `replay --json *.json`, where the shell makes the first trace the path of the report."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError:
        return False
    is_trace_or_history = re.search(rb'"contract"\s*:', content) and not content.startswith(_REPORT_STARTS)
    return bool(is_trace_or_history) or path.suffix.lower() in _INPUT_SUFFIXES
