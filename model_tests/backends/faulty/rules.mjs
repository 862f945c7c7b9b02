// The mailbox's rules, apart from storage. A subclass gives `editBox` and `editScope`, each one atomic step.

import { detachMailboxMessage, newestSentAt, readMailboxPeerMeta } from "../../../docs/examples/mailbox.mjs";

/** The class that FAULT names, or the sound one if it is unset. */
export function chosen(sound, faults) {
  const name = process.env.FAULT;
  if (!name) return sound;
  if (!Object.hasOwn(faults, name)) throw new Error(`FAULT=${name} is not one of: ${Object.keys(faults).join(", ")}`);
  return faults[name];
}

export const emptyBox = () => ({ high: 0, lease: null, messages: [] });

export const accept = (msg) => detachMailboxMessage({ ...msg, peerMeta: readMailboxPeerMeta(msg.peerMeta) });

// JSON has no NaN or Infinity, so sentAt is stored as text.
export const pack = (message) => ({ ...message, sentAt: String(message.sentAt) });
export const unpack = (stored) => ({ ...stored, sentAt: Number(stored.sentAt) });

/** What turns one box into another, or null if they are the same. Messages leave at the front and join at the back. */
export function difference(before, after) {
  const [had, has] = [new Set(before.messages), new Set(after.messages)];
  const removed = before.messages.filter((message) => !has.has(message)).length;
  const added = after.messages.filter((message) => !had.has(message));
  if (!removed && !added.length && before.high === after.high && before.lease === after.lease) return null;
  return { high: after.high, lease: after.lease, removed, added };
}

export function enqueue(box, message) {
  box.high += 1;
  box.messages = [...box.messages, { ...message, seq: box.high }];
  return box.high;
}

export class Mailbox {
  crossProcessSafe = true;

  async append(scope, handle, msg) {
    const message = accept(msg);
    return this.editBox(scope, handle, (box) => enqueue(box, message));
  }

  async claimLease(scope, handle, owner, ttlMs, now = Date.now()) {
    return this.editBox(scope, handle, (box) => {
      if (box.messages.length === 0) return null;
      if (box.lease && box.lease.owner !== owner && now < box.lease.expiresAt) return null;
      box.lease = { owner, expiresAt: now + ttlMs, maxSeq: box.messages.at(-1).seq };
      return { messages: box.messages.map(detachMailboxMessage), maxSeq: box.lease.maxSeq };
    });
  }

  async ack(scope, handle, owner, upToSeq) {
    return this.editBox(scope, handle, (box) => {
      if (box.lease?.owner !== owner) return { acked: false };
      box.messages = box.messages.filter(({ seq }) => seq > upToSeq);
      if (upToSeq >= box.lease.maxSeq) box.lease = null;
      return { acked: true };
    });
  }

  async releaseLease(scope, handle, owner) {
    await this.editBox(scope, handle, (box) => {
      if (box.lease?.owner === owner) box.lease = null;
    });
  }

  async peekCount(scope, handle) {
    return this.editBox(scope, handle, ({ lease, messages }) => {
      const covered = lease && Date.now() < lease.expiresAt ? lease.maxSeq : 0;
      return messages.filter(({ seq }) => seq > covered).length;
    });
  }

  async drop(scope, handle) {
    await this.editBox(scope, handle, (box) => Object.assign(box, emptyBox()));
  }

  async reap(scope, now, { maxAgeMs } = {}) {
    if (maxAgeMs === undefined) return 0;
    return this.editScope(scope, (boxes) => {
      const aged = boxes.filter((box) => now - (newestSentAt(box.messages) ?? Infinity) > maxAgeMs);
      for (const box of aged) Object.assign(box, { messages: [], lease: null });
      return aged.length;
    });
  }
}
