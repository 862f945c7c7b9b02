"""Drives Python's landing helpers and note store. The twin of landing.mjs.

The driver plays the caller. A call in a trace may have a script, which says what the caller's `admit` answers, and what
a rival writer does while it is being asked. The answer to a call says what those callbacks saw.
"""

import inspect
from collections.abc import Callable, Coroutine, Mapping
from copy import deepcopy
from itertools import count
from types import SimpleNamespace
from typing import Any, TypeAlias

from leaseproof.drivers.arguments import Added, as_options, with_added, with_options
from leaseproof.drivers.base import Driver, require_method
from leaseproof.drivers.boundary import blame_backend, scripted
from leaseproof.drivers.calling_style import CallingStyle
from leaseproof.drivers.exports import TargetExports
from leaseproof.drivers.interface import Interface, python_name
from leaseproof.drivers.threads import from_another_thread
from leaseproof.drivers.values import await_call, awaited, raised, snapshot
from leaseproof_fuzz.target import TargetError
from leaseproof_spec.landing.records import SLOW_LANDING

_LOOP_EXPORTS = ("admittingLandings", "requireLandingsAdmitted", "LandingsNeedAdmission")
_MAIN_EXPORTS = ("admittingLandings", "cutPerLanding", "applyEachAlone", "createNoteStore")
"""A target that has any one of these implements the contract."""
_MOST_ROUNDS = 12
"""The driver fails this round, so that a backend which asks for ever comes to an end."""

Admit: TypeAlias = Callable[[Any], Coroutine[Any, Any, None]]


class _ScriptedError(Exception):
    pass


class LandingDriver(Driver):
    def __init__(self, exports: TargetExports, interface: Interface, directory: str = "") -> None:
        super().__init__(exports, interface, directory)
        self._revs: dict[str, list[object]] = {}
        """By a note's id, each rev that it has been listed with."""
        self._current_admit: Admit
        self._shared_admits: dict[bool, Callable[..., Any]] = {}
        """By whether it is async, the one function that the backend gets as `admit`."""

    def expects(self) -> str:
        return "admitting_landings with its two helpers, cut_per_landing, apply_each_alone, or create_note_store(dir)"

    def capabilities(self) -> dict[str, object] | None:
        exports = self.exports
        if exports.present("admittingLandings") and len(exports.present(*_LOOP_EXPORTS)) < len(_LOOP_EXPORTS):
            raise TargetError("admitting_landings needs require_landings_admitted and LandingsNeedAdmission beside it")
        if not exports.present(*_MAIN_EXPORTS):
            return None
        found = super().capabilities() or exports.present(*self.interface["optional"])
        return {**found, "realTime": True}

    def examine(self) -> dict[str, bool]:
        if not self.exports.get("createNoteStore"):
            return {}
        for op in self.reached_as("method"):
            if op != "applyPatches":
                self.require_declared_method("the note store", op)
        added = [python_name(name) for name in self.interface["operations"]["applyPatches"]["added"]]
        wanted = ", ".join(f"{name}=None" for name in ["admit", *added])
        # It may take its options as one dict, so only the batch is sure to be a parameter.
        require_method(self.store, "the note store", "apply_patches", f"patches, *, {wanted}", [])
        return {}

    def perform(self, op: str, args: list[Any], added: Added) -> object:
        if op == "wait":
            return self._wait_in_admit(args[0], args[1]["inAdmitOf"])
        if op == "cutPerLanding":
            return self._cut(args[0], args[1], added)
        script = (args[1] if len(args) > 1 else None) or {}
        style = self._style(op)
        match op:
            case "admittingLandings":
                call = self._loop(style, args[0], script, added)
            case "applyEachAlone":
                call = self._each_alone(style, args[0], script, added)
            case "applyPatches":
                call = self._apply(style, args[0], script, added)
            case "commitPatches":
                call = self._commit(style, args[0], script)
            case "listNotes":
                call = self._list_notes(added)
            case _:
                return super().perform(op, args, added)
        return style.run(self.errors.watch(call))

    def _style(self, op: str) -> CallingStyle:
        function = self.exports.get(op) or getattr(self.store, "apply_patches", None)
        return CallingStyle(inspect.iscoroutinefunction(function), self.errors)

    def _wait_in_admit(self, ms: int, op: str) -> object:
        """Calls `op` with one landing, and an `admit` that takes this long to answer."""
        if op == "applyPatches":
            return self.perform(op, [[{**SLOW_LANDING, "op": "add", "text": "slow"}], {"firstAskMs": ms}], {})
        return self.perform(op, [[[{**SLOW_LANDING}]], {"firstAskMs": ms}], {})

    def _shared_admit(self, style: CallingStyle, admit: Admit) -> Callable[..., Any]:
        """Every batch gets the same function, which catches a backend that remembers answers by their function."""

        async def shared(landings: Any) -> None:
            await self._current_admit(landings)

        self._current_admit = admit
        return self._shared_admits.setdefault(style.is_async, style.callback(shared))

    # The helpers.

    def _cut(self, shares: list[dict[str, int]], final: object, added: Added) -> object:
        """The operations are the numbers from 0, and the pieces of evidence those from 100."""
        last = shares[-1] if shares else {"opsEnd": 0, "evidenceEnd": 0}
        args = [list(range(last["opsEnd"])), list(range(100, 100 + last["evidenceEnd"])), shares, final]
        before = deepcopy(args)
        cuts = self.invoke(with_added(self.exports.get("cutPerLanding"), added), *args)
        return {"cuts": cuts, "argumentsUnchanged": args == before}

    def call_LandingsNeedAdmission(self, landings: object) -> object:
        with blame_backend:
            error = self.exports.get("LandingsNeedAdmission")(landings)
            return {"isError": isinstance(error, Exception), "landings": error.landings}

    async def _loop(self, style: CallingStyle, plans: list[Any], script: dict[str, Any], added: Added) -> object:
        """Calls `admitting_landings`. Each run of the batch needs the landings of the next plan, or of the last."""
        admitting_landings, require_admitted, needs_admission = map(self.exports.get, _LOOP_EXPORTS)
        events: list[object] = []
        result = object()
        failure = scripted(_ScriptedError("the plan failed"))
        rejection: Exception = _ScriptedError("rejected")
        if script.get("rejection") == "needs-admission":
            with blame_backend:
                rejection = needs_admission(plans[0])
        runs = 0
        asks = 0

        async def run(admitted: Any) -> object:
            nonlocal runs
            runs += 1
            await style.pause()
            if runs == script.get("planFails") or runs > _MOST_ROUNDS:
                events.append("plan fails")
                raise failure
            if admitted is None:
                events.append("plan runs unconditioned")
                return result
            plan = deepcopy(plans[min(runs, len(plans)) - 1])
            with blame_backend:
                try:
                    await awaited(require_admitted(admitted, plan))
                except needs_admission as error:
                    events.append({"planNeeds": snapshot(error.landings)})
                    raise
            events.append("plan passes")
            return result

        async def admit(landings: Any) -> None:
            nonlocal asks
            asks += 1
            events.append({"admit": snapshot(landings)})
            await style.pause(script.get("firstAskMs", 0) if asks == 1 else 0)
            if asks == script.get("rejects"):
                events.append("admit rejects")
                with blame_backend:  # it may be of the backend's own class
                    raise rejection
            events.append("admit resolves")

        given_admit = self._shared_admit(style, admit) if _has_admit(script) else None
        try:
            returned = await await_call(with_added(admitting_landings, added), given_admit, style.callback(run))
            ending = "run's result" if returned is result else "another result"
        except Exception as error:
            if error is rejection:
                ending = "that rejection"
            elif error is failure:
                ending = "that failure"
            else:
                ending = "another error"
        return {"events": events, "result": ending}

    async def _each_alone(self, style: CallingStyle, reports: list[Any], script: dict[str, Any], added: Added) -> Any:
        """Calls `apply_each_alone` with one patch for each report, on a fake store that gives those reports."""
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
            with blame_backend:  # patches are numbered from 1, and 0 is one that the caller never gave
                numbers = [patches.index(patch) + 1 if patch in patches else 0 for patch in given]
            events.append({"applyPatches": numbers})
            await style.pause()
            events.append("applyPatches ends")
            if script.get("applyThrows") in numbers:
                raise failure
            if numbers and reports:
                return deepcopy(reports[numbers[0] - 1])
            return {"applied": [], "conflicts": []}

        fake_store = SimpleNamespace(apply_patches=style.callback(apply_patches))
        apply_each_alone = with_added(self.exports.get("applyEachAlone"), added)
        try:
            result = await await_call(apply_each_alone, fake_store, deepcopy(patches), before)
        except Exception as error:
            result = "that failure" if error is failure else raised(error).message
        return {"events": events, "result": result}

    # The note store.

    async def _list_notes(self, added: Added | None = None) -> Any:
        """Lists the notes, and remembers their revs for later patches."""
        with blame_backend:
            notes = snapshot(await awaited(with_added(self.store.list_notes, added or {})()))
        if not isinstance(notes, tuple):
            return notes
        for note in notes:
            if isinstance(note, Mapping) and isinstance(note_id := note.get("id"), str):
                revs = self._revs.setdefault(note_id, [])
                if not revs or revs[-1] != note.get("rev"):
                    revs.append(note.get("rev"))
        return notes

    def _with_real_rev(self, patch: dict[str, Any]) -> dict[str, Any]:
        """In a trace, a baseRev is "current" or "stale": the last rev that was listed, or the one before.

        If the note has had no such rev, the patch gets no baseRev.
        """
        revs = self._revs.get(patch["id"], [])
        resolved = dict(patch)
        wanted = resolved.pop("baseRev", None)
        if wanted == "current" and revs:
            resolved["baseRev"] = revs[-1]
        elif wanted == "stale" and len(revs) > 1:
            resolved["baseRev"] = revs[-2]
        return resolved

    async def _rival(self, action: Any, landings: Any, notes: Any) -> None:
        """Another writer applies a batch. The action is a patch, "takes-the-name", or "none" for an empty batch."""
        if action == "takes-the-name":
            patches = _patches_that_take_a_name(landings, notes)
        elif action == "none":
            patches = []
        else:
            patches = [self._with_real_rev(action)]
        await self._apply_patches(patches, {})

    async def _apply_patches(self, patches: list[Any], options: dict[str, Any]) -> Any:
        with blame_backend:
            if options:
                return await awaited(with_options(self.store.apply_patches, patches, **options))
            return await awaited(self.store.apply_patches(patches))

    async def _commit(self, style: CallingStyle, given: list[Any], script: dict[str, Any]) -> object:
        """One `apply_patches` with no rival and no listing, for traces with faults."""
        patches = [self._with_real_rev(patch) for patch in given]
        base_revs = [patch.get("baseRev") for patch in patches]
        options = {"admit": style.callback(lambda landings: style.pause())} if _has_admit(script) else {}
        report = await self._apply_patches(patches, options)
        with blame_backend:
            return {"applied": len(report["applied"]), "baseRevs": base_revs}

    async def _apply(self, style: CallingStyle, given: list[Any], script: dict[str, Any], added: Added) -> object:
        """One `apply_patches`, with the notes listed during each ask and at the end."""
        patches = [self._with_real_rev(patch) for patch in given]
        asks: list[dict[str, Any]] = []
        outcome: dict[str, Any] = {"asks": asks, "baseRevs": [patch.get("baseRev") for patch in patches]}
        rejection = scripted(_ScriptedError("rejected"))
        rivals = script.get("rivals", ())
        has_ended = False

        async def admit(landings: Any) -> None:
            ask: dict[str, Any] = {"landings": snapshot(landings), "unanswered": True}
            asks.append(ask)
            await style.pause(script.get("firstAskMs", 0) if len(asks) == 1 else 0)
            if has_ended:
                return  # the store did not wait, and a rival would now disturb a later call
            try:
                if not style.is_async:
                    from_another_thread(lambda: self.store.apply_patches([]))  # hangs if the store holds its lock
                ask["notes"] = await self._list_notes()
                action = rivals[len(asks) - 1] if len(asks) <= len(rivals) else "none"
                await self._rival(action, ask["landings"], ask["notes"])
                ask["afterRival"] = await self._list_notes()
            except Exception as error:
                self.errors.keep(error)
                ask["failed"] = raised(error).message
            if not has_ended:
                del ask["unanswered"]
            if len(asks) in (script.get("rejects"), _MOST_ROUNDS):
                raise rejection

        options = as_options(added)
        if _has_admit(script):
            options["admit"] = self._shared_admit(style, admit)
        try:
            report = await self._apply_patches(patches, options)
        except Exception as error:
            self.errors.keep(error)
            outcome["result"] = "that rejection" if error is rejection else raised(error).message
        else:
            outcome["result"] = "a report"
            outcome["applied"] = _length_of(report, "applied")
            outcome["conflicts"] = _length_of(report, "conflicts")
        has_ended = True
        await style.pause()
        return outcome | {"notes": await self._list_notes()}


def _has_admit(script: dict[str, Any]) -> bool:
    return script.get("admit") is not False


def _length_of(report: object, key: str) -> int | None:
    """The length of one of a report's lists. None if it has no such list."""
    items = report.get(key) if isinstance(report, Mapping) else None
    return len(items) if isinstance(items, list | tuple) else None


def _patches_that_take_a_name(landings: Any, notes: Any) -> list[dict[str, Any]]:
    """A batch that adds a new note under the first free name among the landings. It is empty if none is free."""
    with blame_backend:
        ids = [note["id"] for note in notes]
        taken = [(note["scope"], note["slug"]) for note in notes]
        free = [each for each in landings if (each["scope"], each["slug"]) not in taken]
    if not free:
        return []
    new_id = next(f"rival{number}" for number in count(1) if f"rival{number}" not in ids)
    return [{"op": "add", "id": new_id, "text": "rival", "scope": free[0]["scope"], "slug": free[0]["slug"]}]
