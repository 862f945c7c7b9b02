"""Starts a child process and exchanges JSON lines with it. No pipe blocks, so a child that hangs cannot hang us."""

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
from leaseproof.targets.hosting import PLAIN, Hosting
from leaseproof.targets.process_tree import ProcessTree
from leaseproof_fuzz.target import TargetError

MAX_LINE_BYTES = 64 * 2**20
_KEPT_OUTPUT_BYTES = 2**14
_SHOWN_OUTPUT_LINES = 15


class NoAnswerError(Exception):
    """The child hung or ended before it replied."""

    def __init__(self, *, hung: bool, detail: str) -> None:
        super().__init__(detail)
        self.hung = hung


class Channel:
    """The pipes to one child process.

    With `stdio`, requests and replies use the child's stdin and stdout. Otherwise they use two more descriptors, whose
    numbers are added to its command line, so that it is free to print.
    """

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        stdio: bool = False,
        before_exec: Callable[[], None] | None = None,
        hosting: Hosting = PLAIN,
    ) -> None:
        self.log = hosting.log
        self.tree = ProcessTree()

        def prepare() -> None:
            self.tree.tag_this_process()
            if before_exec:
                before_exec()

        self._printed, child_printed = os.pipe()
        # A child that is being debugged shares our terminal.
        console_input = None if hosting.is_debugged else subprocess.DEVNULL
        console_output = None if hosting.is_debugged else child_printed
        child_requests, self._requests = os.pipe()
        self._replies, child_replies = os.pipe()
        try:
            self._process = subprocess.Popen(
                command if stdio else [*command, str(child_requests), str(child_replies)],
                stdin=child_requests if stdio else console_input,
                stdout=child_replies if stdio else console_output,
                stderr=console_output,
                pass_fds=() if stdio else (child_requests, child_replies),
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
            for descriptor in (child_requests, child_replies, child_printed):
                os.close(descriptor)
        self.pid = self._process.pid
        self.tree.group = self.pid
        janitor.register(self.pid)
        self._selector = selectors.DefaultSelector()
        for descriptor in (self._requests, self._replies, self._printed):
            os.set_blocking(descriptor, False)
        for descriptor in (self._replies, self._printed):
            self._selector.register(descriptor, selectors.EVENT_READ)
        self._unsent = bytearray()
        self._partial_reply = bytearray()
        """The start of a reply whose line break has not come yet."""
        self._lines: deque[bytearray] = deque()
        """Complete replies that nobody has received yet."""
        self._output = b""
        """The end of what the child has printed, for error messages."""
        self._unlogged = b""
        """The start of a printed line whose line break has not come yet."""
        self._last_line = bytearray()

    def send(self, message: object) -> None:
        self._unsent += json.dumps(message, separators=(",", ":")).encode() + b"\n"
        self._write()

    def receive(self, timeout: float) -> dict[str, Any]:
        if not self._lines:
            self._await_line(timeout)
        if self.log:
            # Show what it printed before it replied, even if the last line is unfinished.
            self._transfer(0)
            self._log_output(b"\n" if self._unlogged else b"")
        line = self._last_line = self._lines.popleft()
        try:
            message = json.loads(line.decode())
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            raise self.protocol_error("each line must be one JSON object; print anything else to stderr")
        return message

    def protocol_error(self, rule: str) -> TargetError:
        """The error to raise when the last reply breaks this rule of the protocol."""
        self._transfer(0.05)
        line = self._last_line[:200].decode(errors="replace")
        return TargetError(f"it broke the protocol with the line `{line}`: {rule}{self._last_output()}")

    @property
    def unread_replies(self) -> int:
        return len(self._lines)

    def fileno(self) -> int:
        return self._replies

    def is_readable(self) -> bool:
        """Whether a reply has come or the child has closed its pipe, so that `receive` would not wait.

        This also reads what the child has printed. A full pipe would block it.
        """
        self._transfer(0)
        return bool(self._lines) or self._replies not in self._selector.get_map()

    def signal(self, number: int) -> None:
        """Signal the whole process group, since the command may be a wrapper around the real program."""
        self.tree.signal_group(number)

    def _await_line(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while not self._lines:
            # Checked before the pipes, so that all it wrote before it ended is read first.
            status = self._process.poll()
            overdue = time.monotonic() > deadline
            wait = 0 if overdue or status is not None else 0.02
            if self._transfer(wait) and not overdue:
                continue
            if self._lines:
                return
            if status is not None:
                how = f"signal {-status} ({signal.strsignal(-status)})" if status < 0 else f"status {status}"
                raise NoAnswerError(hung=False, detail=f"the process ended with {how}{self._last_output()}")
            if overdue:
                raise NoAnswerError(hung=True, detail=f"no answer within {timeout:g} s{self._last_output()}")

    def _transfer(self, wait: float) -> bool:
        """Read from and write to whichever pipes are ready. Return whether any part of a reply came."""
        replied = False
        for key, _ in self._selector.select(wait):
            if key.fd == self._requests:
                self._write()
                continue
            data = os.read(key.fd, 2**16)
            if not data:
                self._selector.unregister(key.fd)
            elif key.fd == self._printed:
                self._output = (self._output + data)[-_KEPT_OUTPUT_BYTES:]
                self._log_output(data)
            else:
                replied = True
                self._partial_reply += data
                if b"\n" in data:
                    *lines, self._partial_reply = self._partial_reply.split(b"\n")
                    self._lines += lines
                elif len(self._partial_reply) > MAX_LINE_BYTES:
                    self._last_line = self._partial_reply
                    self._partial_reply = bytearray()
                    raise self.protocol_error(f"a line may have at most {MAX_LINE_BYTES // 2**20} MiB")
        return replied

    def _log_output(self, printed: bytes) -> None:
        if self.log:
            *lines, self._unlogged = (self._unlogged + printed).split(b"\n")
            for line in lines:
                self.log(f"     | {line.decode(errors='replace')}")

    def _write(self) -> None:
        """Write as much as the pipe takes. `_transfer` writes the rest when there is room."""
        try:
            written = os.write(self._requests, self._unsent)
            del self._unsent[:written]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent.clear()
        is_registered = self._requests in self._selector.get_map()
        if self._unsent and not is_registered:
            self._selector.register(self._requests, selectors.EVENT_WRITE)
        elif is_registered and not self._unsent:
            self._selector.unregister(self._requests)

    def _last_output(self) -> str:
        lines = self._output.decode(errors="replace").strip().splitlines()
        if not lines:
            return ""
        # Node follows the error that ends it with a long dump of objects, so look for that error further up.
        earlier_errors = [line for line in lines[:-_SHOWN_OUTPUT_LINES] if re.match(r"(?i)\w*error\b", line)]
        shown = earlier_errors[-1:] + lines[-_SHOWN_OUTPUT_LINES:]
        return "; its last output:" + "".join(f"\n  {line[:200]}" for line in shown)

    def close(self, grace: float = 0) -> None:
        """Close the child's input, give it `grace` seconds to run its exit hooks, and kill its process group.

        A daemon that it started lives on, until `tree.kill` or `kill_trees`.
        """
        try:
            os.close(self._requests)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(grace)
        finally:
            self.signal(signal.SIGKILL)
            self.tree.group = 0  # the kernel may now give this id to an unrelated process
            janitor.unregister(self.pid)
            self._process.wait()
            self._selector.close()
            os.close(self._replies)
            os.close(self._printed)
