"""Naming the clause that a mismatch breaks. Nothing here affects whether a trace is a violation."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from leaseproof_spec.core.aspects import Mismatch
from leaseproof_spec.core.calls import WAIT, Call, Outcome, Raised, Stopped
from leaseproof_spec.core.terms import Clause
from leaseproof_spec.core.values import TRUE, Record, show
from leaseproof_spec.landing import batch_blame, spec
from leaseproof_spec.landing.spec import Landing, Store


def _operation(call: Call) -> str:
    """A wait stands for the call whose `admit` it delays."""
    return str(call.args[1]["inAdmitOf"]) if call.op == WAIT else call.op


def symptom(mismatch: Mismatch[Store]) -> Clause | None:
    call, wanted, seen = mismatch.calls[-1], mismatch.expected[0].outcome, mismatch.viewed
    if (
        isinstance(seen, Stopped)
        and seen.hung
        and _operation(call) == "applyPatches"
        and "admit" not in (call.argument(1) or {})
    ):
        return spec.OUTSIDE_LOCK
    if call.op == "listNotes" and isinstance(seen, tuple) and (flaw := batch_blame.flaw_in_listing(seen)):
        return flaw.clause
    if not (isinstance(seen, Record) and isinstance(wanted, Record)):
        return None
    match _operation(call):
        case "admittingLandings":
            return _in_the_loop(wanted, seen)
        case "cutPerLanding":
            return _in_the_cuts(call, wanted, seen)
        case "applyEachAlone":
            return _in_each_alone(wanted, seen)
        case "applyPatches":
            return batch_blame.explain(mismatch).clause
    return None


def _in_the_loop(wanted: Any, seen: Any) -> Clause:
    pairs = zip_longest(wanted["events"], seen.get("events", ()), fillvalue="")
    position, (ours, theirs) = next(((i, pair) for i, pair in enumerate(pairs) if pair[0] != pair[1]), (0, ("", "")))
    if "plan runs unconditioned" in (ours, *wanted["events"][:1]):
        return spec.UNCONDITIONED
    if not ours:
        return {"run's result": spec.ASKS, "another error": spec.ROUNDS}.get(wanted["result"], spec.PROPAGATES)
    if not theirs or theirs == "plan runs unconditioned":
        return spec.ROUNDS if position > 2 and (theirs or seen.get("result") == "another error") else spec.ASKS
    needed, named = (event.get("planNeeds") if isinstance(event, Record) else None for event in (ours, theirs))
    if (needed or ours == "plan passes") and (named or theirs == "plan passes"):
        earlier = [each for ask in wanted["events"][1 : position - 3 : 3] for each in ask["admit"]]
        if position > 3 and isinstance(named, tuple) and any(landing in earlier for landing in named):
            return spec.ADDS_UP
        return spec.IDENTITY if position and not named else spec.NAMES_MISSING
    return spec.ASKS


def _in_the_cuts(call: Call, wanted: Any, seen: Any) -> Clause:
    cuts = seen.get("cuts")
    if not isinstance(cuts, tuple) or not all(isinstance(cut, Record) for cut in cuts):
        return spec.CUT_WHOLE
    if 0 < len(cuts) < sum("landed" in share for share in call.args[0]):
        return spec.ONE_LANDING
    ours, theirs = ([cut.without("account") for cut in each] for each in (wanted["cuts"], cuts))
    return spec.CUT_ACCOUNT if ours == theirs and seen.get("argumentsUnchanged") is TRUE else spec.CUT_WHOLE


def _in_each_alone(wanted: Any, seen: Any) -> Clause:
    if wanted["result"] == "that failure":
        return spec.BEFORE_EACH
    ours, theirs = ([event for event in each.get("events", ()) if event != "before"] for each in (wanted, seen))
    if ours != theirs:
        return spec.EACH_ALONE
    return spec.BEFORE_EACH if wanted["events"] != seen.get("events") else spec.MERGES


def culprit(mismatch: Mismatch[Store], shown: Clause, explained_without: Callable[[int], bool]) -> Clause:
    if any(call.op == "reopen" for call in mismatch.calls):
        return spec.REOPEN_KEEPS
    return spec.ADDS_UP if shown in (spec.NAMES_MISSING, spec.IDENTITY) and len(mismatch.calls) > 1 else shown


def expectation(mismatch: Mismatch[Store], shown: Clause) -> str | None:
    call, (store, wanted, _, _) = mismatch.calls[-1], mismatch.expected[0]
    if isinstance(wanted, Raised):
        return None
    has_answered = not isinstance(mismatch.viewed, Raised | Stopped)
    match _operation(call):
        case "applyPatches":
            return batch_blame.explain(mismatch).expected if isinstance(mismatch.viewed, Record) else "a report"
        case "commitPatches" if isinstance(wanted, Record):
            return f"{show(wanted['applied'])} applied"
        case "listNotes" if has_answered and (flaw := batch_blame.flaw_in_listing(mismatch.viewed)):
            return flaw.expected
        case "listNotes" if has_answered:
            return ", ".join(f"{batch_blame.place(note)} ({note.text[:40]})" for note in store.notes) or "no notes"
        case "listNotes":
            return "a list of notes"
    return tell(call, wanted)


def tell(call: Call, outcome: Outcome) -> str | None:
    if isinstance(outcome, Record) and _operation(call) == "applyPatches":
        return _tell_batch(outcome)
    if isinstance(outcome, Record) and isinstance(events := outcome.get("events"), tuple):
        *told, result = (each if isinstance(each, str) else show(each) for each in (*events, outcome["result"]))
        return "; ".join([*told, f"it ends with {result}"])
    return None


def _where(listed: Any) -> str:
    if not isinstance(listed, tuple) or not all(isinstance(each, Record) for each in listed):
        return show(listed)
    told = [batch_blame.place([each.get(key) for key in Landing._fields]) for each in listed]
    return "[" + ", ".join(told if len(told) <= 6 else [*told[:5], f"... {len(told) - 5} more"]) + "]"


def _tell_batch(outcome: Any) -> str:
    parts = []
    for ask in outcome["asks"]:
        parts.append(f"admit({_where(ask['landings'])})")
        if "unanswered" in ask:
            parts.append("the batch ends before admit has answered")
        elif ask.get("afterRival") != ask.get("notes"):
            parts.append(f"the rival leaves {_where(ask.get('afterRival'))}")
    counts = f"{show(outcome.get('applied'))} applied, {show(outcome.get('conflicts'))} conflicts"
    ending = counts if outcome["result"] == "a report" else f"throws {outcome['result']}"
    return "; ".join([*parts, ending, f"the notes are {_where(outcome['notes'])}"])
