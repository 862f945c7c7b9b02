"""Drives a Python held queue. The twin of holds.mjs.

The driver supplies the queue's clock and its sink, which is the object of callbacks that `configure` takes. A call in a
trace may have a script, which says what those callbacks answer. The answer to each call is `{result, effects}`, where
the effects are the calls that the sink received meanwhile.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from leaseproof.drivers.arguments import Added, as_options, call_as_declared, with_added, with_options
from leaseproof.drivers.base import Driver
from leaseproof.drivers.boundary import blame_backend, scripted
from leaseproof.drivers.clocks import TIMER_TIMEOUT_MS, VirtualClock, is_wall_time, try_real_clock, wait_until
from leaseproof.drivers.interface import python_name
from leaseproof.drivers.values import awaited, snapshot
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.holds.records import CAUSES

_MEMORY = "PEER_HELD_DECISION_MEMORY"
_DEADLINE_TIMEOUT_MS = 2_000
_WORDS = ("accept", "refuse", "hold", *CAUSES)
"""The verdicts and causes, which a target may rename by exporting `hold_vocabulary`."""
_SCRIPT_POSITION = {"rejudge": 0, "configure": 1, "settle": 2}
"""Which argument is the script. It is for the driver, and the queue never gets it."""
_VOID_METHODS = ("configure", "hold", "detachLeg", "shutdown", "forgetDecisions")
_ITERABLES: Mapping[str, Callable[[list[int]], object]] = {"array": list, "set": set, "iterator": iter}


class _Expiry(NamedTuple):
    after_ms: float
    entry: Any


class HoldsDriver(Driver):
    """`store` is the current queue: the one that the trace last created or looked up."""

    def open(self) -> None:
        self._clock = VirtualClock()
        self._sinks: dict[tuple[str, ...], SimpleNamespace] = {}
        self._effects: list[object] = []
        self._script: dict[str, Any] = {}
        self._timers_just_set: set[object] = set()
        """The timers that the previous call set, if that was a `hold`."""
        self._backend_word = {word: word for word in _WORDS} | dict(self.exports.get("holdVocabulary") or {})
        self._contract_cause = {self._backend_word[cause]: cause for cause in CAUSES}

    def expects(self) -> str:
        return "create_peer_held_queue(key, *, cap, clock)"

    def capabilities(self) -> dict[str, object] | None:
        found = super().capabilities()
        if found is None:
            return None
        memory = self.exports.get(_MEMORY)
        if memory is not None and (type(memory) is not int or memory < 1):
            raise TargetError(f"{_MEMORY} must be a whole number above 0, not {memory!r:.60}")
        if not _is_vocabulary(self.exports.get("holdVocabulary") or {}):
            raise TargetError(f"hold_vocabulary must be a dict that gives your word for any of {', '.join(_WORDS)}")
        found["realTime"] = True
        if memory is not None:
            found[_MEMORY] = memory
        return found

    def examine(self) -> dict[str, bool]:
        create = self.exports.get("createPeerHeldQueue")
        queue = self.exports.wait_for(with_options(create, "k", clock=VirtualClock()))
        methods = map(python_name, self.reached_as("method"))
        if missing := [name for name in methods if not callable(getattr(queue, name, None))]:
            raise TargetError(f"the queue has no method {', '.join(missing)}; the contract needs them all")
        return {}

    def close(self) -> None:
        if reset := self.exports.get("resetPeerHeldQueuesForTests"):
            self.invoke(reset)

    def perform(self, op: str, args: list[Any], added: Added) -> object:
        position = _SCRIPT_POSITION.get(op, len(args))
        if position < len(args):
            self._script = dict(args[position] or {})
        timers_before = self._clock.pending() if op == "hold" else set()
        try:
            if self.interface["operations"][op]["reach"] == "method":
                result = self._call_method(op, args[:position], added)
            else:
                result = self._call_other(op, args, added)
            self._timers_just_set = self._clock.pending() - timers_before if op == "hold" else set()
            return {"result": result, "effects": self._effects}
        finally:
            self._effects = []
            self._script = {}

    # The methods of the current queue.

    def _call_method(self, op: str, args: list[Any], added: Added) -> object:
        with blame_backend:
            method = getattr(self.store, python_name(op))
        if op == "configure":
            config = args[0]
            sink = self._sink(config["sink"], *config.get("omit", ()))
            returned = with_options(method, sink=sink, dialogExpiryMs=config["dialogExpiryMs"], **as_options(added))
        elif op in _SCRIPT_POSITION:
            with blame_backend:
                returned = with_added(method, added)(*args)
        else:
            returned = call_as_declared(method, self.interface["operations"][op], self._arguments(op, args), added)
        result = self.exports.wait_for(returned)
        if op == "decisions" and isinstance(result, Mapping):
            with blame_backend:
                return list(result.items())
        if op == "list" and isinstance(result, list | tuple):
            return [self._copy_of_entry(entry) for entry in result]
        return None if op in _VOID_METHODS else result

    def _arguments(self, op: str, args: list[Any]) -> list[Any]:
        """A trace holds only JSON, in the contract's words. This gives what the method takes."""
        if op == "hold":
            return [args[0] | {"cause": self._backend_word[args[0]["cause"]]}]
        if op == "reconcile":
            return [set(args[0])]
        if op == "forgetDecisions":
            kind = args[1] if len(args) > 1 else None
            return [_ITERABLES[kind or "array"](args[0])]
        return args

    # The module's functions, and the passing of time.

    def _call_other(self, op: str, args: list[Any], added: Added) -> object:
        match op:
            case "advance":
                self._clock.advance(args[0], self.exports.wait_for)
                return None
            case "wait":
                return self.exports.wait_for(self.errors.watch(self._try_default_clock(*args)))
            case "realPeerClock":
                return self.exports.wait_for(self.errors.watch(self._try_real_time()))
            case "resetPeerHeldQueuesForTests":
                return self._reset(added)
            case "peerHeldQueueKey":
                return self._compare_keys(args[0], args[1])
        return self._choose_queue(op, args, added)

    def _reset(self, added: Added) -> str | None:
        self.invoke(with_added(self.exports.get("resetPeerHeldQueuesForTests"), added))
        # Only a timer that was just set is surely needed. A queue may leave an older one to fire and do nothing.
        if self._timers_just_set and self._timers_just_set <= self._clock.pending():
            return "a timer is still set"
        return None

    def _compare_keys(self, first_names: list[str], second_names: list[str]) -> object:
        key_of = self.exports.get("peerHeldQueueKey")
        with blame_backend:
            first, second = key_of(*first_names), key_of(*second_names)
        if not isinstance(first, str):
            return first
        return "same" if first == second else "different"

    def _choose_queue(self, op: str, args: list[Any], added: Added) -> object:
        """Creates or looks up a queue, makes it the current one, and describes it."""
        function = self.exports.get(op)
        is_registered = op != "createPeerHeldQueue"
        # The registry outlives a trace, so each trace puts the name of its folder before its scopes.
        names = [Path(self.directory).name + args[0], args[1]] if is_registered else [args[0]]
        last = args[len(names)] if len(args) > len(names) else None
        if op == "peerHeldQueueIfAny":
            box = last
            queue = self.invoke(with_added(function, {"box": box, **added}), *names)
            if queue is None:
                return None
        else:
            options = (last or {}) | as_options(added)
            box = options.get("box")
            # A trace may offer a queue that exists already another clock, which it must ignore.
            options["clock"] = VirtualClock(777) if "clock" in options else self._clock
            queue = self.exports.wait_for(with_options(function, *names, **options))
        self.store = queue
        with blame_backend:
            description = {"configured": self.invoke(queue.configured), "size": self.invoke(queue.size)}
            if not is_registered:
                description["hasItsKey"] = getattr(queue, "key", None) == names[0]
            elif key_of := self.exports.get("peerHeldQueueKey"):
                key = key_of(*names, box) if box else key_of(*names)
                description["hasItsKey"] = getattr(queue, "key", None) == key
        return description

    # The sink.

    def _sink(self, name: str, *omitted: str) -> SimpleNamespace:
        """The same name gives the same object. The callbacks in `omitted` are None."""

        def record(call: str, entry: Any, *args: Any) -> None:
            with self.errors:
                self._effects.append({"sink": name, "call": call, "entry": self._copy_of_entry(entry), "args": args})

        def judge(entry: Any) -> dict[str, str]:
            record("judge", entry)
            with self.errors:
                return self._verdict(entry)

        def inject(entry: Any) -> str | None:
            with self.errors:
                answer = self._injection(entry)
            record("inject", entry, answer)
            if answer == "threw":
                raise scripted(RuntimeError("inject failed, as the script asked"))
            return "deferred" if answer == "deferred" else None

        def receipt(entry: Any, state: object) -> None:
            record("receipt", entry, state)

        def on_held(entry: Any, held_count: object, cause: Any, reannounce: object) -> None:
            word = self._contract_cause.get(cause, cause) if isinstance(cause, str) else cause
            record("onHeld", entry, held_count, word, reannounce)

        def on_settled(entry: Any, settlement: object, reason: object, held_count: object) -> None:
            record("onSettled", entry, settlement, reason, held_count)

        sink = SimpleNamespace(judge=judge, inject=inject, receipt=receipt, on_held=on_held, on_settled=on_settled)
        for callback in omitted:
            setattr(sink, python_name(callback), None)
        return self._sinks.setdefault((name, *omitted), sink)

    def _copy_of_entry(self, entry: Any) -> object:
        """The entry as it is now, with its cause in the contract's words."""
        if isinstance(entry, Mapping) and isinstance(cause := entry.get("cause"), str):
            return snapshot({**entry, "cause": self._contract_cause.get(cause, cause)})
        return snapshot(entry)

    def _verdict(self, entry: Any) -> dict[str, str]:
        """What the script has `judge` say. If it says nothing, the entry stays held for the cause that it has."""
        word = self._script.get("judge")
        for exception in self._script.get("bySeq", ()):
            if exception["seq"] == _field(entry, "seq"):
                word = exception["judge"]
                break
        if word in ("accept", "refuse"):
            return {"verdict": self._backend_word[word]}
        cause = self._backend_word[word] if word else _field(entry, "cause")
        return {"verdict": self._backend_word["hold"], "cause": cause}

    def _injection(self, entry: Any) -> str:
        """What the script has `inject` do: "deferred", "threw" or "returned"."""
        if self._script.get("deferAfter") == 0:
            return "deferred"
        if "deferAfter" in self._script:
            self._script["deferAfter"] -= 1
        return "threw" if _field(entry, "seq") in self._script.get("injectThrows", ()) else "returned"

    # Real time. These run on the event loop, since a backend's clock may use that for its timers.

    async def _hold_on_real_time(self, queue: Any, expiry_ms: int, timeout_ms: int) -> _Expiry | None:
        """Holds one entry for review, and waits for it to expire. Gives None if it did not."""
        expiries: list[_Expiry] = []
        cause = self._backend_word[CAUSES[0]]

        def record(entry: Any, word: object) -> None:
            if word == "expired":
                expiries.append(_Expiry((time.monotonic() - began) * 1000, snapshot(entry)))

        sink = SimpleNamespace(
            judge=lambda entry: {"verdict": self._backend_word["hold"], "cause": cause},
            receipt=lambda entry, state: record(entry, state),
            inject=None,
            on_held=None,
            on_settled=lambda entry, settlement, reason, held_count: record(entry, settlement),
        )
        began = time.monotonic()
        with blame_backend:
            await awaited(with_options(queue.configure, sink=sink, dialogExpiryMs=expiry_ms))
            await awaited(queue.hold({"seq": 1, "box": "h", "content": "", "sentAt": 0, "cause": cause}))
        await wait_until(lambda: bool(expiries), expiry_ms + timeout_ms)
        return expiries[0] if expiries else None

    async def _try_default_clock(self, expiry_ms: int, options: dict[str, Any]) -> str:
        """Whether an entry expires in a queue that was given no clock. `expiryIn` names the factory to use."""
        factory = options.pop("expiryIn")
        # A registered queue gets a scope that no other call uses, so that it is new.
        names = ["k"] if factory == "createPeerHeldQueue" else [f"wait-{uuid.uuid4().hex}", "a"]
        queue = await awaited(with_options(self.exports.get(factory), *names, **options))
        expiry = await self._hold_on_real_time(queue, expiry_ms, _DEADLINE_TIMEOUT_MS)
        if expiry is None:
            return "the entry did not expire"
        # A busy machine can only make it later. The margin is for a clock that rounds.
        return "the entry expired early" if expiry.after_ms < expiry_ms / 2 else "the entry expired at its deadline"

    async def _try_real_time(self) -> dict[str, bool]:
        """Tries the exported clock, and at the same time a queue that was given none."""
        queue = await awaited(with_options(self.exports.get("createPeerHeldQueue"), "k"))
        findings, expiry = await asyncio.gather(
            try_real_clock(self.exports.get("realPeerClock")), self._hold_on_real_time(queue, 50, TIMER_TIMEOUT_MS)
        )
        if not (expiry and isinstance(expiry.entry, Mapping) and is_wall_time(expiry.entry.get("heldAt"))):
            return {**findings, "aQueueWithNoClockKeepsRealTime": False}
        return {**findings}


def _is_vocabulary(given: object) -> bool:
    return isinstance(given, Mapping) and all(word in _WORDS and type(own) is str for word, own in given.items())


def _field(entry: Any, key: str) -> Any:
    with blame_backend:
        return entry[key]
