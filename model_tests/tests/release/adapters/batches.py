"""The same store in protocol 1 with batches, as the release's manual describes them."""

import json
import sys
import time

import adapter
import store


def resolved(argument, results):
    if not (isinstance(argument, dict) and argument.get("$") == "result"):
        return argument
    value = results[argument["of"] - 1]
    if argument.get("key"):
        value = value.get(argument["key"]) if isinstance(value, dict) else None
    return (value if type(value) is int else 0) + argument.get("plus", 0)


def scribble(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            scribble(item)
        value.clear()


def answer(mailbox, call, results):
    args = adapter.decode([resolved(argument, results) for argument in call["args"]])
    try:
        if call["op"] == "wait":
            result = time.sleep(args[0] / 1000)
        elif call["op"] == "crossProcessSafe":
            result = False
        else:
            result = adapter.call(mailbox, call["op"], args)
    except Exception as error:
        return {"threw": {"code": getattr(error, "code", None), "message": repr(error)}}
    copy = adapter.encode(result)
    if call.get("scribble"):
        scribble([args, result])
    return {"ok": copy}


adapter.say({"leaseproof": 1, "contracts": {"mailbox": {}}})
for request in map(json.loads, sys.stdin):
    if "open" in request:
        mailbox, results = store.create_mailbox_store(request["dir"]), []
        adapter.say({"ok": {}})
    elif "close" in request:
        adapter.say({"ok": None})
    else:
        for call in request["calls"]:
            said = answer(mailbox, call, results)
            results.append(said.get("ok"))
            adapter.say(said)
