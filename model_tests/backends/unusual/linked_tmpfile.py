"""A sound store that writes each version to a nameless O_TMPFILE file, and commits it by giving it a name with linkat.

The file with the highest number is the state. Nothing is ever renamed or overwritten, and a crash leaves no
partial file.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import json
import os
from contextlib import suppress

from _disk import opened, read_file, write_all
from _rules import Boxes
from _stores import SharedStore

durable = True
power_safe = True
thread_safe = True


class LinkedTmpfile(SharedStore):
    def versions(self) -> list[int]:
        return [int(name.removesuffix(".json")) for name in os.listdir(self.folder) if name.endswith(".json")]

    def path_of(self, version: int) -> str:
        return os.path.join(self.folder, f"{version}.json")

    def load(self) -> tuple[int, Boxes]:
        version = max(self.versions(), default=0)
        if version == 0:
            return 0, {}
        return version, json.loads(read_file(self.path_of(version)))

    def save(self, version: int, boxes: Boxes) -> None:
        with (
            opened(self.folder, os.O_RDONLY | os.O_DIRECTORY) as folder_fd,
            opened(self.folder, os.O_WRONLY | os.O_TMPFILE) as fd,
        ):
            write_all(fd, json.dumps(boxes).encode())
            os.fsync(fd)
            os.link(f"/proc/self/fd/{fd}", f"{version}.json", dst_dir_fd=folder_fd, follow_symlinks=True)
            # The link changed the file's link count as well as the folder.
            os.fsync(fd)
            os.fsync(folder_fd)
        # An older version that stays, or comes back after a power cut, is never the highest.
        with suppress(OSError):
            for old in self.versions():
                if old < version:
                    os.unlink(self.path_of(old))


def create_mailbox_store(dir: str) -> LinkedTmpfile:
    return LinkedTmpfile(dir)
