"""A sound store whose background thread commits the waiting calls together, as one journal record with one flush.

Reads wait in the same queue, so no call answers from a state that is not on disk. After a failed write, the store
refuses calls until it is reopened.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import os
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from _disk import frame, prepare_folder, read_file, read_frames, remove_temporary_files, replace_file, write_all
from _rules import Boxes, Mailbox, Result, changes_between, with_changes

durable = True
power_safe = True
thread_safe = True

GATHER_SECONDS = 0.001

Call = tuple[Callable[[Boxes], Any], Future[Any]]


class GroupCommitThread(Mailbox):
    def __init__(self, folder: str) -> None:
        folder = prepare_folder(folder)
        path = os.path.join(folder, "journal")
        self.boxes: Boxes = {}
        with suppress(FileNotFoundError):
            for changes in read_frames(read_file(path)):
                self.boxes = with_changes(self.boxes, changes)
        # The old journal's last record may be torn, or visible and not on disk. A fresh journal settles both.
        remove_temporary_files(folder)
        replace_file(folder, "journal", frame(self.boxes))

        self.calls: queue.SimpleQueue[Call | None] = queue.SimpleQueue()
        self.mutex = threading.Lock()
        self.is_closed = False
        self.has_failed = False
        self.thread = threading.Thread(target=self.serve, name="group-commit")
        self.fd = os.open(path, os.O_WRONLY | os.O_APPEND)
        try:
            self.thread.start()
        except BaseException:
            os.close(self.fd)
            raise

    def run(self, operation: Callable[[Boxes], Result]) -> Result:
        future: Future[Result] = Future()
        with self.mutex:
            if self.is_closed:
                raise RuntimeError("The store is closed.")
            self.calls.put((operation, future))
        return future.result()

    def serve(self) -> None:
        """Commit batches until None arrives, which is always the last item."""
        while True:
            items = [self.calls.get()]
            time.sleep(GATHER_SECONDS)
            while not self.calls.empty():
                items.append(self.calls.get())
            batch = [item for item in items if item is not None]
            try:
                self.commit(batch)
            except Exception as error:
                self.has_failed = True
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
            if items[-1] is None:
                return

    def commit(self, batch: list[Call]) -> None:
        if self.has_failed:
            raise RuntimeError("A write has failed. Open the store again.")
        after = self.boxes
        answers = []
        for operation, future in batch:
            draft = dict(after)
            try:
                answers.append((future, operation(draft)))
            except Exception as error:
                future.set_exception(error)
            else:
                after = draft
        if changes := changes_between(self.boxes, after):
            write_all(self.fd, frame(changes))
            os.fdatasync(self.fd)
        self.boxes = after
        for future, result in answers:
            future.set_result(result)

    def close(self) -> None:
        with self.mutex:
            if self.is_closed:
                return
            self.is_closed = True
            self.calls.put(None)
        self.thread.join()
        os.close(self.fd)


def create_mailbox_store(dir: str) -> GroupCommitThread:
    return GroupCommitThread(dir)
