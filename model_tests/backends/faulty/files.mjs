// The file mailbox, with the fault that FAULT names.

import { existsSync, fsyncSync, openSync } from "node:fs";
import fs from "node:fs/promises";
import { join } from "node:path";
import { applyChanges, FileMailbox, ignoring, isAlive } from "./files-sound.mjs";
import { chosen } from "./rules.mjs";

/** Reads the log once, which is sound while one instance has the folder. */
class Cached extends FileMailbox {
  crossProcessSafe = false;

  async load() {
    return (this.log ??= await super.load());
  }

  async commit(log, changes) {
    try {
      await super.commit(log, changes);
    } catch (error) {
      this.afterFailedCommit();
      throw error;
    }
    applyChanges(log.boxes, changes);
    log.lines = log.lines >= this.mostLines ? 1 : log.lines + 1;
    log.size = Infinity; // only a torn log needs its size
    log.isTorn = false;
  }

  afterFailedCommit() {
    this.log = undefined;
  }
}

const FAULTS = {
  // Overlap.

  "reentrant-lock": class extends FileMailbox {
    static held = new Set();

    exclusively(work) {
      const { held } = this.constructor;
      if (held.has(this.dir)) return work();
      return super.exclusively(() => {
        held.add(this.dir);
        return work().finally(() => held.delete(this.dir));
      });
    }
  },

  "mutex-wakes-every-waiter": class extends FileMailbox {
    crossProcessSafe = false;

    // With `if` for `while`, two calls are kept apart and three are not.
    async exclusively(work) {
      if (this.busy) await this.busy;
      const turn = work();
      this.busy = turn.catch(() => {}).then(() => (this.busy = undefined));
      return turn;
    }
  },

  // Turns.

  "log-read-once": class extends Cached {
    crossProcessSafe = true;
  },

  "log-kept-open-across-compaction": class extends FileMailbox {
    // A rival's compaction leaves this descriptor on the old file.
    async read() {
      this.reader ??= await fs.open(this.logPath, "r").catch(ignoring("ENOENT"));
      if (!this.reader) return Buffer.of();
      const { size } = await this.reader.stat();
      return (await this.reader.read(Buffer.alloc(size), 0, size, 0)).buffer;
    }

    async replace(data) {
      await this.closeReader();
      await super.replace(data);
    }

    async close() {
      await super.close();
      await this.closeReader();
    }

    async closeReader() {
      const { reader } = this;
      this.reader = undefined;
      await reader?.close();
    }
  },

  "leases-stay-in-memory": class extends FileMailbox {
    leases = new Map();

    async load() {
      const log = await super.load();
      for (const [key, box] of log.boxes) box.lease = this.leases.get(key) ?? null;
      return log;
    }

    async commit(log, changes) {
      await super.commit(log, changes);
      for (const { key, lease } of changes) this.leases.set(key, lease);
    }
  },

  // Kills.

  "two-waiters-break-one-lock": class extends FileMailbox {
    breakLock() {
      return fs.rm(this.lockPath, { recursive: true, force: true }).catch(ignoring("ENOTEMPTY"));
    }
  },

  "recovery-rewrites-in-place": class extends FileMailbox {
    async breakLock(token) {
      await super.breakLock(token);
      this.mustRecover = true;
    }

    async load() {
      if (this.mustRecover) {
        const data = this.snapshot((await super.load()).boxes);
        await this.using(this.logPath, "w", (file) => this.fillDraft(file, data));
        this.mustRecover = false;
      }
      return super.load();
    }
  },

  // I/O errors.

  "write-count-ignored": class extends FileMailbox {
    async write(file, data) {
      await file.write(data);
    }
  },

  "failed-append-leaves-its-bytes": class extends Cached {
    afterFailedCommit() {}
  },

  "emfile-taken-for-corruption": class extends FileMailbox {
    async read() {
      try {
        return await super.read();
      } catch {
        await fs.rename(this.logPath, `${this.logPath}.bad`).catch(ignoring("ENOENT"));
        return Buffer.of();
      }
    }
  },

  "failed-flush-appends-again": class extends FileMailbox {
    extend(log, line) {
      return super.extend(log, line).catch(() => super.extend(log, line));
    }
  },

  "failed-unlock-is-forgotten": class extends FileMailbox {
    async unlock(token) {
      await this.removeHolder(token).catch(() => {});
    }
  },

  // Power cuts.

  "rename-without-flush": class extends FileMailbox {
    mostLines = 0;

    fillDraft(file, data) {
      return this.write(file, data);
    }
  },

  "compaction-without-flush": class extends FileMailbox {
    fillDraft(file, data) {
      return this.write(file, data);
    }
  },

  "folder-never-flushed": class extends FileMailbox {
    async flushFolder() {}
  },

  // Upgrades. Each of these is sound on a folder that it made itself.

  "log-renamed": class extends FileMailbox {
    logPath = join(this.dir, "mail.jsonl");
  },

  "field-renamed": class extends FileMailbox {
    pack({ hopChain, ...message }) {
      return super.pack({ ...message, hops: hopChain });
    }

    unpack({ hops, ...stored }) {
      return super.unpack({ ...stored, hopChain: hops });
    }
  },

  "migration-skips-empty-boxes": class extends FileMailbox {
    logPath = join(this.dir, "mail.jsonl");

    // An empty box still has its numbering.
    async open() {
      const old = new FileMailbox(this.dir);
      await this.exclusively(async () => {
        if (!existsSync(old.logPath)) return;
        const { boxes } = await old.load();
        await this.replace(this.snapshot([...boxes].filter(([, box]) => box.messages.length > 0)));
        await this.flushFolder();
        await fs.unlink(old.logPath);
        await this.flushFolder();
      });
      return this;
    }
  },

  // Leaks.

  "descriptor-lost-in-each-call": class extends FileMailbox {
    async flushFolder() {
      fsyncSync(openSync(this.dir, "r"));
    }
  },

  "descriptor-lost-in-each-open": class extends FileMailbox {
    async flushFolder() {
      fsyncSync((this.folder ??= openSync(this.dir, "r")));
    }
  },

  "timer-outlives-close": class extends FileMailbox {
    async open() {
      setInterval(() => this.flushFolder().catch(() => {}), 60_000);
      return this;
    }
  },
};

const Store = chosen(FileMailbox, FAULTS);

export { durable, powerSafe } from "./files-sound.mjs";
export const createMailboxStore = ({ dir }) => new Store(dir).open();
