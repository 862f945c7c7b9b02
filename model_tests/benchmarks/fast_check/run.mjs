// A rival to our walker: fast-check's model-based runner, with a model that takes the readings of
// docs/examples/mailbox.mjs. After `npm install --no-package-lock`: node run.mjs STORE.mjs SECONDS SEED
import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import fc from "fast-check";

const [path, seconds, seed] = [process.argv[2], Number(process.argv[3]), Number(process.argv[4])];
if (!path || !(seconds > 0) || !Number.isInteger(seed)) {
  console.error("usage: node run.mjs STORE.mjs SECONDS SEED");
  process.exit(2);
}
const { createMailboxStore } = await import(pathToFileURL(path));

// Values

const record = (fields, requiredKeys = []) => fc.record(fields, { requiredKeys, noNullPrototype: true });
const mostly = (usual, rare) => fc.oneof({ arbitrary: usual, weight: 4 }, { arbitrary: rare, weight: 1 });
const maybe = (arbitrary) => fc.option(arbitrary, { nil: undefined });
const text = fc.oneof(fc.constantFrom("", "a", "b"), fc.string(), fc.string({ unit: "binary" }));
const word = text.filter((value) => value !== "");
const name = fc.oneof(fc.constantFrom("a", "b", "A", "a:b", "a/b"), text);
const duration = mostly(fc.constantFrom(1, 2, 10, 1000, 60_000, 86_400_000), fc.integer({ min: 1, max: 2 ** 33 }));
const maxAge = mostly(duration, fc.constant(0));
const nudge = mostly(fc.integer({ min: -1, max: 1 }), fc.integer({ min: -100_000, max: 100_000 }));
const oddTime = fc.constantFrom(NaN, Infinity, -Infinity, 0, -1);

const notice = record({
  state: fc.constantFrom(
    "held", "denied", "expired", "delivered", "refused", "dropped", "idle", "exited", "unavailable",
  ),
  refSeq: fc.integer({ min: 1 }),
  finishedAt: fc.maxSafeNat(),
  recipient: word,
  dropReason: word,
  detail: word,
  target: word,
}, ["state"]);
const TEXT_KEYS = ["fromSession", "fromRoot", "senderKey", "fromScope", "gateReceiptId"];
const meta = record({
  ...Object.fromEntries(TEXT_KEYS.map((key) => [key, maybe(word)])),
  fromMode: fc.constantFrom("bypass", "prompting"),
  kind: fc.constantFrom("peer_message", "idle_notice", "delivery_notice", "idle_subscription", "engine_frame"),
  urgent: fc.boolean(),
  notice,
});
const badField = fc.oneof(
  fc.tuple(fc.constantFrom(...TEXT_KEYS), fc.constantFrom("", null, 0, 1, true, [], {})),
  fc.tuple(fc.constantFrom("fromMode", "kind", "urgent", "notice"), fc.constantFrom("", "nonsense", null, 1, [], {})),
  fc.tuple(fc.constant("notice"), fc.constantFrom(
    { state: "nonsense" }, { state: "held", refSeq: "1" }, { state: "idle", detail: 1 },
  )),
  // No string this short is a known key, bar the three that null does not suit either.
  fc.tuple(fc.string({ maxLength: 6 }), fc.constant(null)),
  fc.tuple(fc.constantFrom("unknown", "constructor"), word),
);
const badMeta = mostly(
  fc.tuple(meta, badField).map(([valid, [key, value]]) => ({ ...valid, [key]: value })),
  fc.constantFrom(null, "", "text", 0, 1, true, []),
);
const draft = record(
  { content: text, from: maybe(text), hopChain: maybe(fc.array(text, { maxLength: 3 })), peerMeta: maybe(meta) },
  ["content"],
);

// A few names for each run, so that calls meet. The epochs are far from today, which is peekCount's clock.
const setup = fc.record({
  scopes: fc.uniqueArray(name, { minLength: 1, maxLength: 2 }),
  handles: fc.uniqueArray(name, { minLength: 1, maxLength: 2 }),
  owners: fc.uniqueArray(name, { minLength: 2, maxLength: 3 }),
  epoch: fc.constantFrom(5e12, 5e11),
  dated: mostly(fc.constant(true), fc.constant(false)),
});

function copy(value, keepUndefined = false) {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return [...value];
  const result = {};
  for (const key in value) {
    if (keepUndefined || value[key] !== undefined) result[key] = copy(value[key], keepUndefined);
  }
  return result;
}

function overwrite(value) {
  if (typeof value !== "object" || value === null) return;
  for (const key of Object.keys(value)) {
    overwrite(value[key]);
    Reflect.set(value, key, "scribbled");
  }
  Reflect.set(value, Array.isArray(value) ? value.length : "scribbled", "scribbled");
}

// The model

const pick = (items, index) => items[index % items.length];

class Model {
  boxes = new Map();

  constructor({ scopes, handles, owners, epoch, dated }) {
    Object.assign(this, { scopes, handles, owners, now: epoch, dated });
  }

  box([scopeIndex, handleIndex]) {
    const at = [pick(this.scopes, scopeIndex), pick(this.handles, handleIndex)];
    const key = JSON.stringify(at);
    if (!this.boxes.has(key)) this.boxes.set(key, { at, seq: 0, messages: [], lease: null });
    return this.boxes.get(key);
  }
}

// Commands

let steps = 0;

function expect(seen, expected) {
  steps += 1;
  assert.deepEqual(seen, expected);
}

class Command {
  constructor(step, args) {
    this.step = step;
    this.args = args;
  }
  check(model) {
    if (this.step.name === "forward") return model.box(this.args.source).messages.length > 0;
    return this.step.name !== "reap" || model.dated;
  }
  run(model, store) {
    return this.step(model, store, model.box(this.args.box), this.args);
  }
  toString() {
    return `${this.step.name}(${fc.stringify(this.args)})`;
  }
}

async function send(store, box, message, scribble) {
  const sent = copy(message, true);
  expect(await store.append(...box.at, sent), ++box.seq);
  box.messages.push({ ...copy(message), seq: box.seq });
  if (scribble) overwrite(sent);
}

function append(model, store, box, { message, skew, odd, scribble }) {
  return send(store, box, { ...message, sentAt: odd ?? model.now + skew }, scribble);
}

async function appendMalformed(model, store, box, { peerMeta }) {
  const message = { content: "", sentAt: model.now, peerMeta: copy(peerMeta, true) };
  expect(await store.append(...box.at, message).catch((error) => error.code), "mailbox.invalid_peer_meta");
}

function forward(model, store, box, { source, index, scribble }) {
  return send(store, box, pick(model.box(source).messages, index), scribble);
}

async function claim(model, store, box, { who, ttl, atDeadline, skew, scribble }) {
  const owner = pick(model.owners, who);
  if (model.dated) model.now = (atDeadline && box.lease ? box.lease.until : model.now) + skew;
  // A claim without `now` goes by the wall clock, so its lease must outlast the run.
  const [now, args] = model.dated ? [model.now, [ttl, model.now]] : [Date.now(), [ttl + 3_600_000]];
  const taken = box.lease && box.lease.owner !== owner && now < box.lease.until;
  const batch = taken || box.messages.length === 0 ? null : { messages: box.messages, maxSeq: box.messages.at(-1).seq };
  const seen = await store.claimLease(...box.at, owner, ...args);
  expect(seen, batch);
  if (batch) box.lease = { owner, until: now + args[0], maxSeq: batch.maxSeq };
  if (scribble) overwrite(seen);
}

async function ack(model, store, box, { who, offset, anySeq }) {
  const owner = pick(model.owners, who);
  const upTo = anySeq ?? Math.max(0, (box.lease?.maxSeq ?? box.seq) + offset);
  const acked = box.lease?.owner === owner;
  expect(await store.ack(...box.at, owner, upTo), { acked });
  if (!acked) return;
  box.messages = box.messages.filter(({ seq }) => seq > upTo || seq > box.lease.maxSeq);
  if (upTo >= box.lease.maxSeq) box.lease = null;
}

async function release(model, store, box, { who }) {
  const owner = pick(model.owners, who);
  expect(await store.releaseLease(...box.at, owner), undefined);
  if (box.lease?.owner === owner) box.lease = null;
}

async function peek(model, store, box) {
  const hidden = box.lease && Date.now() < box.lease.until ? box.lease.maxSeq : 0;
  expect(await store.peekCount(...box.at), box.messages.filter(({ seq }) => seq > hidden).length);
}

async function drop(model, store, box) {
  expect(await store.drop(...box.at), undefined);
  Object.assign(box, { seq: 0, messages: [], lease: null });
}

async function reap(model, store, box, { options, index, skew }) {
  const [scope] = box.at;
  const maxAgeMs = options?.maxAgeMs;
  const sentAt = pick(box.messages, index)?.sentAt;
  const now = Math.max(0, (Number.isFinite(sentAt) ? sentAt : model.now) + (maxAgeMs ?? 0) + skew);
  const isOld = ({ sentAt }) => Number.isFinite(sentAt) && maxAgeMs !== undefined && now - sentAt > maxAgeMs;
  const old = [...model.boxes.values()].filter(
    ({ at, messages }) => at[0] === scope && messages.length > 0 && messages.every(isOld),
  );
  expect(await store.reap(scope, now, copy(options)), old.length);
  for (const each of old) Object.assign(each, { messages: [], lease: null });
}

const address = fc.tuple(fc.nat(1), fc.nat(1));
const [who, index, scribble] = [fc.nat(5), fc.nat(20), fc.boolean()];
const rarely = (arbitrary) => mostly(fc.constant(undefined), arbitrary);
const command = (weight, step, args = {}) => ({
  weight,
  arbitrary: fc.record({ box: address, ...args }).map((values) => new Command(step, values)),
});

// The walker's weights. This store has no tombstones and is not durable, which rules out the other two moves.
const anyCommand = fc.oneof(
  command(5, append, { message: draft, skew: nudge, odd: rarely(oddTime), scribble }),
  command(1, appendMalformed, { peerMeta: badMeta }),
  command(1, forward, { source: address, index, scribble }),
  command(6, claim, { who, ttl: duration, atDeadline: fc.boolean(), skew: nudge, scribble }),
  command(3, ack, { who, offset: fc.constantFrom(0, 0, -1, 1), anySeq: rarely(fc.oneof(fc.nat(5), fc.maxSafeNat())) }),
  command(1, release, { who }),
  command(2, peek),
  command(1, drop),
  command(2, reap, {
    options: mostly(maxAge.map((maxAgeMs) => ({ maxAgeMs })), fc.constantFrom(undefined, {})),
    index,
    skew: nudge,
  }),
);

// The default size stops at 10 commands, too few for a lease to change hands often. This one allows 100.
const property = fc.asyncProperty(setup, fc.commands([anyCommand], { size: "+1" }), (chosen, commands) =>
  fc.asyncModelRun(() => ({ model: new Model(chosen), real: createMailboxStore({}) }), commands),
);

const start = performance.now();
const { counterexample, errorInstance } = await fc.check(property, {
  seed,
  numRuns: Number.MAX_SAFE_INTEGER,
  plugins: [fc.interruptAfterTimeLimit(seconds * 1000)],
});
// `failed` is also set when time runs out before the first run ends.
const found = counterexample !== null;
console.log(JSON.stringify({ steps, seconds: (performance.now() - start) / 1000, found }));
if (found) console.error(`${fc.stringify(counterexample)}\n${errorInstance}`);
