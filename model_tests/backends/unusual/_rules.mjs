// The mailbox's sequential rules, shared by the Node stores in this folder.
//
// The state is a Map from each box's address to that box as JSON text, so a shallow copy is a snapshot. A call is plain
// data, which can wait in a queue or go to another thread. A store extends Mailbox with `run(call)`, which applies the
// call atomically and resolves once the state that it saw and left is on disk.

const isText = (value) => typeof value === "string" && value !== "";
const isCount = (value) => Number.isSafeInteger(value) && value >= 0;
const isOneOf = (...values) => (value) => values.includes(value);
const isPlainObject = (value) =>
  typeof value === "object" && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
const isRecordOf = (fields) => (value) =>
  isPlainObject(value) &&
  Object.entries(value).every(([key, item]) => item === undefined || (Object.hasOwn(fields, key) && fields[key](item)));

const hasNoticeFields = isRecordOf({
  state: isOneOf("held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable"),
  refSeq: isCount,
  finishedAt: isCount,
  recipient: isText,
  dropReason: isText,
  detail: isText,
  target: isText,
});

const isPeerMeta = isRecordOf({
  fromSession: isText,
  fromRoot: isText,
  senderKey: isText,
  fromScope: isText,
  gateReceiptId: isText,
  fromMode: isOneOf("bypass", "prompting"),
  kind: isOneOf("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
  urgent: (value) => typeof value === "boolean",
  notice: (value) => hasNoticeFields(value) && value.state !== undefined,
});

export class Mailbox {
  crossProcessSafe = false;

  async append(scope, handle, { from, content, sentAt, hopChain, peerMeta }) {
    if (peerMeta !== undefined && !isPeerMeta(peerMeta)) {
      throw Object.assign(new Error("peerMeta is malformed"), { code: "mailbox.invalid_peer_meta" });
    }
    // JSON has no NaN, Infinity or -0, so sentAt is stored as text.
    const time = Object.is(sentAt, -0) ? "-0" : String(sentAt);
    const message = JSON.stringify({ from, content, sentAt: time, hopChain, peerMeta });
    return this.run({ name: "append", scope, handle, message });
  }

  async claimLease(scope, handle, owner, ttlMs, now) {
    return this.run({ name: "claimLease", scope, handle, owner, ttlMs, now });
  }

  async ack(scope, handle, owner, upToSeq) {
    return this.run({ name: "ack", scope, handle, owner, upToSeq });
  }

  async releaseLease(scope, handle, owner) {
    return this.run({ name: "releaseLease", scope, handle, owner });
  }

  async peekCount(scope, handle) {
    return this.run({ name: "peekCount", scope, handle });
  }

  async drop(scope, handle) {
    return this.run({ name: "drop", scope, handle });
  }

  async reap(scope, now, options) {
    return this.run({ name: "reap", scope, now, maxAgeMs: options?.maxAgeMs ?? Infinity });
  }
}

const isLeased = (box, now) => box.lease !== null && now < box.lease.expiresAt;
const isHeldBy = (box, owner) => box.lease !== null && box.lease.owner === owner;

const BOX_RULES = {
  append(box, { message }) {
    box.lastSeq += 1;
    box.messages.push({ ...JSON.parse(message), seq: box.lastSeq });
    return box.lastSeq;
  },

  claimLease(box, { owner, ttlMs, now = Date.now() }) {
    if (box.messages.length === 0 || (isLeased(box, now) && !isHeldBy(box, owner))) return null;
    box.lease = { owner, expiresAt: now + ttlMs, maxSeq: box.lastSeq };
    const messages = box.messages.map((message) => ({ ...message, sentAt: Number(message.sentAt) }));
    return { messages, maxSeq: box.lastSeq };
  },

  ack(box, { owner, upToSeq }) {
    if (!isHeldBy(box, owner)) return { acked: false };
    box.messages = box.messages.filter(({ seq }) => seq > upToSeq);
    if (upToSeq >= box.lease.maxSeq) box.lease = null;
    return { acked: true };
  },

  releaseLease(box, { owner }) {
    if (isHeldBy(box, owner)) box.lease = null;
  },

  peekCount(box) {
    const leasedThrough = isLeased(box, Date.now()) ? box.lease.maxSeq : 0;
    return box.messages.filter(({ seq }) => seq > leasedThrough).length;
  },
};

function reap(boxes, { scope, now, maxAgeMs }) {
  let cleared = 0;
  for (const [address, text] of boxes) {
    if (JSON.parse(address)[0] !== scope) continue;
    const box = JSON.parse(text);
    const times = box.messages.map(({ sentAt }) => Number(sentAt));
    if (times.length > 0 && times.every((time) => Number.isFinite(time) && now - time > maxAgeMs)) {
      // lastSeq stays, or an old ack could delete a new message.
      boxes.set(address, JSON.stringify({ ...box, messages: [] }));
      cleared += 1;
    }
  }
  return cleared;
}

// Edits `boxes` as the call asks, and returns the call's result.
export function applyCall(boxes, call) {
  if (call.name === "reap") return reap(boxes, call);
  const address = JSON.stringify([call.scope, call.handle]);
  if (call.name === "drop") {
    boxes.delete(address);
    return undefined;
  }
  const box = boxes.has(address) ? JSON.parse(boxes.get(address)) : { lastSeq: 0, messages: [], lease: null };
  const result = BOX_RULES[call.name](box, call);
  if (box.lastSeq > 0) boxes.set(address, JSON.stringify(box));
  return result;
}

// Returns [address, box] for each box that differs. A dropped box is null.
export function changesBetween(before, after) {
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((address) => before.get(address) !== after.get(address))
    .map((address) => [address, after.get(address) ?? null]);
}
