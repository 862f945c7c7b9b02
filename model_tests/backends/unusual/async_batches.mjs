// A sound store that gathers the calls made during one flush, and commits them together as one line of a journal.
//
// Reads wait in the same queue, so no call answers from a state that is not on disk. After a failed write, the store
// refuses calls until it is reopened.

import { open } from "node:fs/promises";
import path from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";

import { digest, prepareFolder, readIfPresent, removeStagedFiles, replaceFile } from "./_disk.mjs";
import { applyCall, changesBetween, Mailbox } from "./_rules.mjs";

export const durable = true;
export const powerSafe = true;

function journalLine(changes) {
  const payload = JSON.stringify(changes);
  return `${digest(payload)} ${payload}\n`;
}

function replay(journal) {
  const boxes = new Map();
  for (const line of journal.split("\n")) {
    const payload = line.slice(line.indexOf(" ") + 1);
    if (line !== `${digest(payload)} ${payload}`) break;
    for (const [address, box] of JSON.parse(payload)) {
      if (box === null) boxes.delete(address);
      else boxes.set(address, box);
    }
  }
  return boxes;
}

class AsyncBatches extends Mailbox {
  #journal;
  #boxes;
  #waiting = [];
  #draining = null;
  #closing = null;
  #hasFailed = false;

  constructor(journal, boxes) {
    super();
    this.#journal = journal;
    this.#boxes = boxes;
  }

  run(call) {
    if (this.#closing !== null) throw new Error("The store is closed.");
    return new Promise((resolve, reject) => {
      this.#waiting.push({ call, resolve, reject });
      this.#draining ??= this.#drain();
    });
  }

  async #drain() {
    while (this.#waiting.length > 0) {
      await nextTurn();
      const batch = this.#waiting.splice(0);
      try {
        const results = await this.#commit(batch.map(({ call }) => call));
        batch.forEach(({ resolve }, index) => resolve(results[index]));
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#draining = null;
  }

  async #commit(calls) {
    if (this.#hasFailed) throw new Error("A write has failed. Open the store again.");
    const after = new Map(this.#boxes);
    const results = calls.map((call) => applyCall(after, call));
    const changes = changesBetween(this.#boxes, after);
    if (changes.length === 0) return results;
    try {
      const data = Buffer.from(journalLine(changes));
      let written = 0;
      while (written < data.length) written += (await this.#journal.write(data, written)).bytesWritten;
      await this.#journal.datasync();
    } catch (error) {
      this.#hasFailed = true;
      throw error;
    }
    this.#boxes = after;
    return results;
  }

  close() {
    this.#closing ??= Promise.resolve(this.#draining).then(() => this.#journal.close());
    return this.#closing;
  }
}

export async function createMailboxStore({ dir }) {
  const folder = prepareFolder(dir);
  const file = path.join(folder, "journal");
  const stagingPrefix = path.join(folder, "staged-");
  const boxes = replay(readIfPresent(file) ?? "");
  // The old journal's last line may be torn, or visible and not on disk. A fresh journal settles both.
  removeStagedFiles(stagingPrefix);
  replaceFile(file, journalLine([...boxes]), stagingPrefix);
  return new AsyncBatches(await open(file, "a"), boxes);
}
