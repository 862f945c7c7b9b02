"""Drives a Python mailbox. Its methods are plain calls, so this only adds the helpers. The twin of mailbox.mjs."""

from types import SimpleNamespace
from typing import Any

from leaseproof.drivers.arguments import Added, with_added
from leaseproof.drivers.base import Driver
from leaseproof.drivers.boundary import blame_backend
from leaseproof.drivers.values import scribble
from leaseproof_spec.core.values import UNDEFINED

_COPYING_HELPERS = ("readMailboxPeerMeta", "cloneMailboxPeerMeta", "detachMailboxMessage", "newestSentAt")
"""Their results must share nothing with their argument, so the driver overwrites that after each call."""


class MailboxDriver(Driver):
    def capabilities(self) -> dict[str, object] | None:
        found = super().capabilities()
        return None if found is None else found | {"opaqueValues": True}

    def perform(self, op: str, args: list[Any], added: Added) -> object:
        if op in _COPYING_HELPERS:
            result = self._call_export(op, added, args[0] if args else None)
            scribble(args)
            return result
        if op == "tombstoneRecipient":
            return self._call_export(op, added, self.store, *args)
        if op == "mailboxCrossProcessMountVerdict":
            store = SimpleNamespace()
            if args and args[0] is not None:
                store.cross_process_safe = args[0]
            return self._call_export(op, added, store)
        return super().perform(op, args, added)

    def _call_export(self, op: str, added: Added, *args: object) -> object:
        return self.invoke(with_added(self.exports.get(op), added), *args)

    def call_cross_process_safe(self) -> object:
        with blame_backend:
            declared = getattr(self.store, "cross_process_safe", None)
        return UNDEFINED if declared is None else declared

    def call_MailboxStoreError(self, code: str, message: str) -> object:
        with blame_backend:
            error = self.exports.get("MailboxStoreError")(code, message)
            shown = message if message in str(error) else str(error)  # an error may add words around the message
            return {"isError": isinstance(error, Exception), "code": error.code, "message": shown}
