// Model-written from the declaration alone, without sight of the checker.
//
// A mailbox in one append-only log. A record is written, flushed, and then followed by a seal, which says that the
// flush succeeded. Whoever finds a log that does not end in a seal rewrites it before answering from it.
// FAULT=<name> turns on one bug of `faults`. With FAULT unset, the store is meant to be sound.
import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs/promises";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const durable = true;
export const powerSafe = true;

export const faults = {
  reentrant_lock: "A call goes straight in while its own instance holds the lock, so overlapping calls share a seq.",
  claim_check_then_act: "claimLease lets go of the lock between its check and its write, so two owners can both win.",
  reap_check_then_act: "reap lets go of the lock between choosing boxes and clearing them, and wipes a fresh append.",
  peek_from_cache: "peekCount answers from memory, and misses what other processes have done since the last call.",
  compaction_unnoticed: "An instance reads on from its old offset after another process has compacted the log.",
  lock_stolen_by_age: "A lock older than half a second is broken even if its holder is alive and only slow.",
  lock_outlives_holder: "The lock of a killed process is never broken, so every later call hangs.",
  compact_in_place: "Compaction truncates the live log and writes it again, so a crash in between loses everything.",
  leftover_temp_blocks: "The temporary file is created exclusively, so one left by a crash fails every compaction.",
  torn_tail_kept: "New records are written behind a torn one, where the next full replay does not reach them.",
  short_write_ignored: "The count that write returns is ignored, so an append is confirmed with part of its record.",
  memory_before_disk: "A change is applied in memory first and stays there if the write fails, until a reopen.",
  read_error_as_empty: "Any error in reading the log counts as no log, and the next write replaces the real one.",
  queue_poisoned: "A failed call stays at the tail of the promise queue, and every later call fails with its error.",
  ack_not_flushed: "An ack is not flushed, so a power cut brings back messages that were confirmed as consumed.",
  rename_not_flushed: "The folder is not flushed after the log is replaced, so a power cut undoes all writes since.",
  handle_leak_on_error: "A file is not closed when a read, write or flush fails, so each failure leaks a descriptor.",
};

const FAULT = process.env.FAULT || undefined;
if (FAULT && !Object.hasOwn(faults, FAULT)) throw new Error(`unknown FAULT: ${FAULT}`);

function bug(name) {
  if (!Object.hasOwn(faults, name)) throw new Error(`undeclared fault: ${name}`);
  return FAULT === name;
}

// Validation

const isText = (value) => typeof value === "string" && value !== "";
const oneOf = (...words) => (value) => words.includes(value);

function fits(record, fields) {
  if (typeof record !== "object" || record === null) return false;
  if (![Object.prototype, null].includes(Object.getPrototypeOf(record))) return false;
  return Object.entries(record).every(
    ([key, value]) => value === undefined || (Object.hasOwn(fields, key) && fields[key](value)),
  );
}

const NOTICE_FIELDS = {
  state: oneOf("held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable"),
  refSeq: Number.isFinite,
  recipient: isText,
  dropReason: isText,
  finishedAt: Number.isFinite,
  detail: isText,
  target: isText,
};

const META_FIELDS = {
  fromSession: isText,
  fromRoot: isText,
  fromMode: oneOf("bypass", "prompting"),
  senderKey: isText,
  kind: oneOf("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
  fromScope: isText,
  gateReceiptId: isText,
  notice: (notice) => fits(notice, NOTICE_FIELDS) && notice.state !== undefined,
  urgent: (value) => typeof value === "boolean",
};

// Files

const openHandles = new Set();

async function withFile(file, flags, use) {
  const handle = await fs.open(file, flags);
  openHandles.add(handle);
  let failed = true;
  try {
    await use(handle);
    failed = false;
  } finally {
    if (!(failed && bug("handle_leak_on_error"))) {
      openHandles.delete(handle);
      await handle.close();
    }
  }
}

async function writeAll(handle, bytes) {
  for (let done = 0; done < bytes.length; ) {
    const { bytesWritten } = await handle.write(bytes, done, bytes.length - done);
    done += bug("short_write_ignored") ? bytes.length : bytesWritten;
  }
}

// Reads until the end, because a short read must not pass for a torn log.
async function readAll(file) {
  const chunks = [];
  await withFile(file, "r", async (handle) => {
    for (;;) {
      const { buffer, bytesRead } = await handle.read(Buffer.alloc(65536), 0, 65536, null);
      if (bytesRead === 0) return;
      chunks.push(buffer.subarray(0, bytesRead));
    }
  });
  return Buffer.concat(chunks).toString();
}

const syncFolder = (folder) => withFile(folder, "r", (handle) => handle.sync());

function ignoreMissing(error) {
  if (error.code !== "ENOENT") throw error;
}

// The lock. A contender puts down a ticket and then looks: it holds the lock if no other live ticket is there.
// No ticket's name is used twice, so removing a dead process's ticket can never remove a live one.

const abandoned = new Set();
let ownStart;

async function processInfo(pid) {
  const stat = await fs.readFile(`/proc/${pid}/stat`, "utf8").catch(() => "");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  if (fields.length < 21) return undefined;
  return { exited: fields[0] === "Z" && Number(fields[17]) <= 1, start: fields[19] };
}

async function isStale(ticket) {
  if (abandoned.has(ticket)) return true;
  if (bug("lock_outlives_holder")) return false;
  if (bug("lock_stolen_by_age")) {
    const stat = await fs.stat(ticket).catch(ignoreMissing);
    if (stat && Date.now() - stat.mtimeMs > 500) return true;
  }
  const [, pid, start] = path.basename(ticket).split(".");
  try {
    process.kill(Number(pid), 0);
  } catch (error) {
    if (error.code === "ESRCH") return true;
  }
  const info = await processInfo(pid);
  return info !== undefined && (info.exited || (start !== "unknown" && start !== info.start));
}

async function hasRival(dir, own) {
  for (const name of await fs.readdir(dir)) {
    const ticket = path.join(dir, name);
    if (!name.startsWith("lock.") || ticket === own) continue;
    if (!(await isStale(ticket))) return true;
    await fs.unlink(ticket).catch(ignoreMissing);
  }
  return false;
}

// Never fails: a ticket that cannot be removed now is tried again until it is gone.
async function withdraw(ticket) {
  try {
    await fs.unlink(ticket).catch(ignoreMissing);
    abandoned.delete(ticket);
  } catch {
    abandoned.add(ticket);
    setTimeout(withdraw, 20, ticket).unref();
  }
}

async function withLock(dir, work) {
  ownStart ??= (await processInfo(process.pid))?.start;
  for (let attempt = 1; ; attempt++) {
    if (attempt === 1 || !(await hasRival(dir))) {
      const ticket = path.join(dir, `lock.${process.pid}.${ownStart ?? "unknown"}.${randomUUID()}`);
      try {
        await fs.writeFile(ticket, "", { flag: "wx" });
        if (!(await hasRival(dir, ticket))) return await work();
      } finally {
        await withdraw(ticket);
      }
    }
    await sleep(1 + Math.random() * Math.min(2 * attempt, 20));
  }
}

// The log. Times are kept as strings, because JSON has no NaN and no Infinity.

const COMPACT_AFTER = 12;
const SEAL = "sealed\n";

const checksum = (text) => createHash("sha256").update(text).digest("hex").slice(0, 16);
const boxKey = (scope, handle) => JSON.stringify([scope, handle]);
const emptyState = () => ({ boxes: new Map(), records: 0, text: "" });

function encode(change) {
  const json = JSON.stringify(change);
  return `${checksum(json)} ${json}\n`;
}

function applyChange(state, change) {
  state.records += 1;
  if (change.op === "snapshot") {
    state.boxes = new Map(change.boxes);
    state.records = 0;
    return;
  }
  for (const key of change.keys) {
    const box = state.boxes.get(key) ?? { lastSeq: 0, messages: [], lease: null };
    state.boxes.set(key, box);
    if (change.op === "append") {
      box.messages.push(change.message);
      box.lastSeq = change.message.seq;
    } else if (change.op === "lease") {
      box.lease = change.lease;
    } else if (change.op === "ack") {
      box.messages = box.messages.filter((message) => message.seq > Number(change.upToSeq));
      if (box.lease && Number(change.upToSeq) >= box.lease.maxSeq) box.lease = null;
    } else if (change.op === "clear") {
      box.messages = [];
      box.lease = null;
    } else if (change.op === "drop") {
      state.boxes.delete(key);
    }
  }
}

// Applies the records that `state` has not seen, up to the first broken one, and says how the log ends.
function replay(state, text) {
  const lines = text.slice(state.text.length).match(/[^\n]*\n|[^\n]+/g) ?? [];
  let ending = "sealed";
  state.text = text;
  for (const line of lines) {
    if (line === SEAL) {
      ending = "sealed";
      continue;
    }
    const json = line.slice(17, -1);
    if (line !== `${checksum(json)} ${json}\n`) return "torn";
    applyChange(state, JSON.parse(json));
    ending = "unsealed";
  }
  return ending;
}

function countVisible(box) {
  const leasedUpTo = box?.lease && Number(box.lease.until) > Date.now() ? box.lease.maxSeq : 0;
  return box?.messages.filter((message) => message.seq > leasedUpTo).length ?? 0;
}

class LogMailboxStore {
  crossProcessSafe = true;
  #dir;
  #log;
  #prepared = false;
  #cache;
  #queue = Promise.resolve();
  #holding = false;

  constructor(dir) {
    this.#dir = path.resolve(dir);
    this.#log = path.join(this.#dir, "mailbox.log");
  }

  async append(scope, handle, { from, content, sentAt, hopChain, peerMeta }) {
    if (peerMeta !== undefined && !fits(peerMeta, META_FIELDS)) {
      throw Object.assign(new Error("malformed peerMeta"), { code: "mailbox.invalid_peer_meta" });
    }
    const fields = JSON.parse(JSON.stringify({ from, content, sentAt: String(sentAt), hopChain, peerMeta }));
    const key = boxKey(scope, handle);
    return this.#transact((boxes) => {
      const seq = (boxes.get(key)?.lastSeq ?? 0) + 1;
      return { result: seq, change: { op: "append", keys: [key], message: { seq, ...fields } } };
    });
  }

  async claimLease(scope, handle, owner, ttlMs, now) {
    const key = boxKey(scope, handle);
    const decide = (boxes) => {
      const at = now ?? Date.now();
      const box = boxes.get(key);
      if (!box?.messages.length) return { result: null };
      if (box.lease && box.lease.owner !== owner && Number(box.lease.until) > at) return { result: null };
      const messages = structuredClone(box.messages).map((message) => ({ ...message, sentAt: Number(message.sentAt) }));
      const maxSeq = messages.at(-1).seq;
      const lease = { owner, until: String(at + ttlMs), maxSeq };
      return { result: { messages, maxSeq }, change: { op: "lease", keys: [key], lease } };
    };
    return bug("claim_check_then_act") ? this.#decideThenWrite(decide) : this.#transact(decide);
  }

  async ack(scope, handle, owner, upToSeq) {
    const key = boxKey(scope, handle);
    return this.#transact((boxes) => {
      if (boxes.get(key)?.lease?.owner !== owner) return { result: { acked: false } };
      return { result: { acked: true }, change: { op: "ack", keys: [key], upToSeq: String(upToSeq) } };
    });
  }

  async releaseLease(scope, handle, owner) {
    const key = boxKey(scope, handle);
    return this.#transact((boxes) =>
      boxes.get(key)?.lease?.owner === owner ? { change: { op: "lease", keys: [key], lease: null } } : {},
    );
  }

  async peekCount(scope, handle) {
    const key = boxKey(scope, handle);
    if (bug("peek_from_cache") && this.#cache) return countVisible(this.#cache.boxes.get(key));
    return this.#transact((boxes) => ({ result: countVisible(boxes.get(key)) }));
  }

  async drop(scope, handle) {
    const key = boxKey(scope, handle);
    return this.#transact((boxes) => (boxes.has(key) ? { change: { op: "drop", keys: [key] } } : {}));
  }

  async reap(scope, now, { maxAgeMs } = {}) {
    if (maxAgeMs === undefined) return 0;
    const isOld = (message) => Number.isFinite(Number(message.sentAt)) && now - Number(message.sentAt) > maxAgeMs;
    const decide = (boxes) => {
      const keys = [...boxes]
        .filter(([key, box]) => JSON.parse(key)[0] === scope && box.messages.length > 0 && box.messages.every(isOld))
        .map(([key]) => key);
      return { result: keys.length, change: keys.length > 0 ? { op: "clear", keys } : undefined };
    };
    return bug("reap_check_then_act") ? this.#decideThenWrite(decide) : this.#transact(decide);
  }

  async #decideThenWrite(decide) {
    const decision = await this.#transact((boxes) => ({ result: decide(boxes) }));
    return decision.change ? this.#transact(() => decision) : decision.result;
  }

  // `decide` looks at the boxes and gives {result, change}. The change, if any, is durable before the result is given.
  #transact(decide) {
    return this.#exclusively(async () => {
      const state = await this.#load();
      const { result, change } = decide(state.boxes);
      if (change) await this.#commit(state, change);
      this.#cache = state;
      return result;
    });
  }

  #exclusively(work) {
    if (bug("reentrant_lock") && this.#holding) return work();
    const call = this.#queue.then(async () => {
      if (!this.#prepared) {
        await fs.mkdir(this.#dir, { recursive: true });
        await syncFolder(path.dirname(this.#dir));
        this.#prepared = true;
      }
      return withLock(this.#dir, () => {
        this.#holding = true;
        return work().finally(() => (this.#holding = false));
      });
    });
    this.#queue = bug("queue_poisoned") ? call : call.catch(() => {});
    return call;
  }

  // Takes the cache away, so that a call that fails leaves none behind.
  async #load() {
    const cached = this.#cache;
    this.#cache = undefined;
    const text = await readAll(this.#log).catch(bug("read_error_as_empty") ? () => {} : ignoreMissing);
    if (!text) return emptyState();
    const state = cached && (text.startsWith(cached.text) || bug("compaction_unnoticed")) ? cached : emptyState();
    const ending = replay(state, text);
    if (ending === "unsealed" || (ending === "torn" && !bug("torn_tail_kept"))) await this.#compact(state);
    return state;
  }

  async #commit(state, change) {
    if (state.text === "" || state.records >= COMPACT_AFTER) await this.#compact(state);
    if (bug("memory_before_disk")) {
      applyChange(state, change);
      this.#cache = state;
    }
    const record = encode(change);
    await withFile(this.#log, "a", async (handle) => {
      await writeAll(handle, Buffer.from(record));
      if (!(change.op === "ack" && bug("ack_not_flushed"))) await handle.sync();
      await writeAll(handle, Buffer.from(SEAL));
    });
    if (!bug("memory_before_disk")) applyChange(state, change);
    state.text += record + SEAL;
  }

  // The seal goes on last, so a log whose name may not be durable yet is rewritten by the next call.
  async #compact(state) {
    const record = encode({ op: "snapshot", boxes: [...state.boxes] });
    const target = bug("compact_in_place") ? this.#log : `${this.#log}.tmp`;
    await withFile(target, bug("leftover_temp_blocks") ? "wx" : "w", async (handle) => {
      await writeAll(handle, Buffer.from(record));
      await handle.sync();
    });
    if (target !== this.#log) await fs.rename(target, this.#log);
    if (!bug("rename_not_flushed")) await syncFolder(this.#dir);
    await withFile(this.#log, "a", (handle) => writeAll(handle, Buffer.from(SEAL)));
    state.text = record + SEAL;
    state.records = 0;
  }
}

export const createMailboxStore = ({ dir }) => new LogMailboxStore(dir);
