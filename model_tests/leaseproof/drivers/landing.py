"""The callbacks here are coroutines. For a backend of plain functions they never suspend, and are run on the spot."""

import asyncio
import inspect
import time
from collections.abc import Callable, Coroutine, Mapping
from copy import deepcopy
from itertools import count
from types import SimpleNamespace
from typing import Any

from leaseproof.drivers.base import (
    Driver,
    Exports,
    Interface,
    await_call,
    awaited,
    raised,
    require_method,
    snapshot,
    with_options,
)
from leaseproof.drivers.boundary import UnmarkedErrors, blame_backend, scripted
from leaseproof.drivers.threads import from_another_thread
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.landing.records import SLOW_LANDING

_LOOP = ("admittingLandings", "requireLandingsAdmitted", "LandingsNeedAdmission")
_ANY_OF = ("admittingLandings", "cutPerLanding", "applyEachAlone", "createNoteStore")
_MOST_ROUNDS = 12


class _ScriptedError(Exception):
    pass


class _Mode:
    def __init__(self, is_async: bool, errors: UnmarkedErrors) -> None:
        self.is_async, self._errors = is_async, errors

    async def pause(self, ms: int = 0) -> None:
        if self.is_async:
            with blame_backend:  # it fails only if the backend runs a callback outside an event loop
                await asyncio.sleep(ms / 1000)
        elif ms:
            time.sleep(ms / 1000)

    def callback(self, function: Callable[..., Coroutine[Any, Any, Any]]) -> Callable[..., Any]:
        async def watched(*args: object, **keywords: object) -> Any:
            with blame_backend:  # this only binds the arguments
                coroutine = function(*args, **keywords)
            return await self._errors.watch(coroutine)

        return watched if self.is_async else lambda *args, **keywords: self.run(watched(*args, **keywords))

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        if self.is_async:
            return coroutine
        try:
            coroutine.send(None)
        except StopIteration as done:
            return done.value
        with blame_backend:
            raise TypeError("a plain function of the backend returned something to await; declare it async")


class LandingDriver(Driver):
    def __init__(self, exports: Exports, interface: Interface, directory: str = "") -> None:
        super().__init__(exports, interface, directory)
        self._revs: dict[str, list[object]] = {}
        self._judge: Callable[[Any], Coroutine[Any, Any, None]]
        self._admits: dict[bool, Callable[..., Any]] = {}

    def expects(self) -> str:
        return "admitting_landings with its two helpers, cut_per_landing, apply_each_alone, or create_note_store(dir)"

    def capabilities(self) -> dict[str, object] | None:
        exports = self.exports
        if exports.present("admittingLandings") and len(exports.present(*_LOOP)) < len(_LOOP):
            raise TargetError("admitting_landings needs require_landings_admitted and LandingsNeedAdmission beside it")
        if not exports.present(*_ANY_OF):
            return None
        found = super().capabilities() or exports.present(*self.interface["optional"])
        return {**found, "realTime": True}

    def examine(self) -> dict[str, bool]:
        if self.exports.get("createNoteStore"):
            require_method(self.store, "the note store", "apply_patches", "patches, *, admit=None", [])
            require_method(self.store, "the note store", "list_notes", "")
        return {}

    def call(self, op: str, args: list[Any]) -> object:
        if op == "wait":
            op, script = args[1]["inAdmitOf"], {"firstAskMs": args[0]}
            batch = [{**SLOW_LANDING, "op": "add", "text": "slow"}] if op == "applyPatches" else [[{**SLOW_LANDING}]]
            args = [batch, script]
        played = {
            "admittingLandings": self._loop,
            "applyEachAlone": self._each_alone,
            "applyPatches": self._apply,
            "commitPatches": self._commit,
        }
        if op not in played and op != "listNotes":
            return super().call(op, args)
        function = self.exports.get(op) or getattr(self.store, "apply_patches", None)
        mode = _Mode(inspect.iscoroutinefunction(function), self.errors)
        play = played[op](mode, args[0], (args[1:] and args[1]) or {}) if args else self._notes()
        return mode.run(self.errors.watch(play))

    def call_cut_per_landing(self, shares: list[dict[str, int]], final: object) -> object:
        last = shares[-1] if shares else {"opsEnd": 0, "evidenceEnd": 0}
        given = [list(range(last["opsEnd"])), list(range(100, 100 + last["evidenceEnd"])), shares, final]
        before = deepcopy(given)
        cuts = self.invoke(self.exports.get("cutPerLanding"), *given)
        return {"cuts": cuts, "argumentsUnchanged": given == before}

    def call_LandingsNeedAdmission(self, landings: object) -> object:
        with blame_backend:
            error = self.exports.get("LandingsNeedAdmission")(landings)
            return {"isError": isinstance(error, Exception), "landings": error.landings}

    def _admit(self, mode: _Mode, judge: Callable[[Any], Coroutine[Any, Any, None]]) -> Callable[..., Any]:
        """A caller may well pass the same function for every batch, and its earlier answers still count for nothing."""

        async def admit(landings: Any) -> None:
            await self._judge(landings)

        self._judge = judge
        return self._admits.setdefault(mode.is_async, mode.callback(admit))

    async def _loop(self, mode: _Mode, plans: list[Any], script: dict[str, Any]) -> object:
        loop, require, need = map(self.exports.get, _LOOP)
        events: list[object] = []
        result, failure = object(), scripted(_ScriptedError("the plan failed"))
        with blame_backend:
            rejection = need(plans[0]) if script.get("rejection") == "needs-admission" else _ScriptedError("rejected")
        runs = asks = 0

        async def run(admitted: Any) -> object:
            nonlocal runs
            runs += 1
            await mode.pause()
            if runs == script.get("planFails") or runs > _MOST_ROUNDS:
                events.append("plan fails")
                raise failure
            plan = deepcopy(plans[min(runs, len(plans)) - 1])
            with blame_backend:
                try:
                    if admitted is not None:
                        await awaited(require(admitted, plan))
                except need as error:
                    events.append({"planNeeds": snapshot(error.landings)})
                    raise
            events.append("plan runs unconditioned" if admitted is None else "plan passes")
            return result

        async def admit(landings: Any) -> None:
            nonlocal asks
            asks += 1
            events.append({"admit": snapshot(landings)})
            await mode.pause(script.get("firstAskMs", 0) if asks == 1 else 0)
            events.append("admit rejects" if asks == script.get("rejects") else "admit resolves")
            if asks == script.get("rejects"):
                with blame_backend:  # it may be of the backend's own class
                    raise rejection

        callbacks = None if "admit" in script else self._admit(mode, admit), mode.callback(run)
        try:
            given = await await_call(loop, *callbacks)
            ending = "run's result" if given is result else "another result"
        except Exception as error:
            ending = "that rejection" if error is rejection else "that failure" if error is failure else "another error"
        return {"events": events, "result": ending}

    async def _each_alone(self, mode: _Mode, reports: list[Any], script: dict[str, Any]) -> object:
        patches = [
            {"op": report.pop("op", "add"), "id": report.pop("id", f"n{n}"), "scope": "s", "slug": "a", "text": str(n)}
            for n, report in enumerate(reports)
        ]
        events: list[object] = []
        failure = scripted(_ScriptedError("as the script asked"))

        def before() -> None:
            events.append("before")
            if events.count("before") == script.get("beforeThrows"):
                raise failure

        async def apply_patches(given: Any, *_: object, **__: object) -> Any:
            with blame_backend:
                numbers = [patches.index(patch) + 1 if patch in patches else 0 for patch in given]
            events.append({"applyPatches": numbers})
            await mode.pause()
            events.append("applyPatches ends")
            if script.get("applyThrows") in numbers:
                raise failure
            return deepcopy(reports[numbers[0] - 1]) if numbers and reports else {"applied": [], "conflicts": []}

        backend = SimpleNamespace(apply_patches=mode.callback(apply_patches))
        try:
            result = await await_call(self.exports.get("applyEachAlone"), backend, deepcopy(patches), before)
        except Exception as error:
            result = "that failure" if error is failure else raised(error).message
        return {"events": events, "result": result}

    async def _notes(self) -> Any:
        with blame_backend:
            notes = snapshot(await awaited(self.store.list_notes()))
        for note in notes if isinstance(notes, tuple) else ():
            if isinstance(note, Mapping) and isinstance(note_id := note.get("id"), str):
                revs = self._revs.setdefault(note_id, [])
                if revs[-1:] != [note.get("rev")]:
                    revs.append(note.get("rev"))
        return notes

    def _resolved(self, patch: dict[str, Any]) -> dict[str, Any]:
        """A baseRev is the last rev that the note was listed with, or the one before. With none, it is left out."""
        revs = self._revs.get(patch["id"], [])
        chosen = {"current": revs[-1:], "stale": revs[-2:-1], None: []}[patch.get("baseRev")]
        plain = {key: value for key, value in patch.items() if key != "baseRev"}
        return plain | {"baseRev": chosen[0]} if chosen else plain

    async def _rival(self, action: Any, landings: Any, notes: Any) -> None:
        if action == "takes-the-name":
            with blame_backend:
                ids = [note["id"] for note in notes]
                taken = [(note["scope"], note["slug"]) for note in notes]
                free = [each for each in landings if (each["scope"], each["slug"]) not in taken]
            taker = {
                "op": "add",
                "id": next(name for n in count(1) if (name := f"rival{n}") not in ids),
                "text": "rival",
            }
            action = taker | {"scope": free[0]["scope"], "slug": free[0]["slug"]} if free else "none"
        await self._apply_patches([] if action == "none" else [self._resolved(action)])

    async def _apply_patches(self, patches: list[Any], admit: Callable[..., Any] | None = None) -> Any:
        with blame_backend:
            apply = self.store.apply_patches
            return await awaited(apply(patches) if admit is None else with_options(apply, patches, admit=admit))

    async def _commit(self, mode: _Mode, given: list[Any], script: dict[str, Any]) -> object:
        patches = [self._resolved(patch) for patch in given]
        base_revs, admit = [patch.get("baseRev") for patch in patches], mode.callback(lambda landings: mode.pause())
        report = await self._apply_patches(patches, None if "admit" in script else admit)
        with blame_backend:
            return {"applied": len(report["applied"]), "baseRevs": base_revs}

    async def _apply(self, mode: _Mode, given: list[Any], script: dict[str, Any]) -> object:
        patches = [self._resolved(patch) for patch in given]
        asks: list[dict[str, Any]] = []
        outcome: dict[str, Any] = {"asks": asks, "baseRevs": [patch.get("baseRev") for patch in patches]}
        rejection = scripted(_ScriptedError("rejected"))
        has_ended = False

        async def admit(landings: Any) -> None:
            asks.append(ask := {"landings": snapshot(landings), "unanswered": True})
            await mode.pause(script.get("firstAskMs", 0) if len(asks) == 1 else 0)
            if has_ended:
                return  # the store did not wait, and a rival would now disturb a later call
            try:
                if not mode.is_async:
                    from_another_thread(lambda: self.store.apply_patches([]))
                ask["notes"] = await self._notes()
                action = dict(enumerate(script.get("rivals", ()), 1)).get(len(asks), "none")
                await self._rival(action, ask["landings"], ask["notes"])
                ask["afterRival"] = await self._notes()
            except Exception as error:
                self.errors.keep(error)
                ask["failed"] = raised(error).message
            if not has_ended:
                del ask["unanswered"]
            if len(asks) in (script.get("rejects"), _MOST_ROUNDS):
                raise rejection

        try:
            report = await self._apply_patches(patches, None if "admit" in script else self._admit(mode, admit))
        except Exception as error:
            self.errors.keep(error)
            outcome["result"] = "that rejection" if error is rejection else raised(error).message
        else:
            lists = {key: report.get(key) if isinstance(report, Mapping) else None for key in ("applied", "conflicts")}
            outcome |= {"result": "a report"} | {
                k: len(v) if isinstance(v, list | tuple) else None for k, v in lists.items()
            }
        has_ended = True
        await mode.pause()
        return outcome | {"notes": await self._notes()}
