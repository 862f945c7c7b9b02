"""Serves store.py on stdio, one JSON object a line. Port this loop to your backend's language.

Only answers may go to stdout. Print anything else to stderr.
"""

import json
import math
import sys
from typing import Any

import store


def decode(data: Any) -> Any:
    """What JSON lacks comes as {"$": "NaN"} and the like. A key whose value is undefined is absent."""
    if not isinstance(data, dict):
        return [decode(item) for item in data] if isinstance(data, list) else data
    if "$" in data:
        return None if data["$"] == "undefined" else float(data["$"])
    return {key: decode(item) for key, item in data.items() if item != {"$": "undefined"}}


def encode(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": json.dumps(value)}
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return [encode(item) for item in value] if isinstance(value, list) else value


def call(mailbox: Any, op: str, args: list[Any]) -> Any:
    if op == "reap":
        options = args[2] if args[2:] and args[2] else {}
        return mailbox.reap(*args[:2], max_age_ms=options.get("maxAgeMs"))
    names = {"claimLease": "claim_lease", "releaseLease": "release_lease", "peekCount": "peek_count"}
    return getattr(mailbox, names.get(op, op))(*args)


def say(message: Any) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    capabilities = {"durable": store.durable, "crossProcessSafe": store.MailboxStore.cross_process_safe}
    say({"leaseproof": 1, "batches": False, "contracts": {"mailbox": capabilities}})
    mailbox = None
    for request in map(json.loads, sys.stdin):
        if "open" in request:
            mailbox = store.create_mailbox_store(request["dir"])
            say({"ok": {}})
        elif "close" in request:
            mailbox = None  # unless request["keep"], also remove what it stored outside request["dir"]
            say({"ok": None})
        else:
            try:
                say({"ok": encode(call(mailbox, request["op"], decode(request["args"])))})
            except Exception as error:
                say({"threw": {"code": getattr(error, "code", None), "message": repr(error)}})


if __name__ == "__main__":
    main()
