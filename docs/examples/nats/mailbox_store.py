"""A mailbox on NATS JetStream, with no lease logic of its own. known.toml says where the two designs differ.

    nats-server --jetstream --addr 127.0.0.1 --port 4222 &
    NATS_URL=nats://127.0.0.1:4222 leaseproof check mailbox_store.py --known known.toml \\
        --skip overlap --skip connections

It needs nats-py. A box is a work-queue stream with one pull consumer, and a lease is that consumer's ack wait.
The adapter is too thin for those two kinds of fault: it never reconnects, and a call takes several requests.
"""

import hashlib
import json
import os
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig, RetentionPolicy, StorageType
from nats.js.errors import NotFoundError

from leaseproof_reference import mailbox  # a helper imported by name would count as our export, and be checked
from leaseproof_reference.mailbox import MailboxAckResult, MailboxAppendMessage, MailboxLease, MailboxMessage

URL = os.environ["NATS_URL"]
TIMEOUT = 60  # leaseproof's --timeout should be the one to decide
CONSUMER = "drain"

own_clock = True
_connection: Client | None = None


async def _connect() -> Client:
    global _connection
    _connection = _connection or await nats.connect(URL, allow_reconnect=False, connect_timeout=TIMEOUT)
    return _connection


def _token(name: str) -> str:
    """A stream's name is short, and has no dots, spaces or wildcards."""
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]


async def _streams(connection: Client, subjects: str) -> list[str]:
    reply = await connection.request("$JS.API.STREAM.NAMES", json.dumps({"subject": subjects}).encode(), TIMEOUT)
    return json.loads(reply.data)["streams"] or []


class JetStreamMailboxStore:
    def __init__(self, connection: Client, prefix: str) -> None:
        self._connection = connection
        self._js = connection.jetstream(timeout=TIMEOUT)
        self._prefix = prefix
        # By stream, owner and seq: what each owner would have in hand if it were a client of its own.
        self._received: dict[str, dict[str, dict[int, Msg]]] = defaultdict(lambda: defaultdict(dict))

    def _stream(self, scope: str, handle: str) -> str:
        return f"{self._prefix}-{_token(scope)}-{_token(handle)}"

    async def append(self, scope: str, handle: str, msg: MailboxAppendMessage) -> int:
        if "peerMeta" in msg:
            # The helper takes None for an absent record, but here it is a null.
            mailbox.read_mailbox_peer_meta(False if msg["peerMeta"] is None else msg["peerMeta"])
        subject = f"{self._prefix}.{_token(scope)}.{_token(handle)}"
        await self._js.add_stream(
            name=self._stream(scope, handle),
            subjects=[subject],
            retention=RetentionPolicy.WORK_QUEUE,
            storage=StorageType.MEMORY,
        )
        return (await self._js.publish(subject, json.dumps(msg).encode())).seq

    async def claim_lease(
        self, scope: str, handle: str, owner: str, ttl_ms: int, now: int | None = None
    ) -> MailboxLease | None:
        stream = self._stream(scope, handle)
        # max_ack_pending=1 would keep rivals out, but would cut every batch to one message.
        config = ConsumerConfig(
            durable_name=CONSUMER, ack_policy=AckPolicy.EXPLICIT, ack_wait=ttl_ms / 1000, max_ack_pending=-1
        )
        try:
            await self._js.add_consumer(stream, config)
        except NotFoundError:
            return None
        received = self._received[stream][owner]
        for delivery in received.values():
            await self._answer(delivery, Msg.Ack.Progress)
        received |= await self._pull(stream)
        messages: list[MailboxMessage] = [json.loads(received[seq].data) | {"seq": seq} for seq in sorted(received)]
        return {"messages": messages, "maxSeq": max(received)} if received else None

    async def _pull(self, stream: str) -> dict[int, Msg]:
        """All that the server will deliver now. The client's own fetch() waits out its timeout on an empty box."""
        inbox = await self._connection.subscribe(self._connection.new_inbox())
        request = json.dumps({"batch": 1_000_000, "no_wait": True}).encode()
        await self._connection.publish(f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{CONSUMER}", request, inbox.subject)
        deliveries = {}
        while (delivery := await inbox.next_msg(TIMEOUT)).reply:  # a status ends the batch
            deliveries[delivery.metadata.sequence.stream] = delivery
        await inbox.unsubscribe()
        return deliveries

    async def _answer(self, delivery: Msg, answer: bytes) -> None:
        """As a request, so that the server has acted before the next call."""
        await self._connection.request(delivery.reply, answer, TIMEOUT)

    async def ack(self, scope: str, handle: str, owner: str, up_to_seq: int) -> MailboxAckResult:
        received = self._received[self._stream(scope, handle)][owner]
        acked = bool(received)
        for seq in [seq for seq in received if seq <= up_to_seq]:
            await self._answer(received.pop(seq), Msg.Ack.Ack)
        return {"acked": acked}

    async def release_lease(self, scope: str, handle: str, owner: str) -> None:
        for delivery in self._received[self._stream(scope, handle)].pop(owner, {}).values():
            await self._answer(delivery, Msg.Ack.Nak)

    async def peek_count(self, scope: str, handle: str) -> int:
        # The consumer's own counts cannot tell a leased message from one that is due for redelivery.
        try:
            return (await self._js.stream_info(self._stream(scope, handle))).state.messages
        except NotFoundError:
            return 0

    async def drop(self, scope: str, handle: str) -> None:
        self._received.pop(stream := self._stream(scope, handle), None)
        with suppress(NotFoundError):
            await self._js.delete_stream(stream)

    async def reap(self, scope: str, now: int, max_age_ms: int | None = None) -> int:
        """A stream's own max_age goes message by message, and by the time of arrival. So this reads and purges."""
        if max_age_ms is None:
            return 0
        cleared = 0
        for stream in await _streams(self._connection, f"{self._prefix}.{_token(scope)}.*"):
            newest = mailbox.newest_sent_at(await self._browse(stream))
            if newest is not None and time.time() * 1000 - newest > max_age_ms:
                await self._js.purge_stream(stream)
                self._received.pop(stream, None)
                cleared += 1
        return cleared

    async def _browse(self, stream: str) -> list[MailboxAppendMessage]:
        state = (await self._js.stream_info(stream)).state
        messages = []
        for seq in range(state.first_seq, state.last_seq + 1) if state.messages else ():
            with suppress(NotFoundError):  # acked out of turn
                messages.append(json.loads((await self._js.get_msg(stream, seq)).data or b""))
        return messages


async def create_mailbox_store(dir: str) -> JetStreamMailboxStore:
    return JetStreamMailboxStore(await _connect(), Path(dir).name)


async def destroy_mailbox_store(dir: str) -> None:
    connection = await _connect()
    while streams := await _streams(connection, f"{Path(dir).name}.>"):  # a page at a time
        for stream in streams:
            await connection.jetstream(timeout=TIMEOUT).delete_stream(stream)
