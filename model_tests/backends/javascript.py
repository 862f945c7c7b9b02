"""Faults that only JavaScript can have. Each is a module that wraps one of the manual's examples."""

import json
import textwrap
from pathlib import Path

_EXAMPLES = Path(__file__).parents[2] / "docs/examples"

JAVASCRIPT: dict[str, tuple[str, str]] = {}
"""The clause that each breaks, and its source."""


def _breaks(name: str, clause: str, body: str) -> None:
    """`body` sees the example as `sound`, and its exports hide those of the same name."""
    example = json.dumps((_EXAMPLES / f"{clause.partition('.')[0]}.mjs").as_uri())
    JAVASCRIPT[name] = clause, f"import * as sound from {example};\nexport * from {example};\n{textwrap.dedent(body)}"


_STORE = """
    export class InMemoryMailboxStore extends sound.InMemoryMailboxStore {
      append(scope, handle, msg) { %s }
    }
    export const createMailboxStore = () => new InMemoryMailboxStore();
"""
for _kind in ("Map", "Date"):
    _breaks(
        f"TakesA{_kind}ForMeta",
        "mailbox.meta.refused",
        _STORE % f"if (msg.peerMeta instanceof {_kind}) msg.peerMeta = {{}}; return super.append(scope, handle, msg);",
    )
# Not for a notice: a store may refuse some of those or not, and there a throw with no code reads as a failed call.
_breaks(
    "RefusesWithABareCode",
    "mailbox.meta.refused",
    _STORE
    % "return super.append(scope, handle, msg).catch((e) => { throw msg.peerMeta?.notice ? e : { code: e.code }; });",
)
_breaks(
    "ReaderTakesNullForAbsent",
    "mailbox.helper.read-meta",
    "export const readMailboxPeerMeta = (raw) => sound.readMailboxPeerMeta(raw ?? undefined);",
)
_breaks(
    "ReaderCopiesOddNumbersAsJson",
    "mailbox.helper.read-meta",
    """
    export function readMailboxPeerMeta(raw) {
      return raw?.notice?.finishedAt === Infinity ? JSON.parse(JSON.stringify(raw)) : sound.readMailboxPeerMeta(raw);
    }
    """,
)
_breaks(
    "MountsOnNull",
    "mailbox.mount.verdict",
    """
    export function mailboxCrossProcessMountVerdict(store) {
      return store.crossProcessSafe === null ? { ok: true } : sound.mailboxCrossProcessMountVerdict(store);
    }
    """,
)

for _method in ("hold", "settle"):
    _breaks(
        f"{_method.capitalize()}ReturnsAPromise",
        "holds.call.synchronous",
        f"""
        export function createPeerHeldQueue(key, options) {{
          const queue = sound.createPeerHeldQueue(key, options);
          return {{ ...queue, {_method}: async (...args) => queue.{_method}(...args) }};
        }}
        """,
    )
# The example ignores a timer whose entry has left, so the one that survives shows on an entry that is still there.
_breaks(
    "HandleZeroIsNoTimer",
    "holds.deadline.not-when-released",
    """
    export function createPeerHeldQueue(key, { clock = sound.realPeerClock, ...options } = {}) {
      const clearTimeout = (handle) => handle && clock.clearTimeout(handle);
      return sound.createPeerHeldQueue(key, { ...options, clock: { ...clock, clearTimeout } });
    }
    """,
)
_breaks(
    "DefaultClockNeverRings",
    "holds.clock.default",
    """
    export const realPeerClock = undefined;
    export function createPeerHeldQueue(key, options) {
      const clock = { now: Date.now, setTimeout() {}, clearTimeout() {} };
      return sound.createPeerHeldQueue(key, { clock, ...options });
    }
    """,
)

_breaks(
    "RemembersWhatEachJudgeAdmitted",
    "landing.store.admitted",
    """
    export function createNoteStore() {
      const store = sound.createNoteStore(), answers = new WeakMap();
      const remembering = (admit) => async (landings) => {
        const known = answers.get(admit) ?? [];
        const fresh = landings.filter((landing) => !known.includes(JSON.stringify(landing)));
        if (fresh.length) await admit(fresh);
        answers.set(admit, [...known, ...fresh.map((landing) => JSON.stringify(landing))]);
      };
      const applyPatches = (patches, { admit } = {}) =>
        store.applyPatches(patches, { admit: admit && remembering(admit) });
      return { ...store, applyPatches };
    }
    """,
)

_IMPATIENT_STORE = """
    export function createNoteStore() {
      const store = sound.createNoteStore();
      const impatient = (admit) => async (landings) => { %s };
      const applyPatches = (patches, { admit } = {}) =>
        store.applyPatches(patches, { admit: admit && impatient(admit) });
      return { ...store, applyPatches };
    }
"""
_breaks(
    "TakesSilenceForYes",
    "landing.store.awaits-admit",
    _IMPATIENT_STORE % "await Promise.race([admit(landings), new Promise((yes) => setTimeout(yes, 1000))]);",
)
_breaks("DoesNotAwaitAdmit", "landing.store.awaits-admit", _IMPATIENT_STORE % "admit(landings);")

_breaks(
    "OpenReturnsAPromise",
    "clearance.call.synchronous",
    "export const openOriginClearance = async (dir, row) => sound.openOriginClearance(dir, row);",
)
