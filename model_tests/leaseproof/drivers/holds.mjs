import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import { setImmediate as turn, setTimeout as sleep } from "node:timers/promises";

import { Driver, requireMethods, Unusable } from "./base.mjs";
import { awaitBackend, blameBackend, notOurs, watched } from "./boundary.mjs";
import { PROMISE, synchronous } from "./values.mjs";

const DEADLINE_PATIENCE_MS = 2000;
const CLOCK_PATIENCE_MS = 5000;
const VOID = ["configure", "detachLeg", "hold", "shutdown", "forgetDecisions"];
const CAUSES = ["mode-mismatch", "no-mode-asserted", "explicit-setting"];
const WORDS = ["accept", "refuse", "hold", ...CAUSES];
const FIELDS = ["seq", "box", "content", "from", "sentAt", "hopChain", "peerMeta", "heldAt", "cause", "released"];
const ITERABLES = { array: (seqs) => seqs, set: (seqs) => new Set(seqs), iterator: (seqs) => seqs.values() };

const field = (entry, key) => blameBackend(() => entry[key]);

function virtualClock(now = 0) {
  const timers = new Map();
  let handles = 0; // a handle is opaque, so the first may well be 0
  return {
    now: () => now,
    setTimeout(fn, ms) {
      timers.set(handles, { handle: handles, fn, due: now + Math.max(blameBackend(() => Math.ceil(ms)) || 0, 0) });
      return handles++;
    },
    clearTimeout: (handle) => void timers.delete(handle),
    pending: () => new Set(timers.keys()),
    advance(ms) {
      const end = now + ms;
      for (;;) {
        let next;
        for (const timer of timers.values()) if (timer.due <= end && !(next?.due <= timer.due)) next = timer;
        if (!next) break;
        timers.delete(next.handle);
        now = next.due;
        blameBackend(() => next.fn());
      }
      now = end;
    },
  };
}

// It counts its own short sleeps, so time in which this process could not run is not held against the backend.
async function waitFor(hasHappened, patienceMs) {
  for (let slept = 0; slept < patienceMs && !hasHappened(); slept += 10) await sleep(10);
}

const isWallTime = (ms) => Math.abs(blameBackend(() => ms - Date.now())) < 60_000;

async function tryClock(clock) {
  const began = performance.now();
  let keptAfter, clearedTimerRan = false;
  blameBackend(() => {
    clock.clearTimeout(clock.setTimeout(() => (clearedTimerRan = true), 200));
    clock.setTimeout(() => (keptAfter = performance.now() - began), 250);
  });
  await waitFor(() => keptAfter !== undefined, CLOCK_PATIENCE_MS);
  return { nowIsWallTime: isWallTime(blameBackend(() => clock.now())), timerRan: keptAfter > 200, clearedTimerRan };
}

export default class HoldsDriver extends Driver {
  expects() {
    return "createPeerHeldQueue(key, {cap, clock})";
  }

  capabilities() {
    const { exports } = this;
    if (!exports.createPeerHeldQueue) return null;
    const { PEER_HELD_DECISION_MEMORY, holdVocabulary = {} } = exports;
    if (PEER_HELD_DECISION_MEMORY !== undefined && !(Number.isInteger(PEER_HELD_DECISION_MEMORY) && PEER_HELD_DECISION_MEMORY > 0)) {
      throw new Unusable("PEER_HELD_DECISION_MEMORY must be a whole number above 0");
    }
    if (!Object.entries(holdVocabulary).every(([ours, theirs]) => WORDS.includes(ours) && typeof theirs === "string")) {
      throw new Unusable(`holdVocabulary must be an object that gives your word for any of ${WORDS.join(", ")}`);
    }
    return { ...super.capabilities(), PEER_HELD_DECISION_MEMORY, promises: true, realTime: true };
  }

  #clock = virtualClock();
  #sinks = new Map();
  #effects = [];
  #script = {};
  #justArmed = [];
  #queue;

  async open() {
    const queue = await awaitBackend(() => this.exports.createPeerHeldQueue("k", { clock: virtualClock() }));
    requireMethods(queue, "the queue", ...this.reachedAs("method"));
    return {};
  }

  async call(op, args) {
    const at = { rejudge: 0, configure: 1, settle: 2 }[op] ?? args.length;
    this.#script = { ...args[at] };
    const timers = op === "hold" ? this.#clock.pending() : undefined;
    try {
      const isDeclared = this.table.operations[op].reach === "method";
      const result = isDeclared ? synchronous(this.#perform(op, args.slice(0, at))) : await this.#perform(op, args);
      if (result === PROMISE) return result;
      await turn(); // callbacks that the queue put off to a microtask belong to this call
      this.#justArmed = timers ? [...this.#clock.pending()].filter((timer) => !timers.has(timer)) : [];
      return { result: VOID.includes(op) ? null : (result ?? null), effects: this.#effects };
    } finally {
      [this.#effects, this.#script] = [[], {}];
    }
  }

  #perform(op, args) {
    const invoke = (...given) => blameBackend(() => this.#queue[op](...given));
    switch (op) {
      case "advance":
        return this.#clock.advance(args[0]);
      case "wait":
        return this.#tryDefaultClock(...args);
      case "realPeerClock":
        return this.#tryRealTime();
      case "configure":
        return invoke({ sink: this.#sink(args[0].sink, args[0].omit ?? []), dialogExpiryMs: args[0].dialogExpiryMs });
      case "hold":
        return invoke({ ...args[0], cause: this.#theirs(args[0].cause) });
      case "reconcile":
        return invoke(new Set(args[0]));
      case "forgetDecisions":
        return invoke(ITERABLES[args[1] ?? "array"](args[0]));
      case "decisions": {
        const decisions = invoke();
        return blameBackend(() => (typeof decisions?.get === "function" ? [...decisions.entries()] : decisions));
      }
      case "list": {
        const entries = invoke();
        return Array.isArray(entries) ? entries.map((entry) => this.#entry(entry)) : entries;
      }
    }
    return this.table.operations[op].reach === "method" ? invoke(...args) : this.#export(op, args);
  }

  async #export(op, args) {
    const { [op]: exported, peerHeldQueueKey: keyOf } = this.exports;
    if (op === "resetPeerHeldQueuesForTests") {
      if (blameBackend(() => synchronous(exported())) === PROMISE) return PROMISE;
      await turn();
      // Only a timer that was just set is surely live. A queue may leave a spent one to ring for nothing.
      const pending = this.#clock.pending();
      return this.#justArmed.length && this.#justArmed.every((timer) => pending.has(timer)) ? "a timer is still set" : null;
    }
    if (op === "peerHeldQueueKey") {
      const [first, second] = args.map((names) => blameBackend(() => exported(...names)));
      return typeof first !== "string" ? awaitBackend(() => first) : first === second ? "same" : "different";
    }
    const direct = op === "createPeerHeldQueue";
    // The registry belongs to the process, so each trace has scopes of its own.
    const names = direct ? [args[0]] : [basename(this.dir) + args[0], args[1]];
    const rest = args[names.length];
    const finds = op === "peerHeldQueueIfAny";
    const last = finds ? rest : { ...rest, clock: rest?.clock ? virtualClock(777) : this.#clock };
    const queue = blameBackend(() => synchronous(exported(...names, last)));
    if (queue === PROMISE) return queue;
    if (finds && queue === undefined) return null;
    this.#queue = queue;
    return awaitBackend(async () => {
      const key = direct ? args[0] : keyOf?.(...names, finds ? rest : rest?.box);
      return { configured: await queue.configured(), size: await queue.size(), hasItsKey: direct || keyOf ? queue.key === key : undefined };
    });
  }

  // Holds one entry for review. Gives the milliseconds until it expired and its heldAt, or undefined if it did not.
  async #holdOnRealTime(queue, expiryMs, patienceMs) {
    const [began, cause] = [performance.now(), this.#theirs(CAUSES[0])];
    let expiry;
    const note = (entry, word) => {
      if (word === "expired") expiry ??= { afterMs: performance.now() - began, heldAt: entry?.heldAt };
    };
    const sink = { judge: () => ({ verdict: this.#theirs("hold"), cause }), receipt: note, onSettled: note };
    await awaitBackend(() => queue.configure({ sink, dialogExpiryMs: expiryMs }));
    await awaitBackend(() => queue.hold({ seq: 1, box: "h", content: "", sentAt: 0, cause }));
    await waitFor(() => expiry !== undefined, expiryMs + patienceMs);
    return expiry;
  }

  async #tryDefaultClock(expiryMs, { expiryIn: factory, ...options }) {
    // A registered queue gets a scope that no other call uses, so that it is new.
    const args = factory === "createPeerHeldQueue" ? ["k"] : [`wait-${randomUUID()}`, "a"];
    if (Object.keys(options).length) args.push(options);
    const queue = await awaitBackend(() => this.exports[factory](...args));
    const expiry = await this.#holdOnRealTime(queue, expiryMs, DEADLINE_PATIENCE_MS);
    if (expiry === undefined) return "the entry did not expire";
    // A busy machine can only make it later. The margin is for a clock that rounds.
    return expiry.afterMs < expiryMs / 2 ? "the entry expired early" : "the entry expired at its deadline";
  }

  // The exported clock, and meanwhile a queue that was given none.
  async #tryRealTime() {
    const queue = await awaitBackend(() => this.exports.createPeerHeldQueue("k"));
    const [tried, expiry] = await Promise.all([tryClock(this.exports.realPeerClock), this.#holdOnRealTime(queue, 50, CLOCK_PATIENCE_MS)]);
    return isWallTime(expiry?.heldAt) ? tried : { ...tried, aQueueWithNoClockKeepsRealTime: false };
  }

  #theirs = (word) => this.exports.holdVocabulary?.[word] ?? word;
  #ours = (cause) => CAUSES.find((word) => this.#theirs(word) === cause) ?? cause;

  // A snapshot, since the entry may be a live view. The fields are read by name, as they may be getters.
  #entry(entry) {
    if (entry === null || typeof entry !== "object") return entry;
    const copy = Object.fromEntries(FIELDS.map((key) => [key, field(entry, key)]));
    return { ...copy, cause: this.#ours(copy.cause) };
  }

  #sink(name, omitted) {
    const key = JSON.stringify([name, omitted]);
    if (this.#sinks.has(key)) return this.#sinks.get(key);
    const note = (call, entry, ...args) => void this.#effects.push({ sink: name, call, entry: this.#entry(entry), args });
    const sink = {
      judge: (entry) => {
        note("judge", entry);
        const word = this.#script.bySeq?.find(({ seq }) => seq === field(entry, "seq"))?.judge ?? this.#script.judge;
        if (word === "accept" || word === "refuse") return { verdict: this.#theirs(word) };
        return { verdict: this.#theirs("hold"), cause: word ? this.#theirs(word) : field(entry, "cause") };
      },
      inject: (entry) => {
        if (this.#script.deferAfter === 0) return note("inject", entry, "deferred") ?? "deferred";
        this.#script.deferAfter -= 1;
        const throws = this.#script.injectThrows?.includes(field(entry, "seq"));
        note("inject", entry, throws ? "threw" : "returned");
        if (throws) throw notOurs(new Error("the lane refused the frame, as the script asked"));
      },
      receipt: (entry, state) => note("receipt", entry, state),
      onHeld: (entry, count, cause, again) => note("onHeld", entry, count, this.#ours(cause), again),
      onSettled: (entry, settlement, reason, count) => note("onSettled", entry, settlement, reason, count),
    };
    for (const member of Object.keys(sink)) sink[member] = watched(sink[member]);
    for (const member of omitted) delete sink[member];
    this.#sinks.set(key, sink);
    return sink;
  }

  async close() {
    await awaitBackend(() => this.exports.resetPeerHeldQueuesForTests?.());
  }
}
