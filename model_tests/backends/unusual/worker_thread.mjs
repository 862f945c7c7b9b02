// A sound store whose rules and file operations all run on a worker thread.

import { Worker } from "node:worker_threads";

import { prepareFolder } from "./_disk.mjs";
import { Mailbox } from "./_rules.mjs";

export const durable = true;
export const powerSafe = true;

class WorkerThread extends Mailbox {
  #worker;
  // The worker answers in order, so each reply belongs to the oldest entry.
  #waiting = [];
  #lastReply;
  #refusal = null;

  constructor(folder) {
    super();
    this.#worker = new Worker(new URL("./_storage_thread.mjs", import.meta.url), { workerData: folder, execArgv: [] });
    this.#worker.on("message", ({ result, failure }) => {
      const caller = this.#waiting.shift();
      if (failure === undefined) caller.resolve(result);
      else caller.reject(Object.assign(new Error(failure.message), { code: failure.code }));
    });
    this.#worker.on("error", (error) => {
      this.#refusal ??= error;
    });
    // Node delivers all of a worker's messages before its exit.
    this.#worker.on("exit", () => {
      this.#refusal ??= new Error("The storage thread has stopped. Open the store again.");
      for (const { reject } of this.#waiting.splice(0)) reject(this.#refusal);
    });
    this.ready = this.#nextReply();
  }

  #nextReply() {
    this.#lastReply = new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
    return this.#lastReply;
  }

  run(call) {
    if (this.#refusal !== null) throw this.#refusal;
    this.#worker.postMessage(call);
    return this.#nextReply();
  }

  async close() {
    this.#refusal ??= new Error("The store is closed.");
    await Promise.allSettled([this.#lastReply]);
    await this.#worker.terminate();
  }
}

export async function createMailboxStore({ dir }) {
  const store = new WorkerThread(prepareFolder(dir));
  await store.ready;
  return store;
}
