// A mailbox with a folder for each scope. The folder has a file for each message and one index of its boxes.
// A call holds the scope's lock, and it has happened once the new index is renamed into place.

import { randomUUID } from "node:crypto";
import fs from "node:fs/promises";
import { dirname, join } from "node:path";

import { detachMailboxMessage, newestSentAt, readMailboxPeerMeta } from "../../../docs/examples/mailbox.mjs";
import { fileNameFor, readJson, removeFile, unlessMissing, withFile, withLock } from "./files.mjs";
import { chosenFault } from "./switch.mjs";

export const durable = true;
export const powerSafe = true;

export const faults = {
  "dead-lock-removed-whole":
    "A waiter that finds the lock's owner dead removes the whole lock, so after a kill the slower of two waiters " +
    "removes the faster one's new lock, and both hand out the same seq or lease.",
  "failed-unlock-forgotten":
    "An unlock that meets an I/O error is not tried again, so every other process hangs on that scope for as long " +
    "as the holder lives and makes no further call there.",
  "message-not-synced":
    "Only the index is synced, so a power cut after an append has returned leaves its message empty, and every " +
    "claim of the box throws.",
  "scope-folder-not-synced":
    "The name of a new scope's folder is never synced, so a power cut takes away the scope with all its mail.",
  "drop-not-synced":
    "Drop does not sync the folder after it replaces the index, so a power cut brings back a box whose drop had " +
    "returned.",
  "short-index-write":
    "The index is written with one write whose count is ignored, so on a nearly full disk half an index replaces " +
    "the whole one, and the scope never serves again.",
  "failed-append-removes-message":
    "An append that throws removes its message's file, even if only the sync after the index's rename failed, so " +
    "the index names a missing file and every claim of the box throws.",
  "unreadable-message-skipped":
    "A claim leaves out a message that it cannot read, so after one I/O error the batch has a gap, and its ack " +
    "deletes mail that nobody saw.",
  "reap-removes-files-first":
    "Reap removes the messages' files before it saves the index, so a kill or an error in between leaves a box that " +
    "counts its mail but cannot deliver it.",
  "ack-sweeps-after-unlock":
    "An ack removes unlisted files after it has left the lock, going by the index that it saved, so it removes the " +
    "message of an append that came in between.",
  "release-checks-before-lock":
    "A release checks the holder before it takes the lock, so it ends the lease of a rival that took over in " +
    "between, and a third consumer gets the rival's messages.",
};
const FAULT = chosenFault(faults);

const INDEX = "index.json";
const MESSAGE_SUFFIX = ".message";

const isLive = (lease, now) => lease !== null && now < lease.expiresAt;
const syncFolder = (folder) => withFile(folder, "r", (file) => file.sync());

// One scope's boxes, as they were read from its index. Each is {lastSeq, lease, messages: [{seq, sentAt, file}]}.
class Scope {
  static async read(folder) {
    const entries = await unlessMissing(readJson(join(folder, INDEX)));
    return Object.assign(new Scope(), { folder, boxes: new Map(entries), isNew: entries === undefined, saved: false });
  }

  async save({ sync = true } = {}) {
    if (this.isNew && FAULT !== "scope-folder-not-synced") {
      // Whoever made the folders may have died since, so the writer of the first index syncs their names.
      await syncFolder(dirname(this.folder));
      await syncFolder(dirname(dirname(this.folder)));
    }
    const draft = join(this.folder, `${INDEX}.tmp`);
    const text = JSON.stringify([...this.boxes]);
    await withFile(draft, "w", async (file) => {
      if (FAULT === "short-index-write") await file.write(text);
      else await file.writeFile(text);
      await file.sync();
    });
    await fs.rename(draft, join(this.folder, INDEX));
    if (sync) await syncFolder(this.folder);
    this.saved = true;
  }

  async writeMessage(name, text) {
    await withFile(join(this.folder, name), "wx", async (file) => {
      await file.writeFile(text);
      if (FAULT !== "message-not-synced") await file.sync();
    });
    await syncFolder(this.folder);
  }

  async readMessages(box) {
    const messages = [];
    for (const { seq, sentAt, file } of box.messages) {
      try {
        messages.push({ ...(await readJson(join(this.folder, file))), seq, sentAt: Number(sentAt) });
      } catch (error) {
        if (FAULT !== "unreadable-message-skipped") throw error;
      }
    }
    return messages;
  }

  // Removes the messages that the index no longer lists, or never did.
  async sweep() {
    const listed = new Set([...this.boxes.values()].flatMap((box) => box.messages.map(({ file }) => file)));
    try {
      for (const name of await fs.readdir(this.folder)) {
        if (name.endsWith(MESSAGE_SUFFIX) && !listed.has(name)) await removeFile(join(this.folder, name));
      }
    } catch {
      // The call has already succeeded, and the next sweep removes what this one left.
    }
  }
}

class FileMailbox {
  crossProcessSafe = true;
  #dir;

  constructor(dir) {
    this.#dir = dir;
  }

  #folder(scopeName) {
    return join(this.#dir, fileNameFor(scopeName));
  }

  async #withScope(scopeName, action) {
    const folder = this.#folder(scopeName);
    await fs.mkdir(folder, { recursive: true });
    const readAndAct = async () => {
      const scope = await Scope.read(folder);
      const result = await action(scope);
      // The last writer may have died before its sync, and no answer may rest on an index that a power cut can undo.
      if (!scope.saved && !scope.isNew) await syncFolder(folder);
      return result;
    };
    return withLock(folder, readAndAct, FAULT);
  }

  async append(scopeName, handle, message) {
    const peerMeta = readMailboxPeerMeta(message.peerMeta);
    const { sentAt, ...fields } = detachMailboxMessage({ ...message, peerMeta });
    return this.#withScope(scopeName, async (scope) => {
      const box = scope.boxes.get(handle) ?? { lastSeq: 0, lease: null, messages: [] };
      const file = randomUUID() + MESSAGE_SUFFIX;
      box.lastSeq += 1;
      // JSON has no number for Infinity or NaN.
      box.messages.push({ seq: box.lastSeq, sentAt: String(sentAt), file });
      scope.boxes.set(handle, box);
      try {
        await scope.writeMessage(file, JSON.stringify(fields));
        await scope.save();
      } catch (error) {
        if (FAULT === "failed-append-removes-message") await removeFile(join(scope.folder, file));
        throw error;
      }
      return box.lastSeq;
    });
  }

  async claimLease(scopeName, handle, owner, ttlMs, givenNow) {
    return this.#withScope(scopeName, async (scope) => {
      const now = givenNow ?? Date.now();
      const box = scope.boxes.get(handle);
      if (!box || box.messages.length === 0) return null;
      if (isLive(box.lease, now) && box.lease.owner !== owner) return null;
      const messages = await scope.readMessages(box);
      const maxSeq = box.messages.at(-1).seq;
      box.lease = { owner, expiresAt: now + ttlMs, maxSeq };
      await scope.save();
      return { messages, maxSeq };
    });
  }

  async ack(scopeName, handle, owner, upToSeq) {
    const changed = await this.#withScope(scopeName, async (scope) => {
      const box = scope.boxes.get(handle);
      if (box?.lease?.owner !== owner) return undefined;
      const limit = Math.min(upToSeq, box.lease.maxSeq);
      box.messages = box.messages.filter(({ seq }) => seq > limit);
      if (limit === box.lease.maxSeq) box.lease = null;
      await scope.save();
      if (FAULT !== "ack-sweeps-after-unlock") await scope.sweep();
      return scope;
    });
    if (FAULT === "ack-sweeps-after-unlock") await changed?.sweep();
    return { acked: changed !== undefined };
  }

  async releaseLease(scopeName, handle, owner) {
    const early = FAULT === "release-checks-before-lock" ? await Scope.read(this.#folder(scopeName)) : undefined;
    await this.#withScope(scopeName, async (scope) => {
      const box = scope.boxes.get(handle);
      if (!box || (early ?? scope).boxes.get(handle)?.lease?.owner !== owner) return;
      box.lease = null;
      await scope.save();
    });
  }

  async peekCount(scopeName, handle) {
    return this.#withScope(scopeName, (scope) => {
      const box = scope.boxes.get(handle);
      if (!box) return 0;
      const leasedUpTo = isLive(box.lease, Date.now()) ? box.lease.maxSeq : 0;
      return box.messages.filter(({ seq }) => seq > leasedUpTo).length;
    });
  }

  async drop(scopeName, handle) {
    await this.#withScope(scopeName, async (scope) => {
      if (!scope.boxes.delete(handle)) return;
      await scope.save({ sync: FAULT !== "drop-not-synced" });
      await scope.sweep();
    });
  }

  async reap(scopeName, now, options) {
    const maxAgeMs = options?.maxAgeMs ?? Infinity;
    return this.#withScope(scopeName, async (scope) => {
      const old = [...scope.boxes.values()].filter((box) => {
        const newest = newestSentAt(box.messages.map(({ sentAt }) => ({ sentAt: Number(sentAt) })));
        return newest !== undefined && now - newest > maxAgeMs;
      });
      if (old.length === 0) return 0;
      for (const box of old) Object.assign(box, { messages: [], lease: null });
      if (FAULT === "reap-removes-files-first") await scope.sweep();
      await scope.save();
      await scope.sweep();
      return old.length;
    });
  }
}

export const createMailboxStore = ({ dir }) => new FileMailbox(dir);
