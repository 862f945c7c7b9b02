"""The child process of `child_writer.py`. It does all of that store's reading and writing.

It first prints the stored state as one line. Then it stores each line that it reads, and answers "ok". An error ends
it, which its parent sees as the end of the pipe.
"""

# A target imports its neighbours by bare name, which mypy cannot follow from the project's root.
# mypy: disable-error-code="import-not-found, misc"

import os
import sys

from _disk import read_file, remove_temporary_files, replace_file, write_all


def serve(folder: str) -> None:
    try:
        state = read_file(os.path.join(folder, "state.json"))
    except FileNotFoundError:
        state = b"{}\n"
    remove_temporary_files(folder)
    # The last writer's rename may be visible and not on disk.
    replace_file(folder, "state.json", state)
    write_all(sys.stdout.fileno(), state)
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):
            return  # The parent died in the middle of a request.
        replace_file(folder, "state.json", line)
        write_all(sys.stdout.fileno(), b"ok\n")


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except OSError as error:
        sys.exit(f"The mailbox's writer stopped: {error}")
