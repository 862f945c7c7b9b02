"""Reading the files that users keep, with errors that name the cause."""

import difflib
import json
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from leaseproof_spec.core.values import show

MAX_BYTES = 64 * 2**20


class BadFileError(ValueError):
    pass


class CautionWarning(UserWarning):
    """Something that the user gave is passed over. A command puts these in its report."""


def caution(text: str) -> None:
    warnings.warn(text, CautionWarning, stacklevel=2)


def caution_unknown(where: str, what: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            advice = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name[:99], known, n=1))
            caution(f"{where} has an unknown {what} {show(name)}, which was passed over.{advice}")


def require_size(size: int, most: int) -> None:
    if size > most:
        raise ValueError(f"it may have at most {most // 2**20:,} MiB")


@contextmanager
def reading(path: Path, most: int | None = None) -> Iterator[bytes]:
    most = most or MAX_BYTES
    with blaming_file(path):
        with path.open("rb") as file:
            content = file.read(most + 1)
        require_size(len(content), most)
        yield content


@contextmanager
def blaming_file(path: Path) -> Iterator[None]:
    """A `ValueError` from the body is put down to the file."""
    try:
        yield
    except OSError as error:
        raise BadFileError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise BadFileError(f"{path} is not UTF-8 ({error}); save it as UTF-8") from error
    except json.JSONDecodeError as error:
        raise BadFileError(f"{path} is not JSON: {error}") from error
    except RecursionError as error:
        raise BadFileError(f"{path} is nested too deeply") from error
    except ValueError as error:
        raise BadFileError(f"{path}: {error}") from error


def parse_json(text: str | bytes) -> Any:
    return json.loads(text, object_pairs_hook=without_duplicates)


def without_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {show(key)} appears twice in one object")
        found[key] = value
    return found
