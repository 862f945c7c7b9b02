"""Folders of plain traces. A file is named for its content, so folders merge by copying, and need no index."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from leaseproof_engines.formats.files import BadFileError, caution
from leaseproof_engines.formats.trace import Trace, dump_trace, read_trace
from leaseproof_engines.formats.writing import replace_file
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import UnfitTraceError
from leaseproof_spec.core.values import show
from leaseproof_spec.registry import checkable, contract
from leaseproof_spec.review.variants import Variants

SUITE = Path(__file__).with_name("suite")
"""The corpus that ships, which is the fixed pass."""


@cache
def shipped_suite() -> list[Trace]:
    return sorted(map(read_trace, sorted(SUITE.glob("*.json"))), key=lambda trace: len(trace.calls))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def save(folder: Path, name: str, text: str, suffix: str = "json") -> Path:
    """A kill leaves the whole file or none. One that has since been damaged or edited is not written over."""
    for digits in range(8, 64):
        path = folder / f"{name}-{_digest(text)[:digits]}.{suffix}"
        if not path.exists():
            replace_file(path, text)
            break
        if path.is_file() and path.read_text(errors="replace") == text:
            break
    return path


def save_trace(folder: Path, trace: Trace) -> Path:
    return save(folder, trace.clause or trace.contract, dump_trace(trace))


def is_disposable(path: Path, trace: Trace) -> bool:
    """Whether a campaign wrote it for coverage alone, and nobody has renamed or edited it since."""
    return not trace.clause and path.stem.startswith(f"{trace.contract}-{_digest(dump_trace(trace))[:8]}")


def trace_files(folder: Path, entries: Iterable[Path]) -> list[Path]:
    """The other entries are named in a caution, unless they are hidden."""
    paths = sorted(entries)
    others = [str(path.relative_to(folder)) for path in paths if path.suffix != ".json"]
    if others := [name for name in others if "/." not in f"/{name}"]:
        more = f" and {len(others) - 10:,} more" if len(others) > 10 else ""
        caution(f"Only .json traces are read from {folder}. Passed over: {', '.join(others[:10])}{more}.")
    return [path for path in paths if path.suffix == ".json"]


def _traces_in(folder: Path) -> list[Path]:
    return trace_files(folder, (each for each in folder.rglob("*") if each.is_symlink() or not each.is_dir()))


def load_failures(folder: Path) -> dict[Path, Trace]:
    """One that cannot be read is an error, since a pass would claim that it no longer fails."""
    found = {}
    for path in _traces_in(folder):
        try:
            trace = read_trace(path)
        except BadFileError as error:
            raise BadFileError(f"{error}. It is a saved failure: repair it, delete it, or pass --skip saved") from error
        if trace.contract in checkable():
            found[path] = trace
        else:
            caution(f"{path}: there is no contract {show(trace.contract)}. It was passed over.")
    return found


def load(folder: Path, variants: Variants | None = None) -> dict[Path, Trace]:
    """A corpus only guides a search, so a file that cannot be read is named in a caution."""
    found = {}
    for path in _traces_in(folder):
        try:
            trace = read_trace(path)
            found[path] = trace if trace.clause and trace.contract in checkable() else require_sound(trace, variants)
        except BadFileError as error:
            caution(f"{error}. It was passed over.")
        except UnfitTraceError as error:
            caution(f"{path}: {error}. It was passed over.")
    return found


def require_sound(trace: Trace, variants: Variants | None = None) -> Trace:
    """A trace that merely needs an export which some target lacks is sound."""
    if trace.contract not in checkable():
        raise UnfitTraceError(f"there is no contract {show(trace.contract)}")
    Model.fullest(contract(trace.contract, variants)).admit_each(trace.calls)
    return trace
