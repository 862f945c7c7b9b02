// A sound mailbox on one append-only log. It ignores FAULT, so it also serves as the old version for `--from`.
//
// box.log      one line for each call that changed something; it ends at the first line that is torn
// lock/TOKEN   there while a process holds the lock; TOKEN starts with its pid, which is assumed not to be reused

import { randomUUID } from "node:crypto";
import fs from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { difference, emptyBox, Mailbox, pack, unpack } from "./rules.mjs";

export const ignoring = (...codes) => (error) => {
  if (!codes.includes(error.code)) throw error;
};

export function isAlive(token) {
  try {
    return process.kill(Number.parseInt(token), 0);
  } catch (error) {
    return error.code !== "ESRCH";
  }
}

export class FileMailbox extends Mailbox {
  mostLines = 40;
  queue = Promise.resolve();

  constructor(dir) {
    super();
    this.dir = dir;
    this.logPath = join(dir, "box.log");
    this.lockPath = join(dir, "lock");
  }

  async open() {
    return this;
  }

  async close() {
    await this.queue;
  }

  editBox(scope, handle, edit) {
    const key = JSON.stringify([scope, handle]);
    return this.edit(() => [key], ([box]) => edit(box));
  }

  editScope(scope, edit) {
    return this.edit((keys) => keys.filter((key) => JSON.parse(key)[0] === scope), edit);
  }

  edit(select, edit) {
    return this.exclusively(async () => {
      const log = await this.load();
      const keys = select([...log.boxes.keys()]);
      const before = keys.map((key) => log.boxes.get(key) ?? emptyBox());
      const after = before.map((box) => ({ ...box }));
      const result = edit(after);
      const changes = keys.flatMap((key, i) => {
        const change = difference(before[i], after[i]);
        return change ? [{ key, ...change }] : [];
      });
      if (changes.length > 0) await this.commit(log, changes);
      else if (log.size > 0) await this.flushLog(); // its last writer may have died before flushing
      return result;
    });
  }

  // The lock.

  exclusively(work) {
    const turn = this.queue.then(() => this.locked(work));
    this.queue = turn.catch(() => {});
    return turn;
  }

  async locked(work) {
    const token = await this.lock();
    try {
      return await work();
    } finally {
      await this.unlock(token);
    }
  }

  // A rename onto a folder succeeds only if that is empty, so the lock and its holder's name appear in one step.
  async lock() {
    const token = `${process.pid}-${randomUUID()}`;
    const draft = join(this.dir, token);
    await fs.mkdir(draft);
    await fs.mkdir(join(draft, token));
    while (!(await fs.rename(draft, this.lockPath).then(() => true, ignoring("ENOTEMPTY", "EEXIST")))) {
      const [holder] = await this.holders();
      if (holder && !isAlive(holder)) await this.breakLock(holder);
      else await sleep(2);
    }
    return token;
  }

  async holders() {
    return (await fs.readdir(this.lockPath).catch(ignoring("ENOENT"))) ?? [];
  }

  // By name, so a slow waiter cannot remove the lock of the next holder.
  breakLock(token) {
    return this.removeHolder(token);
  }

  removeHolder(token) {
    return fs.rmdir(join(this.lockPath, token)).catch(ignoring("ENOENT"));
  }

  async unlock(token) {
    await this.removeHolder(token).catch(() => setTimeout(() => this.unlock(token), 10).unref());
  }

  // The log.

  async load() {
    const data = await this.read();
    const log = { boxes: new Map(), size: 0, lines: 0, isTorn: false };
    for (let end; (end = data.indexOf("\n", log.size)) >= 0; log.size = end + 1, log.lines += 1) {
      const changes = this.decode(data.toString("utf8", log.size, end));
      if (!changes) break;
      applyChanges(log.boxes, changes);
    }
    log.isTorn = log.size < data.length;
    return log;
  }

  async read() {
    return (await this.using(this.logPath, "r", (file) => file.readFile()).catch(ignoring("ENOENT"))) ?? Buffer.of();
  }

  encode(changes) {
    const packed = changes.map((change) => ({ ...change, added: change.added.map((each) => this.pack(each)) }));
    return Buffer.from(`${JSON.stringify(packed)}\n`);
  }

  decode(line) {
    try {
      return JSON.parse(line).map((change) => ({ ...change, added: change.added.map((each) => this.unpack(each)) }));
    } catch {
      return null;
    }
  }

  pack(message) {
    return pack(message);
  }

  unpack(stored) {
    return unpack(stored);
  }

  snapshot(boxes) {
    return this.encode([...boxes].map(([key, { messages, ...box }]) => ({ key, ...box, removed: 0, added: messages })));
  }

  async commit(log, changes) {
    if (log.lines >= this.mostLines) await this.replace(this.snapshot(applyChanges(new Map(log.boxes), changes)));
    else await this.extend(log, this.encode(changes));
    await this.flushFolder();
  }

  extend(log, line) {
    return this.using(this.logPath, "a", async (file) => {
      if (log.isTorn) await file.truncate(log.size);
      await this.write(file, line);
      await file.sync();
    });
  }

  async replace(data) {
    const draft = `${this.logPath}.tmp`;
    await this.using(draft, "w", (file) => this.fillDraft(file, data));
    await fs.rename(draft, this.logPath);
  }

  async fillDraft(file, data) {
    await this.write(file, data);
    await file.sync();
  }

  async write(file, data) {
    for (let done = 0; done < data.length; ) done += (await file.write(data, done)).bytesWritten;
  }

  async flushLog() {
    await this.using(this.logPath, "r", (file) => file.sync());
    await this.flushFolder();
  }

  flushFolder() {
    return this.using(this.dir, "r", (folder) => folder.sync());
  }

  async using(path, flags, work) {
    const file = await fs.open(path, flags);
    try {
      return await work(file);
    } finally {
      await file.close();
    }
  }
}

export function applyChanges(boxes, changes) {
  for (const { key, high, lease, removed, added } of changes) {
    const { messages } = boxes.get(key) ?? emptyBox();
    boxes.set(key, { high, lease, messages: [...messages.slice(removed), ...added] });
  }
  return boxes;
}

export const durable = true;
export const powerSafe = true;
export const createMailboxStore = ({ dir }) => new FileMailbox(dir).open();
