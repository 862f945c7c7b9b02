"""Logs as production would write them: clients that overlap on the reference, and now and then lose an answer."""

import heapq
import json
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from leaseproof_reference.mailbox import InMemoryMailboxStore

EPOCH = 1_800_000_000_000
_METHODS = {"claimLease": "claim_lease", "releaseLease": "release_lease", "peekCount": "peek_count"}


class Load(NamedTuple):
    calls: int
    boxes: int = 1_000
    clients: int = 16
    unknown: float = 0.01
    consumes: bool = True
    """Otherwise it only appends, and claims once at the end."""
    seed: int = 1


def _client(load: Load, name: str, random: Random, clock: list[int]) -> Any:
    """Yields each call, and is sent its answer."""
    while True:
        box, roll = ["s", f"h{random.randrange(load.boxes)}"], random.random()
        if roll < 0.5 or not load.consumes:
            yield "append", [*box, {"content": f"m{random.getrandbits(48):x}", "sentAt": clock[0]}]
        elif roll < 0.6:
            yield "peekCount", box
        elif lease := (yield "claimLease", [*box, name, 2_000, clock[0]]):
            if roll < 0.95:
                yield "ack", [*box, name, lease["maxSeq"]]
            elif roll < 0.98:
                yield "releaseLease", [*box, name]


def calls(load: Load, store: Any = None) -> Iterator[dict[str, Any]]:
    """In the order in which they took effect."""
    random, clock = Random(load.seed), [EPOCH]
    store = store or InMemoryMailboxStore(clock=lambda: clock[0])
    clients = [_client(load, f"c{number}", random, clock) for number in range(load.clients)]
    waiting = [(EPOCH + 1, EPOCH, number, next(client)) for number, client in enumerate(clients)]
    for _ in range(load.calls):
        clock[0], start, number, (op, args) = heapq.heappop(waiting)
        line, end = {"process": f"c{number}", "start": start, "op": op, "args": args}, clock[0] + random.randint(0, 4)
        is_lost = random.random() < load.unknown
        never_arrived = is_lost and random.random() < 0.5
        answer = None if never_arrived else getattr(store, _METHODS.get(op, op))(*args)
        yield line | ({"unknown": True} if is_lost else {"end": end, "ok": answer})
        following = clients[number].send(None if is_lost else answer)
        heapq.heappush(waiting, (end + 1 + random.randint(0, 4), end + 1, number, following))
    if not load.consumes:
        last = ["s", "h0", "last", 1, clock[0]]
        times = {"start": clock[0] + 10, "end": clock[0] + 11}
        yield {"process": "last", **times, "op": "claimLease", "args": last, "ok": store.claim_lease(*last)}


def losing_one(lines: Iterator[dict[str, Any]], after: int) -> Iterator[dict[str, Any]]:
    """One message that was taken after so many calls is missing from every claim."""
    lost = None
    for number, line in enumerate(lines):
        if not lost and number >= after and line["op"] == "append" and "ok" in line:
            lost = line["args"][2]["content"]
        elif lost and line["op"] == "claimLease" and line.get("ok"):
            rest = [message for message in line["ok"]["messages"] if message["content"] != lost]
            line = line | {"ok": {"messages": rest, "maxSeq": rest[-1]["seq"]} if rest else None}
        yield line


def write(path: Path, lines: Iterator[dict[str, Any]]) -> Path:
    with path.open("w") as file:
        file.write(json.dumps({"format": 1, "contract": "mailbox"}) + "\n")
        file.writelines(json.dumps(line) + "\n" for line in lines)
    return path
