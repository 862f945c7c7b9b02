// Drives a Node mailbox. Its methods are plain calls, so this only adds the helpers. The twin of mailbox.py.

import { asPositional } from "./arguments.mjs";
import { Driver } from "./base.mjs";
import { awaitBackend, blameBackend } from "./boundary.mjs";
import { scribble, synchronous } from "./values.mjs";

// Their results must share nothing with their argument, so the driver overwrites that after each call.
const COPYING_HELPERS = ["readMailboxPeerMeta", "cloneMailboxPeerMeta", "detachMailboxMessage", "newestSentAt"];

export default class MailboxDriver extends Driver {
  capabilities() {
    const found = super.capabilities();
    return found && { ...found, opaqueValues: true, distinguishesNull: true };
  }

  perform(op, args, added) {
    if (COPYING_HELPERS.includes(op)) {
      const result = this.#callHelper(op, args[0], added);
      scribble(args[0]);
      // The spec writes "no result" as null, for Python's sake, so a real null must look different.
      if (result === null) return "null, where undefined is declared";
      return result ?? null;
    }
    if (op === "tombstoneRecipient") return this.#tombstone(args, added);
    if (op === "mailboxCrossProcessMountVerdict") {
      const store = args[0] === undefined ? {} : { crossProcessSafe: args[0] };
      return this.#callHelper(op, store, added);
    }
    return super.perform(op, args, added);
  }

  #callHelper(op, argument, added) {
    return blameBackend(() => synchronous(this.exports[op](argument, ...asPositional(added))));
  }

  async #tombstone([scope, handle], added) {
    await awaitBackend(() => this.exports.tombstoneRecipient(this.store, scope, handle, ...asPositional(added)));
  }

  call_crossProcessSafe() {
    return blameBackend(() => this.store.crossProcessSafe);
  }

  call_MailboxStoreError(code, message) {
    return blameBackend(() => {
      const error = new this.exports.MailboxStoreError(code, message);
      const shown = error.message.includes(message) ? message : error.message; // an error may add words around it
      return { isError: error instanceof Error, code: error.code, message: shown };
    });
  }
}
