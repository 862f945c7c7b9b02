"""A commit that fails ends the worker thread, and the caller waits for ever."""

import resource
import tempfile
import threading

from sqlitedict import SqliteDict

with tempfile.TemporaryDirectory() as folder:
    db = SqliteDict(f"{folder}/store.db")
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))  # stands in for a full disk
    db["key"] = "a" * 100_000
    commit = threading.Thread(target=db.commit, daemon=True)
    commit.start()
    commit.join(5)
    print("commit hangs:", commit.is_alive(), "- the worker lives:", db.conn.is_alive())
