// A clearance ledger in one JSON file, written from the type declarations of
// @sema-agent/core's origin-clearance module. Writers must share one POSIX host and its process ids,
// and only one thread of a process may write.

import { randomUUID } from "node:crypto";
import fs from "node:fs";
import { dirname, join, resolve } from "node:path";

export const ORIGIN_CLEARANCES_FILE = "origin-clearances.json";
export const durable = true;
export const crossProcessSafe = true;

const LOCK_TIMEOUT_MS = 10_000;

const refusal = (code, message, options) =>
  Object.assign(new Error(message, options), { code: `clearance.${code}` });

const isString = (v) => typeof v === "string";
const isText = (v) => isString(v) && v !== "";
const isObject = (v) => typeof v === "object" && v !== null && !Array.isArray(v);
const optional = (accepts) => (v) => v === undefined || accepts(v);
const badField = (fields, value) => Object.keys(fields).find((name) => !fields[name](value?.[name]));

const EVENT_FIELDS = {
  eventId: isText,
  at: Number.isFinite,
  to: (v) => v === "done" || v === "failed",
  requestId: isText,
  detail: optional(isString),
};

const ROW_FIELDS = {
  clearanceId: isText,
  entryId: isText,
  scope: isString,
  slug: isString,
  baseRev: isString,
  origin: isObject,
  requestId: isText,
  reason: isText,
  at: Number.isFinite,
  status: (v) => v === "pending" || EVENT_FIELDS.to(v),
  entryText: isString,
  tombstonedAt: optional(Number.isFinite),
  events: (v) => Array.isArray(v) && v.every((event) => !badField(EVENT_FIELDS, event)),
};

function checked(fields, value) {
  const name = badField(fields, value);
  if (name) throw refusal("invalid", `${name} is missing or malformed`);
  return value;
}

// Writers replace the file by rename, so a reader never meets half an update.
export function readOriginClearances(controlDir) {
  const file = join(controlDir, ORIGIN_CLEARANCES_FILE);
  let bytes;
  try {
    bytes = fs.readFileSync(file);
  } catch (error) {
    if (error.code === "ENOENT") return [];
    throw error;
  }
  try {
    const rows = JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
    if (!Array.isArray(rows)) throw new TypeError("expected an array of rows");
    return rows.map((row) => checked(ROW_FIELDS, row));
  } catch (cause) {
    throw refusal("corrupt", `${file} is corrupt: ${cause.message}`, { cause });
  }
}

function attempt(action, ...expectedCodes) {
  try {
    action();
    return true;
  } catch (error) {
    if (expectedCodes.includes(error.code)) return false;
    throw error;
  }
}

function evictDeadOwner(lock) {
  let owners = [];
  attempt(() => (owners = fs.readdirSync(lock)), "ENOENT");
  for (const owner of owners) {
    // Calls are synchronous, so a claim of our own is one that an error kept us from removing.
    if (Number.parseInt(owner, 10) === process.pid) fs.rmSync(join(lock, owner), { force: true });
    try {
      process.kill(Number.parseInt(owner, 10), 0);
    } catch (error) {
      // Owner names are unique, so a slow waiter cannot remove a successor's claim.
      if (error.code === "ESRCH") fs.rmSync(join(lock, owner), { force: true });
    }
  }
}

// The lock is a directory holding its owner's name: a rename onto it only succeeds while it is empty or absent.
function withLock(lock, action) {
  const owner = `${process.pid}-${randomUUID()}`;
  const claim = `${lock}.${owner}`;
  const deadline = performance.now() + LOCK_TIMEOUT_MS;
  fs.mkdirSync(claim);
  try {
    fs.writeFileSync(join(claim, owner), "");
    while (!attempt(() => fs.renameSync(claim, lock), "ENOTEMPTY", "EEXIST")) {
      if (performance.now() > deadline) throw refusal("lock_timeout", `timed out waiting for ${lock}`);
      evictDeadOwner(lock);
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1 + Math.random() * 9);
    }
    return action();
  } finally {
    fs.rmSync(claim, { recursive: true, force: true });
    fs.rmSync(join(lock, owner), { force: true });
    attempt(() => fs.rmdirSync(lock), "ENOENT", "ENOTEMPTY", "EEXIST");
  }
}

function flush(path) {
  const fd = fs.openSync(path, "r");
  try {
    fs.fsyncSync(fd);
  } finally {
    fs.closeSync(fd);
  }
}

function ensureDirectory(dir) {
  if (fs.existsSync(dir)) return;
  ensureDirectory(dirname(dir));
  attempt(() => fs.mkdirSync(dir), "EEXIST");
  flush(dirname(dir));
}

// `change` edits the rows in place and returns whether there is anything to save.
function update(controlDir, change) {
  const file = join(controlDir, ORIGIN_CLEARANCES_FILE);
  ensureDirectory(resolve(controlDir));
  withLock(`${file}.lock`, () => {
    const rows = readOriginClearances(controlDir);
    if (!change(rows)) return;
    // A row may soon be all that is left of an entry, so it has to survive a power cut.
    fs.writeFileSync(`${file}.tmp`, `${JSON.stringify(rows, null, 2)}\n`, { mode: 0o600 });
    flush(`${file}.tmp`);
    fs.renameSync(`${file}.tmp`, file);
    flush(controlDir);
  });
}

function findRow(rows, clearanceId) {
  const row = rows.find((candidate) => candidate.clearanceId === clearanceId);
  if (!row) throw refusal("unknown", `no clearance has the id ${clearanceId}`);
  return row;
}

export function openOriginClearance(controlDir, row) {
  // Check the row as it will be read back: one bad row would make the whole ledger unreadable.
  const opened = checked(ROW_FIELDS, JSON.parse(JSON.stringify({ ...row, status: "pending", events: [] })));
  update(controlDir, (rows) => {
    if (rows.some(({ entryId, status }) => entryId === opened.entryId && status === "pending")) {
      throw refusal("already_pending", `entry ${opened.entryId} already has a pending clearance`);
    }
    if (rows.some(({ clearanceId }) => clearanceId === opened.clearanceId)) {
      throw refusal("duplicate_id", `the clearance id ${opened.clearanceId} is taken`);
    }
    rows.push(opened);
    return true;
  });
}

export function markOriginClearanceTombstoned(controlDir, { clearanceId, now }) {
  update(controlDir, (rows) => {
    const row = findRow(rows, clearanceId);
    if (row.status !== "pending" || row.tombstonedAt !== undefined) return false;
    row.tombstonedAt = now();
    checked({ tombstonedAt: Number.isFinite }, row);
    return true;
  });
}

export function settleOriginClearance(controlDir, { clearanceId, to, requestId, eventId, now, detail, keepPending }) {
  update(controlDir, (rows) => {
    const row = findRow(rows, clearanceId);
    // Tested under the lock, so exactly one of several racing callers decides the row.
    if (row.status !== "pending") return false;
    row.events.push(checked(EVENT_FIELDS, { eventId, at: now(), to, requestId, detail }));
    if (keepPending !== true) row.status = to;
    return true;
  });
}
