"""A holder that is killed before it writes its PID leaves a soft lock that nobody reclaims."""

import os
import signal
import tempfile

from filelock import SoftFileLock, Timeout

with tempfile.TemporaryDirectory() as folder:
    if os.fork() == 0:
        os.write = lambda *_: os.kill(os.getpid(), signal.SIGKILL)  # times the kill
        SoftFileLock(f"{folder}/lock").acquire()
    os.wait()
    os.utime(f"{folder}/lock", (0, 0))  # however long ago
    try:
        with SoftFileLock(f"{folder}/lock", timeout=5):
            print("after the kill: acquired")
    except Timeout:
        print("after the kill: Timeout")
