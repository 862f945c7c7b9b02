// Model-written from the declaration alone, without sight of the checker.
// A clearance ledger in one JSON file: sound when FAULT is unset, and with exactly one fault under FAULT=<name>.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";

export const faults = {
  "file-name-drifts": "The exported file name differs from the declared one.",
  "corrupt-reads-empty": "A ledger that is not valid JSON reads as having no rows.",
  "bad-rows-skipped": "A damaged row is left out of a read instead of making it throw.",
  "read-cached": "Reads come from a cache that misses what other processes write.",
  "read-hides-failed": "A read leaves out the failed rows.",
  "open-writes-behind": "Open returns before it writes, so a kill just after it loses the row.",
  "rewrite-in-place": "The ledger is overwritten in place, so a kill during a write destroys earlier rows.",
  "dead-holder-blocks": "A lock left by a killed process is never cleared, so its pending row cannot be settled.",
  "open-prepends": "A new row goes before the older ones.",
  "open-replaces-settled": "Opening an entry again erases its earlier, settled rows.",
  "second-open-silent": "A second open for a pending entry is ignored instead of refused.",
  "open-guard-last-row": "The check for a pending row looks only at the newest row of the ledger.",
  "open-guard-by-slug": "A pending row also blocks a different entry with the same slug.",
  "open-guard-skips-tombstoned": "A pending row stops blocking a second open once it is marked tombstoned.",
  "failed-blocks-open": "An entry whose clearance failed can never be opened again.",
  "origin-flattened": "Nested objects and arrays inside the origin are lost.",
  "custody-trimmed": "Whitespace at both ends of the entry text is lost.",
  "custody-truncated": "A long entry text is cut short.",
  "reason-defaulted": "An empty reason is replaced with a stock one.",
  "mark-last-wins": "A second tombstone mark overwrites the time of the first.",
  "mark-zero-rewritten": "A tombstone mark made at time zero is overwritten by the next one.",
  "mark-touches-settled": "A tombstone mark is written on a row that is already settled.",
  "mark-wall-clock": "The tombstone time comes from the wall clock instead of the given one.",
  "settle-unknown-silent": "Settling an unknown clearance does nothing instead of throwing.",
  "late-done-wins": "A late success overturns a row that had failed.",
  "late-event-appended": "A late contradictory settlement adds its event to a settled row.",
  "late-settle-throws": "A late contradictory settlement throws instead of being ignored.",
  "keep-pending-only-failed": "The request to stay pending is honoured for failures only.",
  "keep-pending-no-event": "A settlement that stays pending records no event.",
  "keep-pending-by-presence": "Passing keepPending as false also keeps the row pending.",
  "events-overwritten": "A new event replaces the earlier events of its row.",
  "event-credits-opener": "An event names the opener instead of whoever settled it.",
  "event-time-of-open": "An event carries the opening time instead of the time of settling.",
  "detail-lost-on-done": "The detail of a successful settlement is not recorded.",
  "done-wipes-custody": "A successful settlement empties the entry text.",
};
if (process.env.FAULT && !Object.hasOwn(faults, process.env.FAULT)) {
  throw new Error(`unknown FAULT: ${process.env.FAULT}`);
}
const bug = (name) => process.env.FAULT === name;

export const durable = true;
export const crossProcessSafe = true;
export const ORIGIN_CLEARANCES_FILE = bug("file-name-drifts") ? "origin-clearance.json" : "origin-clearances.json";

// A holder is named "<pid>-<start time>-<random>". Zombies and recycled pids count as dead.
function startOf(pid) {
  try {
    const fields = fs.readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").pop().split(" ");
    return "ZX".includes(fields[0]) ? "dead" : fields[19];
  } catch { return "unknown"; }
}
function alive(holder) {
  const [pid, born] = holder.split("-");
  try { process.kill(Number(pid), 0); } catch (e) { if (e.code === "ESRCH") return false; }
  return [born, "unknown"].includes(startOf(pid));
}
const me = `${process.pid}-${startOf(process.pid)}-${randomUUID()}`;

// The lock is a folder with one entry, its holder. A rename only lands on a missing or empty folder, and evicting
// a dead holder removes that one name, so it can never evict a successor.
function locked(dir, work) {
  const lock = join(dir, "lock"), bid = join(dir, `bid-${me}`), since = performance.now();
  fs.mkdirSync(join(bid, me), { recursive: true });
  for (;;) {
    try { fs.renameSync(bid, lock); break; } catch (e) { if (!["ENOTEMPTY", "EEXIST"].includes(e.code)) throw e; }
    const [holder] = orMissing(() => fs.readdirSync(lock)) ?? [];
    if (!holder) continue;
    if (holder === me) fs.rmdirSync(join(lock, me)); // an error kept the last call from unlocking
    else if (alive(holder)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    else if (!bug("dead-holder-blocks")) orMissing(() => fs.rmdirSync(join(lock, holder)));
    else if (performance.now() - since > 500) throw new Error("timed out waiting for the lock");
  }
  try { return work(); } finally { fs.rmdirSync(join(lock, me)); }
}
function orMissing(read) {
  try { return read(); } catch (e) { if (e.code !== "ENOENT") throw e; }
}
function replaceFile(file, data) {
  if (bug("rewrite-in-place")) return fs.writeFileSync(file, data);
  fs.writeFileSync(`${file}.tmp`, data);
  fs.renameSync(`${file}.tmp`, file);
}

const isObject = (v) => typeof v === "object" && v !== null && !Array.isArray(v);
const hasStrings = (v, keys) => isObject(v) && keys.every((key) => typeof v[key] === "string");
const isEvent = (e) => hasStrings(e, ["eventId", "requestId"]) && Number.isFinite(e.at)
  && ["done", "failed"].includes(e.to) && (e.detail === undefined || typeof e.detail === "string");
const isRow = (r) =>
  hasStrings(r, ["clearanceId", "entryId", "scope", "slug", "baseRev", "requestId", "reason", "entryText"])
  && isObject(r.origin) && Number.isFinite(r.at) && (r.tombstonedAt === undefined || Number.isFinite(r.tombstonedAt))
  && ["pending", "done", "failed"].includes(r.status) && Array.isArray(r.events) && r.events.every(isEvent);

// Only faults use these two; the sound ledger remembers nothing between calls.
const cached = new Map(), unwritten = new Map();

function load(dir) {
  const json = unwritten.get(dir) ?? orMissing(() => fs.readFileSync(join(dir, ORIGIN_CLEARANCES_FILE), "utf8"));
  if (json === undefined) return [];
  let rows;
  try { rows = JSON.parse(json); } catch (cause) {
    if (bug("corrupt-reads-empty")) return [];
    throw new Error("the clearance ledger is corrupt: not JSON", { cause });
  }
  if (Array.isArray(rows) && bug("bad-rows-skipped")) return rows.filter(isRow);
  if (!Array.isArray(rows) || !rows.every(isRow)) throw new Error("the clearance ledger is corrupt: bad rows");
  return rows;
}

// Runs `edit` under the lock, and stores the rows that it returns, if any.
function update(dir, edit, later = false) {
  locked(dir, () => {
    const rows = edit(load(dir));
    if (!rows) return;
    if (!rows.every(isRow)) throw new TypeError("malformed clearance input");
    cached.delete(dir);
    unwritten.delete(dir);
    if (!later) return replaceFile(join(dir, ORIGIN_CLEARANCES_FILE), JSON.stringify(rows));
    unwritten.set(dir, JSON.stringify(rows));
    setTimeout(() => unwritten.has(dir) && fs.existsSync(dir) && update(dir, (same) => same), 50);
  });
}

export function readOriginClearances(controlDir) {
  if (cached.has(controlDir)) return structuredClone(cached.get(controlDir));
  const rows = load(controlDir);
  if (bug("read-cached")) cached.set(controlDir, structuredClone(rows));
  return bug("read-hides-failed") ? rows.filter((r) => r.status !== "failed") : rows;
}

export function openOriginClearance(controlDir, row) {
  const stands = (r) => (r.status === "pending" || (bug("failed-blocks-open") && r.status === "failed"))
    && (r.entryId === row.entryId || (bug("open-guard-by-slug") && r.slug === row.slug))
    && !(bug("open-guard-skips-tombstoned") && r.tombstonedAt !== undefined);
  update(controlDir, (rows) => {
    if ((bug("open-guard-last-row") ? rows.slice(-1) : rows).some(stands)) {
      if (bug("second-open-silent")) return;
      throw new Error(`entry ${row.entryId} already has a pending clearance`);
    }
    if (rows.some((r) => r.clearanceId === row.clearanceId)) throw new Error(`${row.clearanceId} is already in use`);
    const fresh = { ...row, status: "pending", events: [] };
    if (bug("origin-flattened")) {
      fresh.origin = Object.fromEntries(Object.entries(row.origin).filter(([, v]) => Object(v) !== v));
    }
    if (bug("custody-trimmed")) fresh.entryText = row.entryText.trim();
    if (bug("custody-truncated")) fresh.entryText = row.entryText.slice(0, 4096);
    if (bug("reason-defaulted")) fresh.reason ||= "unspecified";
    if (bug("open-replaces-settled")) rows = rows.filter((r) => r.entryId !== row.entryId);
    return bug("open-prepends") ? [fresh, ...rows] : [...rows, fresh];
  }, bug("open-writes-behind"));
}

export function markOriginClearanceTombstoned(controlDir, input) {
  update(controlDir, (rows) => {
    const row = rows.find((r) => r.clearanceId === input.clearanceId);
    if (!row || (row.status !== "pending" && !bug("mark-touches-settled"))) return;
    const marked = bug("mark-zero-rewritten") ? row.tombstonedAt : row.tombstonedAt !== undefined;
    if (marked && !bug("mark-last-wins")) return;
    row.tombstonedAt = bug("mark-wall-clock") ? Date.now() : input.now();
    return rows;
  });
}

export function settleOriginClearance(controlDir, input) {
  const { clearanceId, to, requestId, eventId, detail, keepPending } = input;
  update(controlDir, (rows) => {
    const row = rows.find((r) => r.clearanceId === clearanceId);
    if (!row) {
      if (bug("settle-unknown-silent")) return;
      throw new Error(`unknown clearance ${clearanceId}`);
    }
    let keep = bug("keep-pending-by-presence") ? keepPending !== undefined : keepPending === true;
    if (bug("keep-pending-only-failed") && to === "done") keep = false;
    if (keep && bug("keep-pending-no-event")) return;
    if (row.status !== "pending") {
      if (row.status === to) return;
      if (bug("late-settle-throws")) throw new Error(`clearance ${clearanceId} is already ${row.status}`);
      if (bug("late-event-appended")) keep = true;
      else if (!(bug("late-done-wins") && to === "done")) return;
    }
    const event = { eventId, at: bug("event-time-of-open") ? row.at : input.now(), to, requestId };
    if (bug("event-credits-opener")) event.requestId = row.requestId;
    if (detail !== undefined && !(bug("detail-lost-on-done") && to === "done")) event.detail = detail;
    row.events = bug("events-overwritten") ? [event] : [...row.events, event];
    if (!keep) row.status = to;
    if (bug("done-wipes-custody") && row.status === "done") row.entryText = "";
    return rows;
  });
}
