// Values on the wire: JSON, with {"$": "NaN"} and the like for what JSON lacks.
// The twin of leaseproof_spec/core/values.py.

import { types } from "node:util";

import { blameBackend } from "./boundary.mjs";

const MAX_DEPTH = 32;
const SPECIAL = { undefined: undefined, NaN: NaN, Infinity: Infinity, "-Infinity": -Infinity };

// Plain assignment would take "__proto__" for the prototype.
function define(object, key, value) {
  if (key === "__proto__") Object.defineProperty(object, key, { value, enumerable: true, writable: true, configurable: true });
  else object[key] = value;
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

const opaque = (description) => ({ $: "opaque", description: description.slice(0, 80) });

// A class may serve a declared field through a getter, so those count as well as own keys.
function keysOf(object) {
  const keys = Object.keys(object);
  for (let p = Object.getPrototypeOf(object); p && Object.getPrototypeOf(p); p = Object.getPrototypeOf(p)) {
    for (const [key, { get }] of Object.entries(Object.getOwnPropertyDescriptors(p))) if (get) keys.push(key);
  }
  return keys;
}

export function encode(value, within = []) {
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
  if (within.length >= MAX_DEPTH || within.includes(value)) return opaque("a cycle, or too deep");
  const inside = [...within, value];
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
  for (const key of [...Object.keys(value), Array.isArray(value) ? value.length : "scribbled"]) {
    scribble(value[key], seen);
    try {
      value[key] = "scribbled";
    } catch {}
  }
}

// Stands in for a promise from a call that is declared synchronous, as the real one would be awaited on its way out.
export const PROMISE = Object.freeze({ [Symbol.toStringTag]: "Promise" });

export function synchronous(result) {
  if (typeof result?.then !== "function") return result;
  result.then(undefined, () => {});
  return PROMISE;
}

export function thrown(error) {
  if (!(error instanceof Error || types.isNativeError(error))) {
    return { code: null, message: `not an Error, but ${JSON.stringify(encode(error))}`.slice(0, 300) };
  }
  const code = typeof error.code === "string" ? error.code : null;
  const place = code ? null : /\n\s+at .*?([^/\s(]+:\d+):\d+/.exec(error.stack ?? "");
  return { code, message: `${error.name}: ${error.message}`.slice(0, 300) + (place ? ` (${place[1]})` : "") };
}
