"""Checks that the temporary folder has not run out of space. A store that fails for lack of it is not at fault."""

import errno
import os
import re
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import Outcome, Raised, Stopped

_MIB = 2**20
_NO_SPACE = re.compile(r"ENOSPC|EDQUOT|no space|quota|(disk|device) (is )?full|StorageFull", re.IGNORECASE)
_QUOTA = re.compile(r"EDQUOT|quota", re.IGNORECASE)


class _Space(NamedTuple):
    size: int
    """In bytes."""
    files: int
    """In inodes."""


_MINIMUM = _Space(4 * _MIB, 32)
"""With less than this, no answer is trusted: a store may hide the error, or tidy up after a write that failed."""
_AMPLE = _Space(64 * _MIB, 4096)
"""No trace needs this much. A store that had it, and still reports a full disk, is itself at fault."""


def no_space_error(parent: str, shortage: str) -> TargetError:
    return TargetError(
        f"the temporary folder {parent} {shortage}, so the store cannot be judged. "
        "Make room there, or set TMPDIR to another folder"
    )


class DiskSpaceCheck:
    def __init__(self, root: str) -> None:
        """`root` holds the folders that the target is given."""
        self._root = root
        self._known_errors: set[str] = set()
        """The kinds of error for which we have already tried a write."""

    def require(self, outcomes: Iterable[Outcome] = ()) -> None:
        """Raises `TargetError` if a lack of space may explain what a trace did. Its folder must still be there."""
        errors = [_text(each) for each in outcomes if isinstance(each, Raised | Stopped)]
        # Errors that differ only in their numbers and hashes are of one kind.
        kinds = {re.sub(r"[0-9a-f]{6,}|\d+", "", error)[:60] for error in errors}
        reports_full_disk = any(map(_NO_SPACE.search, errors))
        shortage = self._shortage(_AMPLE if reports_full_disk else _MINIMUM)
        if not shortage and (reports_full_disk or not self._known_errors.issuperset(kinds)):
            # Only a write shows that a quota is used up. Many calls are meant to throw, and to write after each would
            # be slow, so we do it once for each kind of error.
            self._known_errors.update(kinds)
            shortage = self._try_writing(_AMPLE.size if any(map(_QUOTA.search, errors)) else _MIB)
        if shortage and not self._has_target_filled_it():
            raise no_space_error(os.path.dirname(self._root), shortage)

    def _free(self) -> _Space:
        disk = os.statvfs(self._root)
        free_blocks = disk.f_bfree if os.geteuid() == 0 else disk.f_bavail  # root may use the reserved blocks
        # A file system that has no limit gives its total as 0.
        size = free_blocks * disk.f_frsize if disk.f_blocks else _AMPLE.size
        files = disk.f_favail if disk.f_files else _AMPLE.files
        return _Space(size, files)

    def _shortage(self, needed: _Space) -> str | None:
        free = self._free()
        if free.size < needed.size:
            return f"has only {free.size // 1024} KiB free"
        if free.files < needed.files:
            return f"has only {free.files} inodes free"
        return None

    def _try_writing(self, size: int) -> str | None:
        try:
            with tempfile.TemporaryFile(dir=self._root) as file:
                file.write(bytes(size))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                return f"cannot be written to ({error.strerror})"
        return None

    def _has_target_filled_it(self) -> bool:
        """Whether the target had ample space for this trace, and its own files have taken that."""
        size = files = 0
        for folder, folders, names in os.walk(self._root):
            for name in (*folders, *names):
                with suppress(OSError):
                    size += os.lstat(os.path.join(folder, name)).st_blocks * 512
                    files += 1
        free = self._free()
        was_ample = size + free.size >= _AMPLE.size and files + free.files >= _AMPLE.files
        return was_ample and (size >= _AMPLE.size // 2 or files >= _AMPLE.files // 2)


def _text(outcome: Raised | Stopped) -> str:
    return outcome.detail if isinstance(outcome, Stopped) else f"{outcome.code} {outcome.message}"
