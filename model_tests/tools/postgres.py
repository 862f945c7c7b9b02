"""A throwaway PostgreSQL server, which listens only on a socket in a private folder, and wants a password."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], *sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")))])


@contextmanager
def server() -> Iterator[dict[str, str]]:
    """Gives DATABASE_URL, and a RESTART_COMMAND that stops it without warning."""
    binaries = Path(shutil.which("initdb", path=SEARCH_PATH) or "initdb").resolve().parent
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        Path(folder, "password").write_text("hunter2")
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def command(name: str, *args: str) -> str:
            words = [*(["runuser", "-u", user, "--"] if user else []), str(binaries / name), "-D", "data", *args]
            return f"cd {shlex.quote(folder)} && {shlex.join(words)} >/dev/null </dev/null"

        def run(name: str, *args: str) -> None:
            subprocess.run(command(name, *args), shell=True, check=True)

        run("initdb", "--no-sync", "--no-locale", "-E", "UTF8", "-U", "owner", "-A", "password", "--pwfile=password")
        run("pg_ctl", "start", "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c port=5432 -c fsync=off")
        try:
            yield {
                "DATABASE_URL": f"postgresql://owner:hunter2@/postgres?host={folder}&port=5432",
                "RESTART_COMMAND": command("pg_ctl", "restart", "-m", "immediate", "-l", "log"),
            }
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
