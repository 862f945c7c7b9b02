"""A short way to write out a mailbox trace."""

from __future__ import annotations

from typing import Self

from leaseproof_fuzz.generation import TraceBuilder
from leaseproof_fuzz.mailbox import metas
from leaseproof_fuzz.mailbox.generator import FUTURE, LONG_TTL, PAST, SOME_DAY
from leaseproof_spec.core.calls import WAIT, Ref
from leaseproof_spec.core.model import AnyModel
from leaseproof_spec.core.values import Record, Value
from leaseproof_spec.mailbox.clocks import margin_ms
from leaseproof_spec.mailbox.spec import Address

BOX: Address = ("s", "h")


class MailboxTrace(TraceBuilder):
    """Builds a mailbox trace, one call for each method.

    By default a lease is long and far in the future, so that it is live by every clock, and a message is old enough
    to be reaped. With `undated`, claims leave out their `now` argument.
    """

    def __init__(self, model: AnyModel, *, undated: bool = False) -> None:
        super().__init__()
        self._model = model
        self._undated = undated or model.has("ownClock")
        self._box = BOX

    def on(self, box: Address) -> Self:
        """Address the calls that follow to this box."""
        self._box = box
        return self

    def send(self, count: int = 1, /, **fields: Value) -> Self:
        for _ in range(count):
            self.call("append", *self._box, Record(Record(content=f"m{len(self)}", sentAt=PAST), **fields))
        return self

    def send_everywhere(self, text: str) -> Self:
        """Send a message with this text in every field that can hold it."""
        return self.send(
            content=text, **{"from": text}, hopChain=(text, text), peerMeta=metas.full(lambda: text or "x")
        )

    def claim(self, owner: str, ttl: int = LONG_TTL, at: int | None = None) -> Self:
        if at is None and self._undated:
            return self.call("claimLease", *self._box, owner, ttl)
        return self.call("claimLease", *self._box, owner, ttl, FUTURE if at is None else at)

    def ack(self, owner: str, nth: int) -> Self:
        """Ack up to the seq of the script's `nth` append, counting from 1. With 0, ack nothing."""
        appends = [index for index, call in enumerate(self) if call.op == "append"]
        return self.call("ack", *self._box, owner, Ref(appends[nth - 1]) if nth else 0)

    def release(self, owner: str) -> Self:
        return self.call("releaseLease", *self._box, owner)

    def peek(self) -> Self:
        return self.call("peekCount", *self._box)

    def drop(self) -> Self:
        return self.call("drop", *self._box)

    def reap(self, max_age: Value = 1_000, at: int = SOME_DAY) -> Self:
        return self.call("reap", self._box[0], at, Record(maxAgeMs=max_age))

    def tombstone(self) -> Self:
        return self.call("tombstoneRecipient", *self._box)

    def reopen(self) -> Self:
        return self.call("reopen")

    def reopen_if_durable(self) -> Self:
        return self.reopen() if self._model.offers("reopen") else self

    def wait_for_expiry(self, ttl: int) -> Self:
        """Wait in real time until a lease of `ttl` milliseconds has certainly expired."""
        return self.call(WAIT, ttl + margin_ms(self._model.capabilities) + 1)
