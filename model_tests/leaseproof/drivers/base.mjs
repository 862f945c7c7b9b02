// What the drivers of all contracts share. The twin of base.py.

import { setTimeout as sleep } from "node:timers/promises";

import { awaitBackend, blameBackend, notOurs } from "./boundary.mjs";

/** The target is unusable, and the message says how to fix it. */
export class Unusable extends Error {}

export const present = (exports, ...names) =>
  Object.fromEntries(names.filter((name) => exports[name] !== undefined).map((name) => [name, true]));

export function flags(exports, ...names) {
  for (const name of names) {
    if (!["boolean", "undefined"].includes(typeof exports[name])) throw new Unusable(`${name} must be true or false`);
  }
  return Object.fromEntries(names.filter((name) => exports[name]).map((name) => [name, true]));
}

export function requireMethods(instance, what, ...names) {
  if (instance === null || instance === undefined) throw new Unusable(`the factory gave ${instance}; return ${what}`);
  const missing = names.filter((name) => typeof instance[name] !== "function");
  if (missing.length) throw new Unusable(`${what} has no method ${missing.join(", ")}; the contract needs them all`);
}

// One instance of a backend, on one scratch folder. It makes plain calls from the table of operations.
// An operation that needs more, such as callbacks, has a method `call_NAME` in the contract's own subclass.
export class Driver {
  constructor(exports, table, dir) {
    Object.assign(this, { exports, table, dir });
  }

  reachedAs(reach) {
    const { operations } = this.table;
    return Object.keys(operations).filter((op) => operations[op].reach === reach && !this.exports.unsupported?.includes(op));
  }

  expects() {
    const { factory, fallback } = this.table;
    if (!factory) return this.reachedAs("function").join(", ");
    return `${factory}({dir})${fallback ? `, or a class ${fallback}` : ""}`;
  }

  // Null if the target does not implement this contract.
  capabilities() {
    const { exports, table } = this;
    const functions = this.reachedAs("function").filter((op) => !table.optional.includes(op));
    if (![table.factory, table.fallback, ...functions].some((name) => exports[name])) return null;
    const missing = functions.filter((name) => !exports[name]);
    if (missing.length) throw new Unusable(`it needs ${missing.join(", ")} as well`);
    return { ...flags(exports, ...table.flags), ...present(exports, ...table.optional, ...(table.hasFaults ? ["restartServer"] : [])) };
  }

  async open() {
    const { [this.table.factory]: create, [this.table.fallback]: Fallback } = this.exports;
    if (!create && !Fallback) return {};
    this.store = create ? await awaitBackend(() => create({ dir: this.dir })) : blameBackend(() => new Fallback());
    const needed = this.reachedAs("method").filter((op) => !this.table.optional.includes(op) || this.exports[op]);
    requireMethods(this.store, "the store", ...needed);
    const declared = Object.fromEntries(this.table.storeFlags.map((flag) => [flag, this.store[flag] === true]));
    return { ...declared, asynchronous: true }; // any method may give a promise
  }

  call(op, args) {
    const { reach } = this.table.operations[op];
    if (this[`call_${op}`]) return this[`call_${op}`](...args);
    if (reach === "constant") return this.exports[op];
    // The host awaits a marked promise as the backend's. A handler on it here would add turns to overlapping calls.
    return notOurs(blameBackend(() => (reach === "method" ? this.store : this.exports)[op](...args)));
  }

  call_wait(ms) {
    return sleep(ms + 1, null);
  }

  async call_reopen() {
    await this.close();
    await this.open();
    return null;
  }

  async close() {
    const { store } = this;
    this.store = undefined;
    await awaitBackend(() => store?.close?.());
  }

  async destroy() {
    await awaitBackend(() => this.exports[this.table.destroy]?.({ dir: this.dir }));
  }
}
