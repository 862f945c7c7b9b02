"""One process of a target, spoken to in the protocol of `docs/protocol.md`."""

import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from leaseproof.drivers.backend import STACKS
from leaseproof.drivers.boundary import DriverError
from leaseproof.targets.channel import Channel, NoAnswerError
from leaseproof.targets.declarations import caution_misdeclared
from leaseproof.targets.description import Description
from leaseproof.targets.hosting import Hosting
from leaseproof.targets.interfaces import interfaces
from leaseproof_engines.formats.files import caution, caution_unknown
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.core.calls import WAIT, Call, Outcome, Raised, Stopped, call_to_json, outcome_from_json, resolve
from leaseproof_spec.core.values import UNDEFINED, freeze
from leaseproof_spec.registry import checkable
from leaseproof_spec.review.variants import Variants

PROTOCOL = 1
LEAST_SETUP_SECONDS = 12


class Peer(Channel):
    contracts: Mapping[str, Any] | None = None
    batches = True
    is_our_host = False
    hello: Mapping[str, Any] = {}
    owed = 1
    """The lines that it has yet to send. If any are left when the next request is due, it is out of step."""

    @staticmethod
    def hosted(
        variants: Variants | None,
        hosting: Hosting,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        before_exec: Callable[[], None] | None = None,
    ) -> "Peer":
        """One of our own hosts, for Python or Node. It learns the contracts from its first line."""
        stacks = {STACKS: "1"} if hosting.tell else {}
        peer = Peer(command, {**(env or {}), **stacks}, before_exec=before_exec, hosting=hosting)
        peer.is_our_host = True
        peer.send(interfaces(variants))
        return peer

    def receive(self, timeout: float) -> dict[str, Any]:
        message = super().receive(timeout)
        if self.is_our_host and "hostFailed" in message:
            self.owed += 1  # it is ending, so the next request needs a new process
            raise DriverError.saying(str(message["hostFailed"]))
        return message

    def greet(self, timeout: float = 0) -> Mapping[str, Any]:
        if self.contracts is None:
            try:
                hello = self.receive(max(timeout, LEAST_SETUP_SECONDS))
            except NoAnswerError as error:
                raise TargetError(f"it did not finish loading: {error}") from error
            if hello.get("error") is not None:
                slips = Description(hello["description"]).slips() if hello.get("describes") is True else ()
                raise TargetError("\n".join([str(hello["error"]), *slips]))
            version, contracts = hello.get("leaseproof"), hello.get("contracts")
            if type(version) is int and version != PROTOCOL:
                raise self.breach(f"this release speaks version {PROTOCOL} of the protocol")
            if version != PROTOCOL or not isinstance(contracts, dict):
                raise self.breach(f'its first line must be {{"leaseproof": {PROTOCOL}, "contracts": {{...}}}}')
            if not all(isinstance(capabilities, dict) for capabilities in contracts.values()):
                raise self.breach("each contract needs an object of capabilities")
            self._settle()
            self.hello, self.batches = hello, hello.get("batches") is not False
            plain = {} if self.batches else {"scribbles": False}
            self.contracts = {name: plain | capabilities for name, capabilities in contracts.items()}
        return self.contracts

    def caution_about(self, contract: str, opened: Mapping[str, object]) -> None:
        """For a user's own program: what is passed over in its handshake, and in its answer to `open`."""
        caution_unknown("The handshake", "key", self.hello, ("leaseproof", "contracts", "batches"))
        caution_unknown("The handshake", "contract", self.greet(), checkable())
        if type(self.hello.get("batches", True)) is not bool:
            caution('The handshake\'s "batches" was passed over. It must be true or false.')
        for where, declared in (("The handshake", self.greet()[contract]), ("The answer to open", opened)):
            caution_misdeclared(where, checkable()[contract], declared)

    def answer(self, timeout: float) -> dict[str, Any]:
        answer = self.receive(timeout)
        self._settle()
        return answer

    def _settle(self) -> None:
        if self.unread >= self.owed:
            for _ in range(self.owed):
                self.receive(0)
            raise self.breach("nothing had asked for it")
        self.owed -= 1

    def request(self, message: Mapping[str, object]) -> None:
        if "open" in message and not self.batches:
            self._singly.begin(message)
        self.owed += 1
        self.send(message)

    def ask(self, message: Mapping[str, object], timeout: float) -> dict[str, Any]:
        self.request(message)
        answer = self.answer(max(timeout, LEAST_SETUP_SECONDS))
        if not answer.keys() & {"ok", "error"}:
            raise self.breach(f'the answer to "{next(iter(message))}" has "ok" or "error"')
        return answer

    def send_together(self, calls: Sequence[Call]) -> None:
        """Each gets an answer, which has its "index" if there are several."""
        data = [call_to_json(call) for call in calls]
        self.owed += len(data)
        self.send({"together": data} if data[1:] else {"calls": data} if self.batches else data[0])

    def send_calls(self, calls: Sequence[Call]) -> None:
        if self.batches:
            self.owed += len(calls)
            self.send({"calls": [call_to_json(call) for call in calls]})
        else:
            self._singly.send(calls)

    def outcome(self, timeout: float) -> Outcome:
        try:
            return self.next_outcome(timeout) if self.batches else self._singly.outcome(timeout)
        except NoAnswerError as error:
            return Stopped(error.hung, str(error))

    def next_outcome(self, timeout: float) -> Outcome:
        return self.outcome_in(self.answer(timeout))

    def outcome_in(self, answer: dict[str, Any]) -> Outcome:
        try:
            return outcome_from_json(answer)
        except ValueError as error:
            raise self.breach(str(error)) from error

    @cached_property
    def _singly(self) -> "_Singly":
        return _Singly(self)


class Spawn(Protocol):
    def __call__(self, *, before_exec: Callable[[], None] | None = None) -> Peer:
        """Starts a process of the target."""


class _Singly:
    """For a program that takes one call at a time. It sees no reference, and none of the kit's own operations."""

    _OURS = (WAIT, "reopen", "crossProcessSafe")

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self.begin({})

    def begin(self, opening: Mapping[str, Any]) -> None:
        self._opening = opening
        self._pending: deque[Call] = deque()
        self._seen: list[Outcome] = []

    def send(self, calls: Sequence[Call]) -> None:
        self._pending = deque(calls)
        self._send_next()

    def _send_next(self) -> None:
        if self._pending and self._pending[0].op not in self._OURS:
            self._peer.request(call_to_json(resolve(self._pending[0], self._seen)))

    def outcome(self, timeout: float) -> Outcome:
        call = self._pending.popleft()
        outcome = self._perform(call, timeout) if call.op in self._OURS else self._peer.next_outcome(timeout)
        self._seen.append(outcome)
        self._send_next()
        return outcome

    def _perform(self, call: Call, timeout: float) -> Outcome:
        opening, pending, seen = self._opening, self._pending, self._seen
        if call.op == WAIT:
            time.sleep(call.args[0] / 1000)
            return None
        if call.op == "crossProcessSafe":
            return freeze(self._peer.greet()[opening["open"]].get(call.op, UNDEFINED))
        closed = self._peer.ask({"close": opening["open"], "dir": opening["dir"], "keep": True}, timeout)
        opened = self._peer.ask(opening, timeout)
        self._pending, self._seen = pending, seen
        trouble = closed.get("error") or opened.get("error")
        return Raised(None, str(trouble)) if trouble else None
