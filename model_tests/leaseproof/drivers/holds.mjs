// Drives a Node held queue. The twin of holds.py.
//
// The driver supplies the queue's clock and its sink, which is the object of callbacks that `configure` takes. A call
// in a trace may have a script, which says what those callbacks answer. The answer to each call is `{result, effects}`,
// where the effects are the calls that the sink received meanwhile.

import { randomUUID } from "node:crypto";
import { basename } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";

import { asOptions, asPositional, callAsDeclared } from "./arguments.mjs";
import { Driver, requireMethods, TargetError } from "./base.mjs";
import { awaitBackend, blameBackend, markAsBackends, watched } from "./boundary.mjs";
import { isWallTime, TIMER_TIMEOUT_MS, tryRealClock, virtualClock, waitUntil } from "./clocks.mjs";
import { PROMISE, synchronous } from "./values.mjs";

const DEADLINE_TIMEOUT_MS = 2000;
const CAUSES = ["mode-mismatch", "no-mode-asserted", "explicit-setting"];
// The verdicts and causes, which a target may rename by exporting `holdVocabulary`.
const WORDS = ["accept", "refuse", "hold", ...CAUSES];
// Which argument is the script. It is for the driver, and the queue never gets it.
const SCRIPT_POSITION = { rejudge: 0, configure: 1, settle: 2 };
const VOID_METHODS = ["configure", "detachLeg", "hold", "shutdown", "forgetDecisions"];
const ENTRY_FIELDS = ["seq", "box", "content", "from", "sentAt", "hopChain", "peerMeta", "heldAt", "cause", "released"];
const ITERABLES = { array: (seqs) => seqs, set: (seqs) => new Set(seqs), iterator: (seqs) => seqs.values() };

const field = (entry, key) => blameBackend(() => entry[key]);

export default class HoldsDriver extends Driver {
  #clock = virtualClock();
  #sinks = new Map();
  #effects = [];
  #script = {};
  #timersJustSet = []; // those that the previous call set, if that was a `hold`
  #queue; // the one that the trace last created or looked up

  expects() {
    return "createPeerHeldQueue(key, {cap, clock})";
  }

  capabilities() {
    if (!this.exports.createPeerHeldQueue) return null;
    const { PEER_HELD_DECISION_MEMORY: memory, holdVocabulary = {} } = this.exports;
    if (memory !== undefined && !(Number.isInteger(memory) && memory > 0)) {
      throw new TargetError("PEER_HELD_DECISION_MEMORY must be a whole number above 0");
    }
    if (!Object.entries(holdVocabulary).every(([word, own]) => WORDS.includes(word) && typeof own === "string")) {
      throw new TargetError(`holdVocabulary must be an object that gives your word for any of ${WORDS.join(", ")}`);
    }
    return { ...super.capabilities(), PEER_HELD_DECISION_MEMORY: memory, promises: true, realTime: true };
  }

  async open() {
    const queue = await awaitBackend(() => this.exports.createPeerHeldQueue("k", { clock: virtualClock() }));
    requireMethods(queue, "the queue", this.reachedAs("method"));
    return {};
  }

  async close() {
    await awaitBackend(() => this.exports.resetPeerHeldQueuesForTests?.());
  }

  async perform(op, args, added) {
    const position = SCRIPT_POSITION[op] ?? args.length;
    this.#script = { ...args[position] };
    const timersBefore = op === "hold" ? this.#clock.pending() : undefined;
    try {
      let result;
      if (this.table.operations[op].reach === "method") {
        result = synchronous(this.#callMethod(op, args.slice(0, position), added));
      } else {
        result = await this.#callOther(op, args, added);
      }
      if (result === PROMISE) return result;
      await nextTurn(); // callbacks that the queue put off to a microtask belong to this call
      this.#timersJustSet = op === "hold" ? [...this.#clock.pending()].filter((timer) => !timersBefore.has(timer)) : [];
      return { result: VOID_METHODS.includes(op) ? null : (result ?? null), effects: this.#effects };
    } finally {
      this.#effects = [];
      this.#script = {};
    }
  }

  // The methods of the current queue. A trace holds only JSON in the contract's words, so arguments are converted.

  #callMethod(op, args, added) {
    const invoke = (...given) => blameBackend(() => this.#queue[op](...given, ...asPositional(added)));
    switch (op) {
      case "configure": {
        const { sink, omit = [], dialogExpiryMs } = args[0];
        const config = { sink: this.#sink(sink, omit), dialogExpiryMs, ...asOptions(added) };
        return blameBackend(() => this.#queue.configure(config));
      }
      case "rejudge":
      case "settle":
        return invoke(...args);
      case "hold":
        return invoke({ ...args[0], cause: this.#backendWord(args[0].cause) });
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
        return Array.isArray(entries) ? entries.map((entry) => this.#copyOfEntry(entry)) : entries;
      }
      default:
        return callAsDeclared(this.#queue, op, this.table.operations[op], args, added);
    }
  }

  // The module's functions, and the passing of time.

  #callOther(op, args, added) {
    switch (op) {
      case "advance":
        return this.#clock.advance(args[0]);
      case "wait":
        return this.#tryDefaultClock(...args);
      case "realPeerClock":
        return this.#tryRealTime();
      case "resetPeerHeldQueuesForTests":
        return this.#reset(added);
      case "peerHeldQueueKey":
        return this.#compareKeys(...args);
      default:
        return this.#chooseQueue(op, args, added);
    }
  }

  async #reset(added) {
    const returned = blameBackend(() => synchronous(this.exports.resetPeerHeldQueuesForTests(...asPositional(added))));
    if (returned === PROMISE) return PROMISE;
    await nextTurn();
    // Only a timer that was just set is surely needed. A queue may leave an older one to fire and do nothing.
    const pending = this.#clock.pending();
    const isStillSet = this.#timersJustSet.length > 0 && this.#timersJustSet.every((timer) => pending.has(timer));
    return isStillSet ? "a timer is still set" : null;
  }

  #compareKeys(firstNames, secondNames) {
    const first = blameBackend(() => this.exports.peerHeldQueueKey(...firstNames));
    const second = blameBackend(() => this.exports.peerHeldQueueKey(...secondNames));
    if (typeof first !== "string") return awaitBackend(() => first);
    return first === second ? "same" : "different";
  }

  // Creates or looks up a queue, makes it the current one, and describes it.
  async #chooseQueue(op, args, added) {
    const isRegistered = op !== "createPeerHeldQueue";
    // The registry outlives a trace, so each trace puts the name of its folder before its scopes.
    const names = isRegistered ? [basename(this.dir) + args[0], args[1]] : [args[0]];
    const last = args[names.length];
    let box;
    let queue;
    if (op === "peerHeldQueueIfAny") {
      box = last;
      queue = blameBackend(() => synchronous(this.exports[op](...names, box, ...asPositional(added))));
      if (queue === undefined) return null;
    } else {
      box = last?.box;
      // A trace may offer a queue that exists already another clock, which it must ignore.
      const options = { ...last, ...asOptions(added), clock: last?.clock ? virtualClock(777) : this.#clock };
      queue = blameBackend(() => synchronous(this.exports[op](...names, options)));
    }
    if (queue === PROMISE) return PROMISE;
    this.#queue = queue;
    return awaitBackend(async () => {
      const description = { configured: await queue.configured(), size: await queue.size() };
      if (!isRegistered) {
        description.hasItsKey = queue.key === names[0];
      } else if (this.exports.peerHeldQueueKey) {
        description.hasItsKey = queue.key === this.exports.peerHeldQueueKey(...names, box);
      }
      return description;
    });
  }

  // The sink.

  // The same name gives the same object. The callbacks in `omitted` are missing from it.
  #sink(name, omitted) {
    const key = JSON.stringify([name, omitted]);
    if (this.#sinks.has(key)) return this.#sinks.get(key);
    const record = (call, entry, ...args) => {
      this.#effects.push({ sink: name, call, entry: this.#copyOfEntry(entry), args });
    };
    const sink = {
      judge: (entry) => {
        record("judge", entry);
        return this.#verdict(entry);
      },
      inject: (entry) => {
        const answer = this.#injection(entry);
        record("inject", entry, answer);
        if (answer === "threw") throw markAsBackends(new Error("inject failed, as the script asked"));
        return answer === "deferred" ? "deferred" : undefined;
      },
      receipt: (entry, state) => record("receipt", entry, state),
      onHeld: (entry, count, cause, again) => record("onHeld", entry, count, this.#contractCause(cause), again),
      onSettled: (entry, settlement, reason, count) => record("onSettled", entry, settlement, reason, count),
    };
    for (const callback of Object.keys(sink)) sink[callback] = watched(sink[callback]);
    for (const callback of omitted) delete sink[callback];
    this.#sinks.set(key, sink);
    return sink;
  }

  // The entry as it is now, with its cause in the contract's words. Fields are read by name, as they may be getters.
  #copyOfEntry(entry) {
    if (entry === null || typeof entry !== "object") return entry;
    const copy = Object.fromEntries(ENTRY_FIELDS.map((key) => [key, field(entry, key)]));
    return { ...copy, cause: this.#contractCause(copy.cause) };
  }

  // What the script has `judge` say. If it says nothing, the entry stays held for the cause that it has.
  #verdict(entry) {
    const exception = this.#script.bySeq?.find(({ seq }) => seq === field(entry, "seq"));
    const word = exception?.judge ?? this.#script.judge;
    if (word === "accept" || word === "refuse") return { verdict: this.#backendWord(word) };
    return { verdict: this.#backendWord("hold"), cause: word ? this.#backendWord(word) : field(entry, "cause") };
  }

  // What the script has `inject` do: "deferred", "threw" or "returned".
  #injection(entry) {
    if (this.#script.deferAfter === 0) return "deferred";
    if (this.#script.deferAfter !== undefined) this.#script.deferAfter -= 1;
    return this.#script.injectThrows?.includes(field(entry, "seq")) ? "threw" : "returned";
  }

  #backendWord(word) {
    return this.exports.holdVocabulary?.[word] ?? word;
  }

  #contractCause(cause) {
    return CAUSES.find((word) => this.#backendWord(word) === cause) ?? cause;
  }

  // Real time.

  // Holds one entry for review, and waits for it to expire. Gives `{afterMs, heldAt}`, or undefined if it did not.
  async #holdOnRealTime(queue, expiryMs, timeoutMs) {
    const began = performance.now();
    const cause = this.#backendWord(CAUSES[0]);
    let expiry;
    const record = (entry, word) => {
      if (word === "expired") expiry ??= { afterMs: performance.now() - began, heldAt: entry?.heldAt };
    };
    const sink = { judge: () => ({ verdict: this.#backendWord("hold"), cause }), receipt: record, onSettled: record };
    await awaitBackend(() => queue.configure({ sink, dialogExpiryMs: expiryMs }));
    await awaitBackend(() => queue.hold({ seq: 1, box: "h", content: "", sentAt: 0, cause }));
    await waitUntil(() => expiry !== undefined, expiryMs + timeoutMs);
    return expiry;
  }

  // Whether an entry expires in a queue that was given no clock. `expiryIn` names the factory to use.
  async #tryDefaultClock(expiryMs, { expiryIn: factory, ...options }) {
    // A registered queue gets a scope that no other call uses, so that it is new.
    const args = factory === "createPeerHeldQueue" ? ["k"] : [`wait-${randomUUID()}`, "a"];
    if (Object.keys(options).length > 0) args.push(options);
    const queue = await awaitBackend(() => this.exports[factory](...args));
    const expiry = await this.#holdOnRealTime(queue, expiryMs, DEADLINE_TIMEOUT_MS);
    if (expiry === undefined) return "the entry did not expire";
    // A busy machine can only make it later. The margin is for a clock that rounds.
    return expiry.afterMs < expiryMs / 2 ? "the entry expired early" : "the entry expired at its deadline";
  }

  // Tries the exported clock, and at the same time a queue that was given none.
  async #tryRealTime() {
    const queue = await awaitBackend(() => this.exports.createPeerHeldQueue("k"));
    const [findings, expiry] = await Promise.all([
      tryRealClock(this.exports.realPeerClock),
      this.#holdOnRealTime(queue, 50, TIMER_TIMEOUT_MS),
    ]);
    if (!isWallTime(expiry?.heldAt)) findings.aQueueWithNoClockKeepsRealTime = false;
    return findings;
  }
}
