// Model-written from the declaration alone, without sight of the checker.
//
// A clearance ledger in one JSON file, which writers replace whole under a lock. Readers take no lock.
// FAULT=<name> turns on one bug of `faults`. With FAULT unset, the ledger is meant to be sound.
import { randomUUID } from "node:crypto";
import fs from "node:fs";
import path from "node:path";

export const durable = true;
export const powerSafe = true;
export const crossProcessSafe = true;
export const ORIGIN_CLEARANCES_FILE = "origin-clearances.json";

export const faults = {
  open_checks_before_lock: "An open looks for a pending row before it locks, so two processes can both open one entry.",
  settle_in_two_writes: "A settlement writes its event and its status apart, so a crash leaves half of it.",
  unlink_before_rename: "The ledger is removed before the new one is renamed in, so a reader or a crash finds no rows.",
  open_error_as_empty: "A ledger that cannot be opened counts as empty, and the next open replaces all of its rows.",
  short_write_ignored: "The count that write returns is ignored, so a cut-off ledger replaces the good one.",
  temp_not_flushed: "The new ledger is renamed in without a flush, so a power cut leaves an empty file.",
  retry_not_flushed: "A retry that finds its work done skips the flush that failed, and a power cut then undoes it.",
};

const FAULT = process.env.FAULT || undefined;
if (FAULT && !Object.hasOwn(faults, FAULT)) throw new Error(`unknown FAULT: ${FAULT}`);

function bug(name) {
  if (!Object.hasOwn(faults, name)) throw new Error(`undeclared fault: ${name}`);
  return FAULT === name;
}

// Files

function withFile(file, flags, use) {
  const fd = fs.openSync(file, flags);
  try {
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

const syncFolder = (folder) => withFile(folder, "r", (fd) => fs.fsyncSync(fd));

function remove(file) {
  try {
    fs.unlinkSync(file);
  } catch (error) {
    if (error.code !== "ENOENT") throw error;
  }
}

// The lock. A contender puts down a ticket and then looks: it holds the lock if no other live ticket is there.
// No ticket's name is used twice, so removing a dead process's ticket can never remove a live one.

const abandoned = new Set();
let ownStart;

const sleep = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

function processInfo(pid) {
  try {
    const stat = fs.readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    if (fields.length < 21) return undefined;
    return { exited: fields[0] === "Z" && Number(fields[17]) <= 1, start: fields[19] };
  } catch {
    return undefined;
  }
}

function isStale(ticket) {
  if (abandoned.has(ticket)) return true;
  const [, pid, start] = path.basename(ticket).split(".");
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if (error.code === "ESRCH") return true;
  }
  const info = processInfo(pid);
  return info !== undefined && (info.exited || (start !== "unknown" && start !== info.start));
}

function hasRival(dir, own) {
  for (const name of fs.readdirSync(dir)) {
    const ticket = path.join(dir, name);
    if (!name.startsWith("lock.") || ticket === own) continue;
    if (!isStale(ticket)) return true;
    remove(ticket);
  }
  return false;
}

// Never fails: a ticket that cannot be removed now is tried again until it is gone.
function withdraw(ticket, tries = 3) {
  try {
    remove(ticket);
    abandoned.delete(ticket);
  } catch {
    abandoned.add(ticket);
    if (tries > 1) withdraw(ticket, tries - 1);
    else setTimeout(withdraw, 20, ticket).unref();
  }
}

function withLock(dir, work) {
  ownStart ??= processInfo(process.pid)?.start;
  for (let attempt = 1; ; attempt++) {
    if (attempt === 1 || !hasRival(dir)) {
      const ticket = path.join(dir, `lock.${process.pid}.${ownStart ?? "unknown"}.${randomUUID()}`);
      try {
        withFile(ticket, "wx", () => {});
        if (!hasRival(dir, ticket)) return work();
      } finally {
        withdraw(ticket);
      }
    }
    sleep(1 + Math.random() * Math.min(2 * attempt, 20));
  }
}

// The ledger

function load(dir, { flush = true } = {}) {
  let text;
  try {
    text = fs.readFileSync(path.join(dir, ORIGIN_CLEARANCES_FILE), "utf8");
  } catch (error) {
    if (error.code === "ENOENT" || (error.syscall === "open" && bug("open_error_as_empty"))) return [];
    throw error;
  }
  // Its writer may not have flushed the rename yet, or may never. Nothing is answered from it until that is done.
  if (flush) syncFolder(dir);
  const rows = JSON.parse(text);
  const isRow = (row) => typeof row?.clearanceId === "string" && Array.isArray(row.events);
  if (!Array.isArray(rows) || !rows.every(isRow)) throw new Error("the clearance ledger is corrupt");
  return rows;
}

function save(dir, rows) {
  const file = path.join(dir, ORIGIN_CLEARANCES_FILE);
  const bytes = Buffer.from(JSON.stringify(rows));
  withFile(`${file}.tmp`, "w", (fd) => {
    for (let done = 0; done < bytes.length; ) {
      const written = fs.writeSync(fd, bytes, done, bytes.length - done);
      done += bug("short_write_ignored") ? bytes.length : written;
    }
    if (!bug("temp_not_flushed")) fs.fsyncSync(fd);
  });
  if (bug("unlink_before_rename")) remove(file);
  fs.renameSync(`${file}.tmp`, file);
  syncFolder(dir);
}

function withRows(controlDir, work) {
  const dir = path.resolve(controlDir);
  fs.mkdirSync(dir, { recursive: true });
  withLock(dir, () => {
    const rows = load(dir, { flush: !bug("retry_not_flushed") });
    if (rows.length === 0) syncFolder(path.dirname(dir));
    work(rows, () => save(dir, rows));
  });
}

function findRow(rows, clearanceId) {
  const row = rows.find((candidate) => candidate.clearanceId === clearanceId);
  if (!row) throw new Error(`unknown clearance: ${clearanceId}`);
  return row;
}

function refuseSecondOpen(rows, entryId) {
  if (rows.some((row) => row.entryId === entryId && row.status === "pending")) {
    throw new Error(`a clearance of ${entryId} is already pending`);
  }
}

export function readOriginClearances(controlDir) {
  return load(controlDir);
}

export function openOriginClearance(controlDir, row) {
  if (bug("open_checks_before_lock")) refuseSecondOpen(load(controlDir), row.entryId);
  withRows(controlDir, (rows, commit) => {
    if (!bug("open_checks_before_lock")) refuseSecondOpen(rows, row.entryId);
    rows.push({ ...row, status: "pending", events: [] });
    commit();
  });
}

export function markOriginClearanceTombstoned(controlDir, { clearanceId, now }) {
  withRows(controlDir, (rows, commit) => {
    const row = findRow(rows, clearanceId);
    if (row.status !== "pending" || row.tombstonedAt !== undefined) return;
    row.tombstonedAt = now();
    commit();
  });
}

export function settleOriginClearance(controlDir, { clearanceId, to, requestId, eventId, now, detail, keepPending }) {
  withRows(controlDir, (rows, commit) => {
    const row = findRow(rows, clearanceId);
    if (row.status !== "pending") return;
    row.events.push({ eventId, at: now(), to, requestId, detail });
    if (bug("settle_in_two_writes")) commit();
    if (keepPending !== true) row.status = to;
    commit();
  });
}
