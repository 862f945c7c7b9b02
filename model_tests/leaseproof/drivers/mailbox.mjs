import { Driver } from "./base.mjs";
import { awaitBackend, blameBackend } from "./boundary.mjs";
import { scribble, synchronous } from "./values.mjs";

const COPIERS = ["readMailboxPeerMeta", "cloneMailboxPeerMeta", "detachMailboxMessage", "newestSentAt"];

export default class MailboxDriver extends Driver {
  capabilities() {
    const found = super.capabilities();
    return found && { ...found, opaqueValues: true, distinguishesNull: true };
  }

  call(op, args) {
    if (!COPIERS.includes(op)) return super.call(op, args);
    const result = blameBackend(() => synchronous(this.exports[op](args[0])));
    scribble(args[0]);
    // The spec spells "no result" as null, for Python's sake, so a real null must look different.
    return result === undefined ? null : (result ?? "null, where undefined is declared");
  }

  async call_tombstoneRecipient(scope, handle) {
    await awaitBackend(() => this.exports.tombstoneRecipient(this.store, scope, handle));
  }

  call_crossProcessSafe() {
    return blameBackend(() => this.store.crossProcessSafe);
  }

  call_mailboxCrossProcessMountVerdict(declared) {
    const store = declared === undefined ? {} : { crossProcessSafe: declared };
    return blameBackend(() => synchronous(this.exports.mailboxCrossProcessMountVerdict(store)));
  }

  call_MailboxStoreError(code, message) {
    return blameBackend(() => {
      const error = new this.exports.MailboxStoreError(code, message);
      return { isError: error instanceof Error, code: error.code, message: error.message.includes(message) ? message : error.message };
    });
  }
}
