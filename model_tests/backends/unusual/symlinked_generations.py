"""A sound store that writes each version as a new folder, and commits by swapping the symlink `current`.

The link holds an absolute path, as in many deployment tools, so the store's folder must stay where it was made.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import json
import os
import uuid
from contextlib import suppress

from _disk import read_file, sync_folder, write_new_file
from _rules import Boxes
from _stores import SharedStore

durable = True
power_safe = True
thread_safe = True


class SymlinkedGenerations(SharedStore):
    def load(self) -> tuple[int, Boxes]:
        try:
            generation = os.readlink(os.path.join(self.folder, "current"))
        except FileNotFoundError:
            return 0, {}
        version = int(read_file(os.path.join(generation, "version")))
        return version, json.loads(read_file(os.path.join(generation, "boxes.json")))

    def save(self, version: int, boxes: Boxes) -> None:
        name = f"generation-{uuid.uuid4().hex}"
        generation = os.path.join(self.folder, name)
        os.mkdir(generation)
        write_new_file(os.path.join(generation, "version"), str(version).encode())
        write_new_file(os.path.join(generation, "boxes.json"), json.dumps(boxes).encode())
        sync_folder(generation)
        os.symlink(generation, f"{generation}.link")
        # Without this flush, the swap could reach the disk before the folder that it points to.
        sync_folder(self.folder)
        os.rename(f"{generation}.link", os.path.join(self.folder, "current"))
        sync_folder(self.folder)
        with suppress(OSError):
            self.remove_generations_except(name)

    def remove_generations_except(self, current_name: str) -> None:
        for name in os.listdir(self.folder):
            path = os.path.join(self.folder, name)
            if name.endswith(".link"):
                os.unlink(path)
            elif name.startswith("generation-") and name != current_name:
                for file in os.listdir(path):
                    os.unlink(os.path.join(path, file))
                os.rmdir(path)


def create_mailbox_store(dir: str) -> SymlinkedGenerations:
    return SymlinkedGenerations(dir)
