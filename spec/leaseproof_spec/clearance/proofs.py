"""What `leaseproof prove` shows of the ledger, and of the procedure above it."""

from itertools import combinations
from typing import NamedTuple

from leaseproof_spec.authoring import Command, Machine, SmallSteps, Unknowns
from leaseproof_spec.clearance import procedure, spec
from leaseproof_spec.clearance.procedure import CLEARED, ENTRY_ID, REJECTED, Caller, Entry, Site
from leaseproof_spec.clearance.records import CONFLICT_CODE, UNATTRIBUTED_CODE
from leaseproof_spec.clearance.spec import Account, Event, Row
from leaseproof_spec.clearance.table import MARK_AND_READ, READ_SPOILED, Marking, Settlement
from leaseproof_spec.core.terms import Reading, reference_reading
from leaseproof_spec.core.values import Record

STATUSES = ("pending", "done", "failed")

# The ledger.


def _arbitrary_event(draw: Unknowns) -> Event:
    return Event(draw.word(*STATUSES[1:]), draw.number())


def arbitrary_ledger(draw: Unknowns) -> Account:
    def row(number: int) -> Row:
        opened = Row(f"c{number}", draw.name(), Record(entryText=draw.name()), draw.word(*STATUSES))
        events = draw.up_to(1, lambda _: _arbitrary_event(draw))
        return opened._replace(tombstoned_at=draw.maybe(draw.number), events=events)

    return draw.up_to(2, row)


LEDGER = Machine(
    "ledger",
    reference_reading(spec.terms.points),
    "any entries, texts and times, and up to 2 rows with 1 event each",
    (),
    arbitrary_ledger,
    {
        "row": lambda draw: Row("c3", draw.name(), Record(entryText=draw.name())),
        "marking": lambda draw: Marking(draw.word("c1", "c2", "c3"), draw.number()),
        "settlement": lambda draw: Settlement(draw.word("c1", "c2", "c3"), _arbitrary_event(draw), draw.flag()),
        "goes_ahead": lambda draw: False,
    },
    leaves_out=("copyFolder", "damageFile", READ_SPOILED, MARK_AND_READ),
)


@LEDGER.invariant("An entry has at most one pending row.", foil="open-twice")
def one_pending(account: Account) -> bool:
    return not any(a.entry_id == b.entry_id and a.status == "pending" == b.status for a, b in combinations(account, 2))


@LEDGER.every_step(
    "A settled row keeps its status, and no row loses its custody, its mark or an event.", foil="late-verdict-wins"
)
def history_stands(before: Account, command: Command, accepted: bool, after: Account) -> bool:
    return spec.extends(before, after)


# The procedure.


class Clearing(NamedTuple):
    site: Site
    caller: Caller


class Advance(NamedTuple):
    now: int
    admitted: bool
    crashes: bool


class Edit(NamedTuple):
    """By anyone else: a new text, or None to delete the note."""

    text: str | None
    marked: bool


def arbitrary_clearing(draw: Unknowns) -> tuple[Clearing, Advance | Edit]:
    def text() -> str:
        return draw.word("one", "another")

    def cargo() -> Record:
        return Record(requestId="request", baseRev=draw.number(), entryText=text())

    def row(_: int) -> Row:
        status, events = draw.one_of((draw.word("pending", "failed"), ()), ("done", (Event("done", 0),)))
        return Row("c1", ENTRY_ID, cargo(), status, draw.maybe(draw.number), events)

    site = Site(draw.up_to(1, row), draw.maybe(lambda: Entry(text(), draw.flag(), draw.number())), draw.number())
    callers = [
        Caller("request"),
        Caller("request", draw.word("read-entry", "finished")),
        Caller("request", "open", Row("", ENTRY_ID, cargo())),
    ]
    for opened in site.account:
        step = draw.word("read-entry", "tombstone", "mark", "re-record", "settle", "finished")
        read = opened._replace(status="pending", tombstoned_at=draw.maybe(draw.number))
        callers.append(
            Caller(
                "request", step, read, None, draw.word(CLEARED, REJECTED, CONFLICT_CODE, UNATTRIBUTED_CODE), draw.flag()
            )
        )
    command: Advance | Edit = draw.either(
        lambda: Advance(draw.number(), draw.flag(), draw.flag()), lambda: Edit(draw.maybe(text), draw.flag())
    )
    return Clearing(site, draw.one_of(*callers)), command


def advance(reading: Reading, clearing: Clearing, command: Advance | Edit) -> tuple[Clearing, str | None]:
    site, caller = clearing
    if isinstance(command, Advance) and (command.crashes or caller.next == "finished"):
        caller = Caller("request")
    elif isinstance(command, Advance):
        site, caller = procedure.advance(reading, site, caller, command.now, admitted=command.admitted)
    else:
        site = site._replace(entry=None) if command.text is None else site.written(command.text, marked=command.marked)
    return Clearing(site, caller), caller.result


PROCEDURE = Machine(
    "procedure",
    reference_reading(spec.terms.points),
    "any revs and times, 1 note, 1 caller, and up to 1 row",
    Clearing(Site(), Caller("request")),
    states=None,
    small_steps=SmallSteps(arbitrary_clearing, advance),
)


@PROCEDURE.invariant("A row holds the text that the note had at its baseRev.", foil="custody-without-text")
def custody_is_exact(clearing: Clearing) -> bool:
    (account, entry, last_rev), own = clearing.site, clearing.caller.row
    for row in (*account, own) if own else account:
        rev = row.cargo["baseRev"]
        if (
            not isinstance(rev, int)
            or rev > last_rev
            or (entry and entry.rev == rev and entry.text != row.cargo["entryText"])
        ):
            return False
    return not entry or entry.rev <= last_rev


@PROCEDURE.invariant("Once past its open, a caller's row is in the ledger.", foil="tombstone-before-open")
def write_ahead(clearing: Clearing) -> bool:
    own = clearing.caller.row
    return (
        not own
        or any(row.cargo is own.cargo for row in clearing.site.account)
        or clearing.caller.next in ("open", "finished")
    )


@PROCEDURE.every_step("A caller deletes the note only if the ledger has its text.", foil="tombstone-any-rev")
def custody_kept(before: Clearing, command: Advance | Edit, result: str | None, after: Clearing) -> bool:
    if isinstance(command, Edit) or not before.site.entry or after.site.entry:
        return True
    return any(row.cargo["entryText"] == before.site.entry.text for row in after.site.account)


@PROCEDURE.every_step(
    "A caller records the note again only after marking, or reading a mark.", foil="replay-without-tombstone-mark"
)
def replay_needs_mark(before: Clearing, command: Advance | Edit, result: str | None, after: Clearing) -> bool:
    if after.caller.next != "re-record" or before.caller.next in ("mark", "re-record"):
        return True
    return after.caller.row is not None and after.caller.row.tombstoned_at is not None
