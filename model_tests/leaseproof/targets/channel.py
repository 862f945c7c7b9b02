"""JSON lines to and from a child process, with no way for the child to block us."""

import json
import os
import re
import selectors
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from leaseproof.targets import janitor
from leaseproof.targets.family import Family
from leaseproof.targets.hosting import PLAIN, Hosting
from leaseproof_fuzz.target import TargetError

MAX_LINE_BYTES = 64 * 2**20
_KEPT_OUTPUT_BYTES = 2**14


class NoAnswerError(Exception):
    def __init__(self, *, hung: bool, detail: str) -> None:
        super().__init__(detail)
        self.hung = hung


class Channel:
    """On stdio, or else on two descriptors whose numbers end its command line, so that it may print what it likes."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdio: bool = False,
        before_exec: Callable[[], None] | None = None,
        hosting: Hosting = PLAIN,
    ) -> None:
        self.tell = hosting.tell
        self.family = Family()

        def prepare() -> None:
            self.family.join()
            if before_exec:
                before_exec()

        self._printed, printing = os.pipe()
        own_input, own_output = (None, None) if hosting.is_debugged else (subprocess.DEVNULL, printing)
        their_input, self._requests = os.pipe()
        self._replies, their_output = os.pipe()
        try:
            self._process = subprocess.Popen(
                command if stdio else [*command, str(their_input), str(their_output)],
                stdin=their_input if stdio else own_input,
                stdout=their_output if stdio else own_output,
                stderr=own_output,
                pass_fds=() if stdio else (their_input, their_output),
                env={**os.environ, **(env or {})},
                start_new_session=True,  # so that what it spawns can be killed with it
                preexec_fn=prepare,
            )
        except (OSError, subprocess.SubprocessError) as error:
            for descriptor in (self._requests, self._replies, self._printed):
                os.close(descriptor)
            reason = error.strerror if isinstance(error, OSError) else "its system calls could not be intercepted"
            raise TargetError(f"cannot start {command[0]}: {reason}") from error
        finally:
            for descriptor in (their_input, their_output, printing):
                os.close(descriptor)
        self.pid = self.family.group = self._process.pid
        janitor.entrust(self.pid)
        self._selector = selectors.DefaultSelector()
        for descriptor in (self._requests, self._replies, self._printed):
            os.set_blocking(descriptor, False)
        for descriptor in (self._replies, self._printed):
            self._selector.register(descriptor, selectors.EVENT_READ)
        self._unsent = bytearray()
        self._partial = bytearray()
        self._lines: deque[bytearray] = deque()
        self._output = self._unechoed = b""
        self._last_line = bytearray()

    def send(self, message: object) -> None:
        self._unsent += json.dumps(message, separators=(",", ":")).encode() + b"\n"
        self._write()

    def receive(self, timeout: float) -> dict[str, Any]:
        if not self._lines:
            self._await_line(timeout)
        if self.tell:  # what it printed before it answered
            self._pump(0)
            self._echo(b"\n" if self._unechoed else b"")
        line = self._last_line = self._lines.popleft()
        try:
            message = json.loads(line.decode())
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise self.breach("each line must be one JSON object; print anything else to stderr")
        return message

    def breach(self, rule: str) -> TargetError:
        self._pump(0.05)
        line = self._last_line[:200].decode(errors="replace")
        return TargetError(f"it broke the protocol with the line `{line}`: {rule}{self._last_output()}")

    @property
    def unread(self) -> int:
        return len(self._lines)

    def fileno(self) -> int:
        return self._replies

    def has_news(self) -> bool:
        """Whether `receive` would not wait. Asking also drains what it prints, which could otherwise block it."""
        self._pump(0)
        return bool(self._lines) or self._replies not in self._selector.get_map()

    def signal(self, number: int) -> None:
        """To the whole group, as the command may be a wrapper around the real program."""
        self.family.signal_group(number)

    def _await_line(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self._lines:
            # Checked before the pipes, so that all it wrote before it ended is read first.
            status, overdue = self._process.poll(), time.monotonic() > deadline
            if self._pump(0 if overdue or status is not None else 0.02) and not overdue:
                continue
            if self._lines:
                return
            if status is not None:
                how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
                raise NoAnswerError(hung=False, detail=f"the process ended with {how}{self._last_output()}")
            if overdue:
                raise NoAnswerError(hung=True, detail=f"no answer within {timeout:g} s{self._last_output()}")

    def _pump(self, wait: float) -> bool:
        """Whether any part of a reply came."""
        replied = False
        for key, _ in self._selector.select(wait):
            if key.fd == self._requests:
                self._write()
            elif not (data := os.read(key.fd, 2**16)):
                self._selector.unregister(key.fd)
            elif key.fd == self._printed:
                self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]
                self._echo(data)
            else:
                replied = True
                self._partial += data
                if b"\n" in data:
                    *lines, self._partial = self._partial.split(b"\n")
                    self._lines += lines
                elif len(self._partial) > MAX_LINE_BYTES:
                    self._last_line, self._partial = self._partial, bytearray()
                    raise self.breach(f"a line may have at most {MAX_LINE_BYTES // 2**20} MiB")
        return replied

    def _echo(self, printed: bytes) -> None:
        if self.tell:
            *lines, self._unechoed = (self._unechoed + printed).split(b"\n")
            for line in lines:
                self.tell(f"     | {line.decode(errors='replace')}")

    def _write(self) -> None:
        try:
            del self._unsent[: os.write(self._requests, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        waiting = self._requests in self._selector.get_map()
        if self._unsent and not waiting:
            self._selector.register(self._requests, selectors.EVENT_WRITE)
        elif waiting and not self._unsent:
            self._selector.unregister(self._requests)

    def _last_output(self) -> str:
        lines = self._output.decode(errors="replace").strip().splitlines()
        # Node follows the error that ends it with a long dump of objects.
        lines[:-15] = [line for line in lines[:-15] if re.match(r"(?i)\w*error\b", line)][-1:]
        return "".join(["; its last output:", *(f"\n  {line[:200]}" for line in lines)]) if lines else ""

    def close(self, grace: float = 0) -> None:
        """With some grace, the child sees the end of its input first, and can run its exit hooks.

        This ends its process group. A daemon that it started lives on, until `family.kill` or `end_families`.
        """
        try:
            os.close(self._requests)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            self.signal(signal.SIGKILL)
            self.family.group = 0  # the number may be given to a stranger
            janitor.withdraw(self.pid)
            self._process.wait()
            self._selector.close()
            os.close(self._replies)
            os.close(self._printed)
