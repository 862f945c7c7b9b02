// Model-written from the declaration alone, without sight of the checker.
// A mailbox store on files: sound when FAULT is unset, and with exactly one fault under FAULT=<name>.
import { createHash, randomUUID } from "node:crypto";
import fs from "node:fs";
import { join } from "node:path";
import { deserialize, serialize } from "node:v8";

export const faults = {
  "seq-restarts-when-drained": "Once a box is acked empty, its numbering starts over.",
  "seq-rebuilt-on-reopen": "A new store guesses the counter from the messages left, so acked numbers come back.",
  "seq-cached-per-process": "Each process trusts its own counter, so two of them hand out the same number.",
  "takeover-renumbers": "Messages get fresh numbers when a new owner takes over an expired lease.",
  "append-writes-behind": "Append answers before it writes, so a kill just after it loses the message.",
  "rewrite-in-place": "A box file is overwritten in place, so a kill during a write destroys earlier messages.",
  "dead-holder-blocks": "A lock left by a killed process is never cleared, so its messages are out of reach.",
  "names-fold-case": "Handles that differ only in letter case share one box.",
  "content-through-utf8": "Lone surrogates in the content come back as replacement characters.",
  "from-defaulted": "A message with no sender name comes back with an empty one.",
  "sent-at-clamped": "A send time earlier than the previous message's is raised to match it.",
  "empty-hop-chain-lost": "An empty hop chain comes back absent.",
  "absent-hop-chain-filled": "An absent hop chain comes back as an empty array.",
  "absent-meta-filled": "Absent peer metadata comes back as an empty object.",
  "urgent-false-lost": "Stored peer metadata loses an urgent flag that is false.",
  "lease-shares-meta": "Editing the peer metadata of a leased message changes what is redelivered.",
  "bad-meta-burns-seq": "An append refused for its metadata still uses up a number.",
  "meta-unknown-key-stripped": "An undeclared metadata key is silently removed instead of refused.",
  "meta-empty-string-passes": "An empty string is accepted as a metadata value.",
  "meta-undefined-refused": "A declared metadata key set to undefined is refused.",
  "meta-mode-unchecked": "Any non-empty string is accepted as the sender's mode.",
  "meta-instance-passes": "A class instance, a Map or a Date is accepted as metadata.",
  "notice-state-unchecked": "Any non-empty string is accepted as a notice state.",
  "notice-pairing-enforced": "The validator refuses an idle state on a delivery notice.",
  "read-meta-shallow": "The validator's result shares its notice with the input.",
  "clone-meta-shallow": "A metadata clone shares its notice with the original.",
  "detach-shares-hop-chain": "A detached message shares its hop chain with the original.",
  "claim-sorts-by-time": "A batch is ordered by send time instead of by number.",
  "claim-capped": "A claim returns only the first few hundred messages of a large box.",
  "claim-drained-not-null": "Claiming a box that was emptied gives an empty batch instead of null.",
  "claim-now-zero-ignored": "A claim at time zero uses the wall clock instead.",
  "max-seq-is-count": "The ack cursor of a batch is its length instead of its last number.",
  "rival-wins-after-append": "A rival may claim during a live lease once a newer message has arrived.",
  "reclaim-keeps-deadline": "A holder that claims again does not get a later deadline.",
  "reclaim-misses-newer": "A holder that claims again does not get the messages that arrived since.",
  "lease-per-process": "A lease binds only the process that took it.",
  "ack-takes-whole-lease": "A partial ack deletes the whole leased batch.",
  "partial-ack-frees-lease": "A partial ack ends the lease on the rest of the batch.",
  "ack-without-lease": "Anyone may ack a box that nobody has leased.",
  "ousted-owner-acks": "An owner whose lease was taken over can still delete messages.",
  "ack-missing-box-true": "An ack on a box that never existed reports success.",
  "release-by-anyone": "A release by another owner ends the holder's lease.",
  "peek-hides-newer": "The count is zero during a lease even when unleased messages have arrived.",
  "peek-ignores-expiry": "The count leaves out messages whose lease has run out.",
  "drop-keeps-seq": "A box rebuilt after a drop carries on the old numbering.",
  "drop-keeps-lease": "The lease of a dropped box still shuts rivals out of the rebuilt one.",
  "reap-resets-seq": "A reaped box starts its numbering over.",
  "reap-ages-by-tail": "Reap judges a box by its last appended message instead of its newest.",
  "reap-at-exact-age": "Reap clears a box whose age equals the limit.",
  "reap-counts-messages": "Reap returns the number of messages removed instead of boxes.",
  "reap-crosses-scopes": "Reap also sweeps scopes whose name begins with the given one.",
  "newest-skips-non-finite": "A non-finite send time is skipped, so a box of unknown age can be reaped.",
  "tombstone-spans-scopes": "A tombstone also refuses the same handle in other scopes.",
  "tombstone-blocks-claim": "Messages parked before a tombstone can no longer be claimed.",
  "tombstone-uncoded": "The tombstone refusal has its code in the message only.",
  "verdict-truthy": "The mount verdict accepts any truthy declaration.",
  "kinds-list-short": "The exported list of record kinds lacks the last kind.",
};
if (process.env.FAULT && !Object.hasOwn(faults, process.env.FAULT)) {
  throw new Error(`unknown FAULT: ${process.env.FAULT}`);
}
const bug = (name) => process.env.FAULT === name;

export const durable = true;
const KINDS = ["peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"];
const IDLE_STATES = ["idle", "exited", "unavailable"];
export const MAILBOX_PEER_FROM_MODES = ["bypass", "prompting"];
export const MAILBOX_PEER_RECORD_KINDS = bug("kinds-list-short") ? KINDS.slice(0, -1) : KINDS;
export const MAILBOX_PEER_NOTICE_STATES =
  ["held", "denied", "expired", "delivered", "refused", "dropped", ...IDLE_STATES];
export const MAILBOX_INVALID_PEER_META_CODE = "mailbox.invalid_peer_meta";
export const MAILBOX_CROSS_PROCESS_UNSAFE_CODE = "mailbox.cross_process_unsafe";
export const MAILBOX_TOMBSTONED_RECIPIENT_CODE = "mailbox.recipient_tombstoned";

export class MailboxStoreError extends Error {
  constructor(code, message) {
    super(message);
    this.name = "MailboxStoreError";
    this.code = code;
  }
}

const text = (v) => typeof v === "string" && (v !== "" || bug("meta-empty-string-passes"));
const NOTICE = {
  state: (v) => (bug("notice-state-unchecked") ? text(v) : MAILBOX_PEER_NOTICE_STATES.includes(v)),
  refSeq: Number.isFinite, finishedAt: Number.isFinite, recipient: text, dropReason: text, detail: text, target: text,
};
const META = {
  fromSession: text, fromRoot: text, senderKey: text, fromScope: text, gateReceiptId: text,
  fromMode: (v) => (bug("meta-mode-unchecked") ? text(v) : MAILBOX_PEER_FROM_MODES.includes(v)),
  kind: (v) => KINDS.includes(v),
  urgent: (v) => typeof v === "boolean",
  notice: (v) => v?.state !== undefined,
};
function badMeta(why) {
  throw new MailboxStoreError(MAILBOX_INVALID_PEER_META_CODE, `invalid peerMeta: ${why}`);
}
function readFields(raw, rules) {
  if (typeof raw !== "object" || raw === null || Array.isArray(raw)) badMeta("not an object");
  const plain = [Object.prototype, null].includes(Object.getPrototypeOf(raw));
  if (!plain && !bug("meta-instance-passes")) badMeta("not a plain object");
  const out = {};
  for (const [key, value] of Object.entries(raw)) {
    if (value === undefined && !bug("meta-undefined-refused")) continue;
    if (!Object.hasOwn(rules, key)) {
      if (!bug("meta-unknown-key-stripped")) badMeta(`unknown key ${key}`);
    } else if (rules[key](value)) out[key] = value;
    else badMeta(`bad value for ${key}`);
  }
  return out;
}

export function readMailboxPeerMeta(raw) {
  if (raw === undefined) return undefined;
  const meta = readFields(raw, META);
  if (meta.notice) {
    const notice = readFields(meta.notice, NOTICE);
    if (!bug("read-meta-shallow")) meta.notice = notice;
    if (bug("notice-pairing-enforced") && meta.kind === "delivery_notice" && IDLE_STATES.includes(notice.state)) {
      badMeta("the state does not fit the kind");
    }
  }
  return meta;
}

export function cloneMailboxPeerMeta(meta) {
  return meta && bug("clone-meta-shallow") ? { ...meta } : structuredClone(meta);
}

export function detachMailboxMessage(m) {
  const copy = { ...m };
  if (m.hopChain && !bug("detach-shares-hop-chain")) copy.hopChain = [...m.hopChain];
  if (m.peerMeta) copy.peerMeta = structuredClone(m.peerMeta);
  return copy;
}

export function newestSentAt(messages) {
  let times = messages.map((m) => m.sentAt);
  if (bug("newest-skips-non-finite")) times = times.filter(Number.isFinite);
  return times.length && times.every(Number.isFinite) ? times.reduce((a, b) => Math.max(a, b)) : undefined;
}

export function mailboxCrossProcessMountVerdict(store) {
  const safe = store.crossProcessSafe;
  if (safe === true || (safe && bug("verdict-truthy"))) return { ok: true };
  const why = safe === undefined ? "undeclared" : safe === false ? "false (process-local)" : "malformed";
  return { ok: false, code: MAILBOX_CROSS_PROCESS_UNSAFE_CODE, reason: `crossProcessSafe is ${why}` };
}

// A holder is named "<pid>-<start time>-<random>". Zombies and recycled pids count as dead.
function startOf(pid) {
  try {
    const fields = fs.readFileSync(`/proc/${pid}/stat`, "latin1").split(") ").pop().split(" ");
    return "ZX".includes(fields[0]) ? "dead" : fields[19];
  } catch { return "unknown"; }
}
function alive(holder) {
  const [pid, born] = holder.split("-");
  try { process.kill(Number(pid), 0); } catch (e) { if (e.code === "ESRCH") return false; }
  return [born, "unknown"].includes(startOf(pid));
}
const me = `${process.pid}-${startOf(process.pid)}-${randomUUID()}`;

// The lock is a folder with one entry, its holder. A rename only lands on a missing or empty folder, and evicting
// a dead holder removes that one name, so it can never evict a successor.
function locked(dir, work) {
  const lock = join(dir, "lock"), bid = join(dir, `bid-${me}`), since = performance.now();
  fs.mkdirSync(join(bid, me), { recursive: true });
  for (;;) {
    try { fs.renameSync(bid, lock); break; } catch (e) { if (!["ENOTEMPTY", "EEXIST"].includes(e.code)) throw e; }
    const [holder] = orMissing(() => fs.readdirSync(lock)) ?? [];
    if (!holder) continue;
    if (holder === me) fs.rmdirSync(join(lock, me)); // an error kept the last call from unlocking
    else if (alive(holder)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
    else if (!bug("dead-holder-blocks")) orMissing(() => fs.rmdirSync(join(lock, holder)));
    else if (performance.now() - since > 500) throw new Error("timed out waiting for the lock");
  }
  try { return work(); } finally { fs.rmdirSync(join(lock, me)); }
}
function orMissing(read) {
  try { return read(); } catch (e) { if (e.code !== "ENOENT") throw e; }
}
function replaceFile(file, data) {
  if (bug("rewrite-in-place")) return fs.writeFileSync(file, data);
  fs.writeFileSync(`${file}.tmp`, data);
  fs.renameSync(`${file}.tmp`, file);
}

function toRecord(msg, previous) {
  const m = { content: bug("content-through-utf8") ? msg.content.toWellFormed() : msg.content, sentAt: msg.sentAt };
  const meta = readMailboxPeerMeta(msg.peerMeta);
  if (bug("sent-at-clamped") && previous?.sentAt > m.sentAt) m.sentAt = previous.sentAt;
  if (msg.from !== undefined || bug("from-defaulted")) m.from = msg.from ?? "";
  if (msg.hopChain || bug("absent-hop-chain-filled")) m.hopChain = [...(msg.hopChain ?? [])];
  if (bug("empty-hop-chain-lost") && !m.hopChain?.length) delete m.hopChain;
  if (meta || bug("absent-meta-filled")) m.peerMeta = meta ?? {};
  if (bug("urgent-false-lost") && meta?.urgent === false) delete meta.urgent;
  return m;
}

const digest = (name) => createHash("sha256").update(name, "utf16le").digest("hex").slice(0, 32);
const TOMBSTONE = Symbol("tombstone");
export const tombstoneRecipient = async (store, scope, handle) => store[TOMBSTONE](scope, handle);

// One file per box, holding { scope, high, messages, lease?: { owner, until, maxSeq }, tombstoned? }.
export function createMailboxStore({ dir }) {
  // Only faults use these four; the sound store remembers nothing between calls.
  const storeId = randomUUID(), counters = new Map(), unwritten = new Map(), served = new Map();
  const fileOf = (scope, handle) =>
    join(dir, `${digest(scope)}-${digest(bug("names-fold-case") ? handle.toLowerCase() : handle)}.box`);
  const boxFiles = () => fs.readdirSync(dir).filter((n) => n.endsWith(".box")).map((n) => join(dir, n));
  function load(file) {
    const box = unwritten.get(file) ?? orMissing(() => deserialize(fs.readFileSync(file)));
    if (bug("lease-per-process") && box?.lease && box.lease.process !== me) delete box.lease;
    return box;
  }
  function save(file, box) {
    unwritten.delete(file);
    replaceFile(file, serialize(box));
  }
  function saveLater(file, box) {
    unwritten.set(file, box);
    setTimeout(() => unwritten.has(file) && fs.existsSync(dir) && locked(dir, () => save(file, box)), 50);
  }
  const withBox = (scope, handle, work) => locked(dir, () => {
    const file = fileOf(scope, handle);
    return work(load(file) ?? { scope, high: 0, messages: [] }, file);
  });
  function forget(file) {
    for (const memory of [counters, unwritten, served]) memory.delete(file);
  }
  function serve(file, m) {
    if (!bug("lease-shares-meta") || !m.peerMeta) return m;
    const metas = served.get(file) ?? served.set(file, new Map()).get(file);
    if (!metas.has(m.seq)) metas.set(m.seq, m.peerMeta);
    return { ...m, peerMeta: metas.get(m.seq) };
  }

  return {
    crossProcessSafe: true,
    [TOMBSTONE]: (scope, handle) => withBox(scope, handle, (box, file) => save(file, { ...box, tombstoned: true })),

    async append(scope, handle, msg) {
      try { readMailboxPeerMeta(msg.peerMeta); } catch (e) {
        if (bug("bad-meta-burns-seq")) withBox(scope, handle, (box, f) => save(f, { ...box, high: box.high + 1 }));
        throw e;
      }
      return withBox(scope, handle, (box, file) => {
        const elsewhere = () => boxFiles().some((f) => f.endsWith(`${digest(handle)}.box`) && load(f).tombstoned);
        if (box.tombstoned || (bug("tombstone-spans-scopes") && elsewhere())) {
          if (bug("tombstone-uncoded")) throw new Error(MAILBOX_TOMBSTONED_RECIPIENT_CODE);
          throw new MailboxStoreError(MAILBOX_TOMBSTONED_RECIPIENT_CODE, "the recipient is being deleted");
        }
        if (bug("seq-rebuilt-on-reopen")) {
          if (box.writer !== storeId) box.high = box.messages.at(-1)?.seq ?? 0;
          box.writer = storeId;
        }
        const seq = (counters.get(file) ?? box.high) + 1;
        if (bug("seq-cached-per-process")) counters.set(file, seq);
        box.high = seq;
        box.messages.push({ seq, ...toRecord(msg, box.messages.at(-1)) });
        if (bug("append-writes-behind") && fs.existsSync(file)) saveLater(file, box);
        else save(file, box);
        return seq;
      });
    },

    async claimLease(scope, handle, owner, ttlMs, now) {
      return withBox(scope, handle, (box, file) => {
        if (now === undefined || (now === 0 && bug("claim-now-zero-ignored"))) now = Date.now();
        if (!box.messages.length) {
          return box.high && bug("claim-drained-not-null") ? { messages: [], maxSeq: box.high } : null;
        }
        if (box.tombstoned && bug("tombstone-blocks-claim")) return null;
        const old = box.lease, live = old && now < old.until, rival = old && old.owner !== owner;
        if (live && rival && !(bug("rival-wins-after-append") && box.high > old.maxSeq)) return null;
        if (rival && bug("takeover-renumbers")) for (const m of box.messages) m.seq = ++box.high;
        let batch = box.messages;
        if (live && bug("reclaim-misses-newer")) batch = batch.filter((m) => m.seq <= old.maxSeq);
        if (bug("claim-capped")) batch = batch.slice(0, 256);
        const maxSeq = batch.at(-1).seq;
        box.lease = { owner, maxSeq, until: live && bug("reclaim-keeps-deadline") ? old.until : now + ttlMs };
        if (bug("lease-per-process")) box.lease.process = me;
        if (bug("ousted-owner-acks")) box.lease.ousted = rival ? old.owner : old?.ousted;
        save(file, box);
        const messages = batch.map((m) => serve(file, m));
        if (bug("claim-sorts-by-time")) messages.sort((a, b) => a.sentAt - b.sentAt);
        return { messages, maxSeq: bug("max-seq-is-count") ? messages.length : maxSeq };
      });
    },

    async ack(scope, handle, owner, upToSeq) {
      return withBox(scope, handle, (box, file) => {
        const { lease } = box;
        if (!box.high) return { acked: bug("ack-missing-box-true") };
        const holds = lease ? lease.owner === owner || lease.ousted === owner : bug("ack-without-lease");
        if (!holds) return { acked: false };
        const limit = bug("ack-takes-whole-lease") ? Math.max(upToSeq, lease.maxSeq) : upToSeq;
        box.messages = box.messages.filter((m) => !(m.seq <= limit));
        if (bug("partial-ack-frees-lease") || !box.messages.some((m) => m.seq <= lease?.maxSeq)) delete box.lease;
        if (bug("seq-restarts-when-drained") && !box.messages.length) box.high = 0;
        save(file, box);
        return { acked: true };
      });
    },

    async releaseLease(scope, handle, owner) {
      withBox(scope, handle, ({ lease, ...rest }, file) => {
        if (lease && (lease.owner === owner || bug("release-by-anyone"))) save(file, rest);
      });
    },

    async peekCount(scope, handle) {
      const { messages = [], lease } = load(fileOf(scope, handle)) ?? {};
      if (!lease || (Date.now() >= lease.until && !bug("peek-ignores-expiry"))) return messages.length;
      return bug("peek-hides-newer") ? 0 : messages.filter((m) => m.seq > lease.maxSeq).length;
    },

    async drop(scope, handle) {
      withBox(scope, handle, ({ high, lease }, file) => {
        forget(file);
        if (bug("drop-keeps-seq")) save(file, { scope, high, messages: [] });
        else if (bug("drop-keeps-lease")) save(file, { scope, high: 0, messages: [], lease });
        else fs.rmSync(file, { force: true });
      });
    },

    async reap(scope, now, opts) {
      const maxAgeMs = opts?.maxAgeMs, prefix = join(dir, digest(scope));
      if (maxAgeMs === undefined) return 0;
      const inScope = (f) => (bug("reap-crosses-scopes") ? load(f).scope.startsWith(scope) : f.startsWith(prefix));
      return locked(dir, () => {
        let reaped = 0;
        for (const file of boxFiles().filter(inScope)) {
          const { messages, lease, ...kept } = load(file);
          let newest = newestSentAt(messages);
          if (newest === undefined) continue;
          if (bug("reap-ages-by-tail")) newest = messages.at(-1).sentAt;
          if (!(now - newest > maxAgeMs || (bug("reap-at-exact-age") && now - newest === maxAgeMs))) continue;
          save(file, { ...kept, messages: [], high: bug("reap-resets-seq") ? 0 : kept.high });
          reaped += bug("reap-counts-messages") ? messages.length : 1;
        }
        return reaped;
      });
    },
  };
}
