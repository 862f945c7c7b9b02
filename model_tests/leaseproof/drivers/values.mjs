// Values on the wire: JSON, with {"$": "NaN"} and the like for what JSON lacks.
// The twin of leaseproof_spec/core/values.py.

import { types } from "node:util";

import { blameBackend } from "./boundary.mjs";

const MAX_DEPTH = 32;
const SPECIAL = { undefined: undefined, NaN: NaN, Infinity: Infinity, "-Infinity": -Infinity };

// Sets a key. Plain assignment would take "__proto__" for the prototype.
function define(object, key, value) {
  if (key === "__proto__") {
    Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  } else {
    object[key] = value;
  }
}

export function decode(data) {
  if (data === null || typeof data !== "object") return data;
  if (Array.isArray(data)) return data.map(decode);
  if (data.$ === "opaque") return data.description === "a Date" ? new Date(0) : new Map();
  if (Object.hasOwn(data, "$")) return SPECIAL[data.$];
  const object = {};
  for (const key of Object.keys(data)) define(object, key.startsWith("$$") ? key.slice(1) : key, decode(data[key]));
  return object;
}

// Stands for a value that is not plain data.
const opaque = (description) => ({ $: "opaque", description: description.slice(0, 80) });

// A class may serve a declared field through a getter, so those count as well as own keys.
function keysOf(object) {
  const keys = Object.keys(object);
  let prototype = Object.getPrototypeOf(object);
  while (prototype !== null && Object.getPrototypeOf(prototype) !== null) {
    for (const [key, descriptor] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      if (descriptor.get) keys.push(key);
    }
    prototype = Object.getPrototypeOf(prototype);
  }
  return keys;
}

export function encode(value, ancestors = []) {
  switch (typeof value) {
    case "string":
    case "boolean":
      return value;
    case "number":
      return Number.isFinite(value) ? value : { $: String(value) };
    case "undefined":
      return { $: "undefined" };
    case "object":
      break;
    default:
      return opaque(`${typeof value} ${String(value)}`);
  }
  if (value === null) return null;
  if (ancestors.length >= MAX_DEPTH || ancestors.includes(value)) return opaque("a cycle, or too deep");
  const inside = [...ancestors, value];
  if (Array.isArray(value)) return Array.from(value, (item) => encode(item, inside));
  const tag = Object.prototype.toString.call(value).slice(8, -1);
  if (tag !== "Object") return opaque(`a ${tag}`);
  const data = {};
  for (const key of keysOf(value)) {
    const item = value[key];
    if (item !== undefined) define(data, key.startsWith("$") ? `$${key}` : key, encode(item, inside));
  }
  return data;
}

// A deep copy of something that the backend gave. If reading it fails, that is the backend's fault.
export const snapshot = (value) => blameBackend(() => decode(encode(value)));

// Overwrites every array and object in a structure, as a caller is free to. A frozen one is as good as a copy.
export function scribble(value, seen = new Set()) {
  if (value === null || typeof value !== "object" || seen.has(value)) return;
  seen.add(value);
  const newKey = Array.isArray(value) ? value.length : "scribbled";
  for (const key of [...Object.keys(value), newKey]) {
    scribble(value[key], seen);
    try {
      value[key] = "scribbled";
    } catch {
      // It is read-only.
    }
  }
}

// Stands in for a promise from a call that is declared synchronous, as the real one would be awaited on its way out.
export const PROMISE = Object.freeze({ [Symbol.toStringTag]: "Promise" });

// The result of a call that is declared synchronous, or `PROMISE` if it is a promise.
export function synchronous(result) {
  if (typeof result?.then !== "function") return result;
  result.then(undefined, () => {}); // an unhandled rejection would end the process
  return PROMISE;
}

// A thrown value as the protocol's `threw`. If it has no code, the message says where it was thrown.
export function thrown(error) {
  if (!(error instanceof Error || types.isNativeError(error))) {
    return { code: null, message: `not an Error, but ${JSON.stringify(encode(error))}`.slice(0, 300) };
  }
  const code = typeof error.code === "string" ? error.code : null;
  const message = `${error.name}: ${error.message}`.slice(0, 300);
  if (code) return { code, message };
  const fileAndLine = /\n\s+at .*?([^/\s(]+:\d+):\d+/.exec(error.stack ?? "")?.[1];
  return { code, message: fileAndLine ? `${message} (${fileAndLine})` : message };
}
