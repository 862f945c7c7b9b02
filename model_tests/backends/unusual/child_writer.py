"""A sound store that leaves all writing to a child process, and speaks to it over pipes.

The child inherits the folder's lock. If the parent is killed, the child finishes its request and exits, and the next
instance waits for that. So an orphan never writes behind a new instance's back.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import json
import os
import subprocess
import sys

from _disk import write_all
from _rules import Boxes
from _stores import ExclusiveStore

durable = True
power_safe = True
thread_safe = True

CHILD_SCRIPT = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_writer_process.py")


class ChildWriter(ExclusiveStore):
    def recover(self) -> Boxes:
        command = [sys.executable, "-B", "-E", "-S", CHILD_SCRIPT, self.folder]
        child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, pass_fds=[self.lock_fd]
        )
        assert child.stdin is not None
        assert child.stdout is not None
        # These run in reverse order, even if one throws. The child exits when its pipes close.
        self.resources.callback(child.wait)
        self.requests = self.resources.enter_context(child.stdin)
        self.replies = self.resources.enter_context(child.stdout)
        boxes: Boxes = json.loads(self.read_reply())
        return boxes

    def read_reply(self) -> bytes:
        reply = b""
        while not reply.endswith(b"\n"):
            chunk = os.read(self.replies.fileno(), 1 << 16)
            if not chunk:
                raise OSError("The writer process has stopped. Open the store again.")
            reply += chunk
        return reply

    def save(self, boxes: Boxes) -> None:
        try:
            write_all(self.requests.fileno(), json.dumps(boxes).encode() + b"\n")
            self.read_reply()
        except BaseException:
            # The child may still be writing. Wait for it, so that the call has no effect after it has thrown.
            self.resources.close()
            raise


def create_mailbox_store(dir: str) -> ChildWriter:
    return ChildWriter(dir)
