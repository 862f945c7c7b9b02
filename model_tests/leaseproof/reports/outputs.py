"""The files that the user asks for: where one may go, and how it is written."""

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
    pass


def _standard_stream(path: Path) -> int | None:
    for descriptor in (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(path: Path) -> bool:
    """A pipe, a device or an open descriptor. What is written there cannot be replaced."""
    is_special = os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))
    return is_special or path.parent == Path("/dev/fd") or bool(_standard_stream(path))


def write_file(path: Path, text: str) -> None:
    try:
        if is_stream(path):
            # Were stdout a file and opened afresh, the printed report would go over this one.
            descriptor = _standard_stream(path)
            with open(descriptor or path, "w", encoding="utf-8", newline="", closefd=not descriptor) as stream:
                stream.write(text)
        else:
            replace_file(path, text)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error


def require_free(path: Path, taken: Iterable[Path]) -> None:
    """`taken` has the command's inputs and its other reports."""
    real = Path(os.path.realpath(path))
    if not is_stream(path) and (str(real) in map(os.path.realpath, taken) or _looks_like_an_input(real)):
        raise UsageError(f"a report would overwrite {path}; give it a file of its own")


def _looks_like_an_input(path: Path) -> bool:
    """In `replay --json *.json`, the first trace is not among the inputs."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES)
    except OSError:
        return False
    is_trace_or_history = re.search(rb'"contract"\s*:', content) and not content.startswith(_REPORT_STARTS)
    return bool(is_trace_or_history) or path.suffix.lower() in _INPUT_SUFFIXES
