"""The baseline for our walker: a plain Hypothesis state machine for the mailbox, with our oracle and operations."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import hypothesis
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from hypothesis.errors import Flaky
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test

from leaseproof_engines.oracle.frontier import Frontier
from leaseproof_fuzz.target import Target
from leaseproof_spec.core.calls import Call, Outcome, show_call, show_outcome
from leaseproof_spec.core.model import Model
from leaseproof_spec.core.terms import reference_reading
from leaseproof_spec.core.values import MAX_SAFE_INTEGER, NON_FINITE, UNDEFINED, Record, freeze
from leaseproof_spec.mailbox.records import (
    MAILBOX_PEER_FROM_MODES,
    MAILBOX_PEER_NOTICE_STATES,
    MAILBOX_PEER_RECORD_KINDS,
)
from leaseproof_spec.mailbox.validation import META_TEXTS, NOTICE_NUMBERS, NOTICE_TEXTS
from leaseproof_spec.registry import contract

# Fifty steps of the longest duration take neither epoch near today, which lies between them.
PAST, BETWEEN, FUTURE = 500_000_000_000, 2_000_000_000_000, 5_000_000_000_000

SETTINGS = settings(
    settings.get_profile("default"),  # or else CI and test suites would bring their own
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    report_multiple_bugs=False,
    max_examples=10**9,
    phases=[Phase.generate, Phase.shrink],  # explaining a failure can take longer than shrinking it
)

names = st.sampled_from(["a", "b", "A", "a:b", "a/b"]) | st.text()
words = st.text(min_size=1)
durations = st.sampled_from([1, 2, 10, 1_000, 60_000, 86_400_000]) | st.integers(1, 2**33)
nudges = st.sampled_from([0, 1, -1, 0, 1, -1, 1_000, -1_000, 100_000, -100_000])
odd_times = st.sampled_from([None] * 20 + [*NON_FINITE, 0, -1])
# Indexes into the run's own few boxes and owners: names drawn afresh for each call would never meet.
boxes, owners = st.integers(0, 3), st.integers(0, 5)

notices = st.fixed_dictionaries(
    {"state": st.sampled_from(MAILBOX_PEER_NOTICE_STATES)},
    optional={**dict.fromkeys(NOTICE_TEXTS, words), **dict.fromkeys(NOTICE_NUMBERS, st.integers(1, MAX_SAFE_INTEGER))},
)
metas: st.SearchStrategy[dict[str, Any]] = st.fixed_dictionaries(
    {},
    optional={
        **dict.fromkeys(META_TEXTS, words | st.just(UNDEFINED)),
        "fromMode": st.sampled_from(MAILBOX_PEER_FROM_MODES),
        "kind": st.sampled_from(MAILBOX_PEER_RECORD_KINDS),
        "urgent": st.booleans(),
        "notice": notices,
    },
)
junk = st.sampled_from([None, "", "nonsense", 0, 1, 1.5, True, False, (), ("a",), Record()])


def _spoiled(valid: st.SearchStrategy[dict[str, Any]], *keys: str) -> st.SearchStrategy[dict[str, Any]]:
    """One field is junk, or unknown. Now and then the junk is valid, and the oracle knows."""
    return st.builds(lambda fields, key, value: {**fields, key: value}, valid, st.sampled_from(keys) | words, junk)


bad_metas = st.one_of(
    _spoiled(metas, *META_TEXTS, "fromMode", "kind", "urgent", "notice"),
    st.fixed_dictionaries({"notice": _spoiled(notices, "state", *NOTICE_TEXTS, *NOTICE_NUMBERS)}),
    junk,
)
drafts: st.SearchStrategy[dict[str, Any]] = st.fixed_dictionaries(
    {"content": st.text()},
    optional={"from": st.text() | st.just(UNDEFINED), "hopChain": st.lists(names, max_size=3), "peerMeta": metas},
)
reap_options = st.one_of(
    st.fixed_dictionaries({"maxAgeMs": durations}), st.sampled_from([{"maxAgeMs": 0}, {"maxAgeMs": 0}, {}, None])
)


class Timings(NamedTuple):
    found_after: float | None
    shrunk_after: float | None
    """Also counted from the start. None if shrinking had not ended by the limit."""
    steps: int | None
    """The calls in the shortest failing trace so far."""


class _MismatchError(AssertionError):
    pass


class _TimeUp(BaseException):
    """Hypothesis has no time limit, and would take an `Exception` for a failure to shrink."""


class _Trial:
    def __init__(self, target: Target, seconds: float) -> None:
        self.target = target
        self.model = Model(contract("mailbox"), target.capabilities("mailbox"))
        self.reading = reference_reading(self.model.contract.terms.points)
        self.checked = 0
        self.timings = Timings(None, None, None)
        self._seconds = seconds
        self._start = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._start

    def check_time(self) -> None:
        if self.elapsed() >= self._seconds:
            raise _TimeUp

    def failed(self, steps: int) -> None:
        self.timings = Timings(
            self.timings.found_after or self.elapsed(), None, min(steps, self.timings.steps or steps)
        )


class MailboxMachine(RuleBasedStateMachine):
    def __init__(self, trial: _Trial) -> None:
        super().__init__()
        trial.check_time()
        self.trial = trial
        self.model = trial.model
        self.frontier = Frontier.under(trial.model, trial.reading)
        self.calls: list[Call] = []
        self.claimed: list[Record] = []
        self.deadlines: dict[tuple[str, str], int] = {}
        self.receipts: dict[tuple[str, str], list[int]] = {}
        self.sent_at: dict[tuple[str, str], int] = {}
        self.stack = ExitStack()
        self.session = self.stack.enter_context(trial.target.open("mailbox"))

    def teardown(self) -> None:
        self.stack.close()

    def call(self, op: str, *args: object, scribble: bool = False) -> Outcome:
        self.trial.check_time()
        call = Call(op, tuple(map(freeze, args)), scribble)
        self.calls.append(call)
        [outcome] = self.session.run([call])
        self.trial.checked += 1
        self.frontier = self.frontier.advance(call, outcome)
        if not self.frontier:
            self.trial.failed(len(self.calls))
            raise _MismatchError(f"{show_call(call)} -> {show_outcome(outcome)}")
        return outcome

    def address(self, box: int) -> tuple[str, str]:
        return self.addresses[box % len(self.addresses)]

    def owner(self, who: int) -> str:
        return self.owners[who % len(self.owners)]

    def send(self, box: int, message: dict[str, Any], scribble: bool) -> None:
        address = self.address(box)
        if isinstance(seq := self.call("append", *address, message, scribble=scribble), int):
            self.receipts.setdefault(address, []).append(seq)
            if isinstance(message["sentAt"], int):
                self.sent_at[address] = message["sentAt"]

    @initialize(
        scopes=st.lists(names, min_size=1, max_size=2, unique=True),
        handles=st.lists(names, min_size=1, max_size=2, unique=True),
        owners=st.lists(names, min_size=2, max_size=3, unique=True),
        epoch=st.sampled_from([FUTURE, PAST]),
        dated=st.sampled_from([True] * 7 + [False]),
    )
    def begin(self, scopes: list[str], handles: list[str], owners: list[str], epoch: int, dated: bool) -> None:
        self.addresses = list(product(scopes, handles))
        self.owners = owners
        self.now = epoch
        # The spec judges a trace only if all of its claims give `now`, or none does.
        self.dated = dated and not self.model.has("ownClock")

    @rule(box=boxes, draft=drafts, skew=nudges, odd=odd_times, scribble=st.booleans())
    def append(self, box: int, draft: dict[str, Any], skew: int, odd: object, scribble: bool) -> None:
        self.send(box, {**draft, "sentAt": self.now + skew if odd is None else odd}, scribble)

    @rule(box=boxes, meta=bad_metas)
    def append_malformed(self, box: int, meta: object) -> None:
        self.send(box, {"content": "", "sentAt": self.now, "peerMeta": meta}, scribble=False)

    @precondition(lambda self: self.claimed)
    @rule(box=boxes, index=st.integers(0, 20), scribble=st.booleans())
    def forward(self, box: int, index: int, scribble: bool) -> None:
        self.send(box, self.claimed[index % len(self.claimed)], scribble)

    @rule(box=boxes, who=owners, ttl=durations, at_deadline=st.booleans(), skew=nudges, scribble=st.booleans())
    def claim(self, box: int, who: int, ttl: int, at_deadline: bool, skew: int, scribble: bool) -> None:
        address = self.address(box)
        if self.dated:
            self.now = (self.deadlines.get(address, self.now) if at_deadline else self.now) + skew
        # Under real time, the spec is sure of a lease only if it lasts for hours.
        times = (ttl, self.now) if self.dated else (ttl + 86_400_000,)
        batch = self.call("claimLease", *address, self.owner(who), *times, scribble=scribble)
        if isinstance(batch, Record):
            self.granted(address, batch, self.now + ttl)

    def granted(self, address: tuple[str, str], batch: dict[str, Any], deadline: int) -> None:
        self.deadlines[address] = deadline
        self.receipts[address].append(batch["maxSeq"])
        self.claimed = [m.only("seq", "from", "content", "sentAt", "hopChain", "peerMeta") for m in batch["messages"]]

    @rule(box=boxes, who=owners, back=st.integers(0, 3), offset=st.sampled_from([0, 0, 0, -1, 1, MAX_SAFE_INTEGER]))
    def ack(self, box: int, who: int, back: int, offset: int) -> None:
        address = self.address(box)
        seq = self.receipts.get(address, [1])[-1 - back :][0]
        self.call("ack", *address, self.owner(who), min(seq + offset, MAX_SAFE_INTEGER))

    @rule(box=boxes, who=owners)
    def release(self, box: int, who: int) -> None:
        self.call("releaseLease", *self.address(box), self.owner(who))

    @rule(box=boxes)
    def peek(self, box: int) -> None:
        self.call("peekCount", *self.address(box))

    @rule(box=boxes)
    def drop(self, box: int) -> None:
        self.call("drop", *self.address(box))

    @precondition(lambda self: self.dated or self.model.has("ownClock"))
    @rule(box=boxes, options=reap_options, skew=nudges)
    def reap(self, box: int, options: dict[str, int] | None, skew: int) -> None:
        address = self.address(box)
        due = self.sent_at.get(address, self.now) + (options or {}).get("maxAgeMs", 0)
        now = BETWEEN if self.model.has("ownClock") else max(0, due + skew)
        self.call("reap", address[0], now, *(() if options is None else (options,)))

    @precondition(lambda self: self.model.offers("tombstoneRecipient"))
    @rule(box=boxes)
    def tombstone(self, box: int) -> None:
        self.call("tombstoneRecipient", *self.address(box))

    @precondition(lambda self: self.model.offers("reopen"))
    @rule()
    def reopen(self) -> None:
        self.call("reopen")

    # Hypothesis has no weights, but counts a rule once for each name that it has. These give the walker's mix.
    append_2 = append_3 = append_4 = append_5 = append
    claim_2 = claim_3 = claim_4 = claim_5 = claim_6 = claim
    ack_2 = ack_3 = ack
    peek_2 = peek
    reap_2 = reap


@contextmanager
def _scratch_home() -> Iterator[None]:
    """Hypothesis writes caches to .hypothesis even with no database."""
    before = storage_directory(intent_to_write=False).home_directory
    with TemporaryDirectory() as folder:
        set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            set_hypothesis_home_dir(before)


@cache
def _warm_up() -> None:
    """Build the Unicode tables and the pool of constants off the clock, as a user has them cached on disk."""

    @settings(SETTINGS, max_examples=20, derandomize=True)
    @hypothesis.given(drafts, bad_metas)
    def draw(draft: object, meta: object) -> None:
        pass

    draw()


def _run(target: Target, seconds: float, seed: int) -> tuple[_Trial, float]:
    with _scratch_home():
        _warm_up()
        trial = _Trial(target, seconds)

        @hypothesis.seed(seed)
        def machine() -> MailboxMachine:
            return MailboxMachine(trial)

        with suppress(_TimeUp):
            try:
                run_state_machine_as_test(machine, settings=SETTINGS)  # type: ignore[arg-type]
            except _MismatchError:
                trial.timings = trial.timings._replace(shrunk_after=trial.elapsed())
            except Flaky:
                # Hypothesis says this of a run that the limit cut short, and of a store that fails only sometimes.
                if trial.timings.found_after is None and trial.elapsed() < seconds:
                    raise
        return trial, trial.elapsed()


def steps_per_second(target: Target, seconds: float, seed: int) -> float:
    """Checked calls a second, on a sound target."""
    trial, elapsed = _run(target, seconds, seed)
    if trial.timings.found_after is not None:
        raise ValueError("the target departs from the reference reading, so this would time the shrinker")
    return trial.checked / elapsed


def time_to_failure(target: Target, seconds: float, seed: int) -> Timings:
    """Search and shrink for `seconds` in all. A call that hangs can overrun that by the target's timeout."""
    return _run(target, seconds, seed)[0].timings
