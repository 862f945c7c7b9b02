"""The clearance spec, as the engines see it."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from leaseproof_spec.calls import Call, Outcome, Raised, Stopped
from leaseproof_spec.clearance import blame, spec
from leaseproof_spec.clearance.records import ORIGIN_CLEARANCES_FILE
from leaseproof_spec.clearance.signatures import MARK, MARK_AND_READ, OPEN, READ, READ_SPOILED, SETTLE, SIGNATURES
from leaseproof_spec.clearance.spec import Account, Event, Row
from leaseproof_spec.model import Mismatch, Model, UndefinedUseError, UnfitTraceError, Way
from leaseproof_spec.terms import Clause, Point, Reading, Step
from leaseproof_spec.values import FALSE, PROMISE, SURROGATE, TRUE, Frozen, Record, Value, strings_in

LONG_DETAIL = 60
"""A detail of more characters may be clipped in any way."""

NUL_TEXT = spec.terms.limit("nul-in-text", "NUL in a row or an event")
SURROGATE_TEXT = spec.terms.limit("surrogate-in-text", "A lone surrogate in a row or an event")

Folders: TypeAlias = Frozen[str, Account | None]
"""None is a corrupt ledger."""

_ROW_KEYS = ("clearanceId", "entryId", "scope", "slug", "baseRev", "origin", "requestId", "reason", "at", "entryText")
_EVENT_KEYS = ("eventId", "at", "to", "requestId", "detail")
_REFUSED = Raised(None)


def limits_of(value: Value) -> Iterator[Point]:
    for text in strings_in(value):
        yield from [NUL_TEXT] * ("\0" in text) + [SURROGATE_TEXT] * bool(SURROGATE.search(text))


def command_of(call: Call) -> spec.Command:
    given = call.argument(1)
    if call.op == OPEN:
        return spec.Open(Row(given["clearanceId"], given["entryId"], given))
    if call.op in (MARK, MARK_AND_READ):
        return spec.Mark(given["clearanceId"], given["now"])
    event = Event(given["to"], given["now"], given.only("eventId", "requestId", "detail"))
    return spec.Settle(given["clearanceId"], event, given.get("keepPending") is TRUE)


def _shown(row: Row) -> Record:
    events = tuple([Record(event.cargo, to=event.to, at=event.at) for event in row.events])
    shown = Record(row.cargo, status=row.status, events=events)
    return shown if row.tombstoned_at is None else shown.put("tombstonedAt", row.tombstoned_at)


def _declared(row: Value, long_details: dict[Value, Value]) -> Value:
    if not isinstance(row, Record) or not isinstance(events := row.get("events"), tuple):
        return row
    kept = [event.only(*_EVENT_KEYS) if isinstance(event, Record) else Record(unreadable=event) for event in events]
    for index, event in enumerate(kept):
        if event.get("eventId") in long_details and isinstance(event.get("detail"), str):
            kept[index] = event.put("detail", long_details[event["eventId"]])
    return row.only(*_ROW_KEYS, "status", "tombstonedAt").put("events", tuple(kept))


def _in_order(rows: Any) -> tuple[Any, ...]:
    return tuple(sorted(rows, key=lambda row: str(row.get("clearanceId")) if isinstance(row, Record) else ""))


class ClearanceModel(Model[Folders]):
    terms = spec.terms
    returns = spec.RETURNS
    signatures = SIGNATURES
    synchronous = spec.SYNCHRONOUS
    needs = {op: op for op in ("ORIGIN_CLEARANCES_FILE", READ_SPOILED, MARK_AND_READ)}  # noqa: RUF012
    copying = (spec.DETACHED,)
    bookkeeping = ("cargo",)
    sharing = spec.SHARING
    start: Folders = Frozen()

    def ways(self, reading: Reading, state: Folders, call: Call, seen: Outcome) -> Sequence[Way[Folders]]:
        if call.op == "ORIGIN_CLEARANCES_FILE":
            return [Step(state, ORIGIN_CLEARANCES_FILE, spec.FILE_NAME)]
        folder = call.args[0]
        account = state.get(folder, ())
        if call.op == "copyFolder":
            return [Step(state, None, spec.ON_DISK)]
        if call.op == "damageFile":
            if seen == Record(wasJson=FALSE) and call.args[1] in ("truncated", "empty"):
                raise UndefinedUseError("the ledger is not one JSON value, so a shorter file may be a valid one")
            return [Step(state.put(folder, None), seen if isinstance(seen, Record) else Record(), spec.RETURNS)]
        if call.op == READ_SPOILED:
            if account is None or seen == FALSE:  # the file has no such part to spoil
                return [Step(state, seen, spec.RETURNS)]
            whole = self._read(state, account, call, seen).outcome
            return [Step(state, outcome, spec.NEVER_LESS) for outcome in (_REFUSED, whole)]
        if account is None:
            if call.op != READ and not isinstance(seen, Raised | Stopped) and reading[spec.OVER_CORRUPT] != "throws":
                raise UndefinedUseError("the target has written to a corrupt ledger")
            return [Step(state, _REFUSED, spec.CORRUPT)]
        if call.op == READ:
            return [self._read(state, account, call, seen)]

        command = command_of(call)
        after, accepted, why, _ = spec.step(reading, account, command)
        also = (spec.LOCK_FREE,) if call.op == MARK_AND_READ and after != account else ()
        ways = [Step(state.put(folder, after) if after else state, None if accepted else _REFUSED, why, also)]
        if isinstance(command, spec.Settle) and command.keep_pending and why is spec.ONE_WINNER:
            ways.append(Step(state, None, why))  # an agreeing event that is not terminal need not be appended
        if isinstance(seen, Raised) and accepted and any(reading[p] == "refused" for p in limits_of(call.args[1])):
            ways.append(Step(state, _REFUSED, spec.RETURNS))
        return ways

    def _read(self, state: Folders, account: Account, call: Call, seen: Outcome) -> Way[Folders]:
        rows: Value = _in_order(map(_shown, account))
        details = {event.cargo["eventId"]: event.cargo.get("detail") for row in account for event in row.events}
        long = {key: detail for key, detail in details.items() if isinstance(detail, str) and len(detail) > LONG_DETAIL}
        viewed = self.view(call, seen)
        if long and isinstance(viewed, tuple) and tuple(_declared(row, dict(long)) for row in viewed) == rows:
            rows = viewed
        also = [spec.CUSTODY, spec.VERBATIM] * bool(account) + [spec.APPEND_ONLY] * (len(details) > 1)
        also += [spec.DETACHED] * call.scribble + [spec.ISOLATED] * (len(state) > 1)
        return Step(state, rows, spec.OPENS if account else spec.EMPTY, tuple(also))

    def view(self, call: Call, seen: Outcome) -> Outcome:
        """Rows may come in any order, and with further keys. A refusal may be any error."""
        if isinstance(seen, Raised):
            return Raised(None, seen.message)
        if call.op in (READ, READ_SPOILED) and isinstance(seen, tuple):
            return _in_order(_declared(row, {}) for row in seen)
        is_void = call.op in (OPEN, MARK, MARK_AND_READ, SETTLE)
        return None if is_void and not isinstance(seen, Stopped) and seen != PROMISE else seen

    def unchecked(self, reading: Reading) -> dict[Clause, str]:
        needed = {
            "ORIGIN_CLEARANCES_FILE": spec.FILE_NAME,
            READ_SPOILED: spec.NEVER_LESS,
            MARK_AND_READ: spec.LOCK_FREE,
        }
        return {clause: f"the target does not offer {op}" for op, clause in needed.items() if not self.offers(op)}

    def admit(self, calls: Sequence[Call]) -> None:
        super().admit(calls)
        for op, key in ((OPEN, "clearanceId"), (SETTLE, "eventId")):
            ids = [(call.args[0], call.args[1][key]) for call in calls if call.op == op]
            if len(set(ids)) < len(ids):
                raise UnfitTraceError(f"the contract does not say what a repeated {key} means")

    def symptom(self, mismatch: Mismatch) -> Clause:
        return blame.symptom(mismatch, self.view(mismatch.calls[-1], mismatch.seen[-1]))

    def blame(self, mismatch: Mismatch, explained_without: Callable[[int], bool]) -> Clause:
        return blame.culprit(mismatch, self.symptom(mismatch))
