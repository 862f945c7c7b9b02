"""A kill between the write and the truncation leaves a file that is not JSON."""

import os
import signal
import tempfile

from tinydb import TinyDB

with tempfile.TemporaryDirectory() as folder:
    if os.fork() == 0:
        db = TinyDB(f"{folder}/store.json")
        db.insert_multiple([{"key": "A"}, {"key": "B"}])
        os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)  # times the kill
        db.remove(doc_ids=[2])
    os.wait()
    try:
        print("after the kill:", TinyDB(f"{folder}/store.json").all())
    except ValueError as error:
        print("after the kill:", type(error).__name__)
