"""`leaseproof init`: a working mailbox, or a contract, to start from."""

import shlex
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path

from leaseproof.reports.outputs import UsageError, write_file


class Kind(StrEnum):
    python = "python"
    typescript = "typescript"
    stdio = "stdio"
    contract = "contract"


_FILES = {
    Kind.python: ("store.py", "test_store.py"),
    Kind.typescript: ("store.ts",),
    Kind.stdio: ("adapter.py", "store.py"),
    Kind.contract: ("lock.py", "lock_store.py", "lock_store.mjs"),
}


def init(kind: Kind, folder: Path) -> Iterator[str]:
    """Writes nothing if one of its files exists. Says what to do next."""
    paths = [folder / name for name in _FILES[kind]]
    if taken := [str(path) for path in paths if path.exists() or path.is_symlink()]:
        raise UsageError(f"nothing was written, as this exists already: {', '.join(taken)}. Name another folder")
    for path in paths:
        write_file(path, (Path(__file__).with_name("files") / path.name).read_text("utf-8"))
        yield f"wrote {path}"
    first = f"./{paths[0]}" if str(paths[0]).startswith("-") else str(paths[0])
    if kind is Kind.contract:
        spec, store = f"--spec {shlex.quote(first)}", shlex.quote(f"{first.removesuffix('.py')}_store.py")
        yield from ("Change it into your own contract. As it stands, all of these pass:", "")
        yield from (f"  leaseproof {command} {spec}" for command in ("explore lock", "prove lock", f"check {store}"))
        return
    target = f"exec:python3 {shlex.quote(first)}" if kind is Kind.stdio else first
    yield "It passes as it stands. Put your storage behind it, and run:"
    yield ""
    yield f"  leaseproof check {shlex.quote(target)}"
