from types import SimpleNamespace
from typing import Any

from leaseproof.drivers.base import Driver, scribble
from leaseproof.drivers.boundary import blame_backend
from leaseproof_spec.core.values import UNDEFINED

_COPIERS = ("readMailboxPeerMeta", "cloneMailboxPeerMeta", "detachMailboxMessage", "newestSentAt")


class MailboxDriver(Driver):
    def capabilities(self) -> dict[str, object] | None:
        found = super().capabilities()
        return None if found is None else found | {"opaqueValues": True}

    def call(self, op: str, args: list[Any]) -> object:
        if op not in _COPIERS:
            return super().call(op, args)
        result = self.invoke(self.exports.get(op), args[0] if args else None)
        scribble(args)
        return result

    def call_tombstone_recipient(self, scope: str, handle: str) -> object:
        return self.invoke(self.exports.get("tombstoneRecipient"), self.store, scope, handle)

    def call_cross_process_safe(self) -> object:
        with blame_backend:
            declared = getattr(self.store, "cross_process_safe", None)
        return UNDEFINED if declared is None else declared

    def call_mailbox_cross_process_mount_verdict(self, declared: object = None) -> object:
        store = SimpleNamespace() if declared is None else SimpleNamespace(cross_process_safe=declared)
        return self.invoke(self.exports.get("mailboxCrossProcessMountVerdict"), store)

    def call_MailboxStoreError(self, code: str, message: str) -> object:
        with blame_backend:
            error = self.exports.get("MailboxStoreError")(code, message)
            shown = message if message in str(error) else str(error)
            return {"isError": isinstance(error, Exception), "code": error.code, "message": shown}
