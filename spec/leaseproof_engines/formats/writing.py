"""Writing a file so that a failure or a kill leaves the old one whole."""

import errno
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path


def replace_file(path: Path, text: str) -> None:
    """A symlink stays one, and the file keeps its mode."""
    path = Path(os.path.realpath(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x", encoding="utf-8", newline="") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            file.write(text)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
