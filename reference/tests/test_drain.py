"""The reference drain against its model, on stores that take different readings."""

from random import Random
from types import SimpleNamespace

import pytest

from backends.catalog import short_name
from backends.mailbox_conforming import Store
from leaseproof.drivers.clocks import VirtualClock
from leaseproof_reference.drain import drain
from leaseproof_reference.holds import create_peer_held_queue
from leaseproof_reference.mailbox import InMemoryMailboxStore, SqliteMailboxStore
from leaseproof_spec.authoring import Command
from leaseproof_spec.core.values import freeze
from leaseproof_spec.drain import spec
from leaseproof_spec.holds import spec as holds
from leaseproof_spec.holds.records import CAUSES
from leaseproof_spec.holds.spec import terms as holds_terms
from leaseproof_spec.mailbox import spec as mailbox

OTHER_READINGS = {"numbering": "rising", "lease-after-ack": "stays", "ack-past-lease": "only-leased"}
METAS = [
    None,
    {},
    {"urgent": True},
    {"kind": "peer_message", "fromRoot": spec.ROOT},
    {"fromRoot": "another-root", "urgent": True},
    {"kind": "engine_frame"},
    {"kind": "idle_subscription", "urgent": True},
    {"kind": "idle_notice"},
    *(
        {"kind": kind, "notice": {"state": state}}
        for kind in spec.NOTICE_STATES
        for state in ("idle", "held", "expired")
    ),
]
VERDICTS = ["accept", "refuse", *CAUSES]


class Session:
    """The drain's recipient and the queue's sink, both answering from the model's `Answers`."""

    session_id = spec.ROOT

    def __init__(self):
        self.answers, self.heard, self.meanwhile = spec.Answers(), [], lambda: None
        self.presented = []

    def gate(self, message):
        assert {"peerMeta", "hopChain"} <= message.keys()
        return dict(self.answers.gate).get(message["seq"], "admitted")

    def judge(self, message):
        word = self.answers.script.judge(holds.Entry(message["seq"], message.get("cause", "accept")))
        return {"verdict": "hold", "cause": word} if word in CAUSES else {"verdict": word}

    def decode(self, content):
        return None if content == "from a later engine" else {"frame": content}

    def receive(self, route, message, frame):
        assert (frame is not None) == (route == "frame")
        assert route != "delivered" or message["hopChain"] == (["hop"] if message["content"] == "gated" else [])
        self.presented.append(message["seq"])

    def inject(self, entry):
        self.heard.append(("inject", entry["seq"], "returned"))
        self.presented.append(entry["seq"])

    def receipt(self, entry, state):
        self.heard.append(("receipt", entry["seq"], state))


class Pair:
    """The reference and the model, side by side."""

    def __init__(self, new_store, options, routes):
        points = [*mailbox.terms.points, *holds_terms.points]
        self.reading = {point: options.get(short_name(point), point.options[0]) for point in points}
        self.routes = routes
        self.store, self.session, self.clock, self.settled = new_store(), Session(), VirtualClock(), set()
        self.queue = create_peer_held_queue("k", cap=2, clock=self.clock)
        self.queue.configure(sink=self.session, dialog_expiry_ms=100)
        self.scene = spec.Scene(mailbox.Box(), holds.Queue(2, 400, holds.Bind("A", 100, True)))
        self.effects, self.unreadable = [], ()

    def on_box(self, function, *args):
        self.scene = self.scene._replace(box=function(self.reading, self.scene.box, *args).state)

    def on_queue(self, command):
        self.scene, outcome = spec.review(self.reading, self.scene, command, self.clock.now())
        self.effects += outcome.effects

    def seq_at(self, place):
        messages = self.scene.box.messages
        return messages[place % len(messages)].seq if messages else 0

    def send(self, metas, chain, odd):
        for meta in metas:
            is_unreadable = odd and meta == {"kind": "engine_frame"}
            if is_unreadable:
                content = "from a later engine"
            elif chain and meta is not None:
                content = "gated"
            else:
                content = "m"
            message = {"content": content, "sentAt": 0} | ({} if meta is None else {"peerMeta": meta})
            message |= {"hopChain": ["hop"]} if chain else {}
            seq = self.store.append("s", "h", message)
            self.on_box(mailbox.append, 0, freeze(message), True, seq - self.scene.box.high - 1)
            if is_unreadable:
                self.unreadable += (seq,)

    def drain(self, verdict, verdicts, gate, overtaken):
        by_seq = [
            tuple({self.seq_at(place): word for place, word in each.items()}.items()) for each in (verdicts, gate)
        ]
        self.session.answers = answers = spec.Answers(holds.Script(verdict, by_seq[0]), by_seq[1], self.unreadable)
        now = self.clock.now()
        self.session.presented.clear()

        def ack(*args):
            if overtaken:
                self.store.claim_lease("s", "h", "rival", 50, now + 11)
            return self.store.ack(*args)

        store = SimpleNamespace(claim_lease=self.store.claim_lease, release_lease=self.store.release_lease, ack=ack)
        seats = {"queue": self.queue, "settled": self.settled, "recipient": self.session}
        report = drain(store, "s", "h", **seats, owner="me", ttl_ms=10, now=now)

        self.scene, batch = spec.claim(self.reading, self.scene, "me", 10, now)
        if batch is None:
            assert report is None
            return
        self.scene, sifted = spec.sift(self.reading, self.scene, batch, answers, now)
        if overtaken and spec.settled_prefix(self.scene, batch):
            self.on_box(mailbox.claim, "rival", 50, now + 11)
            self.routes.add("overtaken")
        self.scene, acked = spec.acknowledge(self.reading, self.scene, batch, "me")
        self.effects += sifted.effects
        assert tuple(self.session.presented) == sifted.presented
        assert (tuple(report.routed), report.stopped, report.acked_through) == (
            sifted.routed,
            sifted.stopped,
            acked,
        )
        self.routes.update(where for _, where in (*sifted.routed, *filter(None, [sifted.stopped])))
        if list(sifted.routed) != sorted(sifted.routed):
            self.routes.update(["urgent first"])

    def rival_acks(self, place):
        self.store.ack("s", "h", "rival", self.seq_at(place))
        self.on_box(mailbox.ack, "rival", self.seq_at(place), False)

    def review(self, place, decision):
        self.session.answers = spec.Answers()
        self.queue.settle(self.seq_at(place), decision)
        self.on_queue(Command("settle", (self.seq_at(place), decision, holds.Script())))

    def wait(self, ms):
        self.clock.advance(ms, lambda _: None)
        self.on_queue(Command("tick"))

    def agree(self):
        told = [(call, entry.seq, *args) for call, entry, args in self.effects if call in ("inject", "receipt")]
        assert sorted(self.session.heard) == sorted(told)
        assert self.queue.decisions() == dict(self.scene.queue.decisions)
        assert [entry["seq"] for entry in self.queue.list()] == [entry.seq for entry in self.scene.queue.entries]
        assert self.settled == self.scene.settled


@pytest.mark.parametrize("kind", ["memory", "sqlite", "other readings"])
def test_the_drain_follows_its_model(kind):
    new_store, options = {
        "memory": (InMemoryMailboxStore, {}),
        "sqlite": (lambda: SqliteMailboxStore(":memory:"), {}),
        "other readings": (lambda: type("Other", (Store,), {"options": OTHER_READINGS})({}), OTHER_READINGS),
    }[kind]
    routes = set()
    for seed in range(40):
        pair, random = Pair(new_store, options, routes), Random(seed)
        for _ in range(50):
            move, place, heads = random.random(), random.randrange(4), random.random() < 0.3
            if move < 0.3:
                pair.send(random.choices(METAS, k=random.randint(1, 3)), random.random() < 0.7, heads and place == 0)
            elif move < 0.65:
                verdicts = {random.randrange(4): random.choice(VERDICTS) for _ in range(place)}
                gate = {place: random.choice(["rate_limited", "dropped"])}
                pair.drain(random.choice([None, None, *VERDICTS]), verdicts, gate, overtaken=heads)
            elif move < 0.75:
                pair.rival_acks(place)
            elif move < 0.85:
                pair.review(place, random.choice(["approve", "deny", "cancel"]))
            else:
                pair.wait(random.choice([70, 100]))
            pair.agree()
    ends = {"delivered", "refused", "dropped", "notice", "notice_unrouted", "subscription", "frame"}
    assert routes == {*ends, *spec.STOPS, "overtaken", "urgent first"}


def test_a_recipient_that_raises_gets_the_rest_at_the_next_pass():
    store, session, received = InMemoryMailboxStore(), Session(), []
    queue = create_peer_held_queue("k")
    queue.configure(sink=session, dialog_expiry_ms=None)
    for _ in range(3):
        store.append("s", "h", {"content": "m", "sentAt": 0})
    seats = {"queue": queue, "settled": set(), "recipient": session, "ttl_ms": 10**6}

    session.receive = lambda route, message, frame: received.append(message["seq"]) if not received else 1 / 0
    with pytest.raises(ZeroDivisionError):
        drain(store, "s", "h", **seats, owner="A")
    session.receive = lambda route, message, frame: received.append(message["seq"])
    assert drain(store, "s", "h", **seats, owner="B").acked_through == 3
    assert received == [1, 2, 3]


@pytest.mark.parametrize("approved", [False, True], ids=["released by the judge", "approved between runs"])
def test_urgent_records_go_ahead_of_released_holds(approved):
    store, session, shown = InMemoryMailboxStore(), Session(), []
    session.inject = lambda entry: shown.append(entry["seq"])
    session.receive = lambda route, message, frame: shown.append(message["seq"])
    queue = create_peer_held_queue("k")
    queue.configure(sink=session, dialog_expiry_ms=None)
    seats = {"queue": queue, "settled": set(), "recipient": session, "owner": "A", "ttl_ms": 10**6}

    def send_and_drain(verdict):
        for urgent in (False, True):
            store.append("s", "h", {"content": "m", "sentAt": 0, "peerMeta": {"urgent": urgent}})
        session.answers = spec.Answers(holds.Script(verdict))
        return drain(store, "s", "h", **seats)

    assert send_and_drain("explicit-setting").held == [1, 2]
    if approved:
        queue.detach_leg()
        assert [queue.settle(seq, "approve") for seq in (1, 2)] == ["released_pending"] * 2
        queue.configure(sink=session, dialog_expiry_ms=None)
    assert send_and_drain("accept").acked_through == 4
    assert shown == [4, 2, 1, 3]
