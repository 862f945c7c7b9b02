from types import SimpleNamespace
from typing import Any

from leaseproof.drivers.base import Driver, Exports, close_instance, python_name, require_method, scribble
from leaseproof_spec.mailbox.helpers import DECLARED, HELPERS
from leaseproof_spec.values import UNDEFINED

_METHODS = {
    "append": "scope, handle, msg",
    "claimLease": "scope, handle, owner, ttl_ms",
    "ack": "scope, handle, owner, up_to_seq",
    "releaseLease": "scope, handle, owner",
    "peekCount": "scope, handle",
    "drop": "scope, handle",
}
_PYTHON_NAMES = {op: python_name(op) for op in _METHODS}
_FACTORIES = {"createMailboxStore": ("dir",), "destroyMailboxStore": ("dir",)}
_FLAGS = ("durable", "ownClock")
_OPTIONAL = ("tombstoneRecipient", *HELPERS, *DECLARED)


class MailboxDriver(Driver):
    factories = _FACTORIES
    known_exports = (*_FACTORIES, *_FLAGS, *_OPTIONAL)
    expects = "create_mailbox_store(dir), or a class InMemoryMailboxStore"
    _store: Any = None

    @staticmethod
    def capabilities(exports: Exports) -> dict[str, bool] | None:
        if not exports.present("createMailboxStore", "InMemoryMailboxStore"):
            return None
        return exports.flags(*_FLAGS) | exports.present(*_OPTIONAL) | {"opaqueValues": True}

    def open(self) -> None:
        create = self.exports.get("createMailboxStore")
        self._store = (
            self.exports.settle(create(self.directory)) if create else self.exports.get("InMemoryMailboxStore")()
        )

    def examine(self) -> dict[str, bool]:
        for op, signature in _METHODS.items():
            require_method(self._store, "the store", python_name(op), signature, *signature.split(","))
        require_method(self._store, "the store", "claim_lease", "scope, handle, owner, ttl_ms, now=None", *range(5))
        require_method(self._store, "the store", "reap", "scope, now, *, max_age_ms=None", "", 0, max_age_ms=0)
        return {"crossProcessSafe": getattr(self._store, "cross_process_safe", None) is True}

    def call(self, op: str, args: list[Any]) -> Any:
        if op in _METHODS:
            return getattr(self._store, _PYTHON_NAMES[op])(*args)
        match op:
            case "reap":
                options = (args[2:] and args[2]) or {}
                return self._store.reap(*args[:2], **{python_name(key): value for key, value in options.items()})
            case "tombstoneRecipient":
                return self.exports.get(op)(self._store, *args)
            case "reopen":
                self.close()
                return self.open()
            case "crossProcessSafe":
                declared = getattr(self._store, "cross_process_safe", None)
                return UNDEFINED if declared is None else declared
        return self._helper(op, args[0] if args else None, args)

    def _helper(self, name: str, given: Any, args: list[Any]) -> Any:
        export = self.exports.get(name)
        if name in DECLARED:
            return export
        if name == "MailboxStoreError":
            error = export(*args)
            message = args[1] if args[1] in str(error) else str(error)
            return {"isError": isinstance(error, Exception), "code": error.code, "message": message}
        if name == "mailboxCrossProcessMountVerdict":
            return export(SimpleNamespace() if given is None else SimpleNamespace(cross_process_safe=given))
        result = self.exports.settle(export(given))
        scribble(given)
        return result

    def close(self) -> None:
        store, self._store = self._store, None
        close_instance(self.exports, store)

    def destroy(self) -> None:
        if destroy := self.exports.get("destroyMailboxStore"):
            self.exports.settle(destroy(self.directory))
