import asyncio
import heapq
import threading
import time
import uuid
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from leaseproof.drivers.base import Driver, awaited, python_name, snapshot, with_options
from leaseproof.drivers.boundary import blame_backend, scripted
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.holds.records import CAUSES

_MEMORY = "PEER_HELD_DECISION_MEMORY"
_DEADLINE_PATIENCE_MS = 2_000
_CLOCK_PATIENCE_MS = 5_000
_WORDS = ("accept", "refuse", "hold", *CAUSES)
_ITERABLES: Mapping[str, Callable[[list[int]], object]] = {"array": list, "set": set, "iterator": iter}


class VirtualClock:
    def __init__(self, now: int = 0) -> None:
        self._now = now
        self._due: list[tuple[float, int]] = []
        self._timers: dict[object, Callable[[], object]] = {}
        self._numbers = count()  # a handle is opaque, so the first may well be 0

    def now(self) -> int:
        return self._now

    def set_timeout(self, fn: Callable[[], object], ms: float) -> object:
        number = next(self._numbers)
        self._timers[number] = fn
        with blame_backend:
            due = self._now + max(ms, 0)
        heapq.heappush(self._due, (due, number))
        return number

    def clear_timeout(self, handle: object) -> None:
        with blame_backend:
            self._timers.pop(handle, None)

    def pending(self) -> set[object]:
        return set(self._timers)

    def advance(self, ms: int, settle: Callable[[object], object]) -> None:
        end = self._now + ms
        while self._due and self._due[0][0] <= end:
            due, number = heapq.heappop(self._due)
            if fn := self._timers.pop(number, None):
                self._now = -int(-due // 1)
                with blame_backend:
                    settle(fn())
        self._now = end


class HoldsDriver(Driver):
    def open(self) -> None:
        self._clock = VirtualClock()
        self._sinks: dict[tuple[str, ...], SimpleNamespace] = {}
        self._effects: list[object] = []
        self._script: dict[str, Any] = {}
        self._just_armed: set[object] = set()
        self._theirs = {word: word for word in _WORDS} | dict(self.exports.get("holdVocabulary") or {})
        self._ours = {theirs: ours for ours, theirs in self._theirs.items() if ours in CAUSES}

    def expects(self) -> str:
        return "create_peer_held_queue(key, *, cap, clock)"

    def capabilities(self) -> dict[str, object] | None:
        exports, found = self.exports, super().capabilities()
        if found is None:
            return None
        memory, vocabulary = exports.get(_MEMORY), exports.get("holdVocabulary") or {}
        if memory is not None and (type(memory) is not int or memory < 1):
            raise TargetError(f"{_MEMORY} must be a whole number above 0, not {memory!r:.60}")
        if not isinstance(vocabulary, Mapping) or not all(
            k in _WORDS and type(v) is str for k, v in vocabulary.items()
        ):
            raise TargetError(f"hold_vocabulary must be a dict that gives your word for any of {', '.join(_WORDS)}")
        return found | {"realTime": True} | ({_MEMORY: memory} if memory else {})

    def examine(self) -> dict[str, bool]:
        queue = self.exports.settle(with_options(self.exports.get("createPeerHeldQueue"), "k", clock=VirtualClock()))
        methods = map(python_name, self.reached_as("method"))
        if missing := [name for name in methods if not callable(getattr(queue, name, None))]:
            raise TargetError(f"the queue has no method {', '.join(missing)}; the contract needs them all")
        return {}

    def call(self, op: str, args: list[Any]) -> object:
        at = {"rejudge": 0, "configure": 1, "settle": 2}.get(op, len(args))
        self._script = dict(args[at] or {}) if at < len(args) else {}
        timers = self._clock.pending() if op == "hold" else None
        try:
            result = self._perform(op, args[:at])
            self._just_armed = set() if timers is None else self._clock.pending() - timers
            return {"result": result, "effects": self._effects}
        finally:
            self._effects, self._script = [], {}

    def _perform(self, op: str, args: list[Any]) -> object:
        if op == "advance":
            self._clock.advance(args[0], self.exports.settle)
            return None
        if op == "wait":
            return self.exports.settle(self.errors.watch(self._try_default_clock(*args)))
        if op == "realPeerClock":
            return self.exports.settle(self.errors.watch(self._try_real_time()))
        if self.interface["operations"][op]["reach"] != "method":
            return self._export(op, args)
        with blame_backend:
            method = getattr(self.store, python_name(op))
        match op:
            case "configure":
                sink = self._sink(args[0]["sink"], *args[0].get("omit", ()))
                self.exports.settle(with_options(method, sink=sink, dialogExpiryMs=args[0]["dialogExpiryMs"]))
                return None
            case "hold":
                args = [args[0] | {"cause": self._theirs[args[0]["cause"]]}]
            case "reconcile":
                args = [set(args[0])]
            case "forgetDecisions":
                args = [_ITERABLES[(args[1:] and args[1]) or "array"](args[0])]
        result = self.invoke(method, *args)
        if op == "decisions" and isinstance(result, Mapping):
            with blame_backend:
                return list(result.items())
        if op == "list" and isinstance(result, list | tuple):
            return [self._entry(entry) for entry in result]
        return None if op in ("hold", "detachLeg", "shutdown", "forgetDecisions") else result

    def _export(self, op: str, args: list[Any]) -> object:
        function, key_of = self.exports.get(op), self.exports.get("peerHeldQueueKey")
        if op == "resetPeerHeldQueuesForTests":
            self.invoke(function)
            # Only a timer that was just set is surely live. A queue may leave a spent one to ring for nothing.
            return "a timer is still set" if self._just_armed and self._just_armed <= self._clock.pending() else None
        if op == "peerHeldQueueKey":
            with blame_backend:
                first, second = (function(*names) for names in args)
            return ("same" if first == second else "different") if isinstance(first, str) else first
        direct = op == "createPeerHeldQueue"
        # The registry belongs to the process, so each trace has scopes of its own.
        names = args[:1] if direct else [Path(self.directory).name + args[0], *args[1:2]]
        rest = args[len(names)] if len(args) > len(names) else None
        if op == "peerHeldQueueIfAny":
            box = [rest] if rest else []
            queue = self.invoke(function, *names, *box)
            if queue is None:
                return None
        else:
            options = rest or {}
            box = [options["box"]] if "box" in options else []
            clock = VirtualClock(777) if "clock" in options else self._clock
            queue = self.exports.settle(with_options(function, *names, **(options | {"clock": clock})))
        self.store = queue
        with blame_backend:
            found = {"configured": self.invoke(queue.configured), "size": self.invoke(queue.size)}
            if direct or key_of:
                found["hasItsKey"] = getattr(queue, "key", None) == (args[0] if direct else key_of(*names, *box))
        return found

    def _entry(self, entry: Any) -> object:
        if isinstance(entry, Mapping) and isinstance(cause := entry.get("cause"), str):
            return snapshot({**entry, "cause": self._ours.get(cause, cause)})
        return snapshot(entry)

    def _verdict(self, entry: Any) -> dict[str, str]:
        exceptions = (each["judge"] for each in self._script.get("bySeq", ()) if each["seq"] == _field(entry, "seq"))
        word = next(exceptions, self._script.get("judge"))
        if word in ("accept", "refuse"):
            return {"verdict": self._theirs[word]}
        return {"verdict": self._theirs["hold"], "cause": self._theirs[word] if word else _field(entry, "cause")}

    def _injection(self, entry: Any) -> str:
        if self._script.get("deferAfter") == 0:
            return "deferred"
        if "deferAfter" in self._script:
            self._script["deferAfter"] -= 1
        return "threw" if _field(entry, "seq") in self._script.get("injectThrows", ()) else "returned"

    def _sink(self, name: str, *omitted: str) -> SimpleNamespace:
        def note(call: str, entry: Any, *args: Any) -> None:
            with self.errors:
                self._effects.append({"sink": name, "call": call, "entry": self._entry(entry), "args": args})

        def judge(entry: Any) -> dict[str, str]:
            note("judge", entry)
            with self.errors:
                return self._verdict(entry)

        def inject(entry: Any) -> str | None:
            with self.errors:
                answer = self._injection(entry)
            note("inject", entry, answer)
            if answer == "threw":
                raise scripted(RuntimeError("the lane refused the frame, as the script asked"))
            return "deferred" if answer == "deferred" else None

        def on_held(entry: Any, held_count: object, cause: Any, reannounce: object) -> None:
            word = self._ours.get(cause, cause) if isinstance(cause, str) else cause
            note("onHeld", entry, held_count, word, reannounce)

        members = {
            "judge": judge,
            "inject": inject,
            "receipt": lambda entry, state: note("receipt", entry, state),
            "onHeld": on_held,
            "onSettled": lambda entry, settlement, reason, held_count: note(
                "onSettled", entry, settlement, reason, held_count
            ),
        }
        sink = SimpleNamespace(**{python_name(key): None if key in omitted else fn for key, fn in members.items()})
        return self._sinks.setdefault((name, *omitted), sink)

    async def _hold_on_real_time(self, queue: Any, expiry_ms: int, patience_ms: int) -> tuple[float, Any] | None:
        """Holds one entry for review. Gives the milliseconds until it expired and the entry, or None if it did not."""
        expiries: list[tuple[float, Any]] = []
        cause = self._theirs[CAUSES[0]]

        def note(entry: Any, word: object) -> None:
            if word == "expired":
                expiries.append(((time.monotonic() - began) * 1000, snapshot(entry)))

        sink = SimpleNamespace(
            judge=lambda entry: {"verdict": self._theirs["hold"], "cause": cause},
            receipt=lambda entry, state: note(entry, state),
            inject=None,
            on_held=None,
            on_settled=lambda entry, settlement, reason, held_count: note(entry, settlement),
        )
        began = time.monotonic()
        with blame_backend:
            await awaited(with_options(queue.configure, sink=sink, dialogExpiryMs=expiry_ms))
            await awaited(queue.hold({"seq": 1, "box": "h", "content": "", "sentAt": 0, "cause": cause}))
        await _wait_for(lambda: bool(expiries), expiry_ms + patience_ms)
        return expiries[0] if expiries else None

    async def _try_default_clock(self, expiry_ms: int, until: dict[str, Any]) -> str:
        """On the event loop, since the default clock may use that for its timers."""
        factory = until.pop("expiryIn")
        # A registered queue gets a scope that no other call uses, so that it is new.
        names = ["k"] if factory == "createPeerHeldQueue" else [f"wait-{uuid.uuid4().hex}", "a"]
        queue = await awaited(with_options(self.exports.get(factory), *names, **until))
        expiry = await self._hold_on_real_time(queue, expiry_ms, _DEADLINE_PATIENCE_MS)
        if expiry is None:
            return "the entry did not expire"
        # A busy machine can only make it later. The margin is for a clock that rounds.
        return "the entry expired early" if expiry[0] < expiry_ms / 2 else "the entry expired at its deadline"

    async def _try_real_time(self) -> dict[str, object]:
        """The exported clock, and meanwhile a queue that was given none."""
        queue = await awaited(with_options(self.exports.get("createPeerHeldQueue"), "k"))
        tried, expiry = await asyncio.gather(
            _try_clock(self.exports.get("realPeerClock")), self._hold_on_real_time(queue, 50, _CLOCK_PATIENCE_MS)
        )
        is_real = expiry is not None and isinstance(expiry[1], Mapping) and _is_wall_time(expiry[1].get("heldAt"))
        return {**tried} if is_real else {**tried, "aQueueWithNoClockKeepsRealTime": False}

    def close(self) -> None:
        if reset := self.exports.get("resetPeerHeldQueuesForTests"):
            self.invoke(reset)


def _field(entry: Any, key: str) -> Any:
    with blame_backend:
        return entry[key]


async def _wait_for(has_happened: Callable[[], bool], patience_ms: int) -> None:
    """It counts its own short sleeps, so time in which this process could not run is not held against the backend."""
    for _ in range(patience_ms // 10):
        if has_happened():
            return
        await asyncio.sleep(0.01)


def _is_wall_time(ms: object) -> bool:
    return isinstance(ms, int | float) and -60_000 < ms - round(time.time() * 1000) < 60_000


async def _try_clock(clock: Any) -> dict[str, bool]:
    """On the event loop, since a clock may use that for its timers."""
    kept, cleared = threading.Event(), threading.Event()
    began = time.monotonic()
    with blame_backend:
        clock.clear_timeout(clock.set_timeout(cleared.set, 200))
        clock.set_timeout(kept.set, 250)
    await _wait_for(kept.is_set, _CLOCK_PATIENCE_MS)
    with blame_backend:
        now = clock.now()
    return {
        "nowIsWallTime": _is_wall_time(now),
        "timerRan": kept.is_set() and time.monotonic() > began + 0.2,
        "clearedTimerRan": cleared.is_set(),
    }
