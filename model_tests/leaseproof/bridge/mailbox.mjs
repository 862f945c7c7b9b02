import { flags, present, requireMethods } from "./exports.mjs";
import { scribble, synchronous } from "./values.mjs";

const METHODS = ["append", "claimLease", "ack", "releaseLease", "peekCount", "drop", "reap"];
const COPIERS = ["readMailboxPeerMeta", "cloneMailboxPeerMeta", "detachMailboxMessage", "newestSentAt"];
const CONSTANTS = [
  "MAILBOX_PEER_FROM_MODES",
  "MAILBOX_PEER_RECORD_KINDS",
  "MAILBOX_PEER_NOTICE_STATES",
  "MAILBOX_INVALID_PEER_META_CODE",
  "MAILBOX_TOMBSTONED_RECIPIENT_CODE",
  "MAILBOX_CROSS_PROCESS_UNSAFE_CODE",
];
const OPTIONAL = ["tombstoneRecipient", "mailboxCrossProcessMountVerdict", "MailboxStoreError", ...COPIERS, ...CONSTANTS];

export class MailboxDriver {
  static expects = "createMailboxStore({dir}), or a class InMemoryMailboxStore";

  static capabilities(exports) {
    if (!exports.createMailboxStore && !exports.InMemoryMailboxStore) return null;
    return { ...flags(exports, "durable", "ownClock"), ...present(exports, ...OPTIONAL), opaqueValues: true };
  }

  constructor(exports, dir) {
    this.exports = exports;
    this.dir = dir;
  }

  async open() {
    const { exports, dir } = this;
    this.store = exports.createMailboxStore ? await exports.createMailboxStore({ dir }) : new exports.InMemoryMailboxStore();
    requireMethods(this.store, "the store", ...METHODS);
    return { crossProcessSafe: this.store.crossProcessSafe === true };
  }

  call(op, args) {
    return METHODS.includes(op) ? this.store[op](...args) : this.#other(op, args);
  }

  async #other(op, args) {
    const exported = this.exports[op];
    switch (op) {
      case "tombstoneRecipient":
        return void (await exported(this.store, ...args));
      case "reopen":
        await this.close();
        return void (await this.open());
      case "crossProcessSafe":
        return this.store.crossProcessSafe;
      case "mailboxCrossProcessMountVerdict":
        return synchronous(exported(args[0] === undefined ? {} : { crossProcessSafe: args[0] }));
      case "MailboxStoreError": {
        const error = new exported(...args);
        return { isError: error instanceof Error, code: error.code, message: error.message.includes(args[1]) ? args[1] : error.message };
      }
    }
    if (CONSTANTS.includes(op)) return exported;
    const result = synchronous(exported(args[0]));
    scribble(args[0]);
    // The kit spells "no result" as null, for Python's sake, so a real null must look different.
    return result === undefined ? null : (result ?? "null, where undefined is declared");
  }

  async close() {
    const { store } = this;
    this.store = undefined;
    await store?.close?.();
  }

  async destroy() {
    await this.exports.destroyMailboxStore?.({ dir: this.dir });
  }
}
